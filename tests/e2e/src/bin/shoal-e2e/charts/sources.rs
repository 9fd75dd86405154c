//! Where charts and releases come from.

use std::fs;
use std::process::Stdio;

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Tenant, built, check_mentions, e2e, ensure_eq, free_address, until};
use shoal_lab::Run;
use tokio::process::{Child, Command};

use super::{KIND, ask, await_setting, change, chart, listed, offer, package};

const PASSWORD: &str = "open-sesame";
/// That password, with bcrypt.
const HTPASSWD: &str = "reader:$2b$04$9yFpMZoXVoT4aUyNbmnK4ejfom7vd53mIwjDg4e1qlPBEsgH.YIty";

fn serve(server: &mut Command) -> Result<Child> {
    Ok(server.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn()?)
}

#[e2e(Full, Namespace)]
async fn charts_come_from_a_registry_or_a_repository(tenant: &Tenant) -> Result<()> {
    let (lab, scratch) = (&tenant.lab, tempfile::tempdir()?);
    let (file, registry) = (|name| scratch.path().join(name), free_address()?);
    let settings = json!({
        "version": "0.1",
        "storage": {"inmemory": {}},
        "auth": {"htpasswd": {"realm": "charts", "path": file("htpasswd")}},
        "http": {"addr": registry, "tls": {"certificate": lab.credential("server.crt"), "key": lab.credential("server.key")}},
    });
    fs::write(file("htpasswd"), HTPASSWD)?;
    fs::write(file("registry.json"), settings.to_string())?;
    let program = lab.debian_program("docker-registry", "docker-registry").await?;
    let _registry = serve(Command::new(program).arg("serve").arg(file("registry.json")))?;
    let archive = package(tenant, &chart(tenant), "1.0.0", scratch.path()).await?;
    until("the chart is pushed", || async {
        let mut push = lab.helm_command();
        push.arg("push")
            .arg(&archive)
            .arg(format!("oci://{registry}/charts"))
            .arg("--ca-file")
            .arg(lab.credential("ca.crt"));
        push.args(["--username=reader", "--password", PASSWORD]).run().await
    })
    .await?;

    let login = json!({"username": "reader", "password": PASSWORD});
    tenant.platform().create("Secret", json!({"metadata": tenant.metadata("login"), "stringData": login})).await?;
    let source = json!({
        "oci": format!("oci://{registry}/charts/greeter"),
        "version": "1.0.0",
        "caCertificate": fs::read_to_string(lab.credential("ca.crt"))?,
        "credentialsSecretRef": {"name": tenant.own("login")},
    });
    let service = offer(tenant, json!({"chart": source})).await?;
    ask(tenant, "web", json!({})).await?;
    tenant.await_condition(KIND, "web", "Ready=True").await?;

    tenant.patch("ChartService", &service, json!({"spec": {"chart": {"version": "2.0.0"}}})).await?;
    check_mentions(&tenant.await_condition("ChartService", &service, "Stalled=True/NoChart").await?, &["2.0.0"])?;
    change(tenant, "web", json!({"greeting": "still served"}), "Ready=True").await?;

    fs::create_dir(file("repository"))?;
    package(tenant, &chart(tenant), "2.0.0", &file("repository")).await?;
    lab.helm_command().args(["repo", "index"]).arg(file("repository")).run().await?;
    fs::write(file("httpd.conf"), format!("/:reader:{PASSWORD}\n"))?;
    let (mut server, address) = (Command::new("busybox"), free_address()?);
    let _repository = serve(
        server.args(["httpd", "-f", "-p", &address, "-h"]).arg(file("repository")).arg("-c").arg(file("httpd.conf")),
    )?;
    let source =
        json!({"oci": null, "caCertificate": null, "repository": format!("http://{address}"), "name": "greeter"});
    tenant.patch("ChartService", &service, json!({"spec": {"chart": source}})).await?;
    until("the release is of the repository's chart", || async {
        ensure_eq!(listed(tenant).await?, ["web 3 deployed greeter-2.0.0"]);
        Ok(())
    })
    .await
}

#[e2e(Full, Namespace)]
async fn an_operators_kind_and_releases_are_taken_over_without_a_restart(tenant: &Tenant) -> Result<()> {
    // What an Operator SDK operator leaves: a definition, an object with its finalizer, and a release. `manual` has no object.
    let (group, definition) = (tenant.group(), format!("greeters.{}", tenant.group()));
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": open, "status": open}}});
    let versions = json!([{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]);
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": KIND, "plural": "greeters"}, "versions": versions});
    tenant.create("CustomResourceDefinition", json!({"metadata": {"name": definition}, "spec": spec})).await?;
    let metadata = json!({"name": "web", "finalizers": ["helm.sdk.operatorframework.io/uninstall-release"]});
    let object =
        json!({"metadata": metadata, "spec": {"greeting": "hi"}, "status": {"conditions": [{"type": "Deployed"}]}});
    until("the definition is served", || tenant.create(KIND, object.clone())).await?;
    let mut pods = Vec::new();
    for name in ["web", "manual"] {
        let mut helm = tenant.lab.helm_command();
        helm.args(["install", name, "--namespace", &tenant.namespace, "--server-side=false"]).arg(chart(tenant));
        helm.arg("--set=greeting=hi,edition=pro").run().await?;
        pods.push(until("its pod is there", || async { tenant.uid("Pod", &format!("{name}-0")).await }).await?);
    }

    let owner = json!({"apiVersion": format!("{group}/v1alpha1"), "kind": KIND, "name": "web", "uid": tenant.uid(KIND, "web").await?});
    let parts = [("ConfigMap", "web"), ("Secret", "sh.helm.release.v1.web.v1")];
    for (kind, name) in parts {
        tenant.patch(kind, name, json!({"metadata": {"ownerReferences": [owner]}})).await?;
    }

    let (scratch, service) = (tempfile::tempdir()?, tenant.own("greeter"));
    let watch = json!({
        "group": group, "version": "v1alpha1", "kind": KIND, "chart": chart(tenant),
        "overrideValues": {"edition": "$EDITION"}, "reconcilePeriod": "2s",
    });
    fs::write(scratch.path().join("watches.yaml"), json!([watch]).to_string())?;
    let mut convert = Command::new(built("shoal-manager")?);
    let converted =
        convert.arg("convert-watches").arg(scratch.path().join("watches.yaml")).env("EDITION", "pro").run().await?;
    let renamed = converted.replace("name: greeter", &format!("name: {service}"));
    let mut label = tenant.lab.kubectl_command();
    let labelled = label
        .args(["label", "--local", "--filename=-", "--output=json", &tenant.own_selector()])
        .feed(&renamed)
        .await?;
    tenant.lab.kubectl_command().args(["apply", "--server-side", "--filename=-"]).feed(&labelled).await?;

    let label = format!("shoal.dev/chart-service={service}");
    check_mentions(&tenant.await_condition("ChartService", &service, "Stalled=True/NameTaken").await?, &[&label])?;
    tenant.kubectl(&["label", "crd", &definition, &label]).await?;
    tenant.await_condition(KIND, "web", "Ready=True").await?;
    ensure_eq!(tenant.get(KIND, "web").await?["metadata"]["finalizers"], json!(["shoal.dev/release"]));
    for (kind, name) in parts {
        ensure_eq!(tenant.get(kind, name).await?["metadata"]["ownerReferences"], json!(null));
    }

    ask(tenant, "manual", json!({})).await?;
    tenant.await_condition(KIND, "manual", "Stalled=True/NameTaken").await?;
    let refused = tenant.uid(KIND, "manual").await?;
    tenant.delete(KIND, "manual").await?;
    tenant.await_gone(KIND, "manual", &refused).await?;
    tenant.create(KIND, json!({"metadata": {"name": "manual", "annotations": {"shoal.dev/adopt": "true"}}})).await?;
    check_mentions(&tenant.await_condition(KIND, "manual", "Stalled=True/NotAdopted").await?, &["greeting"])?;
    change(tenant, "manual", json!({"greeting": "hi"}), "Ready=True").await?;
    ensure_eq!(listed(tenant).await?, ["manual 1 deployed greeter-1.0.0", "web 1 deployed greeter-1.0.0"]);

    change(tenant, "web", json!({"greeting": "ho"}), "Ready=True").await?;
    await_setting(tenant, "web", "greeting", "ho").await?;
    tenant
        .lab
        .helm(&["rollback", "web", "1", "--namespace", &tenant.namespace, "--force-conflicts", "--server-side=true"])
        .await?;
    await_setting(tenant, "web", "greeting", "ho").await?;

    tenant.patch(KIND, "manual", json!({"metadata": {"annotations": {"shoal.dev/keep": "true"}}})).await?;
    tenant.kubectl(&["delete", &definition, "manual"]).await?;
    tenant.kubectl(&["delete", "crd", &definition]).await?;
    ensure_eq!(listed(tenant).await?, ["manual 1 deployed greeter-1.0.0", "web 4 deployed greeter-1.0.0"]);
    ensure!(pods == [tenant.uid("Pod", "web-0").await?, tenant.uid("Pod", "manual-0").await?], "a pod was restarted");
    Ok(())
}
