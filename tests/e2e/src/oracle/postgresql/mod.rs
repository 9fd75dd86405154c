//! The oracle for PostgreSQL. [`generator`] writes SQL, and a description is `pg_dump`'s output together with the answers
//! to `answers.sql`. Both run as the superuser in the leader's pod.

mod description;
mod generator;

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use generator::{Locale, OWNER};
use serde_json::{Value, json};
use shoal_lab::{Engine, PostgresImage, Run};

use super::{Description, Oracle, Way, compare};
use crate::{Db, Tenant, check_condition, check_mentions, text, until};

const SESSION: &str = include_str!("session.sh");
/// After an error it reads the rest of the script, since `kubectl exec` does not end while its input is unread.
const PSQL: &str = "psql --no-psqlrc --quiet --output /dev/null --set ON_ERROR_STOP=1 --dbname postgres --file - ||
    { cat > /dev/null; exit 1; }";
/// The lab's conda builds have `$libdir` compiled in, so an old version that runs in the new version's image would load the
/// new version's libraries, which Debian's builds do not. Without that prefix it finds its own by `dynamic_library_path`.
/// It needs them to connect to a database that is not in UTF8, and to dump the indexes and statistics of extensions.
const FIND_OWN_LIBRARIES: &str = r#"psql -XAtd postgres -c 'select datname from pg_database where datallowconn' |
    while read -r database; do
        PGDATABASE=$database psql -Xqc "update pg_proc set probin = substr(probin, length('\$libdir/') + 1)
            where starts_with(probin, '\$libdir/')" || exit
    done"#;
/// docs/import.md: an import lists these settings in its status instead of copying them.
const LISTED_SETTINGS: [&str; 2] = ["default_transaction_read_only", "oracle.motto"];
/// Each import is a Database of its own.
const IMPORTS_AT_ONCE: usize = 3;

pub struct Postgres {
    pub seeds: RangeInclusive<u64>,
    /// The version to start on. The upgrade goes to 18.
    pub from: PostgresImage,
    /// With more than one, the Backup is taken from a replica.
    pub members: u32,
}

/// Runs a shell script in the leader's pod, with `input` as its standard input.
async fn run(db: &Db, script: &str, arguments: &[&str], input: &str) -> Result<String> {
    let (leader, script) = (db.leader().await?, format!("{SESSION}\n{script}"));
    let exec = ["exec", "--stdin", "--namespace", &db.tenant.namespace, &leader, "--container=engine", "--"];
    let mut kubectl = db.tenant.lab.kubectl_command();
    let output = kubectl.args(exec).args(["sh", "-c", &script, "sh"]).args(arguments).capture(input).await?;
    let said: Vec<&str> = output.stderr.lines().collect();
    ensure!(output.success, "in {leader}: {}", said[said.len().saturating_sub(8)..].join("\n"));
    Ok(output.stdout)
}

/// Describes one logical database or, if `only` is empty, all of them and the roles.
async fn describe(db: &Db, way: Way, only: &str) -> Result<Description> {
    let arguments = [&format!("{way:?}"), description::QUERIES, only];
    let mut described = description::parse(&run(db, description::SCRIPT, &arguments, "").await?);
    match way {
        Way::Restore => {}
        Way::Import => description::ignore_inherited_layout(&mut described),
        Way::Upgrade => description::ignore_versions(&mut described),
    }
    Ok(described)
}

impl Postgres {
    fn version(&self) -> String {
        self.from.reference().trim_start_matches("postgres:").to_owned()
    }

    fn major(&self) -> Result<u32> {
        let version = self.version();
        version
            .split('.')
            .next()
            .and_then(|major| major.parse().ok())
            .with_context(|| format!("{version} is no version"))
    }

    fn locales(&self) -> Result<Vec<Locale>> {
        Ok(Locale::of_seeds(&self.seeds, self.major()?))
    }

    async fn check_import_of(&self, source: &Db, plan: &str, database: &str, password: &str) -> Result<()> {
        let (tenant, name) = (&source.tenant, database.replace('_', "-"));
        let host = source.binding().await?.host;
        let login = json!({"host": host, "database": database, "username": OWNER, "password": password});
        tenant.put_secret(&name, login).await?;
        let copy = tenant.db(&name);
        copy.apply(json!({
            "plan": plan,
            "version": self.major()?,
            "members": 1,
            "storage": self.spec()["storage"],
            "deletionPolicy": "Delete",
            "databases": [{"name": database}],
            "source": {"external": {"secretRef": {"name": name}}},
        }))
        .await?;
        // A client would not get past the timeouts that the import brings along, so this asks only the status.
        let not_imported = until("the import is done", || async {
            let database = tenant.get("Database", &name).await?;
            let import = &database["status"]["import"];
            ensure!(text(&import["stage"]) == "Done", "it is {import}");
            check_condition(&database, "Ready=True/Healthy").map(|_| import["notImported"].to_string())
        })
        .await?;
        let (mut wanted, found) =
            tokio::try_join!(describe(source, Way::Import, database), describe(&copy, Way::Import, database))?;
        for setting in LISTED_SETTINGS {
            if wanted.extract_if(.., |name, _| name.contains(&format!(": setting {setting} of "))).count() > 0 {
                check_mentions(&not_imported, &[setting])?;
            }
        }
        compare(&wanted, &found)?;
        copy.delete().await
    }
}

impl Oracle for Postgres {
    fn engine(&self) -> Engine {
        Engine::PostgreSQL
    }

    async fn plan(&self, tenant: &Tenant) -> Result<Value> {
        let mut releases = Vec::new();
        for (name, image) in [("old", self.from), ("new", PostgresImage::V18)] {
            tenant.lab.load_postgres(image).await?;
            releases
                .push(tenant.publish_release(name, image.reference().trim_start_matches("postgres:"), image).await?);
        }
        Ok(json!({"releases": releases}))
    }

    fn spec(&self) -> Value {
        json!({
            "version": self.version().split('.').next(),
            "members": self.members,
            "storage": {"size": "4Gi"},
            "parameters": {"max_prepared_transactions": "10"},
        })
    }

    async fn generate(&self, db: &Db, round: u32) -> Result<()> {
        run(db, PSQL, &[], &generator::script(&self.seeds, self.major()?, round)).await.map(drop)
    }

    async fn describe(&self, db: &Db, way: Way) -> Result<Description> {
        describe(db, way, "").await
    }

    async fn check_import(&self, db: &Db, plan: &str) -> Result<()> {
        let password = format!("{:032x}", rand::random::<u128>());
        run(db, PSQL, &[], &format!("alter role {OWNER} password '{password}'")).await?;
        let import = async |Locale { database, .. }| {
            self.check_import_of(db, plan, database, &password).await.with_context(|| format!("of {database}"))
        };
        stream::iter(self.locales()?).map(Ok).try_for_each_concurrent(IMPORTS_AT_ONCE, import).await
    }

    /// pg_upgrade refuses prepared transactions. Committing them also shows that the restored ones are whole.
    async fn prepare_upgrade(&self, db: &Db) -> Result<Option<String>> {
        run(db, PSQL, &[], &generator::decide_prepared(&self.locales()?, "commit")).await?;
        run(db, FIND_OWN_LIBRARIES, &[], "").await?;
        Ok(Some("18".into()))
    }
}
