//! What the pooler keeps apart, and what it carries over.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_e2e::{Db, Tenant, answer, await_ended, check_mentions, e2e, ensure_eq, log_in, name_of, text, until};
use shoal_testkit::{Binding, Route};

const SETTINGS: &str = "select concat_ws('|', nullif(current_setting('app.tenant', true), ''), current_user,
    current_setting('synchronous_commit'), current_setting('search_path'))";
/// Whatever else of a session the next client could find.
const LEFTOVERS: &str = "select (select count(*) from pg_class where relnamespace = pg_my_temp_schema())
    + (select count(*) from pg_locks where locktype = 'advisory') + (select count(*) from pg_listening_channels())
    + (select count(*) from pg_cursors where is_holdable) + (select count(*) from pg_prepared_statements)";
const CHANGE_SETTINGS: &str =
    "set app.tenant = 'it''s 密'; set synchronous_commit = off; set search_path = a, \"B\"; set role pg_database_owner";
const CHANGED: &str = "it's 密|pg_database_owner|off|a, \"B\"";
const LEAVE_OBJECTS: &str =
    "create temp table scratch (); prepare one as select 1; declare held cursor with hold for select 1";

/// With one server connection, so that all clients share it.
async fn provision(tenant: &Tenant, members: usize) -> Result<(Db, Binding)> {
    let spec = json!({"members": members, "pooler": {"instances": 1, "poolSize": 1}});
    let db = tenant.provision_as(spec, json!({"failureTimeout": "10s"})).await?;
    let pooled = db.binding().await?.pooled();
    Ok((db, pooled))
}

async fn pooler_pod(tenant: &Tenant) -> Result<serde_json::Value> {
    tenant.list("Pod", "shoal.dev/role=pooler").await?.pop().context("the pooler has no pod")
}

#[e2e(Full, Namespace)]
async fn a_pooled_client_keeps_its_own_session_state_and_sees_no_others(tenant: &Tenant) -> Result<()> {
    let (db, pooled) = provision(tenant, 2).await?;
    let (first, second) = (log_in(&pooled).await?, log_in(&pooled).await?);
    let (untouched, backend) = (answer(&second, SETTINGS).await?, answer(&second, "select pg_backend_pid()").await?);
    first.batch_execute(LEAVE_OBJECTS).await?;
    first.batch_execute(CHANGE_SETTINGS).await?;
    let prepared = first.prepare(SETTINGS).await?;
    ensure_eq!([answer(&second, SETTINGS).await?, answer(&second, LEFTOVERS).await?], [untouched.clone(), "0".into()]);
    ensure_eq!(answer(&second, "select pg_backend_pid()").await?, backend);

    first.batch_execute("begin; set app.tenant = 'undone'; rollback").await?;
    db.operate(json!({"switchover": {}})).await?;
    ensure_eq!(first.query_one(&prepared, &[]).await?.try_get::<_, String>(0)?, CHANGED);
    first.execute("select set_config($1, 'bound', false)", &[&"app.other"]).await?;
    ensure_eq!(answer(&first, "show app.other").await?, "bound");
    let function = "create function public.become(name text) returns text return set_config('app.other', name, false)";
    first.batch_execute(function).await?;
    first.batch_execute("select public.become('changed; \\ & = % ')").await?;
    first.batch_execute("set /* who */ app.société = 2").await?;
    let both = "select current_setting('app.other') || current_setting('app.société')";
    ensure_eq!(answer(&first, both).await?, "changed; \\ & = % 2");
    first.batch_execute("discard all").await?;
    ensure_eq!(answer(&first, SETTINGS).await?, untouched);

    second.batch_execute("create table kept ()").await?;
    for (statement, named) in [
        ("listen news", "LISTEN"),
        ("select pg_advisory_lock(1)", "advisory lock"),
        ("create temp table kept ()", "temporary table"),
        ("select set_config('app.' || 'x', 'y', false)", "set_config computes"),
    ] {
        let refusal = log_in(&pooled).await?.batch_execute(statement).await.err();
        check_mentions(&format!("{refusal:?}"), &[named, "pooler.mode"])?;
    }
    let await_clean = async || {
        until("nothing is left of other sessions", || async {
            let next = log_in(&pooled).await?;
            ensure_eq!(
                [answer(&next, SETTINGS).await?, answer(&next, LEFTOVERS).await?],
                [untouched.clone(), "0".into()]
            );
            Ok(())
        })
        .await
    };
    await_clean().await?;

    drop((first, second));
    db.edit(json!({"pooler": {"mode": "Session"}})).await?;
    let first = until("a session may keep any state", || async {
        let session = log_in(&pooled).await?;
        session
            .batch_execute(&format!("{LEAVE_OBJECTS}; listen news; select pg_advisory_lock(1); {CHANGE_SETTINGS}"))
            .await?;
        Ok(session)
    })
    .await?;
    ensure_eq!([answer(&first, SETTINGS).await?, answer(&first, LEFTOVERS).await?], [CHANGED, "5"]);
    drop(first);
    let next = log_in(&pooled).await?;
    ensure_eq!([answer(&next, SETTINGS).await?, answer(&next, LEFTOVERS).await?], [untouched, "0".into()]);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_pooled_session_outlasts_reloads_and_its_password_but_not_its_user(tenant: &Tenant) -> Result<()> {
    let (db, pooled) = provision(tenant, 1).await?;
    let first = db.add_user("shop", json!({"access": "ReadWrite", "gracePeriod": "1s"})).await?.pooled();
    let early = log_in(&first).await?;

    // Signals that arrive together count once, so the reloads are counted in the log.
    let pod = name_of(&pooler_pod(tenant).await?);
    let script = "for _ in $(seq 100); do kill -HUP $(pidof pgbouncer); usleep 5000; done";
    let reload = until("PgBouncer has reloaded 1,000 times", || async {
        tenant.kubectl(&["exec", &pod, "--container=pooler", "--", "sh", "-c", script]).await?;
        let count = tenant.kubectl(&["logs", &pod, "--container=pooler"]).await?.matches("got SIGHUP").count();
        ensure!(count >= 1000, "it has {count} times");
        Ok(())
    });
    let mut logins = 0;
    let churn = async {
        loop {
            if let Ok(session) = pooled.connect(Route::ReadWrite).await {
                logins +=
                    usize::from(session.batch_execute("select pg_terminate_backend(pg_backend_pid())").await.is_err());
            }
        }
    };
    tokio::select! {
        reloaded = reload => reloaded?,
        never = churn => never,
    }
    ensure!(logins >= 10, "only {logins} connections to the server were opened meanwhile");
    ensure_eq!(pooler_pod(tenant).await?["status"]["containerStatuses"][0]["restartCount"], 0);

    tenant.nudge("User", "shop", "shoal.dev/rotate").await?;
    let direct = Binding { host: db.binding().await?.host, ..first.clone() };
    for expired in [&direct, &first] {
        until("the first password has ended", || async {
            check_mentions(&format!("{:?}", expired.connect(Route::ReadWrite).await.err()), &["authentication failed"])
        })
        .await?;
    }
    // A backend with a seed is not used again, so the next statement needs a new login.
    let backend = answer(&early, "select pg_backend_pid(), setseed(0)").await?;
    ensure!(answer(&early, "select pg_backend_pid()").await? != backend, "the server connection is the old one");
    ensure_eq!(answer(&early, "select current_user").await?, "shop");

    tenant.delete("User", "shop").await?;
    await_ended(&early).await
}

#[e2e(Full, Namespace)]
async fn an_unsafe_pgbouncer_is_refused_while_the_old_pod_serves(tenant: &Tenant) -> Result<()> {
    let lab = &tenant.lab;
    let mut recipe = lab.pooler_recipe("lab.test/shoal-pooler:unsafe".into()).await?;
    let record = |root: std::path::PathBuf| async move {
        std::fs::create_dir_all(root.join("usr/share/pgbouncer"))?;
        Ok(std::fs::write(root.join("usr/share/pgbouncer/control"), "Package: pgbouncer\nVersion: 1.24.1-1+deb13u2\n")?)
    };
    recipe.layers.push(lab.layer("pgbouncer-record-deb13u2", record).await?);
    let image = lab.build_image(&recipe).await?;
    let (_, (db, pooled)) = tokio::try_join!(lab.load_image(&image), provision(tenant, 1))?;
    let (session, safe) = (log_in(&pooled).await?, text(&tenant.get("Pooler", "orders").await?["spec"]["image"]));

    // As if the manager had had that image when the pooler was made.
    tenant.patch("Formation", "orders", json!({"spec": {"pool": {"image": image.reference}}})).await?;
    until("the refusal is reported", || async {
        let events = tenant.kubectl(&["get", "events", "--field-selector=reason=UnsafePoolerImage"]).await?;
        check_mentions(&events, &["1.24.1-1+deb13u2", "pooler.image"])
    })
    .await?;
    until("the pooler has the manager's image again", || async {
        ensure_eq!(text(&tenant.get("Pooler", "orders").await?["spec"]["image"]), safe);
        Ok(())
    })
    .await?;
    db.await_condition("Ready=True").await?;
    Ok(session.batch_execute("select").await?)
}
