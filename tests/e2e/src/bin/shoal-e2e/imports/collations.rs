//! Moving text indexes between Debian's image, which has ICU 76, and conda-forge's, which has ICU 78.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shoal_e2e::{Db, Tenant, answer, await_ended, check_mentions, e2e, ensure_eq, text, until};
use shoal_lab::PostgresImage;
use shoal_testkit::Route;

use super::images;

/// Unicode 17 assigned U+20C1 to a currency sign. ICU 78 sorts it before the letters, and ICU 76 after them.
const WORDS: &str = r#"create table words (word text primary key, named text collate "sv-x-icu" unique);
    insert into words select word, word from generate_series(1, 2000) as n, concat(case n % 2 when 0 then chr(8385) else 'a' end, n) as word"#;
/// How many rows each of the two indexes finds, and which words come first.
const LOOKUPS: &str = "set enable_seqscan = off; select concat_ws(' ',
    count(*) filter (where exists (select from words where word = one.word offset 0)),
    count(*) filter (where exists (select from words where named = one.named offset 0)),
    case when chr(8385) < 'a' then 'signs' else 'letters' end) from words as one";
const ON_DEBIAN: &str = "2000 2000 letters";
const ON_CONDA: &str = "2000 2000 signs";
/// Two letters that ICU 76 does not know, and that ICU 78 takes for the two cases of one.
const TWINS: &str = "create collation caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    create table twins (letter text collate caseless); create unique index twins_differ on twins (letter);
    insert into twins values (chr(42958)), (chr(42959))";
/// The currency sign moves out of its partition. The index's function fails if it runs as a superuser.
const RANGES: &str = "create table ranges (word text) partition by range (word);
    create table late partition of ranges for values from ('m') to (maxvalue);
    create function modest() returns int immutable language sql return 1 / (current_user <> 'postgres')::int;
    create index on late ((modest()));
    insert into ranges values (chr(8385))";

/// An index whose function calls another without its schema.
const NESTED: &str = "create function inner_word(word text) returns text immutable return word;
    create function outer_word(word text) returns text immutable language plpgsql set search_path = public
        as 'begin return inner_word(word); end';
    create index on words (outer_word(word)); alter function outer_word reset search_path";

fn german(members: usize) -> Value {
    json!({"members": members, "databases": [{"name": "app", "locale": "de-DE"}]})
}

async fn debian(tenant: &Tenant) -> Result<String> {
    tenant.lab.load_postgres(PostgresImage::Debian17).await?;
    tenant.publish_release("debian", "17.10", PostgresImage::Debian17).await
}

async fn await_refusal(db: &Db, member: &str) -> Result<()> {
    until(&format!("{member} admits no client"), || async {
        check_mentions(&text(&db.report(member).await?["problem"]), &["another version of ICU", "public.words_pkey"])
    })
    .await
}

#[e2e(Full, Namespace)]
async fn a_rollout_to_another_icu_serves_no_index_that_is_out_of_order(tenant: &Tenant) -> Result<()> {
    let plan =
        tenant.publish_plan("orders", json!({"releases": [debian(tenant).await?], "failureTimeout": "5s"})).await?;
    let [db, plain, asleep] = [("orders", german(3)), ("plain", json!({})), ("asleep", german(1))]
        .map(|(name, spec)| tenant.start(name, &plan, spec));
    let (db, plain, asleep) = tokio::try_join!(db, plain, asleep)?;
    tokio::try_join!(db.execute(WORDS), asleep.execute(WORDS))?;
    asleep.edit(json!({"hibernate": true})).await?;
    asleep.await_condition("Ready=True/Hibernated").await?;
    plain.execute("create table notes (note text primary key)").await?;
    let release = tenant.publish_release("conda", "17.10", PostgresImage::V17).await?;
    let spec = json!({"release": release, "namespaceSelector": tenant.namespace_selector(), "waves": ["100%"],
        "maxConcurrent": 2, "soak": "1s", "memberTimeout": "10m"});
    let rollout = tenant.publish("Rollout", "icu", spec).await?;

    let leader = db.leader().await?;
    let moved = until("a replica has the new image", || async {
        let pods = db.list("Pod").await?;
        let moved = pods.iter().find(|pod| pod["spec"]["containers"][0]["image"] == PostgresImage::V17.reference());
        Ok(shoal_e2e::name_of(moved.ok_or_else(|| anyhow::anyhow!("none has"))?))
    })
    .await?;
    await_refusal(&db, &moved).await?;
    let others = db.members().await?;
    let kept = others.iter().find(|name| ![&leader, &moved].contains(name)).cloned().unwrap_or_default();
    db.await_endpoints(Route::ReadOnly, &[&kept]).await?;
    db.await_replica_route().await?;
    let reader = db.connect(Route::ReadOnly).await?;
    ensure_eq!(answer(&reader, LOOKUPS).await?, ON_DEBIAN);
    until("the database without an ICU index has moved", || async {
        ensure_eq!(plain.value(r#"select (chr(8385) < 'a' collate "unicode")::text"#).await?, "true");
        Ok(())
    })
    .await?;

    // Only the member on the new image gets the last commit, so the election must choose it.
    db.suspend().await?;
    let sender = format!("select pid from pg_stat_replication where application_name like '{kept}.%'");
    db.shell(&leader, r#"kill -STOP "$1""#, &[db.admin(&leader, &[&sender]).await?.trim()]).await?;
    db.execute("create table last ()").await?;
    db.crash_pod(&leader).await?;
    let reads = async {
        while let Ok(found) = answer(&reader, LOOKUPS).await {
            ensure_eq!(found, ON_DEBIAN);
        }
        Ok(())
    };
    let failover = async {
        ensure_eq!(db.await_leader_other_than(&leader).await?, moved);
        ensure_eq!(answer(&db.connect(Route::ReadWrite).await?, LOOKUPS).await?, ON_CONDA);
        await_refusal(&db, &kept).await?;
        await_ended(&reader).await
    };
    tokio::try_join!(reads, failover)?;

    // The Rollout has given up on the suspended database, so its leader must return to the old image.
    tenant.await_condition("Rollout", &rollout, "Ready=True").await?;
    db.resume().await?;
    db.await_everywhere(3, LOOKUPS, ON_DEBIAN).await?;
    db.await_condition("DataIntact=True").await?;
    asleep.edit(json!({"hibernate": false})).await?;
    ensure_eq!(answer(&asleep.connect(Route::ReadWrite).await?, LOOKUPS).await?, ON_CONDA);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_restore_or_an_upgrade_onto_another_icu_rebuilds_the_indexes_first(tenant: &Tenant) -> Result<()> {
    let eighteen = images::release(tenant, "eighteen", "18.6", &images::eighteen_on_debian(&tenant.lab).await?).await?;
    let plan = json!({"releases": [debian(tenant).await?, eighteen], "failureTimeout": "10s", "finalBackup": false});
    tenant.publish_backed_plan(json!({}), plan).await?;
    let mut spec = german(1);
    let parameters = json!({"max_prepared_transactions": "2"});
    spec["parameters"] = parameters.clone();
    let db = tenant.start_backed("orders", spec).await?;
    db.execute(&format!("{WORDS}; {TWINS}; {RANGES}; {NESTED}; create table held (word text primary key)")).await?;
    db.execute("begin; insert into held values ('a'); prepare transaction 'open'").await?;
    ensure_eq!(db.admin("orders-1", &[LOOKUPS]).await?, ON_DEBIAN);
    db.await_condition("Archiving=True").await?;
    db.back_up("debian").await?;
    db.execute("commit prepared 'open'").await?;

    let restore = async {
        let plan =
            tenant.publish_plan("conda", json!({"objectStore": tenant.own("store"), "finalBackup": false})).await?;
        let clone = tenant.db("clone");
        let source = json!({"backupRef": {"name": "debian"}});
        clone.apply(json!({"plan": plan, "members": 2, "source": source, "parameters": parameters})).await?;
        let session = clone.connect(Route::ReadWrite).await?;
        ensure_eq!(answer(&session, LOOKUPS).await?, ON_CONDA);
        ensure_eq!(answer(&session, "select count(*) from twins where letter = chr(42958)").await?, "2");
        check_mentions(
            &clone.await_condition("DataIntact=False/IndexMismatch").await?,
            &["public.twins_differ", "public.late holds rows", "public.held_pkey is locked"],
        )?;
        session.batch_execute("truncate twins, ranges; reindex index twins_differ").await?;
        session.batch_execute("commit prepared 'open'").await?;
        clone.await_condition("DataIntact=True").await?;
        ensure_eq!(answer(&session, "select count(*) from pg_index where not indisvalid").await?, "0");
        ensure_eq!(answer(&session, "select count(proconfig) from pg_proc where proname = 'outer_word'").await?, "0");
        clone.await_everywhere(2, LOOKUPS, ON_CONDA).await
    };
    let upgrade = async {
        // Debian's minor release is later than conda-forge's 18, and gives columns an option that the latter rejects.
        db.admin("orders-1", &["update pg_attribute set attoptions = null where attoptions is not null"]).await?;
        db.edit(json!({"version": "18"})).await?;
        until("the upgrade has failed", || async {
            check_mentions(&db.await_condition("Stalled=True").await?, &["17.10 serves on", "public.twins_differ"])
        })
        .await?;
        db.execute("truncate twins, ranges").await?;
        tenant.delete_all("Operation", "").await?;
        until("it runs 18", || async {
            ensure!(db.value("show server_version").await?.starts_with("18"));
            Ok(())
        })
        .await?;
        ensure_eq!(answer(&db.connect(Route::ReadWrite).await?, LOOKUPS).await?, ON_CONDA);
        Ok(())
    };
    tokio::try_join!(restore, upgrade).map(drop)
}

#[e2e(Full, Namespace)]
async fn an_upgrade_to_18_rebuilds_text_search_indexes_under_the_tenants_parameters(tenant: &Tenant) -> Result<()> {
    tenant.lab.load_postgres(PostgresImage::V18).await?;
    let old = tenant.publish_release("old", "17.10", PostgresImage::V17).await?;
    let new = tenant.publish_release("new", "18.6", PostgresImage::V18).await?;
    tenant.publish_backed_plan(json!({}), json!({"releases": [old, new], "finalBackup": false})).await?;
    let parameters = json!({"timezone": "Asia/Tokyo", "default_text_search_config": "pg_catalog.simple"});
    let databases = json!([{"name": "app", "locale": "de-DE", "extensions": ["pg_trgm"]}]);
    let db = tenant.start_backed("orders", json!({"databases": databases, "parameters": parameters})).await?;
    // libc and ICU give `İ` different lower cases.
    db.execute(
        "create function hour_of(at timestamptz) returns int immutable return extract(hour from at);
         create function words_of(name text) returns tsvector immutable return to_tsvector(name);
         create table places as select 'İzmir running' as name, now() as at; create index on places (hour_of(at));
         create index on places using gin (name gin_trgm_ops); create index on places using gin (words_of(name))",
    )
    .await?;
    db.back_up("seventeen").await?;
    ensure_eq!(db.drill().await?["outcome"], "Sound");

    db.edit(json!({"version": "18"})).await?;
    db.await_everywhere(1, "select left(current_setting('server_version'), 2)", "18").await?;
    let lookups = "set enable_seqscan = off; select concat((select count(*) from places where name like '%İzmir%'),
        (select count(*) from places where words_of(name) @@ plainto_tsquery('İzmir running')))";
    ensure_eq!(answer(&db.connect(Route::ReadWrite).await?, lookups).await?, "11");
    Ok(())
}
