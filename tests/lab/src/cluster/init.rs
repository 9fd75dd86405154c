//! A node, seen from inside. Both stages change namespaces, so they must run before any thread is started.

use std::convert::Infallible;
use std::fs::{self, File, OpenOptions};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{Pid, sethostname};

use crate::machine::cgroups::{self, Membership};
use crate::machine::files;
use crate::{Lab, Node};

/// A kubelet overwrites these for the whole machine, and would have it reboot on any kernel oops.
const MACHINE_WIDE_SETTINGS: [&str; 6] = [
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
];

/// The first stage: enters the node's cgroups and namespaces, then stays as the parent of its process 1.
/// Killing this process kills the whole node.
pub fn boot(lab: &Lab, node: Node) -> Result<Infallible> {
    let own_cgroups = lab.enter_cgroups(node)?;
    unshare(CloneFlags::CLONE_NEWCGROUP)?;
    if let (Membership::V2(_), [root]) = (Membership::own()?, own_cgroups.as_slice()) {
        // The node's root cgroup can hand controllers to pods only once it holds no process itself.
        cgroups::enter(&root.join("system"))?;
        for controller in fs::read_to_string(root.join("cgroup.controllers"))?.split_whitespace() {
            fs::write(root.join("cgroup.subtree_control"), format!("+{controller}"))?;
        }
    }
    setns(File::open(lab.namespace_file(Some(node)))?, CloneFlags::CLONE_NEWNET)?;
    let error = Command::new("unshare")
        .args(["--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"])
        .arg(lab.own_program())
        .args(["init", &node.to_string()])
        .exec();
    Err(error).context("cannot run unshare")
}

/// The second stage, process 1: makes the node's mounts, then keeps its services running and reaps orphans.
pub fn init(lab: &Lab, node: Node) -> Result<Infallible> {
    ensure!(std::process::id() == 1, "start a node with `cargo lab start {node}`");
    sethostname(node.to_string())?;
    make_private_mounts(&lab.node_folder(node))?;
    fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
    {
        let _disks = lab.lock_disks_blocking(node)?;
        lab.mount_disks_from_inside(node)?;
        files::write(&lab.booted_marker(node), "")?;
    }

    let services = [lab.containerd(node)?, lab.kubelet(node)?, lab.kube_proxy(node)];
    let mut pids = Vec::new();
    for service in &services {
        pids.push(spawn(lab, node, service)?);
        // The kubelet exits if it does not find containerd, which comes first.
        while !lab.containerd_socket(node).exists() {
            sleep(Duration::from_millis(20));
        }
    }
    loop {
        let exit = nix::sys::wait::wait()?;
        if let Some((pid, service)) = pids.iter_mut().zip(&services).find(|(pid, _)| Some(**pid) == exit.pid()) {
            eprintln!("restarting {service:?} after {exit:?}");
            sleep(Duration::from_secs(1));
            *pid = spawn(lab, node, service)?;
        }
    }
}

fn spawn(lab: &Lab, node: Node, command_line: &[String]) -> Result<Pid> {
    let (program, arguments) = command_line.split_first().context("a service needs a program")?;
    let log = OpenOptions::new().create(true).append(true).open(lab.logs().join(format!("{node}-{program}.log")))?;
    let child = Command::new(program).args(arguments).stdout(log.try_clone()?).stderr(log).spawn();
    Ok(Pid::from_raw(child.with_context(|| format!("cannot start {program}"))?.id().try_into()?))
}

fn make_private_mounts(folder: &Path) -> Result<()> {
    let membership = Membership::own()?;
    mount_new("sysfs", Path::new("/sys"), None)?;
    match membership {
        Membership::V2(_) => mount_new("cgroup2", Path::new(cgroups::MOUNT), None)?,
        Membership::V1(hierarchies) => {
            mount_new("tmpfs", Path::new(cgroups::MOUNT), None)?;
            for hierarchy in hierarchies {
                let options = hierarchy.controllers.replace("name=", "none,name=");
                fs::create_dir(hierarchy.mount_point())?;
                mount_new("cgroup", &hierarchy.mount_point(), Some(&options))?;
            }
        }
    }
    mount_new("tmpfs", Path::new("/run"), Some("mode=755"))?;
    for name in ["lib", "log"] {
        fs::create_dir_all(folder.join(name))?;
        bind(&folder.join(name), &Path::new("/var").join(name))?;
    }
    for setting in MACHINE_WIDE_SETTINGS {
        let (real, decoy) = (Path::new("/proc/sys").join(setting), Path::new("/run/sysctl").join(setting));
        if real.exists() {
            files::write(&decoy, fs::read(&real)?)?;
            bind(&decoy, &real)?;
        }
    }
    // Shared among the node's own containers only: `unshare` has already parted these mounts from the machine's.
    Ok(mount(None::<&str>, "/", None::<&str>, MsFlags::MS_SHARED | MsFlags::MS_REC, None::<&str>)?)
}

fn mount_new(kind: &str, target: &Path, options: Option<&str>) -> Result<()> {
    mount(Some(kind), target, Some(kind), MsFlags::empty(), options)
        .with_context(|| format!("cannot mount {kind} on {}", target.display()))
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND, None::<&str>)
        .with_context(|| format!("cannot mount {} on {}", source.display(), target.display()))
}
