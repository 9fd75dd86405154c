//! Metrics, alerts, the dashboard and Argo CD's health check, with a real Prometheus.

use std::fs;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::{Value, json};
use shoal_e2e::{
    MANAGER_NAMESPACE, Objects, Tenant, check_mentions, e2e, ensure_eq, free_address, items, name_of, text, until,
};
use shoal_lab::Run;
use tokio::process::{Child, Command};

/// The objects that the chart adds for monitoring.
async fn rendered(tenant: &Tenant) -> Result<Vec<Value>> {
    let mut helm = tenant.lab.helm_command();
    helm.args(["template", "--namespace", MANAGER_NAMESPACE, "--show-only=templates/monitoring.yaml"]);
    let clients = format!("--set=monitoring.clients[0].cidr={}", shoal_lab::HUB);
    let yaml = helm
        .arg("--set=monitoring.enabled=true,catalog.enabled=false")
        .arg(clients)
        .arg(tenant.lab.chart())
        .run()
        .await?;
    tenant.read_yaml(&yaml).await
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

/// The pods that a PodMonitor selects, in two namespaces. Debian's Prometheus cannot ask Kubernetes for them.
async fn scrape_config(tenant: &Tenant, monitor: &Value) -> Result<Value> {
    let (spec, endpoint) = (&monitor["spec"], &monitor["spec"]["podMetricsEndpoints"][0]);
    let selector = Selector::try_from(serde_json::from_value::<LabelSelector>(spec["selector"].clone())?)?;
    let place = if spec["namespaceSelector"]["any"] == true { Objects::clone(tenant) } else { tenant.platform() };
    let target = |pod: &Value| {
        let ports = items(&pod["spec"]["containers"][0]["ports"]);
        let port = &ports.iter().find(|port| port["name"] == endpoint["port"])?["containerPort"];
        let labels = json!({"namespace": place.namespace, "pod": name_of(pod)});
        Some(json!({"targets": [format!("{}:{port}", pod["status"]["podIP"].as_str()?)], "labels": labels}))
    };
    let rule =
        |one: &Value| json!({"action": one["action"], "source_labels": one["sourceLabels"], "regex": one["regex"]});
    Ok(json!({
        "metric_relabel_configs": Vec::from_iter(items(&endpoint["metricRelabelings"]).iter().map(rule)),
        "label_limit": spec["labelLimit"].as_u64().unwrap_or(0),
        "label_value_length_limit": spec["labelValueLengthLimit"].as_u64().unwrap_or(0),
        "job_name": monitor["metadata"]["name"],
        "honor_labels": endpoint["honorLabels"] == true,
        "sample_limit": spec["sampleLimit"].as_u64().unwrap_or(0),
        "static_configs": Vec::from_iter(place.list("Pod", &selector.to_string()).await?.iter().filter_map(target)),
    }))
}

struct Prometheus {
    address: String,
    promtool: std::path::PathBuf,
    _server: Child,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    async fn start(tenant: &Tenant, objects: &[Value]) -> Result<Self> {
        let (folder, address) = (tempfile::tempdir()?, free_address()?);
        let jobs = try_join_all(of_kind(objects, "PodMonitor").map(|monitor| scrape_config(tenant, monitor))).await?;
        let timing = json!({"scrape_interval": "3s", "evaluation_interval": "1s"});
        let config = json!({"global": timing, "rule_files": ["rules.yaml"], "scrape_configs": jobs});
        fs::write(folder.path().join("prometheus.yaml"), config.to_string())?;
        fs::write(
            folder.path().join("rules.yaml"),
            of_kind(objects, "PrometheusRule").next().context("no rules")?["spec"].to_string(),
        )?;
        let program = tenant.lab.debian_program("prometheus", "prometheus").await?;
        let promtool = program.with_file_name("promtool");
        Command::new(&promtool).args(["check", "config"]).arg(folder.path().join("prometheus.yaml")).run().await?;
        let mut server = Command::new(&program);
        server.args(["--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--web.listen-address", &address]);
        let _server = server.current_dir(folder.path()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
        Ok(Self { address, promtool, _server, _folder: folder })
    }

    async fn query(&self, query: &str) -> Result<Vec<Value>> {
        let mut promtool = Command::new(&self.promtool);
        promtool.args(["query", "--format=json", "instant", &format!("http://{}", self.address), query]);
        Ok(serde_json::from_str(&promtool.env("NO_PROXY", "*").run().await?)?)
    }

    /// Waits until a query has an answer.
    async fn await_some(&self, query: &str) -> Result<Value> {
        until(&format!("{query} finds something"), || async {
            self.query(query).await?.pop().context("it finds nothing")
        })
        .await
    }
}

/// What Argo CD's script says of an object.
pub async fn argo_health(tenant: &Tenant, object: &Value) -> Result<String> {
    fn lua(value: &Value) -> String {
        match value {
            Value::Null => "nil".into(),
            Value::Array(all) => format!("{{{}}}", all.iter().map(lua).collect::<Vec<_>>().join(",")),
            Value::Object(all) => {
                format!("{{{}}}", all.iter().map(|(key, one)| format!("[{key:?}]={},", lua(one))).collect::<String>())
            }
            other => other.to_string(),
        }
    }
    let patch = fs::read_to_string(tenant.lab.repository().join("manifests/argocd/health.yaml"))?;
    let script = patch.split_once("health.lua: |").context("there is no script")?.1;
    let program = format!("obj = {}\nprint((function() {script} end)().status)", lua(object));
    Ok(Command::new(tenant.lab.debian_program("lua5.1", "lua5.1").await?).arg("-").feed(&program).await?.trim().into())
}

#[e2e(Full, Namespace)]
async fn prometheus_answers_the_dashboard_and_alerts_on_a_full_volume(tenant: &Tenant) -> Result<()> {
    let objects = rendered(tenant).await?;
    let db = tenant.order("orders", 2, json!({"objectStore": "backups"})).await?;
    ensure_eq!(argo_health(tenant, &tenant.get("Database", "orders").await?).await?, "Progressing");
    db.await_whole(2).await?;
    ensure_eq!(argo_health(tenant, &tenant.get("Database", "orders").await?).await?, "Healthy");
    let prometheus = Prometheus::start(tenant, &objects).await?;

    let dashboard: Value = serde_json::from_str(&text(
        &of_kind(&objects, "ConfigMap").next().context("no dashboard")?["data"]["shoal.json"],
    ))?;
    ensure!(items(&dashboard["panels"]).len() > 10, "panels are missing");
    for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
        let query = text(&target["expr"]).replace("$namespace", &tenant.namespace).replace("$database", ".*");
        prometheus.await_some(&query.replace("$__rate_interval", "1m")).await?;
    }

    let [leader, replica] = db.roles().await?;
    prometheus.await_some(&format!(r#"shoal_member_role{{role="leader", pod="{leader}"}}"#)).await?;
    let lag = format!(r#"shoal_replica_lag_seconds{{replica="{replica}"}}"#);
    // Its agent resumes a paused replay, but knows nothing of a lock that holds it up.
    db.await_replica_route().await?;
    let reader = db.connect(shoal_testkit::Route::ReadOnly).await?;
    db.write("first").await?;
    db.await_notes(shoal_testkit::Route::ReadOnly, &["first"]).await?;
    reader.batch_execute("begin; select from notes").await?;
    db.execute("truncate notes").await?;
    prometheus.await_some(&format!("{lag} > 2")).await?;
    drop(reader);
    prometheus.await_some(&format!("{lag} == 0")).await?;

    let alerts = format!(r#"ALERTS{{alertstate="firing", namespace="{}"}}"#, tenant.namespace);
    ensure_eq!(prometheus.query(&alerts).await?, [Value::Null; 0]);
    db.fill_volume_up_to(&replica, 30).await?;
    let alert = prometheus.await_some(&alerts).await?;
    ensure_eq!([&alert["metric"]["alertname"], &alert["metric"]["pod"]], ["ShoalVolumeAlmostFull", &replica]);

    db.edit(json!({"plan": "none-such"})).await?;
    db.await_condition("Stalled=True").await?;
    ensure_eq!(argo_health(tenant, &tenant.get("Database", "orders").await?).await?, "Degraded");
    prometheus
        .await_some(&format!(r#"shoal_database_stalled{{namespace="{}"}} == 1"#, tenant.namespace))
        .await
        .map(drop)
}

#[e2e(Core, ApiServer)]
async fn each_alert_passes_promtool_and_has_a_runbook(tenant: &Tenant) -> Result<()> {
    let (promtool, repository) = (tenant.lab.debian_program("prometheus", "promtool").await?, tenant.lab.repository());
    Command::new(promtool).args(["test", "rules"]).arg(repository.join("tests/e2e/alerts.yaml")).run().await?;
    let (objects, runbooks) = (rendered(tenant).await?, fs::read_to_string(repository.join("docs/runbooks.md"))?);
    let rules: Vec<&Value> =
        of_kind(&objects, "PrometheusRule").flat_map(|rule| items(&rule["spec"]["groups"][0]["rules"])).collect();
    ensure_eq!(rules.len(), runbooks.matches("\n## ").count());
    for rule in rules {
        let name = text(&rule["alert"]);
        check_mentions(&runbooks, &[&format!("\n## {name}\n")])?;
        ensure_eq!(text(&rule["annotations"]["runbook_url"]), format!("docs/runbooks.md#{}", name.to_lowercase()));
    }
    Ok(())
}
