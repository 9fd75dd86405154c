//! Unlogged tables and sequences through planned changes.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Db, Tenant, answer, check_mentions, e2e, ensure_eq, log_in, step, until};
use shoal_lab::PostgresImage;
use shoal_testkit::Route;

/// A cycle of foreign keys, a table whose sequence is logged, and an index that depends on the search path.
const SCHEMA: &str = "
    create unlogged table carts (id serial primary key, item int);
    create unlogged table items (id serial primary key, cart int references carts);
    alter table carts add foreign key (item) references items;
    alter sequence items_id_seq set logged;
    create unlogged sequence tickets;
    create function twice(int) returns int immutable language sql as 'select 2 * $1';
    create function scaled(int) returns int immutable language plpgsql as 'begin return twice($1); end';
    alter function scaled set search_path = public;
    create index on carts (scaled(id));
    alter function scaled reset search_path;
    insert into carts select from generate_series(1, 20000);
    insert into items (cart) select id from carts;
    select setval('tickets', 500)";
const UNLOGGED: &str = "select coalesce(string_agg(relname, ' ' order by relname), '') from pg_class
                        where relpersistence = 'u' and relkind in ('r', 'S')";

async fn check_kept(db: &Db) -> Result<()> {
    until("the tables are unlogged again", || async {
        ensure_eq!(db.value(UNLOGGED).await?, "carts carts_id_seq items tickets");
        Ok(())
    })
    .await?;
    let contents = "select concat_ws(' ', count(*), nextval('tickets') > 500, nextval('carts_id_seq') > 20000,
                        (select count(*) from pg_constraint where contype = 'f' and conrelid <> confrelid))
                    from carts join items on cart = carts.id";
    ensure_eq!(db.value(contents).await?, "20000 t t 2");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn unlogged_tables_keep_their_rows_through_planned_changes(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(2, json!({"failureTimeout": "10s"})).await?;
    db.execute(SCHEMA).await?;

    step("a switchover, in spite of a lock", async {
        let holder = db.connect(Route::ReadWrite).await?;
        holder.batch_execute("begin; lock table items in access share mode").await?;
        db.operate(json!({"switchover": {}})).await?;
        check_kept(&db).await
    })
    .await?;
    step("an eviction", async {
        db.await_whole(2).await?;
        db.delete_pod(&db.leader().await?).await?;
        db.await_whole(2).await?;
        check_kept(&db).await
    })
    .await?;
    step("hibernation", async {
        db.edit(json!({"hibernate": true})).await?;
        db.await_condition("Ready=True/Hibernated").await?;
        db.edit(json!({"hibernate": false})).await?;
        db.await_whole(2).await?;
        check_kept(&db).await
    })
    .await
}

#[e2e(Full, Namespace)]
async fn unlogged_tables_keep_their_rows_through_a_major_upgrade(tenant: &Tenant) -> Result<()> {
    tenant.lab.load_postgres(PostgresImage::V18).await?;
    let old = tenant.publish_release("old", "17.10", PostgresImage::V17).await?;
    let releases = [old, tenant.publish_release("new", "18.6", PostgresImage::V18).await?];
    let plan = json!({"releases": releases, "failureTimeout": "10s"});
    let db = tenant.provision_as(json!({"members": 1, "version": 17}), plan).await?;
    db.execute(SCHEMA).await?;

    db.edit(json!({"version": 18})).await?;
    db.await_leader_other_than("orders-1").await?;
    db.await_everywhere(1, "select left(current_setting('server_version'), 2)", "18").await?;
    check_kept(&db).await
}

#[e2e(Full, Namespace)]
async fn a_handover_waits_for_unlogged_tables_and_a_crash_leaves_none_logged(tenant: &Tenant) -> Result<()> {
    let spec = json!({"members": 3, "parameters": {"max_prepared_transactions": 1}});
    let db = tenant.provision_as(spec, json!({"failureTimeout": "10s"})).await?;
    db.execute(SCHEMA).await?;
    db.execute("create unlogged table held (id int)").await?;
    db.execute("begin; insert into held values (1); prepare transaction 'forgotten'").await?;
    let (leader, term) = (db.leader().await?, db.term().await?);

    let reader = db.connect(Route::ReadWrite).await?;
    reader.batch_execute("begin isolation level repeatable read; select 1").await?;

    // A restart must not fall back on deleting the pod, which would empty the table.
    let restart = db.ask("restart", json!({"restart": {"member": leader}})).await?;
    check_mentions(&db.await_warning("HandoverBlocked").await?, &["public.held", "pg_prepared_xacts"])?;
    ensure_eq!((db.value(UNLOGGED).await?.as_str(), db.term().await?), ("held", term));
    db.write("it still serves").await?;
    until("the Operation says why it waits", || async {
        check_mentions(&tenant.get("Operation", &restart.name).await?["status"].to_string(), &["public.held"])
    })
    .await?;
    // Its snapshot is older than the rewrite.
    let counts = "select (select count(*) from carts) || ' ' || (select count(*) from items where id = 19999)";
    ensure_eq!(answer(&reader, counts).await?, "20000 1");

    db.signal_engine(&leader, "KILL").await?;
    db.await_leader_other_than(&leader).await?;
    until("the new leader serves", || db.execute("select")).await?;
    db.execute("rollback prepared 'forgotten'").await?;
    db.execute("drop table held").await?;
    check_kept(&db).await?;
    until("the record is gone", || async {
        let record = db.admin_in(&db.leader().await?, "postgres", &["select to_regclass('shoal_unlogged')"]).await?;
        ensure!(record.is_empty(), "it is there");
        Ok(())
    })
    .await
}

#[e2e(Full, Namespace)]
async fn a_large_unlogged_table_closes_the_budget_and_a_pooled_client_sees_no_error(tenant: &Tenant) -> Result<()> {
    let spec = json!({"members": 2, "pooler": {"instances": 1}, "storage": {"size": "2Gi"}});
    let db = tenant.provision_as(spec, json!({"failureTimeout": "10s"})).await?;
    db.execute("create unlogged table cache as select id, repeat('x', 1000) from generate_series(1, 130000) as id")
        .await?;
    until("no member may be evicted", || async {
        ensure_eq!(tenant.get("PodDisruptionBudget", "orders").await?["spec"]["minAvailable"], 2);
        Ok(())
    })
    .await?;

    let (pooled, mut written) = (log_in(&db.binding().await?.pooled()).await?, 130_000);
    let write = async {
        loop {
            pooled.batch_execute("insert into cache values (0)").await?;
            written += 1;
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            if db.term().await? > 1 && answer(&pooled, UNLOGGED).await? == "cache" {
                return anyhow::Ok(());
            }
        }
    };
    tokio::try_join!(db.operate(json!({"switchover": {}})), write)?;
    ensure_eq!(db.value("select count(*)::text from cache").await?, written.to_string());
    Ok(())
}
