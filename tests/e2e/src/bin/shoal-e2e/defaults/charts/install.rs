//! What a default install of Shoal asks for, and what it keeps apart.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{
    MANAGER_NAMESPACE, Managers, Reach, Tenant, Visitor, check_mentions, e2e, ensure_eq, name_of, text, until,
};
use shoal_lab::Run;

use crate::charts::{KIND, ask, change, offer};

#[e2e(Full, Namespace)]
async fn an_install_must_choose_a_store_or_no_backups(tenant: &Tenant) -> Result<()> {
    let render = async |values: &[&str]| {
        tenant.lab.helm_command().arg("template").arg(tenant.lab.chart()).args(values).capture("").await
    };
    let refusal = render(&[]).await?;
    ensure!(!refusal.success, "the chart installs with no choice");
    check_mentions(&refusal.stderr, &["catalog.objectStore=", "catalog.allowNoBackups=true"])?;
    for (choice, store, is_optional) in
        [("objectStore=vault", "vault", false), ("allowNoBackups=true", "backups", true)]
    {
        let rendered = render(&[&format!("--set=catalog.{choice}"), "--show-only=templates/catalog.yaml"]).await?;
        let mut plans = tenant.read_yaml(&rendered.stdout).await?;
        plans.retain(|object| object["kind"] == "Plan");
        ensure!(!plans.is_empty(), "there is no Plan: {}", rendered.stderr);
        for spec in plans.iter().map(|plan| &plan["spec"]) {
            ensure_eq!((&spec["objectStore"], &spec["objectStoreOptional"]), (&json!(store), &json!(is_optional)));
        }
    }
    Ok(())
}

#[e2e(Full, Namespace)]
async fn charts_run_apart_from_failover_and_within_a_memory_limit(tenant: &Tenant) -> Result<()> {
    for (account, wanted) in [("shoal-manager", "no"), ("shoal-charts", "yes")] {
        for right in ["escalate clusterroles", "bind clusterroles/admin", "delete crds", "impersonate serviceaccounts"]
        {
            let mut kubectl = tenant.lab.kubectl_command();
            kubectl.args(["auth", "can-i", "--namespace", MANAGER_NAMESPACE]).args(right.split(' '));
            let answer =
                kubectl.arg(format!("--as=system:serviceaccount:{MANAGER_NAMESPACE}:{account}")).capture("").await?;
            ensure_eq!((account, right, answer.stdout.trim()), (account, right, wanted));
        }
    }

    offer(tenant, json!({})).await?;
    ask(tenant, "web", json!({"banner": "{{ .Release.Name }}"})).await?;
    tenant.await_condition(KIND, "web", "Ready=True").await?;
    let charts = async || {
        let mut pods = tenant.platform().list("Pod", "app.kubernetes.io/name=shoal-charts").await?;
        ensure_eq!(pods.len(), 1);
        ensure_eq!(pods[0]["spec"]["containers"][0]["resources"]["limits"]["memory"], "2Gi");
        Ok(pods[0]["status"]["containerStatuses"][0]["containerID"].take())
    };
    let container = charts().await?;
    let greedy = json!({"banner": r#"{{ repeat 1000000000 "x" | len }}"#});
    check_mentions(&change(tenant, "web", greedy, "Stalled=True/Refused").await?, &["768 MiB of memory"])?;
    change(tenant, "web", json!({"banner": null}), "Ready=True").await?;
    ensure_eq!(charts().await?, container);
    ensure_eq!(Managers::of(tenant).metric(r#"shoal_reconciles_total{controller="chart""#).await?, 0.0);
    Ok(())
}

/// Prints the answer to a request for `/metrics`, or nothing if the port does not answer.
const FETCH: &str = r#"(printf 'GET /metrics HTTP/1.0\r\n\r\n'; sleep 3) | nc -w 3 "$0" "$1" || true"#;

async fn fetch(visitor: &Visitor, address: IpAddr, port: u16) -> Result<String> {
    visitor.shell(FETCH, &[&address.to_string(), &port.to_string()]).await
}

#[e2e(Full, Namespace)]
async fn only_the_monitoring_that_the_platform_names_reads_metrics(tenant: &Tenant) -> Result<()> {
    Tenant::scope("neighbour", Reach::Namespace, async |neighbour| {
        // The lab names the pods with this label in Shoal's namespace. The prober has the label that passes the firewall,
        // so it sees what any pod would on a cluster that enforces none.
        let (db, stranger, prober) = tokio::try_join!(
            tenant.provision(2),
            neighbour.visitor("stranger", json!({"app": "scraper"})),
            tenant.visitor("prober", json!({"shoal.dev/probes": "orders"})),
        )?;
        db.await_condition("FirewallEnforced=True").await?;
        let [leader, replica] = db.roles().await?;
        let (member, managers) = (db.address(&leader).await?, Managers::of(tenant));
        let manager: IpAddr = text(&managers.pods().await?[0]["status"]["podIP"]).parse()?;

        let health = r#"(printf 'GET /healthz HTTP/1.0\r\n\r\n'; sleep 3) | nc -w 3 "$1" 8009"#;
        until("other members are answered, and no one else is", || async {
            check_mentions(&db.shell(&replica, health, &[&member.to_string()]).await?, &["200"])?;
            check_mentions(&fetch(&prober, member, 8009).await?, &["403", "monitoring.clients"])?;
            check_mentions(&fetch(&stranger, manager, 8080).await?, &["403", "monitoring.clients"])
        })
        .await?;
        ensure_eq!(fetch(&stranger, member, 8009).await?, "");

        let rules = tenant.get("NetworkPolicy", "orders-firewall").await?["spec"]["ingress"].take();
        let pods = |key: &str, value: &str| json!({"matchLabels": {key: value}});
        let admitted = json!([
            {"podSelector": pods("shoal.dev/database", "orders")},
            {"podSelector": pods("shoal.dev/probes", "orders")},
            {"ipBlock": {"cidr": format!("{}/32", shoal_lab::HUB)}},
            {"namespaceSelector": pods("kubernetes.io/metadata.name", MANAGER_NAMESPACE), "podSelector": pods("app", "scraper")},
        ]);
        ensure_eq!(rules[1], json!({"from": admitted, "ports": [{"port": 8009, "protocol": "TCP"}]}));

        let mut spec = neighbour.get("Pod", "stranger").await?["spec"].take();
        spec["nodeName"].take();
        let scraper = json!({"metadata": {"generateName": "scraper-", "labels": {"app": "scraper"}}, "spec": spec});
        let scraper = managers.create("Pod", scraper).await?;
        let scraped = until("the named pod reads both", || async {
            for (address, port, series) in [(member, "8009", "shoal_member_role"), (manager, "8080", "shoal_leader")] {
                let answer = tenant.lab.exec(MANAGER_NAMESPACE, &scraper, FETCH, &[&address.to_string(), port]).await?;
                check_mentions(&answer, &[series])?;
            }
            Ok(())
        })
        .await;
        managers.delete("Pod", &scraper).await?;
        scraped?;

        let mut status = tokio::process::Command::new("kubectl");
        let status = status.args(["shoal", "status", "orders", "--namespace", &tenant.namespace, "--output=json"]).run().await?;
        let members = serde_json::from_str::<serde_json::Value>(&status)?["members"].take();
        ensure!(shoal_e2e::items(&members).iter().any(|one| one["lagSeconds"].is_number()), "no lag in {members}");
        Ok(())
    })
    .await
}

#[e2e(Full, Namespace)]
async fn suspend_holds_back_a_resize_that_is_due(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(1).await?;
    let cpu =
        async || anyhow::Ok(db.list("Pod").await?[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"].take());
    let (before, pods) = (cpu().await?, db.uids("Pod").await?);
    db.suspend().await?;
    // The state in which `suspend` arrives just after an edit has reached the Member.
    let resources = json!({"requests": {"cpu": "33m"}});
    db.edit(json!({"resources": resources})).await?;
    let member = name_of(&db.list("Member").await?[0]);
    tenant.patch("Formation", "orders", json!({"spec": {"template": {"resources": resources}}})).await?;
    tenant.patch("Member", &member, json!({"spec": {"template": {"resources": resources}}})).await?;
    tenant.await_condition("Member", &member, "Allocated=False/Suspended").await?;
    ensure_eq!(cpu().await?, before);

    db.resume().await?;
    until("the pod is resized", || async {
        ensure_eq!(cpu().await?, "33m");
        Ok(())
    })
    .await?;
    tenant.await_condition("Member", &member, "Allocated=True").await?;
    ensure_eq!(db.uids("Pod").await?, pods);
    Ok(())
}
