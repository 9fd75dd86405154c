//! A namespace that lasts for one test, with Plans of its own.

use std::ops::Deref;
use std::panic::AssertUnwindSafe;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use serde_json::{Value, json};
use shoal_lab::{Lab, Node, PostgresImage, Run, progress};

use crate::{Db, Objects, name_of, restore};

/// Marks a test's namespace, and the cluster-wide objects that go with it.
const TEST_LABEL: &str = "test.shoal.dev/namespace";

/// What a test may disturb.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only what it made, so others can run beside it.
    Namespace,
    /// Nodes, the network, the API server or the manager.
    Cluster,
}

#[derive(Clone)]
pub struct Tenant {
    pub lab: Lab,
    objects: Objects,
}

impl Deref for Tenant {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.objects
    }
}

impl Tenant {
    /// Runs `work` in a new namespace, keeps diagnostics if it fails, and cleans up however it ends.
    pub async fn scope(name: &str, reach: Reach, work: impl AsyncFnOnce(&Tenant) -> Result<()>) -> Result<()> {
        let lab = Lab::new()?;
        let stem: String = name.replace('_', "-").chars().take(28).collect();
        let namespace = format!("{}-{:04x}", stem.trim_end_matches('-'), rand::random::<u16>());
        let tenant = Self { objects: Objects { client: shoal_testkit::admin_client(&lab).await?, namespace }, lab };
        tenant.create_namespace().await?;

        let result = AssertUnwindSafe(work(&tenant)).catch_unwind().await;
        let result = match result.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
            Ok(()) => Ok(()),
            Err(error) => Err(anyhow!("{error:#}\n{}", tenant.keep_diagnostics(reach, &error).await)),
        };
        let cleaned = tenant.clean_up(reach).await.context("cleaning up failed");
        match (result, cleaned) {
            (Err(error), Err(later)) => Err(anyhow!("{error:#}\n{later:#}")),
            (result, cleaned) => result.and(cleaned),
        }
    }

    /// Deletes the namespace with all that is in it, and creates another of its name.
    pub async fn remake_namespace(&self) -> Result<()> {
        let uid = self.uid("Namespace", &self.namespace).await?;
        self.delete("Namespace", &self.namespace).await?;
        self.await_gone("Namespace", &self.namespace, &uid).await?;
        self.create_namespace().await
    }

    pub async fn create_namespace(&self) -> Result<()> {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted", TEST_LABEL: self.namespace});
        self.create("Namespace", json!({"metadata": {"name": self.namespace, "labels": labels}})).await.map(drop)
    }

    /// Cleans up after the tests of an interrupted run. No other test may be running.
    pub async fn clean_up_others(&self) -> Result<()> {
        for namespace in self.list("Namespace", &format!("{TEST_LABEL},{TEST_LABEL}!={}", self.namespace)).await? {
            if namespace["metadata"]["deletionTimestamp"].is_null() {
                let mut other = self.clone();
                other.objects.namespace = name_of(&namespace);
                progress(format_args!("Cleaning up after the interrupted test in {}", other.namespace));
                other.clean_up(Reach::Cluster).await?;
            }
        }
        Ok(())
    }

    async fn keep_diagnostics(&self, reach: Reach, failure: &anyhow::Error) -> String {
        let folder = self.lab.repository().join("target/diagnostics").join(&self.namespace);
        let kept = async {
            std::fs::create_dir_all(&folder)?;
            std::fs::write(folder.join("failure.txt"), format!("{failure:#}\n"))?;
            if reach == Reach::Cluster {
                self.lab.start_api_server().await?;
            }
            self.lab.collect_diagnostics(&folder, &[&self.namespace]).await
        };
        match kept.await {
            Ok(()) => format!("Diagnostics are in {}", folder.display()),
            Err(error) => format!("Diagnostics in {} are incomplete: {error:#}", folder.display()),
        }
    }

    async fn clean_up(&self, reach: Reach) -> Result<()> {
        let own = self.own_selector();
        if reach == Reach::Cluster {
            restore(self).await?;
        }
        self.delete_all("Migration", &own).await?;
        self.await_none("Migration", &own).await?;
        // The namespace's own controller would begin only after some seconds.
        self.delete_all("Database", "").await?;
        self.delete_all("Formation", "").await?;
        self.delete("Namespace", &self.namespace).await?;
        let stores = self.list("ObjectStore", &own).await?;
        for kind in [
            "ChartService",
            "Rollout",
            "Plan",
            "Release",
            "ObjectStore",
            "ClusterRoleBinding",
            "StorageClass",
            "PersistentVolume",
        ] {
            self.delete_all(kind, &own).await?;
        }
        self.platform().delete_all("Secret", &own).await?;
        self.platform().delete_all("ConfigMap", &own).await?;
        for key in stores.iter().map(|store| format!("{}-recovery-key", name_of(store))) {
            if self.platform().find("Secret", &key).await?.is_some() {
                self.platform().delete("Secret", &key).await?;
            }
        }
        self.delete_all("Pod", "!shoal.dev/database").await?;
        self.await_none("Pod", "").await?;
        self.await_none("Database", "").await?;
        for bucket in self.buckets().await? {
            self.lab.kubectl(&["delete", "bucket", &bucket, "--ignore-not-found"]).await?;
        }
        if reach == Reach::Cluster && self.lab.is_running(Node::Node4) {
            self.lab.remove_spare().await?;
        }
        Ok(())
    }

    /// The names of its databases' Buckets.
    pub async fn buckets(&self) -> Result<Vec<String>> {
        let all = self.list("Bucket", "").await?;
        Ok(all.iter().filter(|bucket| bucket["spec"]["namespace"] == self.namespace).map(name_of).collect())
    }

    /// The name of this tenant's Plan or Release `name`, which no other test shares.
    pub fn own(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace)
    }

    /// Selects the objects that have its [`metadata`](Self::metadata).
    pub fn own_selector(&self) -> String {
        format!("{TEST_LABEL}={}", self.namespace)
    }

    /// A `namespaceSelector` that picks its namespace alone.
    pub fn namespace_selector(&self) -> Value {
        json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}})
    }

    /// The metadata of an object outside its namespace that goes when the test ends.
    pub fn metadata(&self, name: &str) -> Value {
        json!({"name": self.own(name), "labels": {TEST_LABEL: self.namespace}})
    }

    /// Makes a cluster-wide object that goes when the test ends.
    pub async fn publish(&self, kind: &str, name: &str, mut spec: Value) -> Result<String> {
        // A first drill would add a member and its load to every test that has backups.
        if kind == "Plan" && spec["drills"].is_null() {
            spec["drills"] = json!({"schedule": "never"});
        }
        self.create(kind, json!({"metadata": self.metadata(name), "spec": spec})).await
    }

    pub async fn publish_release(&self, name: &str, version: &str, image: PostgresImage) -> Result<String> {
        self.publish("Release", name, json!({"engine": "PostgreSQL", "version": version, "image": image.reference()}))
            .await
    }

    /// Publishes a Plan of small members with these further fields. Unless they name Releases, it offers 17.
    pub async fn publish_plan(&self, name: &str, mut spec: Value) -> Result<String> {
        if spec["releases"].is_null() {
            spec["releases"] = json!([self.publish_release(name, "17.10", PostgresImage::V17).await?]);
        }
        spec["defaults"] = json!({
            "resources": {"requests": {"cpu": "10m", "memory": "192Mi"}},
            "storage": {"size": "512Mi"},
        });
        self.publish("Plan", name, spec).await
    }

    /// Names a Database, which need not exist yet.
    pub fn db(&self, name: &str) -> Db {
        Db::new(self, name)
    }

    /// Applies a Database on a Plan of its own with these fields, and does not wait for it.
    pub async fn order(&self, name: &str, members: usize, plan: Value) -> Result<Db> {
        let db = self.db(name);
        db.apply(json!({"plan": self.publish_plan(name, plan).await?, "members": members})).await?;
        Ok(db)
    }

    /// A whole Database `orders`, on a Plan with these fields.
    pub async fn provision_with(&self, members: usize, plan: Value) -> Result<Db> {
        let db = self.order("orders", members, plan).await?;
        db.await_whole(members).await?;
        Ok(db)
    }

    /// A whole Database `orders` with this spec, on a Plan with these fields.
    pub async fn provision_as(&self, spec: Value, plan: Value) -> Result<Db> {
        let plan = self.publish_plan("orders", plan).await?;
        self.start("orders", &plan, spec).await
    }

    /// A whole Database `orders`.
    pub async fn provision(&self, members: usize) -> Result<Db> {
        self.provision_with(members, json!({})).await
    }

    /// The objects of a manifest, as kubectl reads them.
    pub async fn read_yaml(&self, manifest: &str) -> Result<Vec<Value>> {
        let read = ["annotate", "--local", "--filename=-", "--output=json", "read=yes"];
        let all = self.lab.kubectl_command().args(read).feed(manifest).await?;
        Ok(serde_json::Deserializer::from_str(&all).into_iter().collect::<Result<_, _>>()?)
    }

    /// kubectl in this namespace.
    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.lab.kubectl(&[&["--namespace", &self.namespace], arguments].concat()).await
    }
}
