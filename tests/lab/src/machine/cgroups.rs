//! A cgroup per node, in every hierarchy.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::files;
use crate::{Lab, Node};

pub const MOUNT: &str = "/sys/fs/cgroup";

/// One cgroup v1 hierarchy, and where this process is in it.
#[derive(Debug, PartialEq)]
pub struct Hierarchy {
    /// As the kernel names them: `cpu,cpuacct` or `name=systemd`.
    pub controllers: String,
    path: String,
}

impl Hierarchy {
    pub fn mount_point(&self) -> PathBuf {
        Path::new(MOUNT).join(self.controllers.trim_start_matches("name="))
    }
}

#[derive(Debug, PartialEq)]
pub enum Membership {
    V1(Vec<Hierarchy>),
    V2(String),
}

impl Membership {
    pub fn own() -> Result<Self> {
        Self::parse(&fs::read_to_string("/proc/self/cgroup")?).context("the lab needs a kernel with cgroups")
    }

    fn parse(text: &str) -> Option<Self> {
        let entries =
            text.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')).map(|(controllers, path)| {
                Hierarchy { controllers: controllers.to_owned(), path: path.trim_start_matches('/').to_owned() }
            });
        let (mut unified, split): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.controllers.is_empty());
        if split.iter().any(|entry| !entry.controllers.starts_with("name=")) {
            Some(Self::V1(split))
        } else {
            unified.pop().map(|entry| Self::V2(entry.path))
        }
    }

    /// The cgroups in which to make the nodes' own.
    fn parents(&self) -> Result<Vec<PathBuf>> {
        match self {
            Self::V1(all) => Ok(all.iter().map(|hierarchy| hierarchy.mount_point().join(&hierarchy.path)).collect()),
            // A v2 cgroup that holds processes cannot pass controllers on, so the caller's own rarely qualifies.
            Self::V2(path) => {
                let own = Path::new(MOUNT).join(path);
                let parent = own.ancestors().find(|cgroup| passes_on_controllers(cgroup)).context(
                    "the lab needs a cgroup, its own or one above, with cpu, memory and pids in cgroup.subtree_control",
                )?;
                Ok(vec![parent.to_owned()])
            }
        }
    }
}

fn passes_on_controllers(cgroup: &Path) -> bool {
    let enabled = fs::read_to_string(cgroup.join("cgroup.subtree_control")).unwrap_or_default();
    ["cpu", "memory", "pids"].iter().all(|needed| enabled.split_whitespace().any(|name| name == *needed))
}

impl Lab {
    fn cgroup_record(&self, node: Node) -> PathBuf {
        self.node_folder(node).join("cgroups.json")
    }

    /// Moves this process into new cgroups for `node`, having first noted them for [`Lab::remove_cgroups`].
    pub(crate) fn enter_cgroups(&self, node: Node) -> Result<Vec<PathBuf>> {
        let parents = Membership::own()?.parents()?;
        let cgroups: Vec<_> = parents.iter().map(|parent| parent.join(format!("{}-{node}", self.id()))).collect();
        files::write(&self.cgroup_record(node), serde_json::to_vec(&cgroups)?)?;
        cgroups.iter().try_for_each(|cgroup| enter(cgroup))?;
        Ok(cgroups)
    }

    /// Fails for as long as any process of the node is left.
    pub(crate) fn remove_cgroups(&self, node: Node) -> Result<()> {
        let record = self.cgroup_record(node);
        if record.exists() {
            let cgroups: Vec<PathBuf> = serde_json::from_slice(&fs::read(&record)?)?;
            cgroups.iter().try_for_each(|cgroup| remove_tree(cgroup))?;
        }
        files::remove(&record)
    }
}

/// Creates a cgroup and moves this process into it.
pub fn enter(cgroup: &Path) -> Result<()> {
    let create_and_join = || {
        fs::create_dir_all(cgroup)?;
        // A new v1 cpuset is empty and takes no process.
        if cgroup.join("tasks").exists() && cgroup.join("cpuset.cpus").exists() {
            for setting in ["cpuset.cpus", "cpuset.mems"] {
                fs::write(cgroup.join(setting), fs::read(cgroup.with_file_name(setting))?)?;
            }
        }
        fs::write(cgroup.join("cgroup.procs"), "0")
    };
    create_and_join().with_context(|| format!("cannot enter cgroup {}", cgroup.display()))
}

fn remove_tree(cgroup: &Path) -> Result<()> {
    files::list(cgroup)?.iter().filter(|entry| entry.is_dir()).try_for_each(|child| remove_tree(child))?;
    match fs::remove_dir(cgroup) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.with_context(|| format!("cannot remove cgroup {}", cgroup.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hybrid_host_counts_as_v1() {
        let membership = Membership::parse("3:name=systemd:/a\n2:cpu,cpuacct:/b:c\n0::/a\n").unwrap();
        let expected = ["/sys/fs/cgroup/systemd/a", "/sys/fs/cgroup/cpu,cpuacct/b:c"].map(PathBuf::from);
        assert_eq!(membership.parents().unwrap(), expected);
    }

    #[test]
    fn a_named_hierarchy_alone_does_not_make_a_host_v1() {
        let membership = Membership::parse("1:name=systemd:/\n0::/user.slice/login.scope\n");
        assert_eq!(membership, Some(Membership::V2("user.slice/login.scope".into())));
    }
}
