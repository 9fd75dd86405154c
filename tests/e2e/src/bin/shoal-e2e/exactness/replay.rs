//! What PostgreSQL's replay must get right: where it stops, prepared transactions, and jobs that must not run.

use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use shoal_e2e::{Db, Tenant, check_mentions, e2e, ensure_eq, free_address, step, text, until};
use shoal_lab::PostgresImage;
use tokio::net::TcpListener;

const AUDIT: &str =
    "select count(*) || ' ' || (select datconnlimit from pg_database where datname = current_database()) from entries";

async fn clone_at(db: &Db, name: &str, time: Option<&str>) -> Result<Db> {
    let source = json!({"databaseRef": {"name": db.name}, "time": time});
    db.tenant.start_backed(name, json!({"source": source, "deletionPolicy": "Delete"})).await
}

/// Runs statements as the superuser on the leader.
async fn on_leader(db: &Db, database: &str, statements: &[&str]) -> Result<String> {
    db.admin_in(&db.leader().await?, database, statements).await
}

#[e2e(Full, Namespace)]
async fn a_database_that_was_dropped_just_after_the_time_is_whole_and_is_not_dropped_again(
    tenant: &Tenant,
) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({"databases": [{"name": "app"}, {"name": "audit"}]})).await?;
    db.await_condition("Archiving=True").await?;
    let fill = "create table entries as select generate_series(1, 1000)";
    db.admin("orders-1", &["create database busy"]).await?;
    db.admin_in("orders-1", "busy", &[fill]).await?;

    // A stopped checkpointer holds the drop between its first step and its commit, while another transaction commits.
    let signal = r#"kill -$1 $(psql -h /run/shoal -U postgres -XAtc "select pid from pg_stat_activity where backend_type = 'checkpointer'")"#;
    db.shell("orders-1", signal, &["STOP"]).await?;
    let meanwhile = async {
        let time = async {
            db.await_answer("orders-1", "select datconnlimit from pg_database where datname = 'busy'", "-2").await?;
            db.write("during-the-drop").await?;
            db.now().await
        };
        let time = time.await;
        db.shell("orders-1", signal, &["CONT"]).await.and(time)
    };
    let (_, during) = tokio::try_join!(db.admin("orders-1", &["drop database busy"]), meanwhile)?;
    let clone = clone_at(&db, "during", Some(&during)).await?;
    ensure_eq!(on_leader(&clone, "busy", &[AUDIT]).await?, "1000 -1");
    ensure_eq!(clone.value("select count(*)::text from notes").await?, "1");
    clone.delete().await?;

    db.admin_in("orders-1", "audit", &[fill, "alter database audit connection limit 7"]).await?;
    let before = db.now().await?;
    db.edit(json!({"databases": [{"name": "app"}, {"name": "audit", "drop": true}]})).await?;
    db.await_answer("orders-1", "select count(*) from pg_database where datname = 'audit'", "0").await?;
    db.operate(json!({"restore": {"time": before}})).await?;
    // Once the new leader has made another database, it has been through the whole list.
    db.edit(json!({"databases": [{"name": "app"}, {"name": "audit", "drop": true}, {"name": "later"}]})).await?;
    db.await_whole(1).await?;
    ensure_eq!(on_leader(&db, "audit", &[AUDIT]).await?, "1000 7");
    ensure_eq!(on_leader(&db, "later", &["select 1"]).await?, "1");
    ensure_eq!(db.status().await?["droppedDatabases"], json!(["audit"]));
    Ok(())
}

#[e2e(Full, Namespace)]
async fn prepared_transactions_restore_and_never_keep_a_leader_down(tenant: &Tenant) -> Result<()> {
    const ROOM: &str = "select current_setting('max_prepared_transactions')";
    const STATE: &str = "select (select string_agg(n::text, ' ' order by n) from t) || ', open: '
                                || coalesce((select string_agg(gid, ' ') from pg_prepared_xacts), '')";
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false, "failureTimeout": "10s"})).await?;
    let db = tenant.start_backed("orders", json!({"members": 2})).await?;
    db.await_condition("Archiving=True").await?;
    // The base backup is from before the parameter, which so rises in the replayed WAL.
    db.edit(json!({"parameters": {"max_prepared_transactions": 10}})).await?;
    db.await_everywhere(2, ROOM, "10").await?;
    db.execute("create table t (n int); create table locked ()").await?;
    db.execute("begin; insert into t values (1); prepare transaction 'done'").await?;
    db.execute("commit prepared 'done'").await?;
    let before = db.now().await?;
    db.execute("begin; insert into t values (2); lock locked; prepare transaction 'open'").await?;

    let (earlier, latest) = tokio::try_join!(clone_at(&db, "earlier", Some(&before)), clone_at(&db, "latest", None))?;
    ensure_eq!([earlier.value(STATE).await?, earlier.value(ROOM).await?], ["1, open: ", "0"]);
    ensure_eq!(earlier.list("Operation").await?.len(), 0);
    ensure_eq!(latest.value(STATE).await?, "1, open: open");
    latest.execute("commit prepared 'open'").await?;
    ensure_eq!(latest.value(STATE).await?, "1 2, open: ");
    tokio::try_join!(earlier.delete(), latest.delete())?;
    check_sound(db.drill().await?)?;

    db.edit(json!({"parameters": null})).await?;
    db.await_whole(2).await?;
    step("restart", db.operate(json!({"restart": {}}))).await?;
    db.signal_engine(&db.leader().await?, "KILL").await?;
    db.write("after-the-crash").await?;
    db.await_whole(2).await?;
    db.execute("commit prepared 'open'").await?;
    until("the parameter is gone everywhere", || db.await_everywhere(2, ROOM, "0")).await?;
    ensure_eq!(db.value(STATE).await?, "1 2, open: ");
    Ok(())
}

fn check_sound(drill: Value) -> Result<()> {
    ensure!(drill["outcome"] == "Sound", "{drill}");
    check_mentions(&text(&drill["message"]), &["matches what the backup recorded", "found nothing wrong"])
}

#[e2e(Full, Namespace)]
async fn what_an_owner_sets_or_indexes_disturbs_no_drill_user_or_upgrade(tenant: &Tenant) -> Result<()> {
    tenant.lab.load_postgres(PostgresImage::V18).await?;
    let old = tenant.publish_release("old", "17.10", PostgresImage::V17).await?;
    let new = tenant.publish_release("new", "18.6", PostgresImage::V18).await?;
    tenant.publish_backed_plan(json!({}), json!({"releases": [old, new], "finalBackup": false})).await?;
    let db = tenant
        .start_backed("orders", json!({"databases": [{"name": "app"}, {"name": "tuned", "owner": "app"}]}))
        .await?;
    db.stock(2_000).await?;
    db.execute(
        "create function inner_part(n int) returns int immutable language plpgsql as 'begin return n % 7; end';
         create function outer_part(n int) returns int immutable language plpgsql set search_path = public
             as 'begin return inner_part(n); end';
         create index by_part on fish (outer_part(id));
         alter function outer_part reset search_path",
    )
    .await?;
    let mut tuned = db.binding().await?;
    tuned.database = "tuned".into();
    let settings = [
        "transaction_timeout = 1",
        "statement_timeout = 1",
        "idle_session_timeout = 1",
        "default_transaction_read_only = on",
        "local_preload_libraries = 'no such library'",
        "client_encoding = 'SJIS'",
        "datestyle = 'SQL, DMY'",
        "timezone = 'Asia/Tokyo'",
        "plpgsql.extra_errors = 'all'",
        "role = app",
    ];
    let alter = settings.map(|setting| format!("alter database tuned set {setting};")).concat();
    let session = tuned.connect(shoal_testkit::Route::ReadWrite).await?;
    session
        .batch_execute(
            "set timezone = 'Asia/Tokyo';
             create function hour_of(at timestamptz) returns int immutable language sql return extract(hour from at);
             create table visits as select now() as at; create index on visits (hour_of(at))",
        )
        .await?;
    session
        .batch_execute(&format!("do 'begin end'; create table big as select generate_series(1, 50000) n; {alter}"))
        .await?;
    db.add_user("reader", json!({"access": "ReadOnly", "databases": ["tuned"]})).await?;
    db.back_up("tuned").await?;
    check_sound(db.drill().await?)?;

    for (body, cause) in [("return n + 100", "may not be immutable"), ("raise ''secret %'', n", "SQLSTATE P0001")] {
        let header = "create or replace function inner_part(n int) returns int immutable language plpgsql";
        db.execute(&format!("{header} as 'begin {body}; end'")).await?;
        let drill = db.drill().await?;
        ensure_eq!((&drill["outcome"], &drill["passed"]), (&json!("Inconclusive"), &json!(false)));
        check_mentions(&text(&drill["message"]), &[cause])?;
        anyhow::ensure!(!drill.to_string().contains("secret"), "{drill}");
    }
    check_mentions(&db.await_warning("DrillInconclusive").await?, &["no damage was found", "by_part"])?;
    db.await_condition("Degraded=False").await?;

    db.edit(json!({"version": "18"})).await?;
    db.await_everywhere(1, "select left(current_setting('server_version'), 2)", "18").await?;
    let analysed = "select count(*) from pg_stats where tablename = 'big'";
    let leader = db.leader().await?;
    let plain = "PGOPTIONS='-c transaction_timeout=0 -c statement_timeout=0 -c idle_session_timeout=0 -c local_preload_libraries=' \
                 psql -h /run/shoal -U postgres -d tuned -XAtc \"$1\"";
    ensure_eq!(db.shell(&leader, plain, &[analysed]).await?, "1");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn no_scheduled_job_runs_in_a_drill(tenant: &Tenant) -> Result<()> {
    let image = PostgresImage::Debian17WithCron;
    tenant.lab.load_postgres(image).await?;
    let release =
        json!({"engine": "PostgreSQL", "version": "17.10", "image": image.reference(), "preload": ["pg_cron"]});
    let releases = [tenant.publish("Release", "cron", release).await?];
    tenant.publish_backed_plan(json!({}), json!({"releases": releases, "finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    let address = free_address()?;
    let listener = TcpListener::bind(&address).await?;
    let call = format!("copy (select) to program ''bash -c \": >/dev/tcp/{}\"''", address.replace(':', "/"));
    let schedule = format!("select cron.schedule('call', '1 seconds', '{call}')");
    let statements = ["create extension pg_cron", &schedule, "update cron.job set nodename = '/run/shoal'"];
    db.admin_in("orders-1", "postgres", &statements).await?;
    // The check of this index keeps the drill's server up for several of the job's periods.
    db.execute(
        "create function slow(n int) returns int immutable language plpgsql as 'begin perform pg_catalog.pg_sleep(5); return n; end';
         create table one as select 1 n; create index on one (slow(n))",
    )
    .await?;
    db.back_up("with-a-job").await?;

    let (source, mut calls) = (db.address("orders-1").await?, 0);
    let listen = async {
        loop {
            let caller: IpAddr = listener.accept().await?.1.ip();
            if caller != source {
                bail!("a job has called from {caller}, and the database is at {source}");
            }
            calls += 1;
        }
    };
    tokio::select! {
        drill = db.drill() => check_sound(drill?)?,
        called = listen => return called,
    }
    ensure!(calls > 0, "the job does not even run in the database itself");
    Ok(())
}
