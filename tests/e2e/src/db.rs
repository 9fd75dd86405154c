//! A Database: its spec, its status and its data.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mongodb::bson::doc;
use serde_json::{Value, json};
use shoal_lab::Engine;
use shoal_testkit::{Binding, Database, Ledger, Route, Session};
use tokio_postgres::Client;

use crate::{Tenant, check_condition, check_mentions, ensure_eq, items, name_of, text, until};

#[derive(Clone)]
pub struct Db {
    pub tenant: Tenant,
    pub name: String,
    database: Database,
}

impl Db {
    pub(crate) fn new(tenant: &Tenant, name: &str) -> Self {
        let database = Database::new(&tenant.client, &tenant.namespace, name);
        Self { tenant: tenant.clone(), name: name.into(), database }
    }

    pub async fn apply(&self, spec: Value) -> Result<()> {
        self.tenant.lab.apply(&self.tenant.namespace, &self.database.manifest(spec)).await
    }

    /// Merges fields into the spec; `null` removes one.
    pub async fn edit(&self, spec: Value) -> Result<()> {
        self.tenant.patch("Database", &self.name, json!({"spec": spec})).await
    }

    pub async fn annotate(&self, key: &str, value: &str) -> Result<()> {
        self.tenant.patch("Database", &self.name, json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Sets `suspend`, and waits until the controllers have seen it.
    pub async fn suspend(&self) -> Result<()> {
        self.edit(json!({"suspend": true})).await?;
        self.await_condition("Suspended=True").await.map(drop)
    }

    pub async fn resume(&self) -> Result<()> {
        self.edit(json!({"suspend": null})).await
    }

    /// Deletes it, and waits until it and its pods are gone.
    pub async fn delete(&self) -> Result<()> {
        let uid = self.tenant.uid("Database", &self.name).await?;
        self.tenant.delete("Database", &self.name).await?;
        self.tenant.await_gone("Database", &self.name, &uid).await?;
        self.tenant.await_none("Pod", &self.selector()).await
    }

    pub async fn delete_volumes(&self) -> Result<()> {
        self.tenant.delete_all("PersistentVolumeClaim", &self.selector()).await?;
        self.tenant.await_none("PersistentVolumeClaim", &self.selector()).await
    }

    pub async fn status(&self) -> Result<Value> {
        Ok(self.tenant.get("Database", &self.name).await?["status"].take())
    }

    /// Waits for a condition such as `Stalled=True/UnknownPlan`, and returns its message.
    pub async fn await_condition(&self, wanted: &str) -> Result<String> {
        self.tenant.await_condition("Database", &self.name, wanted).await
    }

    /// Waits for a Warning Event with this reason, and returns its message.
    pub async fn await_warning(&self, reason: &str) -> Result<String> {
        until(&format!("{} has the Warning {reason}", self.name), || async {
            let events = self.tenant.list("Event", "").await?;
            let is_about = |event: &&Value| {
                event["involvedObject"]["kind"] == "Database" && event["involvedObject"]["name"] == self.name
            };
            let found =
                events.iter().filter(is_about).find(|event| event["type"] == "Warning" && event["reason"] == reason);
            Ok(text(&found.context("there is none")?["message"]))
        })
        .await
    }

    /// The label selector of everything that belongs to it, less its pooler's pods and its placeholders.
    pub fn selector(&self) -> String {
        format!("shoal.dev/database={},shoal.dev/role notin (pooler,placeholder)", self.name)
    }

    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        self.tenant.list(kind, &self.selector()).await
    }

    /// The UID of each of its objects of a kind, by name.
    pub async fn uids(&self, kind: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.list(kind).await?.iter().map(|object| (name_of(object), text(&object["metadata"]["uid"]))).collect())
    }

    /// The spec of its Leadership.
    pub async fn register(&self) -> Result<Value> {
        Ok(self.tenant.get("Leadership", &self.name).await?["spec"].take())
    }

    /// The names of the members that vote.
    pub async fn voters(&self) -> Result<Vec<String>> {
        let member = |copy| text(copy).split('.').next().unwrap_or_default().to_owned();
        Ok(items(&self.register().await?["voters"]).iter().map(member).collect())
    }

    pub async fn term(&self) -> Result<u64> {
        self.register().await?["term"].as_u64().context("the Leadership has no term")
    }

    /// Waits until it has exactly so many members, and all of them are up. All vote, except where one node would then
    /// hold a commit alone. Members share a node only if no other is open, and the Database then says so.
    pub async fn await_whole(&self, members: usize) -> Result<()> {
        until(&format!("{} is whole with {members} members", self.name), || self.check_whole(members)).await
    }

    /// Conditions trail events, so this asks the pods, the register and the leader itself as well.
    async fn check_whole(&self, members: usize) -> Result<()> {
        let database = self.tenant.get("Database", &self.name).await?;
        ensure_eq!(database["status"]["members"], members);
        ensure_eq!(database["status"]["readyMembers"], members);
        let pods = self.list("Pod").await?;
        let staying: Vec<_> = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect();
        ensure_eq!(staying.len(), members);
        let nodes: BTreeMap<_, _> = staying.iter().map(|pod| (name_of(pod), text(&pod["spec"]["nodeName"]))).collect();
        self.check_spread(&database, &nodes).await?;

        let register = self.register().await?;
        ensure!(register["next"].is_null() && register["handOverTo"].is_null(), "the register is changing: {register}");
        // An election needs no Lease and the status does, so the status can be older than the election.
        ensure_eq!(database["status"]["leader"].as_str(), text(&register["leader"]).split('.').next());
        let voters = check_votes(&register, &nodes)?;
        let binding = self.binding().await?;
        if binding.engine != Engine::PostgreSQL {
            return check_followed(&binding, &text(&register["leader"]), members, voters.len()).await;
        }
        ensure_eq!(register["acks"], voters.len() / 2);
        let query = "select application_name from pg_stat_replication where not pg_is_in_recovery()";
        let standbys = binding.connect(Route::ReadWrite).await?.query(query, &[]).await?;
        let copies: BTreeSet<String> =
            standbys.iter().map(|row| row.get(0)).chain([text(&register["leader"])]).collect();
        ensure!(voters.is_subset(&copies), "the voters are {voters:?}, and the leader has {copies:?}");
        ensure_eq!(copies.len(), members);
        Ok(())
    }

    /// `nodes` has each member's node.
    async fn check_spread(&self, database: &Value, nodes: &BTreeMap<String, String>) -> Result<()> {
        let count = |node: &String| nodes.values().filter(|other| *other == node).count();
        let most = nodes.values().map(count).max().unwrap_or(0);
        if most < 2 {
            return check_condition(database, "Ready=True/Healthy").map(drop);
        }
        check_condition(database, "Ready=True/SharedNode")?;
        check_condition(database, "Degraded=True/SharedNode")?;
        let template = self.tenant.get("Formation", &self.name).await?["spec"]["template"].take();
        let selector = template["pods"]["nodeSelector"].as_object().cloned().unwrap_or_default();
        for node in self.tenant.list("Node", "").await? {
            let is_open = items(&node["spec"]["taints"]).is_empty()
                && selector.iter().all(|(key, value)| node["metadata"]["labels"][key] == *value);
            ensure!(!is_open || count(&name_of(&node)) + 1 >= most, "{} is free: {nodes:?}", name_of(&node));
        }
        Ok(())
    }

    pub async fn binding(&self) -> Result<Binding> {
        self.database.binding().await
    }

    /// A session of any engine through a Service, once it takes one.
    pub async fn session(&self, route: Route) -> Result<Box<dyn Session>> {
        until("the Service takes a connection", || async { self.binding().await?.session(route).await }).await
    }

    /// A PostgreSQL session through a Service, once it takes one.
    pub async fn connect(&self, route: Route) -> Result<Client> {
        until("the Service takes a connection", || async { self.binding().await?.connect(route).await }).await
    }

    /// Runs statements as the application, once the read-write Service takes them.
    pub async fn execute(&self, statements: &str) -> Result<()> {
        until("the statements are committed", || async {
            Ok(self.binding().await?.connect(Route::ReadWrite).await?.batch_execute(statements).await?)
        })
        .await
    }

    /// The first value of a query, which must be text.
    pub async fn value(&self, query: &str) -> Result<String> {
        until(&format!("`{query}` is answered"), || async {
            Ok(self.binding().await?.connect(Route::ReadWrite).await?.query_one(query, &[]).await?.try_get(0)?)
        })
        .await
    }

    pub async fn ledger(&self) -> Result<Ledger> {
        Ledger::start(&self.binding().await?, 2).await
    }

    /// A quarter of that load, for long planned changes, which it would slow.
    pub async fn light_ledger(&self) -> Result<Ledger> {
        Ledger::start_paced(&self.binding().await?, 2, Duration::from_millis(40)).await
    }

    /// Commits a note through the read-write Service.
    pub async fn write(&self, note: &str) -> Result<()> {
        until(&format!("note {note} is committed"), || async {
            self.binding().await?.session(Route::ReadWrite).await?.add_note(note).await
        })
        .await
    }

    /// Waits until a Service shows exactly these notes, which are given in alphabetical order.
    pub async fn await_notes(&self, route: Route, notes: &[&str]) -> Result<()> {
        until(&format!("{route:?} shows the notes {notes:?}"), || async {
            ensure_eq!(self.binding().await?.session(route).await?.notes().await?, notes);
            Ok(())
        })
        .await
    }

    /// Waits until a new connection to the read-only Service reaches a replica. That Service leads to the leader while
    /// there is no replica, and kube-proxy takes up to a second to act on a changed EndpointSlice.
    pub async fn await_replica_route(&self) -> Result<()> {
        until(&format!("{}-ro leads to a replica", self.name), || async {
            let refusal = self.session(Route::ReadOnly).await?.followers().await.err();
            check_mentions(&format!("{:#}", refusal.context("it leads to the leader")?), &["does not lead"])
        })
        .await
    }

    /// Waits until a Service leads to exactly these members.
    pub async fn await_endpoints(&self, route: Route, members: &[&str]) -> Result<()> {
        let service = format!("{}-{}", self.name, if route == Route::ReadWrite { "rw" } else { "ro" });
        until(&format!("{service} leads to {members:?}"), || async {
            let slices = self.tenant.list("EndpointSlice", &format!("kubernetes.io/service-name={service}")).await?;
            let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
            let found: BTreeSet<_> = endpoints.map(|endpoint| text(&endpoint["targetRef"]["name"])).collect();
            ensure_eq!(found, members.iter().map(ToString::to_string).collect::<BTreeSet<_>>());
            Ok(())
        })
        .await
    }
}

/// Returns the voters. Fails if a commit could be on one of several nodes alone, or if a member lacks a vote for any
/// other reason.
fn check_votes(register: &Value, nodes: &BTreeMap<String, String>) -> Result<BTreeSet<String>> {
    let voters: BTreeSet<String> = items(&register["voters"]).iter().map(text).collect();
    let votes = |member: &String| voters.iter().any(|voter| voter.starts_with(&format!("{member}.")));
    ensure_eq!(nodes.keys().filter(|member| votes(member)).count(), voters.len());
    let is_spread = nodes.values().collect::<BTreeSet<_>>().len() > 1;
    let limit = register["acks"].as_u64().filter(|_| is_spread).map_or(usize::MAX, |acks| acks.max(1) as usize);
    for node in nodes.values() {
        let there = || nodes.iter().filter(|(_, other)| *other == node).map(|(member, _)| member);
        ensure_eq!((node, there().filter(|member| votes(member)).count()), (node, there().count().min(limit)));
    }
    Ok(voters)
}

/// Fails unless the read-write Service leads to a leader whom all the other members follow.
async fn check_followed(binding: &Binding, leader: &str, members: usize, voters: usize) -> Result<()> {
    let (leader, _) = leader.split_once('.').context("an election is open")?;
    if binding.engine == Engine::MongoDB {
        // Discovery would find the primary wherever the Service led.
        let hello = binding.mongo_at(&binding.host).await?.run_command(doc! {"hello": 1}).await?;
        ensure!(hello.get_bool("isWritablePrimary")?, "the read-write Service leads to a secondary");
        ensure_eq!(hello.get_str("me")?.split('.').next(), Some(leader));
        ensure_eq!(hello.get_array("hosts")?.len(), voters);
    } else {
        ensure_eq!(binding.session(Route::ReadWrite).await?.followers().await?, members - 1);
    }
    Ok(())
}
