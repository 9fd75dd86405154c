//! Logical databases, Users and their passwords.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_e2e::{Tenant, answer, await_ended, check_denied, check_mentions, e2e, ensure_eq, log_in, until};
use shoal_lab::Run;
use shoal_testkit::{Binding, Route};
use tokio::process::Command;

async fn check_refused(binding: &Binding, words: &str) -> Result<()> {
    let refusal =
        binding.connect(Route::ReadWrite).await.err().with_context(|| format!("{} got in", binding.username))?;
    check_mentions(&format!("{refusal:#}"), &[words])
}

#[e2e(Full, Namespace)]
async fn each_level_of_access_covers_tables_made_later(tenant: &Tenant) -> Result<()> {
    let databases = json!([{"name": "app"}, {"name": "hr"}]);
    let db = tenant.provision_as(json!({"databases": databases}), json!({"allowAdminUsers": true})).await?;
    let app = db.connect(Route::ReadWrite).await?;
    app.batch_execute("create schema old; create table old.t (id serial, n int)").await?;
    let reading = db.add_user("reader", json!({})).await?;
    let (reader, writer, owner, admin) = (
        log_in(&reading).await?,
        log_in(&db.add_user("writer", json!({"access": "readwrite"})).await?).await?,
        log_in(&db.add_user("migrator", json!({"access": "Owner"})).await?).await?,
        log_in(&db.add_user("boss", json!({"access": "Admin"})).await?).await?,
    );
    for (session, schema) in [(&app, "a"), (&owner, "b"), (&admin, "c")] {
        session.batch_execute(&format!("create schema {schema}; create table {schema}.t (id serial, n int)")).await?;
    }
    for table in ["old.t", "a.t", "b.t", "c.t"] {
        let changes = [
            format!("insert into {table} (n) values (1)"),
            format!("update {table} set n = 2"),
            format!("delete from {table} where n = 1"),
        ];
        writer.batch_execute(&changes.join(";")).await?;
        for session in [&reader, &app, &owner] {
            ensure_eq!(answer(session, &format!("select n from {table}")).await?, "2");
        }
        check_denied(&reader, &changes.each_ref().map(String::as_str)).await?;
        check_denied(&writer, &[&format!("drop table {table}"), "create table mine ()", "set role app"]).await?;
    }
    app.batch_execute("drop schema b cascade").await?;
    check_denied(&owner, &["create role friend", "create database more"]).await?;
    admin.batch_execute("create role friend login; alter table a.t add column more int").await?;
    check_denied(&admin, &["alter role friend superuser", "alter role reader password 'x'", "table pg_authid"]).await?;
    for outsider in [reading, db.binding().await?] {
        check_refused(&Binding { database: "hr".into(), ..outsider }, "permission denied").await?;
    }
    log_in(&db.add_user("clerk", json!({"access": "Owner", "databases": ["hr"]})).await?)
        .await?
        .batch_execute("create table staff ()")
        .await?;

    db.ask_user("friend", json!({})).await?;
    check_mentions(&tenant.await_condition("User", "friend", "Stalled=True").await?, &["Shoal did not make"])?;
    tenant.patch("User", "migrator", json!({"spec": {"access": "ReadOnly"}})).await?;
    await_ended(&owner).await?;
    check_denied(&log_in(&tenant.await_user("migrator").await?).await?, &["delete from a.t", "set role app"]).await?;
    tenant.delete("User", "boss").await?;
    await_ended(&admin).await?;
    ensure_eq!(answer(&reader, "select n from c.t").await?, "2");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn rotation_breaks_no_client_and_deletion_ends_every_session(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(2).await?;
    let first = db.add_user("shop", json!({"access": "Owner", "gracePeriod": "1h"})).await?;
    let early = log_in(&first).await?;
    early.batch_execute("create table cart (who name)").await?;
    tenant.nudge("User", "shop", "shoal.dev/rotate").await?;
    let second = until("the Secret changes", || async {
        let now = Binding::read(&tenant.client, &tenant.namespace, "shop-user").await?;
        ensure!(now.password != first.password, "it has the first password");
        Ok(now)
    })
    .await?;
    // At once, as a client would that watches its Secret.
    for binding in [&second, &first] {
        binding.connect(Route::ReadWrite).await?.batch_execute("alter table cart set (fillfactor = 90)").await?;
    }

    tenant.patch("User", "shop", json!({"spec": {"gracePeriod": "1s"}})).await?;
    until("the first password has ended", || check_refused(&first, "password authentication failed")).await?;
    early.batch_execute("insert into cart values (current_user)").await?;

    db.operate(json!({"switchover": {}})).await?;
    db.await_whole(2).await?;
    let [leader, replica] = db.roles().await?;
    let sessions =
        [second.connect_to(db.address(&leader).await?).await?, second.connect_to(db.address(&replica).await?).await?];
    sessions[0].batch_execute("begin; set role none; alter role session_user password 'mine'").await?;
    let bystander = db.connect(Route::ReadWrite).await?;
    tenant.delete("User", "shop").await?;
    for session in &sessions {
        await_ended(session).await?;
    }
    check_refused(&second, "password authentication failed").await?;
    ensure_eq!(answer(&bystander, "table cart").await?, "app");
    until("its Secret is gone", || async {
        ensure!(tenant.find("Secret", "shop-user").await?.is_none());
        Ok(())
    })
    .await
}

#[e2e(Full, Namespace)]
async fn names_and_passwords_stay_text_and_data_goes_only_when_told(tenant: &Tenant) -> Result<()> {
    let (name, owner, username) = (r#"my "db" @ 東京/x"#, "o'brien; drop\\", "Иван @/:?#'\" ");
    let (password, other) = ("p@ss/w 'o\"rd:\\ 密码%20&", "ein anderes+Paßwort");
    tenant.put_secret("own", json!({"password": format!("{password}\n")})).await?;
    let first =
        json!({"name": name, "owner": owner, "locale": "sv_SE.UTF-8", "extensions": ["pg_trgm", "earthdistance"]});
    let second = json!({"name": "legacy", "encoding": "latin-1"});
    let spec = json!({"databases": [first, second], "passwordSecretRef": {"name": "own"}, "parameters": {"log_statement": "all"}});
    let db = tenant.provision_as(spec, json!({})).await?;
    db.add_user("odd", json!({"username": username, "passwordSecretRef": {"name": "own"}, "gracePeriod": "0s"}))
        .await?;
    let by_uri = async |secret: &str, query: &str| {
        let uri =
            tenant.kubectl(&["get", "secret", secret, "--output=go-template={{.data.uri | base64decode}}"]).await?;
        Command::new("psql").args(["-XAtw", "-c", query, &uri]).env("PGCLIENTENCODING", "UTF8").run().await
    };
    for (secret, role) in [("orders-app", owner), ("odd-user", username)] {
        ensure_eq!(by_uri(secret, "select current_database(), session_user").await?, format!("{name}|{role}\n"));
    }
    ensure_eq!(by_uri("orders-app", "select 'z' < 'ö', 'a' < 'B', 'herring' % 'hering'").await?, "t|t|t\n");

    let old = db.binding().await?;
    ensure_eq!(old.password, password);
    tenant.put_secret("own", json!({"password": other})).await?;
    for username in [owner, username] {
        log_in(&Binding { username: username.into(), password: other.into(), ..old.clone() }).await?;
    }
    check_refused(&old, "password authentication failed").await?;
    let shown = [
        tenant.kubectl(&["logs", "orders-1", "--container=engine"]).await?,
        tenant.kubectl(&["get", "shoal,events", "-oyaml"]).await?,
    ];
    ensure!(
        ["密码", "Paßwort", "SCRAM-SHA-256$"].iter().all(|secret| !shown.concat().contains(secret)),
        "a password is shown"
    );

    let (session, legacy) = (
        db.connect(Route::ReadWrite).await?,
        "select pg_encoding_to_char(encoding) from pg_database where datname = 'legacy'",
    );
    db.edit(
        json!({"databases": [first, {"name": "legacy", "encoding": "UTF8"}, {"name": "lost", "locale": "xx-nowhere"}]}),
    )
    .await?;
    check_mentions(
        &db.await_condition("Stalled=True/NotApplied").await?,
        &["exists with encoding \"LATIN1\"", "\"lost\"", "xx"],
    )?;
    for (databases, left) in [(json!([first]), "LATIN1"), (json!([first, {"name": "legacy", "drop": true}]), "")] {
        db.edit(json!({"databases": databases})).await?;
        db.await_whole(1).await?;
        ensure_eq!(answer(&session, legacy).await?, left);
    }
    Ok(())
}
