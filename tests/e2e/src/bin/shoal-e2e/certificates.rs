//! Renewal, rotation, further names, and certificates from elsewhere.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use shoal_e2e::{Db, Managers, Outage, Tenant, check_mentions, e2e, ensure_eq, items, text, until};
use shoal_lab::Run;
use shoal_testkit::{Binding, Route};
use tokio::{process::Command, time::sleep};

async fn expiry(db: &Db) -> Result<DateTime<Utc>> {
    Ok(text(&db.status().await?["certificate"]["notAfter"]).parse()?)
}

/// Runs `work` while one session writes, and a client that rereads its Secret keeps connecting to every member. Fails if
/// either does, or if a replication link has been replaced by the end.
async fn undisturbed(db: &Db, work: impl Future<Output = Result<()>>) -> Result<()> {
    let (session, leader) = (db.connect(Route::ReadWrite).await?, db.leader().await?);
    session.batch_execute("create table load (at timestamptz)").await?;
    let links = "select array_agg(pid order by pid) from pg_stat_replication";
    let before = (db.admin(&leader, &[links]).await?, db.term().await?);
    let mut addresses = Vec::new();
    for member in db.members().await? {
        addresses.push(db.address(&member).await?);
    }
    let handshakes = async {
        loop {
            for address in &addresses {
                db.binding()
                    .await?
                    .connect_to(*address)
                    .await
                    .with_context(|| format!("a handshake with {address} failed"))?;
            }
            sleep(Duration::from_millis(200)).await;
        }
    };
    let writes = async {
        loop {
            session.batch_execute("insert into load values (now())").await.context("a write failed")?;
            sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        failed = writes => return failed,
        failed = handshakes => return failed,
        done = work => done?,
    }
    ensure_eq!((db.admin(&leader, &[links]).await?, db.term().await?), before);
    Ok(())
}

#[e2e(Long, Namespace)]
async fn short_certificates_are_renewed_with_no_failed_handshake(tenant: &Tenant) -> Result<()> {
    const LIFETIME: Duration = Duration::from_secs(45);
    let db =
        tenant.provision_with(2, json!({"certificates": {"lifetime": format!("{}s", LIFETIME.as_secs())}})).await?;
    let mut seen = BTreeSet::new();
    let three_lifetimes = async {
        for _ in 0..3 * LIFETIME.as_secs() {
            seen.insert(expiry(&db).await?);
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    };
    undisturbed(&db, three_lifetimes).await?;
    ensure!((4..=8).contains(&seen.len()), "these expiries were shown: {seen:?}");
    let series =
        format!("shoal_certificate_expiry_timestamp_seconds{{database=\"orders\",namespace=\"{}\"", tenant.namespace);
    until("the metric gives the expiry", || async {
        let (managers, shown) = (Managers::of(tenant), expiry(&db).await?.timestamp() as f64);
        ensure_eq!(managers.metric(&series).await? / managers.pods().await?.len() as f64, shown);
        Ok(())
    })
    .await
}

fn authorities(binding: &Binding) -> usize {
    binding.authority.matches("BEGIN CERTIFICATE").count()
}

async fn await_authorities(db: &Db, count: usize) -> Result<Binding> {
    until(&format!("the Secret has {count} authorities"), || async {
        let binding = db.binding().await?;
        ensure_eq!(authorities(&binding), count);
        Ok(binding)
    })
    .await
}

#[e2e(Full, Outage(Managers))]
async fn a_rotation_under_load_survives_the_death_of_the_managers(tenant: &Tenant, outage: &Outage) -> Result<()> {
    let db = tenant.provision_with(3, json!({"certificates": {"trustDelay": "3s"}})).await?;
    let old = db.binding().await?;
    let rotation = async {
        outage.await_last_moment().await?;
        tenant.nudge("Database", "orders", "shoal.dev/rotate-authority").await?;
        let both = await_authorities(&db, 2).await?;
        ensure!(both.authority.contains(&old.authority), "the old authority was dropped first");
        outage.begin().await?;
        ensure_eq!(authorities(&db.binding().await?), 2);
        outage.end().await?;
        let new = await_authorities(&db, 1).await?;
        ensure!(
            both.authority.contains(&new.authority) && new.authority != old.authority,
            "the new one was never announced"
        );
        Ok(())
    };
    undisturbed(&db, rotation).await?;
    ensure!(old.connect(Route::ReadWrite).await.is_err(), "the old authority still vouches");
    db.operate(json!({"switchover": {}})).await?;
    db.await_whole(3).await
}

/// The keys of a Secret for these names, from a new authority.
fn issue(names: Vec<String>) -> Result<Value> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, format!("Test {}", rand::random::<u32>()));
    let (authority, key) = (CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?, KeyPair::generate()?);
    let certificate = CertificateParams::new(names)?.signed_by(&key, &authority)?;
    Ok(json!({"tls.crt": certificate.pem(), "tls.key": key.serialize_pem(), "ca.crt": authority.pem()}))
}

async fn await_served(db: &Db, issued: &Value) -> Result<()> {
    until("the Secret has only the new authority", || async {
        ensure_eq!(db.binding().await?.authority, issued["ca.crt"]);
        Ok(())
    })
    .await?;
    db.await_whole(2).await
}

/// The test itself plays cert-manager, behind the part of its API that Shoal uses.
const CERT_MANAGER: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: certificates.cert-manager.io}
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {kind: Certificate, plural: certificates}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

#[e2e(Full, Namespace)]
async fn a_certificate_can_come_from_cert_manager_or_from_the_tenant(tenant: &Tenant) -> Result<()> {
    let remove = ["delete", "crd", "certificates.cert-manager.io", "--ignore-not-found"];
    tenant.kubectl(&remove).await?;
    let db = tenant
        .order("orders", 2, json!({"certificates": {"issuerRef": {"name": "corporate"}, "trustDelay": "0s"}}))
        .await?;
    check_mentions(&db.await_condition("Stalled=True").await?, &["cert-manager is not installed"])?;
    tenant.lab.apply(&tenant.namespace, CERT_MANAGER).await?;
    let asked = until("a certificate is asked for", || {
        tenant.kubectl(&["get", "certificates.cert-manager.io/orders-issued", "-ojson"])
    })
    .await?;
    let asked = serde_json::from_str::<Value>(&asked)?["spec"].take();
    ensure_eq!(asked["issuerRef"], json!({"name": "corporate", "kind": "ClusterIssuer", "group": "cert-manager.io"}));
    let issued = issue(items(&asked["dnsNames"]).iter().map(text).collect())?;
    tenant.put_secret(&text(&asked["secretName"]), issued.clone()).await?;
    await_served(&db, &issued).await?;

    let (pods, host) = (db.uids("Pod").await?, db.binding().await?.host);
    tenant.put_secret("own", issue(vec!["db.example".into()])?).await?;
    db.edit(json!({"tls": {"secretRef": {"name": "own"}}})).await?;
    check_mentions(&db.await_condition("Stalled=True/UnusableCertificate").await?, &["Secret own", &host])?;
    db.write("still").await?;
    let own = issue(vec![host])?;
    tenant.put_secret("own", own.clone()).await?;
    await_served(&db, &own).await?;
    ensure_eq!(db.uids("Pod").await?, pods);
    tenant.kubectl(&remove).await.map(drop)
}

#[e2e(Full, Namespace)]
async fn a_further_name_reaches_a_member_that_was_down(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_with(2, json!({"allowPlaintext": true})).await?;
    let [leader, replica] = db.roles().await?;
    db.signal_agent(&replica, "STOP").await?;
    tenant.await_condition("Pod", &replica, "Ready=False").await?;
    let service =
        json!({"type": "LoadBalancer", "annotations": {"balancer": "internal"}, "dnsNames": ["DB.example.com."]});
    db.edit(json!({"service": service, "allow": [{"cidr": "10.77.0.0/24"}]})).await?;
    let binding = Binding { host: "db.example.com".into(), ..db.binding().await? };
    let await_named = async |member: &str| {
        until("it has the name", || async { binding.connect_to(db.address(member).await?).await }).await
    };
    await_named(&leader).await?;
    db.signal_agent(&replica, "CONT").await?;
    await_named(&replica).await?;

    let service = tenant.get("Service", "orders-rw").await?;
    ensure_eq!(service["metadata"]["annotations"]["balancer"], "internal");
    ensure_eq!(service["spec"]["loadBalancerSourceRanges"], json!(["10.77.0.0/24"]));
    let (node, port) = (db.node(&leader).await?.address(), &service["spec"]["ports"][0]["nodePort"]);
    let in_plain = || async {
        let mut psql = Command::new("psql");
        psql.args([
            "-XAtw",
            "-c",
            "select 1",
            &format!("host={node} port={port} user=app sslmode=disable connect_timeout=5"),
        ]);
        psql.env("PGPASSWORD", &binding.password).run().await
    };
    until("a client without TLS gets in at the node's port", in_plain).await?;
    db.edit(json!({"tls": {"required": true}, "service": {"annotations": null}})).await?;
    until("it is refused", || async {
        ensure!(
            tenant.get("Service", "orders-rw").await?["metadata"]["annotations"]["balancer"].is_null(),
            "the annotation stays"
        );
        check_mentions(&format!("{:?}", in_plain().await), &["no encryption"])
    })
    .await
}
