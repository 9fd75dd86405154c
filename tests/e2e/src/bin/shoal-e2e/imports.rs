//! Moving in from a plain PostgreSQL 16, as a user that is no superuser there.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shoal_e2e::{Db, Tenant, Visitor, answer, check_mentions, e2e, ensure_eq, until};
use shoal_lab::PostgresImage;
use shoal_testkit::Route;
use tokio_postgres::{Client, Config, NoTls};

const PASSWORD: &str = "s3cret: p@ss/word";
const SERVER: &str = "initdb -D /tmp/data -U postgres --auth-host=scram-sha-256 --auth-local=trust --locale=C.UTF-8 --no-sync \
    && echo 'host all all all scram-sha-256' >>/tmp/data/pg_hba.conf \
    && exec postgres -D /tmp/data -k /tmp -h '*' -c wal_level=logical -c shared_buffers=16MB -c fsync=off";
const SCHEMA: &str = r#"
    create extension citext;
    create schema tools;
    create extension hstore schema tools;
    create schema "Sales' data";
    create table "Sales' data".orders (id bigint generated always as identity primary key, item citext, made timestamptz default now());
    create table parts (id serial, kind int, primary key (id, kind)) partition by list (kind);
    create table parts_all partition of parts default;
    create table notes (note text);
    create materialized view counted as select count(*) from parts;
    create policy own on notes to auditor using (true);
    insert into "Sales' data".orders (item) select md5(n::text) from generate_series(1, 20000) as n;
    insert into parts (kind) values (1), (2);
    insert into notes values ('héllo');
    refresh materialized view counted"#;
const CHECKSUM: &str = r#"select concat_ws(' ', md5(string_agg((id, item, extract(epoch from made))::text, '' order by id)),
    (select count(*) from parts), (table notes)) from "Sales' data".orders"#;

struct Elsewhere {
    pod: Visitor,
    session: Client,
}

impl Elsewhere {
    async fn start(tenant: &Tenant) -> Result<Self> {
        tenant.lab.load_postgres(PostgresImage::V16).await?;
        let pod = tenant.run_pod("elsewhere", json!({}), PostgresImage::V16, SERVER).await?;
        until("the source runs", || pod.shell("pg_isready -h /tmp", &[])).await?;
        let role = format!("create role auditor; create role shop login password '{PASSWORD}'");
        pod.shell(r#"psql -h /tmp -U postgres -c "$0" -c 'create database shop owner shop'"#, &[&role]).await?;
        let mut config = Config::new();
        let (session, connection) = config.hostaddr(pod.address).user("shop").password(PASSWORD).connect(NoTls).await?;
        tokio::spawn(connection);
        session.batch_execute(SCHEMA).await?;
        Ok(Self { pod, session })
    }

    async fn as_superuser(&self, statements: &str) -> Result<String> {
        self.pod.shell(r#"psql -h /tmp -U postgres -d shop -XAtq -c "$0""#, &[statements]).await
    }

    async fn leftovers(&self) -> Result<String> {
        answer(
            &self.session,
            "select (select count(*) from pg_replication_slots) + (select count(*) from pg_publication)",
        )
        .await
    }
}

async fn import(tenant: &Tenant, members: usize, follow: bool) -> Result<Db> {
    let (db, source) = (tenant.db("orders"), json!({"external": {"secretRef": {"name": "old"}, "follow": follow}}));
    db.apply(json!({"plan": tenant.publish_plan("orders", json!({})).await?, "members": members, "source": source}))
        .await?;
    Ok(db)
}

async fn await_blocked(db: &Db, mentions: &[&str]) -> Result<()> {
    until("the import says what is in its way", || async {
        check_mentions(&db.await_condition("Stalled=True/ImportBlocked").await?, mentions)
    })
    .await
}

async fn await_stage(db: &Db, stage: &str) -> Result<Value> {
    until(&format!("the import is {stage}"), || async {
        let import = db.status().await?["import"].take();
        ensure!(import["stage"] == stage && import["problem"].is_null(), "it is {import}");
        Ok(import)
    })
    .await
}

/// The same rows, sequences that go on, and all of it the owner's.
async fn check_moved(db: &Db, source: &Elsewhere) -> Result<()> {
    let here = db.connect(Route::ReadWrite).await?;
    let next = r#"insert into "Sales' data".orders (item) values ('next') returning id"#;
    for query in [CHECKSUM, next, "table counted", "insert into parts (kind) values (3) returning id"] {
        ensure_eq!(answer(&here, query).await?, answer(&source.session, query).await?);
    }
    here.batch_execute("alter table notes add column more int; refresh materialized view counted").await?;
    ensure_eq!(answer(&here, "select count(*) from pg_roles where rolsuper").await?, "1");
    ensure_eq!(source.leftovers().await?, "0");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_copy_says_what_is_in_its_way_and_then_takes_everything(tenant: &Tenant) -> Result<()> {
    let (db, source) = tokio::try_join!(import(tenant, 1, false), Elsewhere::start(tenant))?;
    db.ask_user("reports", json!({})).await?;
    await_blocked(&db, &["Secret old"]).await?;
    tenant
        .put_secret(
            "old",
            json!({"host": source.pod.address, "database": "shop", "username": "shop", "password": "wrong"}),
        )
        .await?;
    await_blocked(&db, &["password authentication failed"]).await?;
    source.as_superuser("create table hidden ()").await?;
    tenant.put_secret("old", json!({"password": PASSWORD})).await?;
    await_blocked(&db, &["nothing is copied yet", "public.hidden"]).await?;
    source.as_superuser("drop table hidden").await?;

    db.await_whole(1).await?;
    let reports = shoal_e2e::log_in(&tenant.await_user("reports").await?).await?;
    ensure_eq!(answer(&reports, CHECKSUM).await?, answer(&source.session, CHECKSUM).await?);
    check_moved(&db, &source).await?;
    tenant.delete("Secret", "old").await?;
    db.delete_pod("orders-1").await?;
    db.await_whole(1).await?;
    db.await_answer("orders-1", "select count(*) from parts", "3").await
}

#[e2e(Full, Namespace)]
async fn following_loses_no_write_across_a_failover_and_leaves_nothing_behind(tenant: &Tenant) -> Result<()> {
    let (db, source) = tokio::try_join!(import(tenant, 3, true), Elsewhere::start(tenant))?;
    let uri = format!("postgresql://shop:s3cret%3A%20p%40ss%2Fword@{}/shop", source.pod.address);
    tenant.put_secret("old", json!({"uri": uri})).await?;
    await_blocked(&db, &["REPLICA IDENTITY FULL on: public.notes", "replication connection"]).await?;
    ensure_eq!(source.leftovers().await?, "0");

    let writes = async {
        let statements = r#"insert into "Sales' data".orders (item) values ('new'), ('newer');
            update "Sales' data".orders set item = random() where id = (select max(id) - 7 from "Sales' data".orders);
            delete from "Sales' data".orders where id = (select min(id) from "Sales' data".orders)"#;
        loop {
            source.session.batch_execute(statements).await?;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let following = async {
        source.as_superuser("alter role shop replication; alter table notes replica identity full").await?;
        ensure!(await_stage(&db, "Following").await?["lagBytes"].is_u64(), "it shows no lag");
        db.await_whole(3).await?;
        let old = db.leader().await?;
        db.crash_pod(&old).await?;
        db.await_leader_other_than(&old).await?;
        db.await_whole(3).await?;

        source.as_superuser("alter table parts add column late int; update parts set late = 1").await?;
        await_blocked(&db, &["cannot be applied"]).await?;
        db.connect(Route::ReadWrite).await?.batch_execute("alter table parts add column late int").await?;
        await_stage(&db, "Following").await?;

        source
            .as_superuser("set role shop; create table extra (id serial primary key); insert into extra default values")
            .await?;
        await_blocked(&db, &["public.extra"]).await?;
        db.connect(Route::ReadWrite).await?.batch_execute("create table extra (id serial primary key)").await?;
        let publication = source.as_superuser("select pubname from pg_publication").await?;
        source.as_superuser(&format!("alter publication {publication} add table extra")).await?;
        db.await_answer(&db.leader().await?, "table extra", "1").await
    };
    tokio::select! {
        failed = writes => return failed,
        done = following => done?,
    }
    source.session.batch_execute("update notes set note = 'last'").await?;
    db.edit(json!({"source": {"external": {"follow": false}}})).await?;
    await_stage(&db, "Done").await?;
    check_moved(&db, &source).await?;
    ensure!(db.edit(json!({"source": {"external": {"follow": true}}})).await.is_err(), "follow can be turned on again");
    let log = tenant.kubectl(&["logs", &db.leader().await?, "--container=engine"]).await?;
    ensure!(!log.contains("s3cret"), "the source's password is logged");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_source_that_is_lost_can_be_given_up(tenant: &Tenant) -> Result<()> {
    let (db, source) = tokio::try_join!(import(tenant, 1, true), Elsewhere::start(tenant))?;
    source.as_superuser("alter role shop replication; alter table notes replica identity full").await?;
    tenant
        .put_secret(
            "old",
            json!({"host": source.pod.address, "database": "shop", "username": "shop", "password": PASSWORD}),
        )
        .await?;
    await_stage(&db, "Following").await?;
    tenant.delete("Pod", "elsewhere").await?;
    await_blocked(&db, &["at the source"]).await?;
    tenant.put_secret("old", json!({"gone": "true"})).await?;
    db.edit(json!({"source": {"external": {"follow": false}}})).await?;
    await_stage(&db, "Done").await?;
    let next = r#"insert into "Sales' data".orders (item) values ('next') returning id"#;
    ensure_eq!(answer(&db.connect(Route::ReadWrite).await?, next).await?, "20001");
    Ok(())
}
