//! Who gets in: TLS, the firewall, passwords and authorities.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mongodb::bson::doc;
use mongodb::options::{ClientOptions, ServerAddress};
use serde_json::json;
use shoal_e2e::{Db, command, ensure_eq, until};
use shoal_lab::{Engine, HUB, Run};
use shoal_testkit::{Binding, Route};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::changes::NOTE;

/// For how long a client knocks where no answer is expected.
const KNOCK: Duration = Duration::from_secs(3);
const BAD_CERTIFICATE: &str = "invalid peer certificate";

fn bad_password(engine: Engine) -> &'static str {
    match engine {
        Engine::PostgreSQL | Engine::MongoDB => "authentication failed",
        Engine::Valkey | Engine::Redis => "wrongpass",
    }
}

async fn check_admitted(binding: &Binding) -> Result<()> {
    ensure_eq!(binding.session(Route::ReadWrite).await?.notes().await?, [NOTE]);
    Ok(())
}

async fn check_refused(binding: &Binding, why: &str) -> Result<()> {
    let refusal = binding.session(Route::ReadWrite).await.err().context("the client got in")?;
    ensure!(format!("{refusal:#}").to_lowercase().contains(why), "it was refused, but not for `{why}`: {refusal:#}");
    Ok(())
}

/// Whether the server answers a client that does not start TLS.
async fn admits_plaintext(binding: &Binding) -> Result<bool> {
    let Binding { host, port, database, username, password, .. } = binding;
    Ok(match binding.engine {
        Engine::PostgreSQL => {
            let mut config = tokio_postgres::Config::new();
            config.host(host).port(*port).dbname(database).user(username).password(password);
            config.connect(tokio_postgres::NoTls).await.is_ok()
        }
        Engine::Valkey | Engine::Redis => {
            let client = redis::Client::open(binding.uri.replacen("rediss:", "redis:", 1))?;
            match client.get_multiplexed_async_connection().await {
                Ok(session) => command::<String>(&session, "PING").await.is_ok(),
                Err(_) => false,
            }
        }
        Engine::MongoDB => {
            let mut options = ClientOptions::default();
            options.hosts = vec![ServerAddress::parse(format!("{host}:{port}"))?];
            (options.direct_connection, options.server_selection_timeout) = (Some(true), Some(KNOCK));
            mongodb::Client::with_options(options)?.database(database).run_command(doc! {"ping": 1}).await.is_ok()
        }
    })
}

pub async fn tls(db: &Db) -> Result<()> {
    let binding = db.binding().await?;
    let stranger = rcgen::generate_simple_self_signed([binding.host.clone()])?.cert.pem();
    check_refused(&Binding { authority: stranger, ..binding.clone() }, BAD_CERTIFICATE).await?;
    ensure!(!admits_plaintext(&binding).await?, "a client without TLS was answered");
    check_admitted(&binding).await
}

pub async fn firewall(db: &Db) -> Result<()> {
    let binding = db.binding().await?;
    let address = lookup_host((binding.host.as_str(), binding.port)).await?.next().context("it has no address")?;
    db.await_condition("FirewallEnforced=True").await?;
    db.edit(json!({"allow": [{"podSelector": {"matchLabels": {"app": "web"}}}]})).await?;
    until("a client that is not in allow is kept out", || async {
        ensure!(!matches!(timeout(KNOCK, TcpStream::connect(address)).await, Ok(Ok(_))), "it connects");
        Ok(())
    })
    .await?;
    db.await_condition("Ready=True/Healthy").await?;
    db.edit(json!({"allow": [{"cidr": HUB}]})).await?;
    until("a client in allow gets in", || check_admitted(&binding)).await
}

async fn await_other_password(db: &Db, secret: &str, old: &Binding) -> Result<Binding> {
    until(&format!("Secret {secret} has another password"), || async {
        let now = Binding::read(&db.tenant.client, &db.tenant.namespace, secret).await?;
        ensure!(now.password != old.password, "it has the first");
        Ok(now)
    })
    .await
}

pub async fn rotate_passwords(db: &Db) -> Result<()> {
    let tenant = &db.tenant;
    let first = db.add_user("shop", json!({"access": "ReadWrite", "gracePeriod": "1h"})).await?;
    let bad_password = bad_password(first.engine);
    check_refused(&first.with_password("wrong"), bad_password).await?;
    tenant.nudge("User", "shop", "shoal.dev/rotate").await?;
    let second = await_other_password(db, "shop-user", &first).await?;
    // At once, as a client would that watches its Secret.
    check_admitted(&second).await.context("the new password")?;
    check_admitted(&first).await.context("the old password, in its grace period")?;
    tenant.patch("User", "shop", json!({"spec": {"gracePeriod": "1s"}})).await?;
    until("the User's first password has ended", || check_refused(&first, bad_password)).await?;
    check_admitted(&second).await?;
    tenant.delete("User", "shop").await?;
    until("the deleted User is refused", || check_refused(&second, bad_password)).await?;

    let old = db.binding().await?;
    tenant.put_secret(&format!("{}-credentials", db.name), json!({"password": "s3cret:p@ss/word"})).await?;
    let new = await_other_password(db, &format!("{}-app", db.name), &old).await?;
    until("the owner's new password works", || check_admitted(&new)).await?;
    check_refused(&old, bad_password).await
}

pub async fn rotate_authority(db: &Db) -> Result<()> {
    let (old, term, pods) = (db.binding().await?, db.term().await?, db.uids("Pod").await?);
    db.tenant.nudge("Database", &db.name, "shoal.dev/rotate-authority").await?;
    let new = until("the Secret has only a new authority", || async {
        let now = db.binding().await?;
        ensure!(!now.authority.contains(old.authority.trim()), "it has the old one");
        Ok(now)
    })
    .await?;
    check_admitted(&new).await?;
    ensure_eq!(new.session(Route::ReadOnly).await?.notes().await?, [NOTE]);
    check_refused(&old, BAD_CERTIFICATE).await?;
    db.await_whole(pods.len()).await?;
    ensure_eq!((db.term().await?, db.uids("Pod").await?), (term, pods.clone()));
    Ok(())
}

/// The lab has no `mongosh`.
pub async fn look_in(db: &Db, engine: Engine) -> Result<()> {
    let metrics = db.metrics(&db.leader().await?).await?;
    for name in
        ["engine_up", "connections", "connections_limit", "transactions_total", "certificate_expiry_timestamp_seconds"]
    {
        ensure!(metrics.sum(&format!("shoal_member_{name}{{")) > 0.0, "{name} is missing or zero");
    }
    let question: &[&str] = match engine {
        Engine::MongoDB => return Ok(()),
        Engine::PostgreSQL => &["-Atc", "select 'heard'"],
        Engine::Valkey | Engine::Redis => &["echo", "heard"],
    };
    let mut connect = tokio::process::Command::new("kubectl");
    connect.args(["shoal", "connect", &db.name, "-n", &db.tenant.namespace, "--"]).args(question);
    ensure_eq!(connect.run().await?, "heard\n");
    Ok(())
}
