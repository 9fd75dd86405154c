//! MongoDB's reads and logins.

use anyhow::{Context, Result};
use mongodb::{
    bson::{Document, doc},
    options::ReadConcern,
};
use serde_json::json;
use shoal_e2e::{Tenant, check_mentions, e2e, ensure_eq, until};
use shoal_lab::Engine::MongoDB;

#[e2e(Full, Namespace)]
async fn mongodb_reads_only_what_a_majority_has_and_no_login_can_be_changed(tenant: &Tenant) -> Result<()> {
    let plan = tenant.offer(MongoDB, json!({"allowAdminUsers": true, "failureTimeout": "30s"})).await?;
    let db = tenant.start("orders", &plan, json!({"members": 2})).await?;
    let [_, replica] = db.roles().await?;
    let (owner, admin) = (db.binding().await?, db.add_user("boss", json!({"access": "Admin"})).await?);
    let (writer, reader) = (owner.mongo().await?, owner.mongo().await?.collection::<Document>("notes"));
    for id in 0..20 {
        writer.collection("notes").insert_one(doc! {"_id": id}).await?;
        reader.find_one(doc! {"_id": id}).await?.context("an acknowledged write cannot be read")?;
    }

    db.signal_engine(&replica, "STOP").await?;
    let unsafe_write = doc! {"_id": "on one member"};
    writer.run_command(doc! {"insert": "notes", "documents": [&unsafe_write], "writeConcern": {"w": 1}}).await?;
    let by_default = reader.find_one(unsafe_write.clone()).await?;
    let on_request = reader.find_one(unsafe_write.clone()).read_concern(ReadConcern::local()).await?;
    db.signal_engine(&replica, "CONT").await?;
    ensure_eq!((by_default, on_request), (None, Some(unsafe_write.clone())));
    until("a majority has the write", || async {
        reader.find_one(unsafe_write.clone()).await?.context("it is not read")
    })
    .await?;

    for binding in [&owner, &admin] {
        let (server, name) = (binding.mongo().await?.client().database("admin"), binding.username.as_str());
        for command in [
            doc! {"updateUser": name, "pwd": "mine"},
            doc! {"updateUser": name, "authenticationRestrictions": [{"clientSource": ["192.0.2.1"]}]},
            doc! {"revokeRolesFromUser": name, "roles": ["clusterMonitor"]},
            doc! {"dropUser": name},
            doc! {"dropAllUsersFromDatabase": 1},
            doc! {"delete": "system.users", "deletes": [{"q": {}, "limit": 0}]},
            doc! {"drop": "system.users"},
            doc! {"setDefaultRWConcern": 1, "defaultReadConcern": {"level": "local"}},
        ] {
            let refusal = server.run_command(command.clone()).await.err();
            check_mentions(&refusal.with_context(|| format!("{name} may {command}"))?.to_string(), &["Unauthorized"])?;
        }
    }
    Ok(())
}
