//! Valkey under Sentinel, in Shoal's image and at Shoal's failure timeout.

mod manifest;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use redis::{FromRedisValue, cmd};
use shoal_lab::{Engine, Lab, eventually};
use shoal_testkit::Binding;

use crate::arena::{PATIENCE, Site, address};
use crate::contender::{Contender, MEMBERS, NAME};
use crate::shape::Shape;

const PORT: u16 = 26379;
const SERVER_PORT: u16 = 6379;
/// The `failureTimeout` of a Plan that gives none.
const FAILURE_TIMEOUT: Duration = Duration::from_secs(2);

/// What a Sentinel knows of a server, or of another Sentinel.
type Fields = BTreeMap<String, String>;

pub struct Sentinel(pub Shape);

pub async fn check_same_timeout(lab: &Lab) -> Result<()> {
    let (plan, ours) = (Engine::Valkey.plan(), format!("{FAILURE_TIMEOUT:?}"));
    let given = lab.kubectl(&["get", "plans.shoal.dev", plan, "--output=jsonpath={.spec.failureTimeout}"]).await?;
    ensure!(["", &ours].contains(&given.trim()), "plan {plan} has failureTimeout {given}, and Sentinel runs at {ours}");
    Ok(())
}

/// The address of the server that one Sentinel takes for the leader.
pub async fn named_leader(binding: &Binding, sentinel: IpAddr) -> Result<IpAddr> {
    let (address, _port): (String, String) = ask(binding, sentinel, &["get-master-addr-by-name", NAME]).await?;
    Ok(address.parse()?)
}

async fn ask<T: FromRedisValue>(binding: &Binding, sentinel: IpAddr, words: &[&str]) -> Result<T> {
    let uri = binding.uri.replace(&format!(":{SERVER_PORT}/"), &format!(":{PORT}/"));
    let binding = Binding { uri, ..binding.clone() };
    let answer = async { Ok(cmd("SENTINEL").arg(words).query_async(&mut binding.redis_at(sentinel).await?).await?) };
    tokio::time::timeout(Duration::from_secs(1), answer).await.with_context(|| format!("{sentinel} is silent"))?
}

impl Contender for Sentinel {
    const TITLE: &'static str = "Sentinel";
    const MEMBER_SELECTOR: &'static str = "application=sentinel";
    const SUPERVISOR_STATUS: &'static str = "cat /proc/1/status";

    fn manifest(&self, namespace: &str) -> Result<String> {
        manifest::render(namespace, &self.0)
    }

    async fn check_ready(&self, site: &Site<'_>) -> Result<()> {
        let binding = site.binding().await?;
        let leader = named_leader(&binding, self.sentinels(site).await?[0]).await?;
        let info = async { anyhow::Ok(cmd("INFO").query_async::<String>(&mut binding.redis_at(leader).await?).await?) };
        let followers = tokio::time::timeout(Duration::from_secs(1), info).await??.matches("state=online").count();
        ensure!(followers == MEMBERS - 1, "{followers} replicas follow {leader}");
        Ok(())
    }

    /// A Sentinel that has yet to find the others, or is still busy with the last failover, would be slow to act.
    async fn check_redundant(&self, site: &Site<'_>) -> Result<()> {
        self.check_ready(site).await?;
        let (binding, sentinels) = (site.binding().await?, self.sentinels(site).await?);
        let leader = named_leader(&binding, sentinels[0]).await?.to_string();
        for sentinel in sentinels {
            let seen: Fields = ask(&binding, sentinel, &["master", NAME]).await?;
            let is_settled = seen.get("ip") == Some(&leader) && has_only_flag(&seen, "master");
            ensure!(is_settled, "the leader is {leader}, and {sentinel} sees {seen:?}");
            for (kind, flag) in [("replicas", "slave"), ("sentinels", "sentinel")] {
                let seen: Vec<Fields> = ask(&binding, sentinel, &[kind, NAME]).await?;
                let sound = seen.iter().filter(|fields| has_only_flag(fields, flag)).count();
                ensure!(sound == MEMBERS - 1, "{sentinel} sees {sound} sound {kind}");
            }
        }
        Ok(())
    }

    async fn leader(&self, site: &Site<'_>) -> Result<String> {
        let leader = named_leader(&site.binding().await?, self.sentinels(site).await?[0]).await?;
        let pod = site.members::<Self>().await?.into_iter().find(|pod| address(pod).is_ok_and(|own| own == leader));
        Ok(pod.with_context(|| format!("no pod has the leader's address {leader}"))?.name_any())
    }

    async fn switch_over(&self, site: &Site<'_>) -> Result<()> {
        let (binding, sentinel) = (site.binding().await?, self.sentinels(site).await?[0]);
        let request = ["failover", NAME, "coordinated"];
        eventually("Sentinel accepts a switchover", PATIENCE, || ask(&binding, sentinel, &request)).await
    }

    async fn sentinels(&self, site: &Site<'_>) -> Result<Vec<IpAddr>> {
        site.members::<Self>().await?.iter().map(address).collect()
    }
}

/// `master_down` is left out: a Sentinel's opinion of the last leader stays on it after the failover.
fn has_only_flag(fields: &Fields, flag: &str) -> bool {
    fields.get("flags").is_some_and(|flags| flags.replace(",master_down", "") == flag)
}
