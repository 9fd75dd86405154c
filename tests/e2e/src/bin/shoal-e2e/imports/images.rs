//! Images that differ from the stock ones in their locales, extensions and libraries.

use std::{fs, path::PathBuf};

use anyhow::Result;
use serde_json::json;
use shoal_e2e::Tenant;
use shoal_lab::{Lab, PostgresImage, Run, outside};

/// An extension with a configuration table, of which rows above 100 are the user's, as in PostGIS's `spatial_ref_sys`.
const GAZETTEER: &str = "create table places (id serial primary key, name text);
    insert into places values (1, 'built in');
    select setval('places_id_seq', 100);
    select pg_catalog.pg_extension_config_dump('places', 'where id > 100');
    select pg_catalog.pg_extension_config_dump('places_id_seq', '');
    grant all on places, places_id_seq to public;";

/// Loads PostgreSQL 17 with glibc's `en_US.UTF-8`, as the real stock image has it, and the extension `gazetteer`.
pub(super) async fn extended(lab: &Lab) -> Result<String> {
    let fill = |root: PathBuf| async move {
        let (locales, extensions) = (root.join("usr/lib/locale"), root.join("usr/local/share/extension"));
        fs::create_dir_all(&locales)?;
        fs::create_dir_all(&extensions)?;
        let definitions = lab.debian_packages("locales", &["locales"]).await?.join("usr/share/i18n");
        let mut compile = outside("env");
        compile.arg(format!("I18NPATH={}", definitions.display()));
        compile.args(["localedef", "-i", "en_US", "-f", "UTF-8"]).arg(locales.join("en_US.utf8")).run().await?;
        fs::write(extensions.join("gazetteer.control"), "default_version = '1'\ntrusted = true\n")?;
        Ok(fs::write(extensions.join("gazetteer--1.sql"), GAZETTEER)?)
    };
    let mut recipe = lab.postgres_recipe(PostgresImage::V17).await?;
    recipe.layers.push(lab.layer("gazetteer-and-en-us", fill).await?);
    recipe.reference = "lab.test/postgres-extended:17".into();
    lab.load_image(&lab.build_image(&recipe).await?).await.map(|()| recipe.reference)
}

/// Loads conda-forge's PostgreSQL 18 on top of Debian's 17. It can run Debian's programs, as an upgrade must, but its own
/// use another ICU.
pub(super) async fn eighteen_on_debian(lab: &Lab) -> Result<String> {
    let mut recipe = lab.postgres_recipe(PostgresImage::Debian17).await?;
    recipe.layers.extend(lab.postgres_recipe(PostgresImage::V18).await?.layers.pop());
    recipe.reference = "lab.test/postgres-debian:18".into();
    lab.load_image(&lab.build_image(&recipe).await?).await.map(|()| recipe.reference)
}

pub(super) async fn release(tenant: &Tenant, name: &str, version: &str, image: &str) -> Result<String> {
    tenant.publish("Release", name, json!({"engine": "PostgreSQL", "version": version, "image": image})).await
}
