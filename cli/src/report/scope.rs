//! Chooses what a report on one database, or on one namespace, may hold. A bundle is passed on to other people, so it must
//! not name other tenants even if its author has the rights to read about them.

use std::collections::HashSet;

use serde_json::{Value, json};
use shoal_api::{Time, names};

/// What a report is about.
pub(super) struct Scope {
    /// `None` for the whole cluster.
    namespace: Option<String>,
    database: Option<String>,
    /// The kind, namespace and name of each object that is in the report.
    included: HashSet<[String; 3]>,
    /// The names of the namespace's objects that belong to other databases.
    excluded: HashSet<String>,
    /// The kind and the name or UID of each cluster-wide object that an included object refers to.
    referenced: HashSet<(String, String)>,
    /// When the oldest Database in the report was created. Earlier log lines may be about an earlier tenant.
    since: Option<Time>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn key(kind: &str, place: &Value) -> [String; 3] {
    [kind, text(&place["namespace"]), text(&place["name"])].map(Into::into)
}

/// The order in which kinds must be offered to [`Scope::select`]: each after those that refer to it.
pub(super) fn rank(kind: &str) -> usize {
    let late = ["Bucket", "Plan", "Release", "ObjectStore", "Migration", "Rollout", "Event"];
    late.iter().position(|other| *other == kind).map_or(0, |position| position + 1)
}

impl Scope {
    pub(super) fn new(namespace: Option<String>, database: Option<String>) -> Self {
        let (included, excluded, referenced) = Default::default();
        Self { namespace, database, included, excluded, referenced, since: None }
    }

    pub(super) fn has_database(&self) -> bool {
        self.included.iter().any(|[kind, ..]| kind == "Database")
    }

    /// The objects of one kind that belong in the report, without their parts that concern others.
    pub(super) fn select(&mut self, kind: &str, all: Vec<Value>) -> Vec<Value> {
        all.into_iter().filter_map(|object| self.admit(kind, object)).collect()
    }

    fn admit(&mut self, kind: &str, mut object: Value) -> Option<Value> {
        if kind == "Event" {
            // Other programs' Events may say anything, and those of a Migration or Rollout name any database.
            let about = &object["involvedObject"];
            let is_shared = self.namespace.is_some() && ["Migration", "Rollout"].contains(&text(&about["kind"]));
            return (!is_shared && self.included.contains(&key(text(&about["kind"]), about))).then_some(object);
        }
        let name = text(&object["metadata"]["name"]).to_owned();
        let is_referenced = |kind: &str, id: &str| self.referenced.contains(&(kind.into(), id.into()));
        let is_wanted = match kind {
            _ if self.namespace.is_none() => true,
            "Bucket" => is_referenced("Database", text(&object["spec"]["uid"])),
            "Plan" | "Release" | "ObjectStore" => {
                if let Some(spec) = object["spec"].as_object_mut() {
                    spec.retain(|field, _| !["namespaceSelector", "grants"].contains(&field.as_str()));
                }
                is_referenced(kind, &name)
            }
            "Migration" | "Rollout" => {
                object = self.excerpt(&object);
                is_referenced(kind, &name) || !items(&object["status"]["entries"]).is_empty()
            }
            _ if object["metadata"]["namespace"].is_null() => self.database.is_none(),
            _ => self.database.as_ref().is_none_or(|database| database == database_of(&object)),
        };
        if !is_wanted {
            self.excluded.extend(object["metadata"]["namespace"].is_string().then_some(name));
            return None;
        }
        self.remember(kind, &object);
        Some(object)
    }

    fn remember(&mut self, kind: &str, object: &Value) {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        self.included.insert(key(kind, metadata));
        let mut references = vec![
            ("Plan", &spec["plan"]),
            ("Release", &spec["release"]),
            ("ObjectStore", &spec["objectStore"]),
            ("Rollout", &object["status"]["rollout"]["name"]),
        ];
        references.extend(items(&spec["releases"]).iter().map(|release| ("Release", release)));
        let owners = items(&metadata["ownerReferences"]).iter().filter(|_| kind == "Operation");
        references.extend(owners.map(|owner| (text(&owner["kind"]), &owner["name"])));
        if kind == "Database" {
            references.push((kind, &metadata["uid"]));
            self.since = self.since.into_iter().chain(text(&metadata["creationTimestamp"]).parse().ok()).min();
        }
        self.referenced
            .extend(references.into_iter().filter_map(|(kind, id)| Some((kind.into(), id.as_str()?.into()))));
    }

    /// Of a Migration or a Rollout: its state, and its entries for the databases in the report.
    fn excerpt(&self, object: &Value) -> Value {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let own = |list: &'static str, kind: &'static str| {
            items(&status[list]).iter().filter(move |entry| {
                let place = text(&entry["name"]).split_once('/');
                place.is_some_and(|(namespace, name)| self.included.contains(&[kind, namespace, name].map(Into::into)))
            })
        };
        let ready = items(&status["conditions"]).iter().find(|condition| condition["type"] == "Ready");
        json!({
            "kind": object["kind"],
            "metadata": {"name": metadata["name"], "creationTimestamp": metadata["creationTimestamp"]},
            "spec": {"release": object["spec"]["release"]},
            "status": {
                "reason": ready.map(|ready| &ready["reason"]),
                "finishedAt": status["finishedAt"],
                "entries": Vec::from_iter(own("databases", "Database").chain(own("members", "Member"))),
            },
        })
    }

    /// Whether a line of the manager's log is about an object in the report.
    pub(super) fn covers(&self, line: &Value) -> bool {
        let Some(namespace) = &self.namespace else { return true };
        let is_recent =
            self.since.is_some_and(|since| text(&line["timestamp"]).parse().is_ok_and(|at: Time| at >= since));
        // An Event is logged with the object's kind, and a failed write without it.
        let object = text(&line["object"]);
        let (kind, name) = object.split_once(' ').map_or((None, object), |(kind, name)| (Some(kind), name));
        let is_included = self.included.iter().any(|[own_kind, own_namespace, own_name]| {
            let is_here = own_kind == "Bucket" || (own_namespace == namespace && line["namespace"] == *namespace);
            is_here && own_name == name && kind.map_or(!self.excluded.contains(name), |kind| kind == own_kind)
        });
        is_recent && is_included && line["controller"] != "chart"
    }
}

/// The name of the Database that a namespaced object belongs to.
fn database_of(object: &Value) -> &str {
    let (reference, metadata) = (&object["spec"]["databaseRef"]["name"], &object["metadata"]);
    let label = Some(&metadata["labels"][names::DATABASE_LABEL]).filter(|_| object["kind"] != "Database");
    [Some(reference), label, Some(&metadata["name"])].into_iter().flatten().find_map(Value::as_str).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Everything that concerns someone else has `other` in it.
    fn cluster() -> Vec<Value> {
        let database = |name: &str, plan: &str| {
            let metadata = json!({"name": name, "namespace": "shop", "uid": format!("{name}-uid"), "creationTimestamp": "2027-01-02T00:00:00Z"});
            json!({"kind": "Database", "metadata": metadata, "spec": {"plan": plan}})
        };
        let global = |kind: &str, name: &str, spec: Value, status: Value| json!({"kind": kind, "metadata": {"name": name}, "spec": spec, "status": status});
        let bucket = |name: &str, uid: &str| {
            global("Bucket", name, json!({"namespace": "shop", "database": "orders", "uid": uid}), json!({}))
        };
        let event = |kind: &str, name: &str, message: &str| json!({"kind": "Event", "involvedObject": {"kind": kind, "name": name}, "message": message});
        let ready = json!([{"type": "Ready", "reason": "Halting", "message": "other/db failed"}]);
        let remarks = json!([{"name": "shop/orders", "message": "own-remark"}, {"name": "other/orders"}]);
        vec![
            database("orders", "small"),
            database("other", "other-plan"),
            json!({"kind": "Member", "metadata": {"name": "orders-1", "namespace": "shop", "labels": {names::DATABASE_LABEL: "orders"}}}),
            bucket("shop.orders.own", "orders-uid"),
            bucket("shop.orders.other", "earlier-tenant"),
            global(
                "Plan",
                "small",
                json!({"objectStore": "s3", "releases": ["pg"], "namespaceSelector": {"team": "other"}}),
                json!({}),
            ),
            global("Plan", "other-plan", json!({}), json!({})),
            global("Release", "pg", json!({"image": "own-image"}), json!({})),
            global("ObjectStore", "s3", json!({"bucket": "own-store", "grants": [{"archive": "other"}]}), json!({})),
            global("ChartService", "other-chart", json!({}), json!({})),
            global(
                "Rollout",
                "patch",
                json!({"namespaceSelector": "other"}),
                json!({"conditions": ready, "databases": remarks, "active": ["other/db"]}),
            ),
            global("Rollout", "other-rollout", json!({}), json!({"databases": [{"name": "other/orders"}]})),
            global(
                "Migration",
                "drain",
                json!({}),
                json!({"members": [{"name": "shop/orders-1", "node": "own-node"}, {"name": "other/db-1"}]}),
            ),
            event("Rollout", "patch", "other/db failed"),
            event("Bucket", "shop.orders.own", "own-event"),
        ]
    }

    fn select(scope: &mut Scope) -> String {
        let mut all = cluster();
        all.sort_by_key(|object| rank(text(&object["kind"])));
        json!(Vec::from_iter(all.iter().map(|object| scope.select(text(&object["kind"]), vec![object.clone()]))))
            .to_string()
    }

    #[test]
    fn a_report_on_one_database_names_no_other() {
        let kept = select(&mut Scope::new(Some("shop".into()), Some("orders".into())));
        assert!(!kept.contains("other"), "{kept}");
        for part in
            ["orders-1", "shop.orders.own", "own-image", "own-store", "own-remark", "Halting", "own-node", "own-event"]
        {
            assert!(kept.contains(part), "{part} is missing from {kept}");
        }
        assert!(select(&mut Scope::new(None, None)).contains("other/db failed"));
    }

    #[test]
    fn only_the_managers_lines_about_that_database_are_kept() {
        let mut scope = Scope::new(Some("shop".into()), Some("orders".into()));
        select(&mut scope);
        for (day, namespace, object, is_kept) in [
            (2, Some("shop"), "Database orders", true),
            (2, Some("shop"), "orders-1", true),
            (2, None, "Bucket shop.orders.own", true),
            (1, Some("shop"), "Database orders", false),
            (2, Some("bank"), "Database orders", false),
            (2, Some("shop"), "Database other", false),
            (2, Some("shop"), "Database orders-1", false),
            (2, Some("shop"), "shop.orders.other", false),
            (2, None, "Rollout patch", false),
            (2, None, "", false),
        ] {
            let line =
                json!({"timestamp": format!("2027-01-0{day}T10:00:00.5Z"), "namespace": namespace, "object": object});
            assert_eq!(scope.covers(&line), is_kept, "{line}");
        }
    }
}
