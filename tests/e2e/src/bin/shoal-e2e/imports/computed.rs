//! Values that the server computes: generated columns, expression indexes, materialized views and what triggers write.

use anyhow::Result;
use serde_json::json;
use shoal_e2e::{Tenant, answer, e2e, ensure_eq};
use shoal_lab::PostgresImage;
use shoal_testkit::Route;

use super::{Elsewhere, await_blocked, await_stage};

const SETTINGS: &str = "create extension unaccent;
    create text search configuration plain_french (copy = french);
    alter text search configuration plain_french alter mapping for word with unaccent, french_stem;
    alter database shop set default_text_search_config = 'public.plain_french';
    alter database shop set intervalstyle = sql_standard;
    alter role shop set intervalstyle = iso_8601;
    alter database shop set bytea_output = escape";
const SCHEMA: &str = "create function day_of(timestamptz) returns date immutable return $1::date;
    create function words_of(text) returns tsvector immutable return to_tsvector($1);
    create function span_of(interval) returns text immutable language plpgsql as 'begin return $1; end';
    create type address as (street text, zip text);
    create table visits (
        id int primary key, at timestamptz, note text, stay interval, home address,
        day date generated always as (day_of(at)) stored, words tsvector generated always as (words_of(note)) stored,
        span text generated always as (span_of(stay)) stored, edits int default 0
    );
    create index on visits (day_of(at));
    insert into visits values (1, '2027-01-01 23:30Z', 'Les élèves', '-1 day 2 hours', ('Main', '123'));
    create materialized view daily as select at::date, to_tsvector(note), stay::text, convert_to(note, 'UTF8')::text from visits;
    create function count_edit() returns trigger language plpgsql as 'begin new.edits = new.edits + 1; return new; end';
    create trigger counted before insert or update on visits for each row execute function count_edit();
    alter table visits enable always trigger counted";
const COMPUTED: &str = "set enable_seqscan = off; select concat_ws(' | ', (select string_agg(visits::text, '' order by id) from visits),
    (select string_agg(daily::text, '' order by stay) from daily), (select count(*) from visits where day_of(at) = '2027-01-02'))";

#[e2e(Full, Namespace)]
async fn an_import_computes_values_as_the_source_did_and_fires_no_trigger_again(tenant: &Tenant) -> Result<()> {
    tenant.lab.load_postgres(PostgresImage::V16).await?;
    let source = Elsewhere::empty(tenant, &PostgresImage::V16.reference(), "").await?;
    for statement in
        ["alter system set timezone = 'Europe/Berlin'", "select pg_reload_conf()", "alter role shop replication"]
    {
        source.as_superuser(statement).await?;
    }
    source.session.batch_execute(SETTINGS).await?;
    let there = Elsewhere::connect(&source.pod, "shop").await?;
    there.batch_execute(SCHEMA).await?;
    source.as_superuser("create text search configuration pg_catalog.local (copy = simple)").await?;
    there.batch_execute("alter role shop set default_text_search_config = 'pg_catalog.local'").await?;
    tenant.put_secret("old", source.secret("shop")).await?;
    let (copy, follower, plan) =
        (tenant.db("copy"), tenant.db("follower"), tenant.publish_plan("orders", json!({})).await?);
    for (db, follow) in [(&copy, false), (&follower, true)] {
        let external = json!({"secretRef": {"name": "old"}, "follow": follow});
        db.apply(json!({"plan": plan, "members": 1, "source": {"external": external}})).await?;
    }
    await_blocked(&copy, &["does not know", "default_text_search_config"]).await?;
    there.batch_execute("alter role shop reset default_text_search_config").await?;
    await_stage(&copy, "Done").await?;
    ensure_eq!(answer(&copy.connect(Route::ReadWrite).await?, COMPUTED).await?, answer(&there, COMPUTED).await?);
    ensure_eq!(copy.value("select count(*)::text from pg_event_trigger").await?, "0");

    await_blocked(&follower, &["nothing is copied yet", "counted on public.visits"]).await?;
    there.batch_execute("alter table visits enable trigger counted").await?;
    await_stage(&follower, "Following").await?;
    there.batch_execute("alter table visits enable replica trigger counted").await?;
    await_blocked(&follower, &["ENABLE TRIGGER", "counted on public.visits"]).await?;
    let last =
        "alter table visits enable trigger counted; alter type address drop attribute zip, add attribute zip text;
                insert into visits values (2, '2027-01-01 23:45Z', 'étudiées', '3 mons')";
    there.batch_execute(last).await?;
    there.batch_execute("refresh materialized view daily").await?;
    follower.edit(json!({"source": {"external": {"follow": false}}})).await?;
    await_stage(&follower, "Done").await?;
    ensure_eq!(answer(&follower.connect(Route::ReadWrite).await?, COMPUTED).await?, answer(&there, COMPUTED).await?);
    Ok(())
}
