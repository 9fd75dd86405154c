//! The commands that make one resource each.

use anyhow::{Result, anyhow, ensure};
use chrono::Utc;
use clap::{ArgGroup, Args, Subcommand};
use k8s_openapi::api::core::v1::Node;
use serde_json::{Map, Value, json};
use shoal_api::{Backup, Bytes, Count, Cpu, Database, Member, Moment, OnFailure, Plan, Release, Share, Span, Version};

use crate::{
    cluster::{Flags, name_of},
    completion::databases,
    output::Format,
    submit::{HOST_NAME, Manner, Request},
};

#[derive(Subcommand)]
pub enum Order {
    /// Make a database
    Create {
        #[arg(value_parser = name_of::<Database>)]
        name: String,
        #[command(flatten)]
        shape: Shape,
        #[command(flatten)]
        manner: Manner,
    },
    /// Take a backup now
    Backup {
        #[arg(add = databases(), value_parser = name_of::<Database>)]
        name: String,
        /// Only archive the log up to now
        #[arg(long)]
        log_only: bool,
        #[command(flatten)]
        manner: Manner,
    },
    /// Take a database back to an earlier state, or restore that into a new one
    #[command(group = ArgGroup::new("goal").args(["time", "backup", "into"]).required(true).multiple(true))]
    Restore {
        #[arg(add = databases(), value_parser = name_of::<Database>)]
        name: String,
        /// The last moment to keep, with its offset, such as 2026-12-24T14:02:00+01:00
        #[arg(long, conflicts_with = "backup")]
        time: Option<String>,
        /// A Backup
        #[arg(long, value_parser = name_of::<Backup>)]
        backup: Option<String>,
        /// The new Database, which needs --plan
        #[arg(long, requires = "plan", value_parser = name_of::<Database>, value_name = "NAME")]
        into: Option<String>,
        /// Its Plan
        #[arg(long, requires = "into", value_parser = name_of::<Plan>)]
        plan: Option<String>,
        /// From the archive of a database that is gone or down: the last of its name, or the one of this UID from `archives`
        #[arg(long, requires = "into", conflicts_with = "backup", require_equals = true, value_name = "UID")]
        archive: Option<Option<String>>,
        #[command(flatten)]
        manner: Manner,
    },
    /// Hand leadership to another member
    Switchover {
        #[arg(add = databases(), value_parser = name_of::<Database>)]
        name: String,
        /// The member to lead
        #[arg(long, value_parser = name_of::<Member>, value_name = "MEMBER")]
        to: Option<String>,
        #[command(flatten)]
        manner: Manner,
    },
    /// Restart the members, one at a time
    Restart {
        #[arg(add = databases(), value_parser = name_of::<Database>)]
        name: String,
        /// The one member to restart
        #[arg(long, value_parser = name_of::<Member>)]
        member: Option<String>,
        #[command(flatten)]
        manner: Manner,
    },
    /// Cordon nodes, and move every member off them, whatever its namespace; -l chooses nodes
    Migrate {
        /// The nodes, by their label kubernetes.io/hostname
        #[arg(required_unless_present = "selector", value_parser = name_of::<Node>)]
        nodes: Vec<String>,
        #[command(flatten)]
        pace: Pace,
        #[command(flatten)]
        manner: Manner,
    },
    /// Move databases to a Release, in waves; in all namespaces unless -n names one; -l chooses databases
    Rollout {
        #[arg(value_parser = name_of::<Release>)]
        release: String,
        /// How many databases have it after each wave, such as 1,25%,100%
        #[arg(long, value_delimiter = ',', value_parser = wave)]
        waves: Vec<Share>,
        /// How long each wave must stay well
        #[arg(long, value_name = "TIME")]
        soak: Option<Span>,
        /// Halt or RollBack
        #[arg(long, value_name = "WHAT")]
        on_failure: Option<OnFailure>,
        #[command(flatten)]
        pace: Pace,
        #[command(flatten)]
        manner: Manner,
    },
}

/// What is left out comes from the Plan.
#[derive(Args)]
pub struct Shape {
    /// The Plan; `kubectl shoal plans` lists them
    #[arg(long, value_parser = name_of::<Plan>)]
    plan: String,
    /// The engine's version
    #[arg(long)]
    version: Option<Version>,
    /// How many members
    #[arg(long, value_name = "COUNT")]
    members: Option<u8>,
    /// Each member's processors, such as 500m
    #[arg(long)]
    cpu: Option<Cpu>,
    /// Each member's memory, such as 2Gi
    #[arg(long, value_name = "SIZE")]
    memory: Option<Bytes>,
    /// Each member's volume, such as 20Gi
    #[arg(long, value_name = "SIZE")]
    storage: Option<Bytes>,
}

#[derive(Args)]
pub struct Pace {
    /// Only those with these labels, such as tier=gold,zone=a
    #[arg(short = 'l', long, value_delimiter = ',', value_parser = label, value_name = "LABELS")]
    selector: Vec<(String, String)>,
    /// How many databases at once
    #[arg(long, value_name = "COUNT")]
    max_concurrent: Option<Count>,
    /// Go ahead outside maintenance windows
    #[arg(long)]
    urgent: bool,
}

fn wave(text: &str) -> Result<Share> {
    text.parse().map_err(|_| anyhow!("give a number of databases or a percentage, such as 5 or 25%"))
}

fn label(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once("==").or(text.split_once('=')).ok_or(anyhow!("write key=value"))?;
    let (key, value) = (key.trim(), value.trim());
    ensure!(!key.ends_with('!'), "write key=value; for other selectors, edit what --dry-run prints");
    shoal_api::check_label(key, value).map_err(|why| anyhow!(why))?;
    Ok((key.into(), value.into()))
}

impl Pace {
    fn labels(&self) -> Map<String, Value> {
        self.selector.iter().map(|(key, value)| (key.clone(), value.as_str().into())).collect()
    }

    fn spec(&self, mut spec: Value) -> Value {
        (spec["maxConcurrent"], spec["urgent"]) = (json!(self.max_concurrent), json!(self.urgent.then_some(true)));
        spec
    }
}

impl Order {
    pub async fn run(self, flags: &Flags, format: Option<Format>) -> Result<()> {
        if matches!(self, Self::Migrate { .. }) && flags.namespace.is_some() {
            eprintln!("warning: -n does not limit a Migration, which empties its nodes of all members");
        }
        let (request, manner) =
            self.request(flags.namespace.as_deref(), &Utc::now().format("%y%m%d-%H%M%S-%3f").to_string())?;
        request.submit(manner, flags, format).await
    }

    /// Names end in `stamp`.
    fn request(self, namespace: Option<&str>, stamp: &str) -> Result<(Request, Manner)> {
        let operation = |database: &str, job: &str, fields: Value| {
            let request = Request::new(
                "Operation",
                format!("{database}-{job}-{stamp}"),
                json!({"databaseRef": {"name": database}}),
            );
            request.with_job(job, fields).about(database)
        };
        Ok(match self {
            Self::Create { name, shape: Shape { plan, version, members, cpu, memory, storage }, manner } => {
                let resources = json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}});
                let spec = json!({"plan": plan, "version": version, "members": members, "resources": resources, "storage": {"size": storage}});
                (Request::new("Database", name, spec), manner)
            }
            Self::Backup { name, log_only, manner } => {
                let spec = json!({"databaseRef": {"name": name}, "logOnly": log_only.then_some(true)});
                (Request::new("Backup", format!("{name}-{stamp}"), spec).about(&name), manner)
            }
            Self::Restore { name, time, backup, into, plan, archive, manner } => {
                time.iter()
                    .try_for_each(|time| Moment(time.clone()).parse().map(drop))
                    .map_err(|why| anyhow!("{why}; give it with its offset, such as 2026-12-24T14:02:00+01:00"))?;
                let mut goal = json!({"time": time, "backupRef": {"name": backup}});
                let Some(into) = into else {
                    let state = time.or(backup.map(|backup| format!("Backup {backup}"))).unwrap_or_default();
                    let warning = format!(
                        "This takes {name} back to {state}. What was written since will only be in the archive."
                    );
                    return Ok((operation(&name, "restore", goal).warn(warning), manner));
                };
                match archive {
                    Some(uid) => goal["archive"] = json!({"name": name, "uid": uid}),
                    None if backup.is_none() => goal["databaseRef"] = json!({"name": name}),
                    None => {}
                }
                (Request::new("Database", into, json!({"plan": plan, "source": goal})), manner)
            }
            Self::Switchover { name, to, manner } => (operation(&name, "switchover", json!({"to": to})), manner),
            Self::Restart { name, member, manner } => {
                let warning = format!("This restarts {}, and ends its sessions.", member.as_ref().unwrap_or(&name));
                (operation(&name, "restart", json!({"member": member})).warn(warning), manner)
            }
            Self::Migrate { nodes, pace, manner } => {
                let named = (!nodes.is_empty()).then(|| [json!({"key": HOST_NAME, "operator": "In", "values": nodes})]);
                let spec =
                    pace.spec(json!({"nodeSelector": {"matchLabels": pace.labels(), "matchExpressions": named}}));
                let which = if nodes.is_empty() { "every node with those labels".into() } else { nodes.join(", ") };
                let warning = format!(
                    "This cordons {which} until the Migration is deleted, and moves the members of all namespaces off."
                );
                (Request::new("Migration", format!("migrate-{stamp}"), spec).on(nodes).warn(warning), manner)
            }
            Self::Rollout { release, waves, soak, on_failure, pace, manner } => {
                let spec = pace.spec(json!({
                    "release": release,
                    "databaseSelector": {"matchLabels": pace.labels()},
                    "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                    "waves": (!waves.is_empty()).then_some(waves),
                    "soak": soak,
                    "onFailure": on_failure,
                }));
                let place = namespace.map_or("all namespaces".into(), |namespace| format!("namespace {namespace}"));
                let warning = format!("This restarts the chosen databases of {place} on Release {release}.");
                (Request::new("Rollout", format!("rollout-{stamp}"), spec).warn(warning), manner)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::{Command, CommandLine};

    fn request(line: &str) -> Result<Request> {
        let line = CommandLine::try_parse_from(["kubectl-shoal"].into_iter().chain(line.split(' ')))?;
        let Command::Order(order) = line.command else { panic!("this is no order") };
        Ok(order.request(line.flags.namespace.as_deref(), "now")?.0)
    }

    #[test]
    fn each_command_asks_for_what_was_typed_and_no_more() {
        let (database, at) = (json!({"name": "a"}), "2026-12-24T11:00:00Z");
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": "shop"}});
        let nodes = json!([{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n1", "n2"]}]);
        for (line, asks, spec) in [
            ("create a --plan p", false, json!({"plan": "p"})),
            (
                "create a --plan p --storage 2048Mi --version 17",
                false,
                json!({"plan": "p", "version": "17", "storage": {"size": "2Gi"}}),
            ),
            ("backup a --log-only", false, json!({"databaseRef": database, "logOnly": true})),
            ("switchover a", false, json!({"databaseRef": database, "switchover": {}})),
            ("restart a --member a-2", true, json!({"databaseRef": database, "restart": {"member": "a-2"}})),
            (&format!("restore a --time {at}"), true, json!({"databaseRef": database, "restore": {"time": at}})),
            ("restore a --into b --plan p", false, json!({"plan": "p", "source": {"databaseRef": database}})),
            ("restore a --into b --plan p --archive", false, json!({"plan": "p", "source": {"archive": database}})),
            (
                "restore a --into b --plan p --backup x",
                false,
                json!({"plan": "p", "source": {"backupRef": {"name": "x"}}}),
            ),
            ("migrate n1 n2 --urgent", true, json!({"nodeSelector": {"matchExpressions": nodes}, "urgent": true})),
            ("migrate -l zone==a", true, json!({"nodeSelector": {"matchLabels": {"zone": "a"}}})),
            (
                "rollout r -n shop --on-failure rollback",
                true,
                json!({"release": "r", "namespaceSelector": here, "onFailure": "RollBack"}),
            ),
        ] {
            let request = request(line).unwrap();
            assert_eq!((request.warning.is_some(), request.spec), (asks, spec), "{line}");
        }
    }

    #[test]
    fn a_name_may_begin_with_its_kind() {
        for (printed, plain) in [
            ("create database/a --plan plan.shoal.dev/p", "create a --plan p"),
            ("switchover Database.shoal.dev/a --to members/a-2", "switchover a --to a-2"),
            ("restore a --into database/b --plan p --backup backup/x", "restore a --into b --plan p --backup x"),
            ("migrate node/n1", "migrate n1"),
            ("rollout release/r", "rollout r"),
        ] {
            let (printed, plain) = (request(printed).unwrap(), request(plain).unwrap());
            assert_eq!((printed.name, printed.spec), (plain.name, plain.spec));
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        for line in [
            "restore a",
            "restore a --time 2026-12-24T11:00:00",
            "restore a --into b",
            "migrate",
            "rollout r -l a!=b",
            "backup shop/a",
            "backup database/",
            "backup database/a/b",
            "rollout plan/r",
        ] {
            assert!(request(line).is_err(), "{line}");
        }
    }
}
