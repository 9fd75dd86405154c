//! Stand-ins for the stock PostgreSQL images.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::layers::{DEBIAN_SUITE, bootstrap_debian};
use super::{Image, Recipe};
use crate::Lab;

pub(super) const PREFIX: &str = "/usr/local";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostgresImage {
    V16,
    /// The one that `up` loads.
    V17,
    /// The minor version before that.
    V17Earlier,
    V18,
    /// Debian's packages, laid out as in the stock image.
    Debian17,
    /// The same with pgBackRest, for the benchmark.
    Debian17WithPgBackRest,
    /// The same with pg_cron.
    Debian17WithCron,
}

impl PostgresImage {
    pub(crate) const DEFAULT_VERSION: &str = "17.10";
    pub(super) const OLDEST_VERSION: &str = "16.14";
    pub(super) const NEWEST_VERSION: &str = "18.6";

    pub(super) fn of_version(version: &str) -> Result<Self> {
        let all = [Self::V16, Self::V17, Self::V17Earlier, Self::V18];
        let found = all.into_iter().find(|image| image.conda_version() == Some(version));
        found.with_context(|| format!("the lab has no image of PostgreSQL {version}"))
    }

    fn conda_version(self) -> Option<&'static str> {
        match self {
            Self::V16 => Some(Self::OLDEST_VERSION),
            Self::V17 => Some(Self::DEFAULT_VERSION),
            Self::V17Earlier => Some("17.9"),
            Self::V18 => Some(Self::NEWEST_VERSION),
            Self::Debian17 | Self::Debian17WithPgBackRest | Self::Debian17WithCron => None,
        }
    }

    /// The image's name in a pod or a Release.
    pub fn reference(self) -> String {
        let debian = format!("lab.test/postgres-debian:17{}", self.extra("-"));
        self.conda_version().map_or(debian, |version| format!("postgres:{version}"))
    }

    /// Its further Debian package, if it has one, after `separator`.
    fn extra(self, separator: &str) -> String {
        match self {
            Self::Debian17WithPgBackRest => format!("{separator}pgbackrest"),
            Self::Debian17WithCron => format!("{separator}postgresql-17-cron"),
            _ => String::new(),
        }
    }
}

impl Lab {
    /// Builds the image if need be, and loads it on every node.
    pub async fn load_postgres(&self, image: PostgresImage) -> Result<()> {
        self.load_image(&self.postgres_image(image).await?).await
    }

    pub(crate) async fn postgres_image(&self, image: PostgresImage) -> Result<Image> {
        self.build_image(&self.postgres_recipe(image).await?).await
    }

    /// The image's recipe with its layers built, for other images to add to.
    pub async fn postgres_recipe(&self, image: PostgresImage) -> Result<Recipe> {
        let mut path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin".to_owned();
        let layers = if let Some(version) = image.conda_version() {
            let fill = |root: PathBuf| async move {
                self.copy_into_layer(&self.postgres_environment(version).await?, &root, PREFIX).await
            };
            vec![self.base_layer().await?, self.layer(&format!("postgresql-{version}"), fill).await?]
        } else {
            path += ":/usr/lib/postgresql/17/bin";
            let fill = |root: PathBuf| async move {
                let packages = format!("postgresql-17,procps,libnss-wrapper{}", image.extra(","));
                bootstrap_debian(&root, "essential", &packages).await?;
                // The package creates a database of its own, which the stock image does not have.
                crate::machine::files::remove(&root.join("var/lib/postgresql/17"))
            };
            vec![self.layer(&format!("postgresql-17-{DEBIAN_SUITE}{}", image.extra("-")), fill).await?]
        };
        Ok(Recipe {
            reference: image.reference(),
            layers,
            // The stock image points PGDATA at a folder that is not Shoal's.
            environment: vec![
                format!("PATH={path}"),
                "PGDATA=/var/lib/postgresql/data".into(),
                "LANG=en_US.utf8".into(),
            ],
            ..Recipe::default()
        })
    }

    pub(crate) async fn postgres_environment(&self, version: &str) -> Result<PathBuf> {
        self.conda_environment(&format!("postgresql-{version}"), &[&format!("postgresql={version}")], Some(PREFIX))
            .await
    }
}
