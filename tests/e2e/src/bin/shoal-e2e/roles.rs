//! What tenants, agents, SREs and platform engineers may do, each with a real token.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_e2e::{MANAGER_NAMESPACE, Objects, Reach, Tenant, check_mentions, e2e, name_of, text};

fn check_forbidden<T>(what: &str, result: Result<T>) -> Result<()> {
    check_mentions(&format!("{:#}", result.err().with_context(|| format!("it may {what}"))?), &["forbidden"])
}

async fn check_unreadable(who: &Objects, objects: &[(&str, &str, &str)]) -> Result<()> {
    for (namespace, kind, name) in objects {
        let there = Objects { client: who.client.clone(), namespace: (*namespace).into() };
        check_forbidden(&format!("get {kind} {name}"), there.get(kind, name).await)?;
        check_forbidden(&format!("list {kind}"), there.list(kind, "").await)?;
    }
    Ok(())
}

async fn check_unwritable(who: &Objects, objects: &[(&str, &str)]) -> Result<()> {
    for (kind, name) in objects {
        check_forbidden(
            &format!("patch {kind}"),
            who.patch(kind, name, json!({"metadata": {"labels": {"a": "b"}}})).await,
        )?;
        check_forbidden(&format!("create {kind}"), who.create(kind, json!({"metadata": {"name": "new"}})).await)?;
    }
    Ok(())
}

async fn write_status(who: &Objects, plural: &str, name: &str) -> Result<Value> {
    let url = format!("/apis/shoal.dev/v1alpha1/namespaces/{}/{plural}", who.namespace);
    let patch = kube::api::Patch::Merge(json!({"status": {}}));
    Ok(who
        .client
        .request(kube::core::Request::new(url).patch_subresource("status", name, &Default::default(), &patch)?)
        .await?)
}

fn operation(job: &str) -> Value {
    json!({"metadata": {"generateName": "job-"}, "spec": {"databaseRef": {"name": "orders"}, job: {}}})
}

/// What Shoal makes for the Database `orders`.
const MADE: [(&str, &str); 5] = [
    ("Formation", "orders"),
    ("Member", "orders-1"),
    ("Leadership", "orders"),
    ("Firewall", "orders"),
    ("Certificate", "orders"),
];

/// What only a platform engineer may change.
fn fleet(plan: &str) -> [(&str, &str); 5] {
    [("Plan", plan), ("Release", plan), ("ObjectStore", "none"), ("Bucket", "none"), ("Node", "none")]
}

#[e2e(Core, ApiServer)]
async fn sres_platform_engineers_and_viewers_change_only_their_own_kinds(tenant: &Tenant) -> Result<()> {
    let plan = tenant.publish_plan("orders", json!({})).await?;
    tenant.db("orders").apply(json!({"plan": plan})).await?;
    tenant.create("User", json!({"metadata": {"name": "bi"}, "spec": {"databaseRef": {"name": "orders"}}})).await?;
    tenant.put_secret("orders-app", json!({"password": "any"})).await?;

    let sre = tenant.holder("ClusterRoleBinding", "shoal-sre").await?;
    sre.create("Operation", operation("restart")).await?;
    check_unwritable(&sre, &[MADE, fleet(&plan)].concat()).await?;

    let platform = tenant.holder("ClusterRoleBinding", "shoal-platform").await?;
    platform.patch("Plan", &plan, json!({"spec": {"description": "changed"}})).await?;
    for who in [platform, tenant.holder("RoleBinding", "view").await?] {
        check_unwritable(&who, &[("Database", "orders"), ("User", "bi"), ("Formation", "orders")]).await?;
        check_unreadable(&who, &[(&tenant.namespace, "Secret", "orders-app")]).await?;
    }
    Ok(())
}

/// It needs nodes, for an agent's own token and for what the manager makes.
#[e2e(Core, Namespace)]
async fn neither_a_tenant_nor_an_agent_reaches_beyond_its_own(tenant: &Tenant) -> Result<()> {
    Tenant::scope("stranger", Reach::Namespace, async |stranger| {
        let (foreign, sibling) =
            (stranger.order("orders", 1, json!({})).await?, tenant.order("other", 1, json!({})).await?);
        let plan = tenant
            .publish_plan("orders", json!({"tenantOperations": ["switchover"], "objectStore": "backups"}))
            .await?;
        let (editor, db) = (tenant.holder("RoleBinding", "edit").await?, tenant.db("orders"));
        ensure!(editor.list("Plan", "").await?.iter().any(|listed| name_of(listed) == plan), "a tenant sees no Plan");
        editor
            .create("Database", json!({"metadata": {"name": "orders"}, "spec": {"plan": plan, "members": 1}}))
            .await?;
        tokio::try_join!(db.await_whole(1), foreign.await_whole(1), sibling.await_whole(1))?;
        editor.create("User", json!({"metadata": {"name": "bi"}, "spec": {"databaseRef": {"name": "orders"}}})).await?;
        editor.get("Leadership", "orders").await?;

        let keys = text(&tenant.get("ObjectStore", "backups").await?["spec"]["credentialsSecretRef"]["name"]);
        let (own, other) = (tenant.namespace.as_str(), stranger.namespace.as_str());
        let beyond = [
            (other, "Database", "orders"),
            (other, "Secret", "orders-app"),
            (other, "Member", "orders-1"),
            (other, "Pod", "orders-1"),
            (MANAGER_NAMESPACE, "Secret", &keys),
            (MANAGER_NAMESPACE, "Secret", "backups-recovery-key"),
            ("", "ObjectStore", "backups"),
            ("", "Bucket", "any"),
            ("", "Node", "node1"),
        ];
        let agent = tenant
            .bearer(&db.shell("orders-1", "cat /var/run/secrets/kubernetes.io/serviceaccount/token", &[]).await?)
            .await?;
        for who in [&editor, &agent] {
            check_unreadable(who, &beyond).await?;
            check_unwritable(who, &[MADE, fleet(&plan)].concat()).await?;
            check_forbidden("write a Database's status", write_status(who, "databases", "orders").await)?;
            check_forbidden("speak for another member", write_status(who, "members", "other-1").await)?;
        }
        agent.get("Secret", "orders-archive").await?;
        write_status(&agent, "members", "orders-1").await?;
        let beside = [
            ("Secret", "other-credentials"),
            ("Secret", "orders-authority"),
            ("Leadership", "other"),
            ("Database", "other"),
        ];
        check_unreadable(&agent, &beside.map(|(kind, name)| (own, kind, name))).await?;
        check_unwritable(&agent, &[("Pod", "orders-1"), ("Secret", "orders-tls"), ("Database", "orders")]).await?;

        let refusal = editor.create("Operation", operation("restart")).await.err().context("a tenant may restart")?;
        check_mentions(&format!("{refusal:#}"), &["leaves this job to SREs", "[switchover]"])?;
        editor.create("Operation", operation("switchover")).await?;
        let sre = tenant.holder("ClusterRoleBinding", "shoal-sre").await?;
        let restart = sre.create("Operation", operation("restart")).await?;
        tenant.await_condition("Operation", &restart, "Ready=True").await.map(drop)
    })
    .await
}

#[e2e(Core, ApiServer)]
async fn only_the_requests_of_an_election_have_its_priority_level(tenant: &Tenant) -> Result<()> {
    let agent = tenant.holder("RoleBinding", "view").await?;
    let token = tenant.lab.kubectl(&["create", "token", "shoal-manager", "--namespace", MANAGER_NAMESPACE]).await?;
    let manager = tenant.bearer(token.trim()).await?;
    let own = |path| format!("/apis/shoal.dev/v1alpha1/namespaces/{}/{path}", tenant.namespace);
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{MANAGER_NAMESPACE}/leases/shoal-manager");
    let slice = format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices/none", tenant.namespace);
    for (who, method, url, level) in [
        (&agent, "PATCH", own("members/none/status"), "shoal-failover"),
        (&agent, "GET", own("leaderships/none"), "shoal-failover"),
        (&manager, "PUT", own("leaderships/none"), "shoal-election"),
        (&manager, "PUT", slice, "shoal-election"),
        (&manager, "PATCH", own("members/none/status"), "workload-low"),
        (&manager, "PATCH", own("databases/none/status"), "workload-low"),
        (&manager, "GET", lease, "leader-election"),
    ] {
        let uid =
            tenant.lab.kubectl(&["get", "prioritylevelconfiguration", level, "-o=jsonpath={.metadata.uid}"]).await?;
        let request = http::Request::builder().method(method).uri(&url).body(kube::client::Body::empty())?;
        let answer = who.client.send(request).await?;
        let given = answer.headers().get("x-kubernetes-pf-prioritylevel-uid").context("it has no priority level")?;
        ensure!(given == uid.trim(), "{method} {url} has priority level {given:?}, which is not {level}");
    }
    Ok(())
}
