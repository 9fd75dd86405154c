//! ObjectStores, and what the credentials of databases can do in them.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_archive::{Access, Store, StoreError};
use shoal_e2e::{Db, Tenant, check_mentions, e2e, ensure_eq, keys, raw, text, until};

pub async fn access(db: &Db) -> Result<Access> {
    let shown = r#"--output=go-template={{index .data "archive.json" | base64decode}}"#;
    Ok(serde_json::from_str(&db.tenant.kubectl(&["get", &format!("secret/{}-archive", db.name), shown]).await?)?)
}

#[e2e(Full, Namespace)]
async fn a_store_says_what_real_requests_found(tenant: &Tenant) -> Result<()> {
    let wrong = json!({"AWS_ACCESS_KEY_ID": "nobody", "AWS_SECRET_ACCESS_KEY": "not-the-password"});
    let secret =
        tenant.platform().create("Secret", json!({"metadata": tenant.metadata("keys"), "stringData": wrong})).await?;
    let cases = [
        (json!({"credentialsSecretRef": {"name": secret}}), "Stalled=True/Denied", "InvalidAccessKeyId"),
        (json!({"credentialsSecretRef": {"name": "absent"}}), "Ready=False/Failing", "Secret absent does not exist"),
        (json!({"caCertificate": null}), "Ready=False/Failing", "UnknownIssuer"),
        (json!({"caCertificate": "bm90IFBFTQ=="}), "Ready=False/Failing", "give it as PEM"),
        (json!({"recoveryKeySecretRef": {"name": "absent"}}), "Stalled=True/RecoveryKeyNeeded", "age-keygen"),
        (json!({"credentialsLifetime": "1m"}), "Stalled=True/InvalidLifetime", "between 15m and 12h"),
        (json!({"bucket": tenant.namespace, "prefix": "/a/b/"}), "Ready=True", "the recovery key is in Secret"),
        (
            json!({"credentialsSecretRef": null, "roleArn": "arn:aws:iam::123456789012:role/shoal"}),
            "Ready=True",
            "work",
        ),
        (json!({"podCredentials": "shared"}), "Ready=True", "work"),
    ];
    for (number, (spec, wanted, mention)) in cases.into_iter().enumerate() {
        let name = tenant.publish_store(&number.to_string(), spec).await?;
        let message = tenant.await_condition("ObjectStore", &name, wanted).await?;
        check_mentions(&message, &[mention])?;
        ensure!(!message.contains("not-the-password"), "{message}");
    }
    Ok(())
}

#[e2e(Core, Namespace)]
async fn credentials_reach_one_archive_delete_nothing_and_are_renewed(tenant: &Tenant) -> Result<()> {
    let by_role = json!({"credentialsSecretRef": null, "roleArn": "arn:aws:iam::123456789012:role/shoal"});
    tenant.publish_backed_plan(by_role, json!({"finalBackup": false})).await?;
    let (ours, theirs) =
        tokio::try_join!(tenant.start_backed("ours", json!({})), tenant.start_backed("theirs", json!({})))?;
    tokio::try_join!(ours.await_condition("Archiving=True"), theirs.await_condition("Archiving=True"))?;
    let (own, other) = (access(&ours).await?, access(&theirs).await?);
    ensure!(own.key != other.key, "two archives have one key");
    let as_us = |place| {
        let credentials = own.credentials.clone();
        Store::new(place, move || Ok(credentials.clone()))
    };
    let denied = |what: &str, result: Result<()>| {
        let error = result.err().with_context(|| format!("{what} was allowed"))?;
        ensure_eq!(error.downcast_ref::<StoreError>().and_then(|error| error.code.as_deref()), Some("AccessDenied"));
        Ok(())
    };

    let (home, abroad) = (as_us(&own.place)?, as_us(&other.place)?);
    let own_key = keys(&home, "data-00001").await?.pop().context("our archive looks empty")?;
    raw(&home, &own_key).await?;
    denied("deleting our own", home.delete(vec![own_key]).await.map_err(Into::into))?;
    denied("writing our descriptor", home.write("archive.json", "{}").await.map_err(Into::into))?;
    let key = keys(&theirs.archive().await?, "data-00001").await?.pop().context("their archive is empty")?;
    denied("reading theirs", raw(&abroad, &key).await.map(drop))?;
    denied("listing theirs", abroad.list("").await.map(drop).map_err(Into::into))?;
    denied("overwriting theirs", abroad.write(&key, "").await.map_err(Into::into))?;
    denied("deleting theirs", abroad.delete(vec![key]).await.map_err(Into::into))?;

    let due = json!({"metadata": {"annotations": {"shoal.dev/renew-at": "2001-01-01T00:00:00Z"}}});
    tenant.patch("Secret", "ours-archive", due).await?;
    tenant.patch("ObjectStore", &tenant.own("store"), json!({"spec": {"credentialsLifetime": "15m"}})).await?;
    until("the credentials are new", || async {
        ensure!(access(&ours).await?.credentials != own.credentials);
        Ok(())
    })
    .await?;
    let renew_at = text(&tenant.get("Secret", "ours-archive").await?["metadata"]["annotations"]["shoal.dev/renew-at"]);
    let left = renew_at.parse::<chrono::DateTime<chrono::Utc>>()? - chrono::Utc::now();
    ensure!((1..=7).contains(&left.num_minutes()), "they are renewed in {left}");
    ours.write_and_archive("renewed").await?;

    let shown = [
        tenant.kubectl(&["logs", "ours-1", "-c=engine"]).await?,
        tenant.kubectl(&["get", "shoal,events,pods", "-o=yaml"]).await?,
    ];
    let secrets = [&own.key, &own.credentials.secret_access_key];
    ensure!(secrets.iter().all(|secret| shown.iter().all(|text| !text.contains(*secret))), "a secret is on show");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_move_to_a_second_name_for_the_same_store_deletes_nothing(tenant: &Tenant) -> Result<()> {
    let plan = tenant.publish_backed_plan(json!({}), json!({"finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({"backups": {"schedule": "never"}})).await?;
    db.write_and_archive("before").await?;
    let (old, archive) = (tenant.buckets().await?.pop().context("there is no Bucket")?, db.archive().await?);
    let (backups, descriptor) = (keys(&archive, "backup.json").await?, archive.read("archive.json").await?);

    let (first, key) = (tenant.own("store"), json!({"name": format!("{}-recovery-key", tenant.own("store"))}));
    let second = json!({"prefix": first, "recoveryKeySecretRef": key, "podCredentials": "Shared"});
    let second = tenant.publish_store("second", second).await?;
    tenant.patch("Plan", &plan, json!({"spec": {"objectStore": second}})).await?;
    tenant.await_condition("Bucket", &old, "Ready=True/Retained").await?;
    db.write_and_archive("moved").await?;

    // As if a survey by the old Bucket, under way during the move, had been the last to write the descriptor.
    archive.write("archive.json", descriptor).await?;
    let uid = tenant.uid("Bucket", &old).await?;
    tenant.patch("Bucket", &old, json!({"spec": {"retention": "1s"}})).await?;
    tenant.await_gone("Bucket", &old, &uid).await?;
    ensure_eq!(keys(&archive, "backup.json").await?, backups);
    db.write_and_archive("after").await?;
    ensure_eq!(keys(&archive, "backup.json").await?, backups);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn wrong_backup_settings_and_sources_are_refused_with_their_cause(tenant: &Tenant) -> Result<()> {
    let plan = tenant.publish_backed_plan(json!({}), json!({})).await?;
    let with_plan = |mut spec: serde_json::Value| {
        spec["plan"] = json!(plan);
        spec
    };
    let of = json!({"name": "orders"});
    for (spec, cause) in [
        (json!({"source": {"databaseRef": {"name": "orders", "namespace": "other"}}}), "in another namespace"),
        (json!({"source": {"archive": {"name": "../other/orders"}}}), "source.archive.name"),
        (json!({"source": {"databaseRef": of, "archive": of}}), "exactly one of"),
        (json!({"source": {"backupRef": of, "time": "2026-01-01T00:00:00Z"}}), "its own end"),
        (json!({"source": {"archive": of, "time": "2026-01-01 12:00:00"}}), "with its offset"),
        (json!({"backups": {"schedule": "0 0 3 * * *"}}), "five cron fields"),
    ] {
        let refusal = tenant.db("refused").apply(with_plan(spec)).await.err().context("it was accepted")?;
        check_mentions(&refusal.to_string(), &[cause])?;
    }
    let cases = [
        (json!({"backups": {"schedule": "0 25 * * *"}}), "InvalidSchedule", "backups.schedule"),
        (json!({"timeZone": "Berlin"}), "InvalidTimeZone", "Europe/Berlin"),
        (json!({"source": {"archive": of, "time": "2026-02-30T00:00:00Z"}}), "InvalidTime", "2026-02-30"),
        (json!({"source": {"archive": of, "time": "2999-01-01T00:00:00Z"}}), "InvalidTime", "in the future"),
        (json!({"source": {"backupRef": of}}), "UnknownSource", "Backup orders does not exist"),
        (json!({"source": {"databaseRef": of}}), "UnknownSource", "use source.archive"),
        (json!({"source": {"archive": of}}), "SourceUnusable", "has no archive of orders"),
    ];
    for (number, (spec, reason, cause)) in cases.into_iter().enumerate() {
        let db = tenant.db(&format!("wrong-{number}"));
        db.apply(with_plan(spec)).await?;
        check_mentions(&db.await_condition(&format!("Stalled=True/{reason}")).await?, &[cause])?;
    }
    let changed = tenant.db("wrong-6").edit(json!({"source": {"archive": {"name": "other"}}})).await.err();
    check_mentions(&format!("{:#}", changed.context("a source was changed")?), &["never changes"])?;
    ensure!(tenant.list("Pod", "").await?.is_empty(), "a refused database has started");
    Ok(())
}
