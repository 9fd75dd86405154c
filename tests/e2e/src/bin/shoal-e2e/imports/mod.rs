//! Moving in from a plain PostgreSQL, as a user that is no superuser there.

mod changes;
mod collations;
mod computed;
mod deletion;
mod images;
mod locales;
mod size;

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
    refresh materialized view counted;
    create schema shop;
    create table shop.own (id int primary key);
    create publication feed for table parts;
    grant select on notes to auditor;
    comment on database shop is 'the shop';
    alter database shop set search_path = public, "Sales' data", "$user";
    alter database shop set timezone = 'Asia/Tokyo';
    alter database shop set datestyle = 'German, DMY';
    alter role shop set work_mem = '3MB';
    alter role shop in database shop set synchronous_commit = off"#;
/// Settings that the owner could not have stored, and one of another role.
const PRIVILEGED: &str = "alter database shop set log_statement = 'all'; alter database shop set app.key = 's3cret';
    alter role shop set session_replication_role = local; alter role auditor set jit = off";
/// What a new session of the application finds, on either side.
const SURROUNDINGS: &str = "select concat_ws(' | ', (select count(*) from orders), (select count(*) from own),
    '2027-01-02 00:00+00'::timestamptz, current_setting('work_mem'),
    (select string_agg(pubname || ':' || tablename, ' ') from pg_publication_tables),
    (select shobj_description(oid, 'pg_database') from pg_database where datname = current_database()))";
const CHECKSUM: &str = r#"select concat_ws(' ', md5(string_agg((id, item, extract(epoch from made))::text, '' order by id)),
    (select count(*) from parts), (table notes)) from "Sales' data".orders"#;

struct Elsewhere {
    pod: Visitor,
    session: Client,
}

impl Elsewhere {
    /// PostgreSQL 16 with [`SCHEMA`].
    async fn start(tenant: &Tenant) -> Result<Self> {
        tenant.lab.load_postgres(PostgresImage::V16).await?;
        let source = Self::empty(tenant, &PostgresImage::V16.reference(), "").await?;
        source.session.batch_execute(SCHEMA).await?;
        source.as_superuser(PRIVILEGED).await?;
        Ok(source)
    }

    /// A server with an empty database `shop`, which is created with these options.
    async fn empty(tenant: &Tenant, image: &str, options: &str) -> Result<Self> {
        let pod = tenant.run_image("elsewhere", json!({}), image, SERVER).await?;
        until("the source runs", || pod.shell("pg_isready -h /tmp", &[])).await?;
        let role = format!("create role auditor; create role shop login password '{PASSWORD}'");
        let database = format!("create database shop owner shop template template0 {options}");
        pod.shell(r#"psql -h /tmp -U postgres -c "$0" -c "$1""#, &[&role, &database]).await?;
        Ok(Self { session: Self::connect(&pod, "shop").await?, pod })
    }

    async fn connect(pod: &Visitor, database: &str) -> Result<Client> {
        let mut config = Config::new();
        config.hostaddr(pod.address).user("shop").password(PASSWORD).dbname(database);
        let (session, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(session)
    }

    /// The keys of a Secret that leads to one of its databases.
    fn secret(&self, database: &str) -> Value {
        json!({"host": self.pod.address, "database": database, "username": "shop", "password": PASSWORD})
    }

    async fn as_superuser(&self, statements: &str) -> Result<String> {
        self.pod.shell(r#"psql -h /tmp -U postgres -d shop -XAtq -c "$0""#, &[statements]).await
    }

    async fn leftovers(&self) -> Result<String> {
        answer(
            &self.session,
            "select (select count(*) from pg_replication_slots) + (select count(*) from pg_publication where pubname <> 'feed')",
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

/// The status names what [`SCHEMA`] and [`PRIVILEGED`] have that cannot come along, and quotes no value.
fn check_omissions(import: &Value) -> Result<()> {
    let listed = import["notImported"].to_string();
    ensure!(!listed.contains("s3cret") && !listed.contains("timezone"), "it lists too much: {listed}");
    let settings = ["manages: synchronous_commit", "log_statement", "app.key", "session_replication_role"];
    check_mentions(&listed, &settings)?;
    check_mentions(&listed, &["create Users in their place: auditor", "other roles: auditor"])
}

/// The same rows and settings, sequences that go on, and all of it the owner's.
async fn check_moved(db: &Db, source: &Elsewhere) -> Result<()> {
    let here = db.connect(Route::ReadWrite).await?;
    let (there, managed) = (Elsewhere::connect(&source.pod, "shop").await?, "select concat_ws(' ', current_setting('synchronous_commit'),
        current_setting('log_statement'), current_setting('session_replication_role'), current_setting('app.key', true))");
    ensure_eq!(answer(&here, SURROUNDINGS).await?, answer(&there, SURROUNDINGS).await?);
    ensure_eq!(answer(&here, managed).await?, "on none origin");
    check_omissions(&db.status().await?["import"])?;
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
    source.as_superuser("create table hidden (id int)").await?;
    tenant.put_secret("old", json!({"password": PASSWORD})).await?;
    // A later minor release may give columns an option that this one does not know.
    source
        .as_superuser(
            "update pg_attribute set attoptions = '{novel=1}' where attrelid = 'hidden'::regclass and attnum = 1",
        )
        .await?;
    await_blocked(&db, &["nothing is copied yet", "public.hidden", "source's columns: novel"]).await?;
    source.as_superuser("drop table hidden").await?;

    db.await_whole(1).await?;
    let reports = shoal_e2e::log_in(&tenant.await_user("reports").await?).await?;
    ensure_eq!(answer(&reports, CHECKSUM).await?, answer(&source.session, CHECKSUM).await?);
    check_moved(&db, &source).await?;
    tenant.delete("Secret", "old").await?;
    db.delete_pod("orders-1").await?;
    db.await_whole(1).await?;
    check_omissions(&db.status().await?["import"])?;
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
        await_blocked(&db, &["table public.parts was altered"]).await?;
        check_omissions(&db.status().await?["import"])?;
        db.connect(Route::ReadWrite).await?.batch_execute("alter table parts add column late int").await?;
        await_stage(&db, "Following").await?;

        source
            .as_superuser("set role shop; create table extra (id serial primary key); insert into extra default values")
            .await?;
        await_blocked(&db, &["public.extra"]).await?;
        db.connect(Route::ReadWrite).await?.batch_execute("create table extra (id serial primary key)").await?;
        let publication = source.as_superuser("select pubname from pg_publication where pubname <> 'feed'").await?;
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
    tenant.put_secret("old", source.secret("shop")).await?;
    await_stage(&db, "Following").await?;
    tenant.delete("Pod", "elsewhere").await?;
    await_blocked(&db, &["at the source"]).await?;
    tenant.put_secret("old", json!({"gone": "true"})).await?;
    db.edit(json!({"source": {"external": {"follow": false}}})).await?;
    await_stage(&db, "Done").await?;
    let next = r#"insert into "Sales' data".orders (item) values ('next') returning id"#;
    let here = db.connect(Route::ReadWrite).await?;
    ensure_eq!([answer(&here, next).await?, answer(&here, "show datestyle").await?], ["20001", "German, DMY"]);
    check_mentions(&db.status().await?["import"]["notImported"].to_string(), &["when the source was lost"])
}
