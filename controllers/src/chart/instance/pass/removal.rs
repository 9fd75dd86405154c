//! What happens to a release when its object is deleted.

use anyhow::{Context, Result};
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, runtime::events::EventType};
use shoal_api::names;

use super::Pass;
use crate::{
    chart::instance::{
        Next,
        access::Access,
        anchor, drift,
        preserve::{Preserved, is_pvc, name_of},
        release::Release,
        report::{FINALIZER, SDK_FINALIZER},
    },
    meta::Meta,
    runtime::Note,
};

impl<'a> Pass<'a> {
    pub(super) async fn remove(&mut self, namespace: &'a str) -> Result<Next> {
        if !self.report.has_finalizer(FINALIZER) || self.report.is_marked(names::KEEP_ANNOTATION) {
            return self.let_go().await;
        }
        // A namespace takes the release with it. With the definition, nobody has asked for this object to go.
        let definition = Api::<CustomResourceDefinition>::all(self.client.clone());
        if Api::<Namespace>::all(self.client.clone()).get_metadata(namespace).await?.is_deleting()
            || definition.get_metadata(&self.service.spec.definition()).await?.is_deleting()
        {
            return self.let_go().await;
        }
        let access = self.access(namespace).await?;
        if anchor::is_orphaning(&access, &self.report.object).await? {
            // In the other order, a crash between the two would lose the evidence, and uninstall the release.
            let next = self.let_go().await?;
            anchor::remove(&access, &self.report.object).await?;
            return Ok(next);
        }
        let release = Release::newest(&access, self.name).await?;
        if let Some(release) = release.filter(|release| release.service.as_deref() == Some(self.service.name())) {
            if !self.has_turn {
                return Ok(Next::WithTurn);
            }
            self.uninstall(&access, &release).await.context("cannot uninstall the release")?;
        }
        self.let_go().await
    }

    async fn uninstall(&mut self, access: &Access<'_>, release: &Release) -> Result<()> {
        let policy = self.report.object.annotation(names::DELETION_POLICY_ANNOTATION);
        let mut kept = Vec::new();
        if !policy.is_some_and(|policy| policy.eq_ignore_ascii_case("Delete")) {
            // An uninstall reads the resource policy from the stored manifest, and ignores that of the live object.
            release.adjust_manifest(access, Preserved::keeping_pvcs()).await?;
            let objects = drift::objects(&release.manifest, self.name, access.namespace).await?;
            kept.extend(objects.iter().filter(|object| is_pvc(object)).map(|pvc| name_of(pvc).to_owned()));
        }
        self.helm(access, &["uninstall", self.name], "", &Preserved::default()).await?;
        if !kept.is_empty() {
            let message = format!("the release is uninstalled, and these PVCs are kept: {}", kept.join(", "));
            self.report.event(EventType::Normal, &Note::new("VolumesKept", message));
        }
        Ok(())
    }

    async fn let_go(&mut self) -> Result<Next> {
        self.report.set_finalizers(false, &[SDK_FINALIZER]).await.map(|()| Next::Never)
    }
}
