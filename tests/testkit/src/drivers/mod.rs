//! Applications on real drivers, as they come: each has a URI from the Secret and trusts its CA, sets no timeout or keepalive,
//! and reconnects after an error.
//!
//! Their writes take a moment at the server. So a fault nearly always finds them waiting for a result, with nothing left to
//! retransmit, which is when TCP by itself never notices.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use shoal_lab::{Engine, Lab, eventually};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

const PYTHON: &[&str] = &["psycopg[binary]==3.3.11", "asyncpg==0.32.0", "redis==8.2.1", "pymongo==4.20.3"];
const NODE: &[&str] = &["pg@8.23.1", "ioredis@6.2.0"];
const JDBC: &str = "org.postgresql:postgresql:42.7.15";
/// Several, so that some of an application's connections go to each of a pooler's pods.
const CONNECTIONS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// Through psycopg.
    Libpq,
    Jdbc,
    NodePostgres,
    Asyncpg,
    RedisPy,
    Ioredis,
    PyMongo,
}

impl Driver {
    /// Each driver of an engine, and whether it goes through the pooler.
    pub fn routes(engine: Engine) -> Vec<(Self, bool)> {
        let postgresql = [Self::Libpq, Self::Jdbc, Self::NodePostgres, Self::Asyncpg];
        match engine {
            Engine::PostgreSQL => {
                [false, true].into_iter().flat_map(|pooled| postgresql.map(|one| (one, pooled))).collect()
            }
            Engine::Valkey | Engine::Redis => vec![(Self::RedisPy, false), (Self::Ioredis, false)],
            Engine::MongoDB => vec![(Self::PyMongo, false)],
        }
    }

    /// Installs it if need be, and adds the program and its script to a command.
    async fn add_to(self, command: &mut Command, lab: &Lab) -> Result<()> {
        let script = |name: &str| lab.repository().join("tests/testkit/src/drivers").join(name);
        match self {
            Self::Jdbc => command
                .args(["java", "-XX:TieredStopAtLevel=1", "-cp"])
                .args([lab.class_path_with(JDBC).await?, script("Writer.java")]),
            Self::NodePostgres | Self::Ioredis => {
                command.arg("node").arg(script("writer.js")).env("NODE_PATH", lab.node_modules_with(NODE).await?)
            }
            _ => command.args([lab.python_with(PYTHON).await?, script("writer.py")]),
        };
        Ok(())
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Libpq => "libpq",
            Self::Jdbc => "JDBC",
            Self::NodePostgres => "node-postgres",
            Self::Asyncpg => "asyncpg",
            Self::RedisPy => "redis-py",
            Self::Ioredis => "ioredis",
            Self::PyMongo => "pymongo",
        })
    }
}

/// What one connection has been through.
#[derive(Clone, Copy)]
struct Progress {
    written_at: Instant,
    /// A write that was acknowledged after a given time may have been made before it, but the one that follows was not.
    written_before: Option<Instant>,
    longest_pause: Duration,
}

/// A process that writes for as long as this lives.
pub struct Application {
    /// Its driver and its Service.
    pub title: String,
    connections: watch::Receiver<BTreeMap<String, Progress>>,
    folder: TempDir,
    _process: Child,
}

impl Application {
    /// Starts it in a pod's `network`. A PostgreSQL database needs the table that [`Application::TABLE`] makes.
    pub async fn start(
        lab: &Lab,
        secrets: &Api<Secret>,
        secret: &str,
        network: &Path,
        (driver, is_pooled): (Driver, bool),
    ) -> Result<Self> {
        let data = secrets.get(secret).await?.data.unwrap_or_default();
        let value = |key: &str| {
            anyhow::Ok(String::from_utf8(data.get(key).with_context(|| format!("{secret} has no {key}"))?.0.clone())?)
        };
        let key = format!(
            "{}{}",
            if is_pooled { "pooled-" } else { "" },
            if driver == Driver::Jdbc { "jdbc-url" } else { "uri" }
        );
        let folder = tempfile::tempdir()?;
        let authority = folder.path().join("ca.crt");
        std::fs::write(&authority, value("ca.crt")?)?;

        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", network.display())).arg("--");
        driver.add_to(&mut command, lab).await?;
        command.args([driver.to_string(), CONNECTIONS.to_string()]).env("URI", value(&key)?);
        command.env("SSL_CERT_FILE", &authority).env("NODE_EXTRA_CA_CERTS", &authority);
        // The lab's own settings for psql would configure libpq.
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PG")) {
            command.env_remove(name);
        }
        let errors = std::fs::File::create(folder.path().join("errors"))?;
        let mut process = command.stdout(Stdio::piped()).stderr(errors).kill_on_drop(true).spawn()?;

        // It prints a connection's number for each acknowledged write.
        let mut lines = BufReader::new(process.stdout.take().context("no pipe")?).lines();
        let (sender, connections) = watch::channel(BTreeMap::<String, Progress>::new());
        tokio::spawn(async move {
            while let Ok(Some(number)) = lines.next_line().await {
                let now = Instant::now();
                let next = |last: &mut Progress| {
                    let longest_pause = last.longest_pause.max(now - last.written_at);
                    *last = Progress { written_at: now, written_before: Some(last.written_at), longest_pause };
                };
                let first = Progress { written_at: now, written_before: None, longest_pause: Duration::ZERO };
                sender.send_modify(|all| _ = all.entry(number).and_modify(next).or_insert(first));
            }
        });
        let title = format!("{driver} with {key}");
        Ok(Self { title, connections, folder, _process: process })
    }

    pub const TABLE: &str = "create table if not exists beats (note text)";

    /// Waits until each of its connections has had a write acknowledged that it sent from now on.
    pub async fn await_writes(&self, patience: Duration) -> Result<()> {
        let since = Some(Instant::now());
        eventually(&format!("{} writes", self.title), patience, || async {
            let writing = self.connections.borrow().values().filter(|one| one.written_before > since).count();
            let errors = std::fs::read_to_string(self.folder.path().join("errors"))?;
            let last = errors.lines().last().unwrap_or("none");
            ensure!(writing == CONNECTIONS, "{writing} of {CONNECTIONS} connections do; the last error: {last}");
            Ok(())
        })
        .await
    }

    /// The longest time between two acknowledged writes of any one connection.
    pub fn longest_pause(&self) -> Duration {
        self.connections.borrow().values().map(|one| one.longest_pause).max().unwrap_or_default()
    }
}
