//! `up` and `down`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use crate::machine::{files, tools};
use crate::{Kubernetes, Lab, Node, PostgresImage, eventually, progress};

impl Lab {
    /// Brings the cluster to health from any state, without Shoal and the volume provisioner. A lab whose etcd or store
    /// runs keeps its contents, unless it is of another `version`.
    ///
    /// Only the `shoal-lab` binary may call this: it becomes the nodes' process 1.
    pub async fn up(&self, version: &Kubernetes) -> Result<()> {
        self.check_machine()?;
        let _changing = self.lock("lifecycle").await?;
        self.install_tools().await?;
        self.install_kubernetes(version).await?;
        let images = [self.pause_image().await?, self.postgres_image(PostgresImage::V17).await?];

        if !self.is_up() || self.kubernetes() != *version {
            self.begin_afresh(version).await?;
        }
        files::update_copy(Path::new("/proc/self/exe"), &self.own_program())?;
        self.start_object_store().await?;
        self.start_control_plane().await?;
        files::write(&self.founded_marker(), "")?;

        self.heal_all().await?;
        try_join_all(Node::REGULAR.map(|node| self.start_node(node))).await?;
        for image in &images {
            self.load_image(image).await?;
        }
        try_join_all(Node::REGULAR.map(|node| self.await_node(node))).await?;
        self.start_client_proxy()?;
        eventually("the default namespace takes pods", Duration::from_secs(60), || {
            self.kubectl(&["get", "serviceaccount/default", "configmap/kube-root-ca.crt"])
        })
        .await?;
        Ok(())
    }

    /// Replaces the cluster with etcd and an API server alone.
    pub async fn up_bare(&self, version: &Kubernetes) -> Result<()> {
        self.check_machine()?;
        let _changing = self.lock("lifecycle").await?;
        self.install_tools().await?;
        self.install_kubernetes(version).await?;
        self.begin_afresh(version).await?;
        self.start_etcd()?;
        self.start_api_server_alone().await?;
        files::write(&self.founded_marker(), "")
    }

    async fn begin_afresh(&self, version: &Kubernetes) -> Result<()> {
        progress(format_args!("Starting Kubernetes {version}"));
        self.tear_down().await?;
        self.create_credentials().await?;
        files::write(&self.kubernetes_record(), version.to_string())?;
        self.create_network().await
    }

    /// Removes everything but the cached tools and images, however far an earlier `up` or `down` got.
    pub async fn down(&self) -> Result<()> {
        tools::require_root()?;
        let _changing = self.lock("lifecycle").await?;
        self.tear_down().await
    }

    /// Destroys the cluster, with every resource and every disk, and leaves the network and the object store. `up` then
    /// makes a new one.
    pub async fn destroy_cluster(&self) -> Result<()> {
        let _changing = self.lock("lifecycle").await?;
        try_join_all(Node::ALL.map(|node| self.stop_node(node))).await?;
        for daemon in self.daemons()?.iter().filter(|daemon| !daemon.is("minio")) {
            daemon.stop().await?;
        }
        let folders = Node::ALL.map(|node| self.node_folder(node));
        folders.into_iter().chain([self.state().join("etcd")]).try_for_each(|folder| files::remove(&folder))
    }

    async fn tear_down(&self) -> Result<()> {
        files::remove(&self.founded_marker())?;
        for daemon in self.daemons()? {
            daemon.stop().await?;
        }
        // Mounts and loop devices belong to the nodes' mount namespaces, and go with their last process.
        try_join_all(Node::ALL.map(|node| self.halt_node(node))).await?;
        self.remove_network().await?;
        files::remove(&self.state())
    }

    fn founded_marker(&self) -> PathBuf {
        self.state().join("founded")
    }

    fn is_up(&self) -> bool {
        self.founded_marker().exists()
            && ["etcd", "minio"].iter().any(|name| self.daemon(name).pid().is_some())
            && self.has_network()
    }

    pub(crate) fn require_up(&self) -> Result<()> {
        tools::require_root()?;
        ensure!(self.is_up(), "the lab is down; start it with `cargo lab up`");
        Ok(())
    }

    /// A copy of `shoal-lab`, which tests can start and a rebuild cannot disturb.
    pub fn own_program(&self) -> PathBuf {
        self.state().join("shoal-lab")
    }
}
