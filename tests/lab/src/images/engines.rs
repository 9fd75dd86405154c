//! Stand-ins for the stock images of every engine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Recipe;
use super::postgres::PREFIX;
use crate::{Engine, Lab, PostgresImage, Run, outside};

/// One version of an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EngineImage {
    engine: Engine,
    version: &'static str,
}

impl Engine {
    /// What the catalog's Plans start with.
    pub fn image(self) -> EngineImage {
        let version = match self {
            Self::PostgreSQL => PostgresImage::DEFAULT_VERSION,
            Self::Valkey => "9.1.0",
            Self::Redis => "8.8.0",
            Self::MongoDB => "8.0.23",
        };
        EngineImage { engine: self, version }
    }

    /// A minor version before that, or for MongoDB the major version before.
    pub fn earlier_image(self) -> EngineImage {
        let version = match self {
            Self::PostgreSQL => "17.9",
            Self::Valkey => "9.0.3",
            Self::Redis => "8.6.2",
            Self::MongoDB => "7.0.34",
        };
        EngineImage { engine: self, version }
    }
}

impl EngineImage {
    pub fn version(self) -> &'static str {
        self.version
    }

    /// The image's name in a pod or a Release.
    pub fn reference(self) -> String {
        let repository = match self.engine {
            Engine::PostgreSQL => "postgres",
            Engine::Valkey => "valkey/valkey",
            Engine::Redis => "redis",
            Engine::MongoDB => "mongo",
        };
        format!("{repository}:{}", self.version)
    }
}

fn catalog_images() -> impl Iterator<Item = EngineImage> {
    let postgres = [PostgresImage::NEWEST_VERSION, PostgresImage::OLDEST_VERSION];
    let postgres = postgres.map(|version| EngineImage { engine: Engine::PostgreSQL, version });
    Engine::ALL.map(Engine::image).into_iter().chain(postgres).chain([Engine::MongoDB.earlier_image()])
}

impl Lab {
    /// Loads the image that the engine's catalog Plans start with. It costs next to nothing once that is loaded.
    pub async fn load_engine(&self, engine: Engine) -> Result<()> {
        self.load_engine_image(engine.image()).await
    }

    /// Loads the image of every Release in the catalog.
    pub async fn load_catalog(&self) -> Result<()> {
        for image in catalog_images() {
            self.load_engine_image(image).await?;
        }
        Ok(())
    }

    /// Builds the image if need be, and loads it on every node.
    pub async fn load_engine_image(&self, image: EngineImage) -> Result<()> {
        self.load_image(&self.build_image(&self.engine_recipe(image).await?).await?).await
    }

    /// The image's recipe with its layers built, for other images to add to.
    pub async fn engine_recipe(&self, image: EngineImage) -> Result<Recipe> {
        let EngineImage { engine, version } = image;
        let programs: &[&str] = match engine {
            Engine::PostgreSQL => return self.postgres_recipe(PostgresImage::of_version(version)?).await,
            Engine::Valkey => &["valkey-server", "valkey-cli"],
            Engine::Redis => &["redis-server", "redis-cli"],
            Engine::MongoDB => &["mongod"],
        };
        let fill = |root: PathBuf| async move {
            let (environment, prefix) = (self.engine_environment(image).await?, root.join(&PREFIX[1..]));
            for program in programs {
                copy_program(&environment, program, &prefix).await?;
            }
            Ok(())
        };
        Ok(Recipe {
            reference: image.reference(),
            layers: vec![self.base_layer().await?, self.layer(&format!("{engine}-{version}"), fill).await?],
            environment: vec![format!("PATH={PREFIX}/bin:/usr/sbin:/usr/bin:/sbin:/bin")],
            ..Recipe::default()
        })
    }

    pub(crate) async fn engine_environment(&self, EngineImage { engine, version }: EngineImage) -> Result<PathBuf> {
        let package = match engine {
            Engine::Valkey | Engine::Redis => format!("{}={version}", engine.program()),
            Engine::PostgreSQL | Engine::MongoDB => format!("{engine}={version}"),
        };
        self.conda_environment(&format!("{engine}-{version}"), &[&package], Some(PREFIX)).await
    }
}

/// Copies a program and only the libraries that it links, without symbols, since every node unpacks every byte.
async fn copy_program(environment: &Path, name: &str, prefix: &Path) -> Result<()> {
    let program = fs::canonicalize(environment)?.join("bin").join(name);
    let linked = outside("ldd").arg(&program).run().await?;
    let found = linked.lines().filter_map(|line| Some(Path::new(line.split_once(" => ")?.1.rsplit_once(" (")?.0)));
    let own = found.filter(|library| library.starts_with(program.parent().unwrap_or(environment)));
    for (file, folder) in own.map(|library| (library, "lib")).chain([(program.as_path(), "bin")]) {
        fs::create_dir_all(prefix.join(folder))?;
        let copy = prefix.join(folder).join(file.file_name().unwrap_or_default());
        outside("strip").arg("-o").arg(copy).arg(file).run().await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_lab_has_the_image_of_every_release_in_the_catalog() {
        let catalog = include_str!("../../../../manifests/catalog/catalog.yaml");
        let wanted = catalog.lines().filter_map(|line| line.strip_prefix("  image: ")).map(String::from);
        assert_eq!(BTreeSet::from_iter(catalog_images().map(EngineImage::reference)), BTreeSet::from_iter(wanted));
    }
}
