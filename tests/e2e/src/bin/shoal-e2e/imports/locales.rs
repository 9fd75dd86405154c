//! The order of text after an import.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shoal_e2e::{Db, Tenant, answer, check_mentions, e2e, ensure_eq};
use shoal_testkit::Route;

use super::{Elsewhere, await_blocked, await_stage, images};

const WORDS: &str = "create table words (word text primary key);
    insert into words values ('a b'), ('aa'), ('a-z'), ('ab'), ('A'), ('_x'), ('é'), ('z')";
const ORDER: &str = "select string_agg(upper(word), ',' order by word) from words where word >= 'aa'";

async fn import(tenant: &Tenant, name: &str, plan: &str, secret: Value) -> Result<Db> {
    let (db, source) = (tenant.db(name), json!({"external": {"secretRef": {"name": name}}}));
    tenant.put_secret(name, secret).await?;
    db.apply(json!({"plan": plan, "members": 1, "source": source, "backups": {"schedule": "never"}})).await.map(|()| db)
}

#[e2e(Full, Namespace)]
async fn an_import_keeps_the_order_of_text_or_offers_the_choice(tenant: &Tenant) -> Result<()> {
    let image = images::extended(&tenant.lab).await?;
    let release = images::release(tenant, "extended", "17.10", &image).await?;
    let extended = tenant.publish_backed_plan(json!({}), json!({"releases": [release], "finalBackup": false})).await?;
    let plain = json!({"objectStore": tenant.own("store"), "finalBackup": false});
    let plain = tenant.publish_plan("plain", plain).await?;
    let source = Elsewhere::empty(tenant, &image, "locale 'en_US.UTF-8'").await?;
    source.as_superuser("create database bytes owner shop template template0 locale 'C'").await?;
    let bytes = Elsewhere::connect(&source.pod, "bytes").await?;
    source.session.batch_execute(WORDS).await?;
    bytes.batch_execute(&format!(r#"{WORDS}; create index english on words ((word collate "en_US"))"#)).await?;
    let english = answer(&source.session, ORDER).await?;

    let keeps_libc = async {
        let db = import(tenant, "same", &extended, source.secret("shop")).await?;
        db.await_whole(1).await?;
        ensure_eq!(db.value(ORDER).await?, english);

        // The only image that is left lacks the locale, and the data must still be readable.
        db.await_condition("Archiving=True").await?;
        db.back_up("imported").await?;
        let clone = tenant.db("clone");
        clone.apply(json!({"plan": plain, "members": 1, "source": {"backupRef": {"name": "imported"}}})).await?;
        check_mentions(
            &clone.await_condition("DataIntact=False/IndexMismatch").await?,
            &["lacks the locale en_US.UTF-8"],
        )?;
        let by_index =
            "select count(*)::text from words as one where exists (select from words where word = one.word offset 0)";
        let session = clone.connect(Route::ReadWrite).await?;
        ensure_eq!(answer(&session, &format!("set enable_seqscan = off; {by_index}")).await?, "8");
        Ok(())
    };
    let offers_icu = async {
        let db = import(tenant, "chosen", &plain, source.secret("shop")).await?;
        await_blocked(&db, &["lacks the source's locale en_US.UTF-8", "databases[0].locale: en-US"]).await?;
        db.edit(json!({"databases": [{"name": "app", "locale": "en-US"}]})).await?;
        check_mentions(&await_stage(&db, "Done").await?["notImported"].to_string(), &["The locale en_US.UTF-8"])?;
        db.await_whole(1).await?;
        ensure!(db.value(ORDER).await? != english, "the sample does not tell ICU from glibc");
        Ok(())
    };
    let keeps_c = async {
        let db = import(tenant, "bytes", &plain, source.secret("bytes")).await?;
        await_blocked(&db, &["lacks the locales of these collations", "en_US"]).await?;
        bytes.batch_execute(r#"drop index english; create index english on words ((word collate "en-x-icu"))"#).await?;
        db.await_whole(1).await?;
        let here = db.connect(Route::ReadWrite).await?;
        ensure_eq!(answer(&here, ORDER).await?, answer(&bytes, ORDER).await?);
        let plan = "set enable_seqscan = off; explain (format json) select from words where word like 'ab%'";
        check_mentions(&answer(&here, plan).await?, &["Index Cond"])
    };
    tokio::try_join!(keeps_libc, offers_icu, keeps_c).map(drop)
}
