//! A node's disks: sparse XFS files on loop devices, mounted only in that node's mount namespace.
//!
//! A node mounts all its disks as it boots. A lock per node orders that against changes made from outside.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::Child;

use crate::machine::files;
use crate::{Lab, Node, Run, outside};

/// `mkfs.xfs` makes nothing smaller.
pub const SMALLEST_DISK: u64 = 300 << 20;

/// See [`Lab::freeze_volume`].
#[must_use]
pub struct FrozenVolume {
    /// It thaws the volume when its standard input closes.
    _holder: Child,
}

impl Lab {
    pub(super) async fn lock_disks(&self, node: Node) -> Result<File> {
        self.lock(&format!("{node}-disks")).await
    }

    pub(super) fn lock_disks_blocking(&self, node: Node) -> Result<File> {
        self.lock_blocking(&format!("{node}-disks"))
    }

    fn disk_file(&self, node: Node, name: &str) -> PathBuf {
        self.node_folder(node).join("disks").join(name)
    }

    pub fn disk_mount_point(&self, node: Node, name: &str) -> PathBuf {
        self.node_folder(node).join("volumes").join(name)
    }

    pub(super) fn mount_disks_from_inside(&self, node: Node) -> Result<()> {
        for disk in files::list(&self.node_folder(node).join("disks"))? {
            let name = disk.file_name().unwrap_or_default().to_string_lossy();
            let mut mount = std::process::Command::new("mount");
            let status = mount.args(["-o", "loop"]).args([&disk, &self.disk_mount_point(node, &name)]).status()?;
            ensure!(status.success(), "cannot mount {}", disk.display());
        }
        Ok(())
    }

    /// Makes and mounts a disk, or whichever part of that is still to do.
    pub async fn create_disk(&self, node: Node, name: &str, bytes: u64) -> Result<()> {
        let _disks = self.lock_disks(node).await?;
        let (disk, mount_point) = (self.disk_file(node, name), self.disk_mount_point(node, name));
        fs::create_dir_all(&mount_point)?;
        if !disk.exists() {
            self.format_disk(node, &disk, bytes).await?;
        }
        if !self.is_mounted(node, &mount_point).await?
            && let Some(mut mount) = self.in_node(node, "mount")
        {
            mount.args(["-o", "loop"]).args([disk, mount_point]).run().await?;
        }
        Ok(())
    }

    /// Grows a disk and its file system, under whatever uses it.
    pub async fn grow_disk(&self, node: Node, name: &str, bytes: u64) -> Result<()> {
        let _disks = self.lock_disks(node).await?;
        let mut shell = self.in_node(node, "sh").with_context(|| format!("{node} is off"))?;
        let script = r#"truncate --size=">$1" "$2" && losetup --set-capacity "$(findmnt -no SOURCE --first-only --mountpoint "$0")" && xfs_growfs "$0""#;
        shell
            .args(["-c", script])
            .arg(self.disk_mount_point(node, name))
            .arg(bytes.to_string())
            .arg(self.disk_file(node, name));
        shell.run().await.map(drop)
    }

    pub async fn remove_disk(&self, node: Node, name: &str) -> Result<()> {
        let _disks = self.lock_disks(node).await?;
        let mount_point = self.disk_mount_point(node, name);
        if self.is_mounted(node, &mount_point).await?
            && let Some(mut unmount) = self.in_node(node, "umount")
        {
            unmount.arg(&mount_point).run().await?;
        }
        files::remove(&self.disk_file(node, name))?;
        files::remove(&mount_point)
    }

    /// Empties a claim's volume, as if its disk had been swapped for a blank one, under any pod that uses it.
    /// The claim stays bound. Works whether the node is on or off.
    pub async fn wipe_volume(&self, namespace: &str, claim: &str) -> Result<()> {
        let (node, name) = self.disk_of(namespace, claim).await?;
        let _disks = self.lock_disks(node).await?;
        let disk = self.disk_file(node, &name);
        match self.in_node(node, "sh") {
            // A running engine may create files as fast as they go.
            Some(mut shell) => {
                let empty = r#"for _ in $(seq 50); do find "$0" -mindepth 1 -delete && exit; done; exit 1"#;
                shell.args(["-c", empty]).arg(self.disk_mount_point(node, &name)).run().await.map(drop)
            }
            None => self.format_disk(node, &disk, fs::metadata(&disk)?.len()).await,
        }
    }

    /// Blocks every write to a claim's volume until the result is dropped, or this process ends.
    pub async fn freeze_volume(&self, namespace: &str, claim: &str) -> Result<FrozenVolume> {
        let (node, name) = self.disk_of(namespace, claim).await?;
        let mut shell = self.in_node(node, "sh").with_context(|| format!("{node} is off"))?;
        // On a folder with nothing mounted, `fsfreeze` would freeze the machine's own file system. The lock keeps the
        // disk mounted until it is frozen, and the shell's working folder keeps it so afterwards.
        let _disks = self.lock_disks(node).await?;
        ensure!(self.is_mounted(node, &self.disk_mount_point(node, &name)).await?, "{claim} is not mounted");
        let hold =
            r#"trap '' HUP INT TERM; cd "$0" && fsfreeze --freeze . || exit; echo; read -r _; fsfreeze --unfreeze ."#;
        shell.args(["-c", hold]).arg(self.disk_mount_point(node, &name)).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = shell.kill_on_drop(false).spawn()?;
        holder.stdout.take().context("no pipe")?.read_u8().await.with_context(|| format!("cannot freeze {claim}"))?;
        Ok(FrozenVolume { _holder: holder })
    }

    /// The node and the name of a claim's disk.
    async fn disk_of(&self, namespace: &str, claim: &str) -> Result<(Node, String)> {
        let name = self.kubectl(&["get", "pvc", claim, "-n", namespace, "-o=jsonpath={.spec.volumeName}"]).await?;
        let node = Node::ALL.into_iter().find(|node| self.disk_file(*node, &name).is_file());
        Ok((node.with_context(|| format!("claim {namespace}/{claim} is not bound to a disk of the lab"))?, name))
    }

    /// Puts a whole, blank file system at `disk`, or nothing.
    async fn format_disk(&self, node: Node, disk: &Path, bytes: u64) -> Result<()> {
        let draft = self.node_folder(node).join("new-disk");
        File::create(&draft)?.set_len(bytes)?;
        outside("mkfs.xfs").arg("-q").arg(&draft).run().await?;
        fs::create_dir_all(self.node_folder(node).join("disks"))?;
        Ok(fs::rename(draft, disk)?)
    }

    async fn is_mounted(&self, node: Node, mount_point: &Path) -> Result<bool> {
        match self.in_node(node, "mountpoint") {
            Some(mut check) => Ok(check.arg(mount_point).capture("").await?.success),
            None => Ok(false),
        }
    }
}
