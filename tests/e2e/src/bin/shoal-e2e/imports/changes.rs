//! What logical replication does not carry: DDL, the values that DDL writes, and extensions' configuration tables.

use anyhow::Result;
use serde_json::json;
use shoal_e2e::{Tenant, answer, e2e, ensure_eq, log_in, until};
use shoal_testkit::Route;

use super::{Elsewhere, await_blocked, await_stage, images};

const SCHEMA: &str = "create extension gazetteer;
    insert into places (name) values ('early');
    create table items (id int primary key, price numeric);
    create table sales (id int primary key, item int references items, amount int);
    create materialized view unfilled as select 1 / (select count(*) - 2 from items) with no data;
    insert into items values (1, 2.50), (2, 4);
    insert into sales values (1, 1, 7);
    alter database shop set timezone = 'Asia/Tokyo'";
const ROWS: &str = "select concat_ws(' ', (select string_agg(items::text, '' order by id) from items),
    (select string_agg(sales::text, '' order by id) from sales), (select string_agg(places::text, '' order by id) from places))";

#[e2e(Full, Namespace)]
async fn a_schema_change_stalls_an_import_that_follows_and_never_leaves_old_values(tenant: &Tenant) -> Result<()> {
    let image = images::extended(&tenant.lab).await?;
    let release = images::release(tenant, "extended", "17.10", &image).await?;
    let (db, plan) = (tenant.db("orders"), tenant.publish_plan("orders", json!({"releases": [release]})).await?);
    let external = json!({"secretRef": {"name": "old"}, "follow": true});
    db.apply(json!({"plan": plan, "members": 1, "source": {"external": external}})).await?;
    db.ask_user("reports", json!({})).await?;
    let source = Elsewhere::empty(tenant, &image, "").await?;
    source.session.batch_execute(SCHEMA).await?;
    let impatient = "alter role shop replication; alter role shop set statement_timeout = 1; alter role shop set idle_session_timeout = 1";
    source.as_superuser(impatient).await?;
    tenant.put_secret("old", source.secret("shop")).await?;
    let await_same_rows = || {
        until("both sides have the same rows", || async {
            ensure_eq!(db.value(ROWS).await?, answer(&source.session, ROWS).await?);
            Ok(())
        })
    };
    await_stage(&db, "Following").await?;
    await_same_rows().await?;

    // The same definitions here are enough, whatever values they give the rows.
    let additions = "alter table sales add column noted float8 default random(); create index dear on items (price); create sequence tickets";
    source
        .session
        .batch_execute(&format!("alter table items alter price type bigint using price * 100; {additions}"))
        .await?;
    let named =
        ["table public.items was altered", "table public.sales was", "index public.dear was created", "public.tickets"];
    await_blocked(&db, &named).await?;
    db.execute(&format!("alter table items alter price type bigint; {additions}")).await?;
    await_same_rows().await?;
    await_stage(&db, "Following").await?;

    source.session.batch_execute("alter table sales rename amount to quantity; drop index dear").await?;
    await_blocked(&db, &["index public.dear was dropped", "restart"]).await?;
    tenant.put_secret("old", json!({"restart": "1"})).await?;
    await_stage(&db, "Following").await?;
    ensure_eq!(db.value("select sum(quantity)::text from sales").await?, "7");

    // This rewrite changes no definition, and comes at the last moment.
    let last = "alter table items alter price type bigint using price + 1; insert into places (name) values ('late');
                delete from places where name = 'early'; select nextval('tickets');
                alter database shop reset timezone; alter database shop set default_transaction_read_only = on";
    source.as_superuser("alter role shop reset all").await?;
    source.session.batch_execute(last).await?;
    db.edit(json!({"source": {"external": {"follow": false}}})).await?;
    await_stage(&db, "Done").await?;
    let here = db.connect(Route::ReadWrite).await?;
    for query in [ROWS, "select nextval('tickets')", "insert into places (name) values ('next') returning id"] {
        ensure_eq!(answer(&here, query).await?, answer(&source.session, query).await?);
    }
    ensure_eq!([answer(&here, "show timezone").await?, source.leftovers().await?], ["UTC", "0"]);
    let reports = log_in(&tenant.await_user("reports").await?).await?;
    ensure_eq!(answer(&reports, "select min(price) from items").await?, "251");
    Ok(())
}
