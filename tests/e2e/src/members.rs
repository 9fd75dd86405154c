//! A database's members, and what can befall them.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, ensure};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use shoal_lab::{Metrics, Node};

use crate::{Db, ensure_eq, name_of, text, until};

/// Shoal takes no notice of this taint, as it would of a cordon.
const HELD: &str = "test.shoal.dev/held";
const PSQL: &str = r#"database=$1; shift; for statement; do
    psql -h /run/shoal -U postgres -d "$database" -XAtq -v ON_ERROR_STOP=1 -c "$statement" || exit
done"#;

impl Db {
    /// The member that the Leadership names.
    pub async fn leader(&self) -> Result<String> {
        let copy = text(&self.register().await?["leader"]);
        Ok(copy.split_once('.').context("an election is open")?.0.to_owned())
    }

    pub async fn members(&self) -> Result<Vec<String>> {
        Ok(self.list("Member").await?.iter().map(name_of).collect())
    }

    /// All `N` members, the leader first.
    pub async fn roles<const N: usize>(&self) -> Result<[String; N]> {
        let (leader, mut members) = (self.leader().await?, self.members().await?);
        members.sort_by_key(|member| *member != leader);
        members.try_into().map_err(|members| anyhow!("expected {N} members and found {members:?}"))
    }

    /// Waits until a member other than `old` is named, and returns it.
    pub async fn await_leader_other_than(&self, old: &str) -> Result<String> {
        until(&format!("a member other than {old} leads"), || async {
            let leader = self.leader().await?;
            ensure!(leader != old, "{old} still leads");
            Ok(leader)
        })
        .await
    }

    /// What a member's agent last said.
    pub async fn report(&self, member: &str) -> Result<Value> {
        Ok(self.tenant.get("Member", member).await?["status"]["agent"].take())
    }

    /// What its agent exports.
    pub async fn metrics(&self, member: &str) -> Result<Metrics> {
        let path = format!("namespaces/{}/pods/{member}:8009/proxy/metrics", self.tenant.namespace);
        let mut metrics = Metrics::default();
        metrics.add(member, &self.tenant.lab.proxied(&path).await?).map(|()| metrics)
    }

    /// The copy on a member's volume. A rewind keeps it, and a clone makes another.
    pub async fn copy(&self, member: &str) -> Result<String> {
        Ok(self.report(member).await?["copy"].as_str().with_context(|| format!("{member} has no copy"))?.to_owned())
    }

    pub async fn await_copy_other_than(&self, member: &str, old: &str) -> Result<()> {
        until(&format!("{member} holds a new copy"), || async {
            ensure!(self.copy(member).await? != old, "it holds {old}");
            Ok(())
        })
        .await
    }

    pub async fn node(&self, member: &str) -> Result<Node> {
        text(&self.tenant.get("Pod", member).await?["spec"]["nodeName"]).parse()
    }

    /// The members whose pods are on a node.
    pub async fn members_on(&self, node: Node) -> Result<Vec<String>> {
        Ok(self
            .list("Pod")
            .await?
            .iter()
            .filter(|pod| pod["spec"]["nodeName"] == node.to_string())
            .map(name_of)
            .collect())
    }

    pub async fn member_on(&self, node: Node) -> Result<String> {
        self.members_on(node).await?.pop().with_context(|| format!("no member is on {node}"))
    }

    /// Has its member on a node lead, and waits until all three members are up again.
    pub async fn lead_from(&self, node: Node) -> Result<()> {
        let member = self.member_on(node).await?;
        if self.leader().await? != member {
            self.operate(json!({"switchover": {"to": member}})).await?;
        }
        self.await_whole(3).await
    }

    /// Waits until it has no member on a node.
    pub async fn await_left(&self, node: Node) -> Result<()> {
        until(&format!("{} has left {node}", self.name), || async {
            ensure_eq!(self.members_on(node).await?, [""; 0]);
            Ok(())
        })
        .await
    }

    pub async fn address(&self, member: &str) -> Result<IpAddr> {
        Ok(text(&self.tenant.get("Pod", member).await?["status"]["podIP"]).parse()?)
    }

    /// Runs a shell script in a member's pod. Its `arguments` start at `$1`.
    pub async fn shell(&self, member: &str, script: &str, arguments: &[&str]) -> Result<String> {
        let arguments = [&["sh"], arguments].concat();
        Ok(self.tenant.lab.exec(&self.tenant.namespace, member, script, &arguments).await?.trim().to_owned())
    }

    /// Takes all the room on a member's volume but so many mebibytes.
    pub async fn fill_volume_up_to(&self, member: &str, left: u32) -> Result<()> {
        let fill = r#"cd /var/lib/shoal && fallocate -l $(($(stat -f -c '%a * %S' .) - ($1 << 20))) "ballast$1""#;
        self.shell(member, fill, &[&left.to_string()]).await.map(drop)
    }

    /// Runs statements as the superuser, each in a transaction of its own, and returns what they print.
    pub async fn admin(&self, member: &str, statements: &[&str]) -> Result<String> {
        self.admin_in(member, "app", statements).await
    }

    /// The same in any logical database.
    pub async fn admin_in(&self, member: &str, database: &str, statements: &[&str]) -> Result<String> {
        self.shell(member, PSQL, &[&[database], statements].concat()).await
    }

    /// Waits until a superuser's query on a member gives this answer.
    pub async fn await_answer(&self, member: &str, query: &str, answer: &str) -> Result<()> {
        until(&format!("{member} answers `{query}` with {answer}"), || async {
            ensure_eq!(self.admin(member, &[query]).await?, answer);
            Ok(())
        })
        .await
    }

    /// Waits until it is whole, and checks that every member then gives this answer.
    pub async fn await_everywhere(&self, members: usize, query: &str, answer: &str) -> Result<()> {
        self.await_whole(members).await?;
        until("no other member is left", || async {
            ensure_eq!(self.members().await?.len(), members);
            Ok(())
        })
        .await?;
        for member in self.members().await? {
            ensure_eq!((&member, self.admin(&member, &[query]).await?.as_str()), (&member, answer));
        }
        Ok(())
    }

    /// Waits until the leader writes, and every replica receives, the timeline whose number is the term.
    pub async fn await_timeline_of_term(&self) -> Result<()> {
        let timeline = "select case when pg_is_in_recovery() then (select received_tli from pg_stat_wal_receiver)
                        else ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int end";
        let term = self.term().await?.to_string();
        for member in self.members().await? {
            self.await_answer(&member, timeline, &term).await?;
        }
        Ok(())
    }

    /// Signals the main process of any engine.
    pub async fn signal_engine(&self, member: &str, signal: &str) -> Result<()> {
        self.tenant.lab.signal_engine(&self.tenant.namespace, member, signal).await
    }

    pub async fn signal_agent(&self, member: &str, signal: &str) -> Result<()> {
        self.tenant.lab.signal_agent(&self.tenant.namespace, member, signal).await
    }

    pub async fn wipe(&self, member: &str) -> Result<()> {
        self.tenant.lab.wipe_volume(&self.tenant.namespace, member).await
    }

    /// Deletes a member's pod, and waits until that pod is gone.
    pub async fn delete_pod(&self, member: &str) -> Result<()> {
        self.delete_pod_with(member, &DeleteParams::default()).await
    }

    /// Ends a member's pod with no chance to hand over or to say goodbye.
    pub async fn crash_pod(&self, member: &str) -> Result<()> {
        self.signal_agent(member, "STOP").await?;
        self.delete_pod_with(member, &DeleteParams::default().grace_period(1)).await
    }

    async fn delete_pod_with(&self, member: &str, how: &DeleteParams) -> Result<()> {
        let uid = self.tenant.uid("Pod", member).await?;
        self.tenant.delete_with("Pod", member, how).await?;
        self.tenant.await_gone("Pod", member, &uid).await
    }

    /// Crashes a member, and taints the node that its volume is on until [`Db::release`] is given that node.
    pub async fn hold_down(&self, member: &str) -> Result<Node> {
        let node = self.node(member).await?;
        self.tenant.taint(node, HELD).await?;
        self.crash_pod(member).await?;
        Ok(node)
    }

    pub async fn release(&self, node: Node) -> Result<()> {
        self.tenant.reopen(node).await
    }
}
