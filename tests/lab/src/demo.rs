//! The part of `cargo lab demo` that runs inside the lab, as a tenant would with kubectl and psql.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shoal_lab::{Lab, Run, eventually, progress};
use tokio::process::Command;

const EXAMPLE: &str = "manifests/examples/orders.yaml";
const PATIENCE: Duration = Duration::from_secs(180);

const NEXT_STEPS: &str = r#"
The lab is still up. To go on by hand:

  cargo lab run -- bash                    # a shell with kubectl, helm and psql; in it:
    kubectl get shoal
    secret() { kubectl get secret orders-app -o "jsonpath={.data.$1}" | base64 -d; }
    secret 'ca\.crt' >/tmp/orders-ca.crt
    psql "$(secret uri)&sslmode=verify-full&sslrootcert=/tmp/orders-ca.crt"
"#;

pub async fn show(lab: &Lab, namespace: &str) -> Result<()> {
    let kubectl = async |arguments: &[&str]| lab.kubectl(&[arguments, &["--namespace", namespace]].concat()).await;
    let manifest =
        std::fs::read_to_string(lab.repository().join(EXAMPLE)).with_context(|| format!("cannot read {EXAMPLE}"))?;
    progress(format_args!("Applying {EXAMPLE}\n\n{manifest}"));
    lab.apply(namespace, &manifest).await?;

    progress("Waiting for three members");
    for condition in ["--for=condition=Ready", "--for=jsonpath={.status.readyMembers}=3"] {
        kubectl(&["wait", condition, "database/orders", &format!("--timeout={}s", PATIENCE.as_secs())]).await?;
    }
    println!("\n{}", kubectl(&["get", "database", "orders"]).await?);

    let secret = async |key: &str| {
        let template = format!("--output=go-template={{{{index .data {key:?} | base64decode}}}}");
        kubectl(&["get", "secret", "orders-app", &template]).await
    };
    let ca = tempfile::NamedTempFile::new()?;
    std::fs::write(&ca, secret("ca.crt").await?)?;
    let mut login = Vec::new();
    for (variable, key) in
        [("PGPORT", "port"), ("PGDATABASE", "database"), ("PGUSER", "username"), ("PGPASSWORD", "password")]
    {
        login.push((variable, secret(key).await?));
    }
    let query = async |host: &str, sql: &str| {
        let mut psql = Command::new("psql");
        psql.envs(login.clone()).env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", ca.path());
        psql.env("PGCONNECT_TIMEOUT", "5").args(["-XAtq", "--host", host, "--command", sql]);
        anyhow::Ok(psql.run().await?.trim().to_owned())
    };

    let read_write = secret("host").await?;
    progress(format_args!("Writing through {read_write} with Secret orders-app and sslmode=verify-full"));
    let table = "create table if not exists orders (id serial primary key, item text not null)";
    eventually("orders-rw takes a connection", PATIENCE, || query(&read_write, table)).await?;
    let id: i32 = query(&read_write, "insert into orders (item) values ('herring') returning id").await?.parse()?;
    println!("wrote order {id}");

    let read_only = read_write.replacen("-rw.", "-ro.", 1);
    progress(format_args!("Reading through {read_only}"));
    let item = eventually("a replica has the row", PATIENCE, || async {
        let item =
            query(&read_only, &format!("select item from orders where id = {id} and pg_is_in_recovery()")).await?;
        ensure!(!item.is_empty(), "no replica has answered with it");
        Ok(item)
    })
    .await?;
    println!("a replica has order {id}: {item}");

    let leader = kubectl(&["get", "database", "orders", "--output=jsonpath={.status.leader}"]).await?;
    let node = lab.node_of(namespace, &leader).await?;
    println!("{NEXT_STEPS}");
    println!("  cargo lab stop {node}                     # power off the leader's node; `start` brings it back");
    println!("  cargo lab down                           # remove it all");
    Ok(())
}
