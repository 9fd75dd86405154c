//! What an owner's own objects and statements do to Shoal's work.

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Tenant, answer, check_mentions, e2e, ensure_eq, log_in, text, until};
use shoal_testkit::Route;

#[e2e(Full, Namespace)]
async fn an_extensions_script_sees_none_of_the_owners_objects(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(1).await?;
    // The script of pg_buffercache calls pg_buffercache_pages(), which is ambiguous if it can see this function.
    db.execute(
        "create function pg_buffercache_pages(mine int default 0) returns int return 0;
         create schema geometry; create extension cube schema geometry;
         create function geometry.mine() returns int return 1; alter extension cube add function geometry.mine()",
    )
    .await?;
    db.edit(json!({"databases": [{"name": "app", "extensions": ["pg_buffercache", "earthdistance"]}]})).await?;
    check_mentions(&db.await_condition("Stalled=True").await?, &["earthdistance", "geometry.mine()"])?;

    db.execute("alter extension cube drop function geometry.mine()").await?;
    db.await_condition("Ready=True").await?;
    let places =
        "select string_agg(extname || ' ' || extnamespace::regnamespace, ', ' order by extname) from pg_extension";
    ensure_eq!(
        db.value(places).await?,
        "cube geometry, earthdistance public, pg_buffercache public, plpgsql pg_catalog"
    );
    let both = "select (earth_distance(ll_to_earth(0, 0), ll_to_earth(0, 0)) + geometry.mine() + pg_buffercache_pages(1))::text";
    ensure_eq!(db.value(both).await?, "1");
    db.execute("create table public.still_mine (); create table geometry.still_mine ()").await
}

#[e2e(Full, Namespace)]
async fn a_change_that_would_break_a_secret_is_undone_with_an_event(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(1).await?;
    let (owner, user) = (db.binding().await?, db.add_user("shop", json!({})).await?);
    let events = async || {
        let all = tenant.list("Event", "").await?.into_iter().filter(|event| event["reason"] == "LoginRestored");
        anyhow::Ok(all.map(|event| text(&event["message"])).collect::<Vec<_>>())
    };
    let changes = [
        (Some(&owner), "alter role app password 'mine'", r#"PASSWORD on role "app""#),
        (Some(&user), "alter role shop password null", r#"PASSWORD on role "shop""#),
        (Some(&owner), "alter database app connection limit 0", r#"CONNECTION LIMIT 0 on database "app""#),
        // Only the superuser may do the rest.
        (
            None,
            "alter role shop nologin valid until '2001-01-01' connection limit 0",
            "NOLOGIN, VALID UNTIL, CONNECTION",
        ),
        (None, "alter role app rename to other", r#"RENAME on role "app""#),
        (None, "drop role shop", r#""shop" was dropped"#),
    ];
    for (binding, statement, named) in changes {
        match binding {
            Some(binding) => log_in(binding).await?.batch_execute(statement).await?,
            None => drop(db.admin("orders-1", &[statement]).await?),
        }
        until(&format!("an Event says that {statement} was undone"), || async {
            ensure!(events().await?.iter().any(|message| message.contains(named)), "none does");
            Ok(())
        })
        .await?;
        for binding in [&owner, &user] {
            ensure_eq!(answer(&log_in(binding).await?, "select session_user").await?, binding.username);
        }
    }
    ensure!(owner.with_password("mine").connect(Route::ReadWrite).await.is_err(), "the owner's own password works");

    // A rotation is Shoal's own change, and so causes no such Event.
    tenant.patch("User", "shop", json!({"metadata": {"annotations": {"shoal.dev/rotate": "1"}}})).await?;
    let rotated = until("the rotation is over", || async {
        // Its last step starts the grace period, and sets both passwords once more.
        ensure!(tenant.get("User", "shop").await?["status"]["previousValidUntil"].is_string(), "no grace period runs");
        let binding = tenant.await_user("shop").await?;
        ensure!(binding.username != user.username, "it has the first");
        Ok(binding)
    })
    .await?;
    log_in(&rotated).await?.batch_execute("set role none; alter role session_user password 'mine'").await?;
    until("the second login is restored too", || async {
        ensure!(events().await?.iter().any(|message| message.contains("shop~2")), "no Event says so");
        Ok(())
    })
    .await?;
    log_in(&rotated).await?;
    ensure_eq!(events().await?.len(), changes.len() + 1);
    Ok(())
}
