//! The part of `cargo lab demo` that runs inside the lab, as a tenant and their application would.

use std::time::Duration;

use anyhow::{Context, Result};
use shoal_lab::{Database, Lab, Route, eventually, progress};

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
    let manifest =
        std::fs::read_to_string(lab.repository().join(EXAMPLE)).with_context(|| format!("cannot read {EXAMPLE}"))?;
    progress(format_args!("Applying {EXAMPLE}\n\n{manifest}"));
    lab.apply(namespace, &manifest).await?;

    progress("Waiting for three members");
    let orders = Database::new(&lab.client().await?, namespace, "orders");
    orders.await_ready(3, PATIENCE).await?;
    println!("\n{}", lab.kubectl(&["get", "database", "orders", "--namespace", namespace]).await?);

    let binding = orders.binding().await?;
    progress(format_args!("Writing through {} with Secret orders-app and sslmode=verify-full", binding.host));
    let leader = eventually("orders-rw takes a connection", PATIENCE, || binding.connect(Route::ReadWrite)).await?;
    leader.batch_execute("create table if not exists orders (id serial primary key, item text not null)").await?;
    let id: i32 =
        leader.query_one("insert into orders (item) values ('herring') returning id", &[]).await?.try_get(0)?;
    println!("wrote order {id}");

    progress(format_args!("Reading through {}", binding.host(Route::ReadOnly)));
    let item: String = eventually("a replica has the row", PATIENCE, || async {
        let query = "select item from orders where id = $1 and pg_is_in_recovery()";
        Ok(binding.connect(Route::ReadOnly).await?.query_one(query, &[&id]).await?.try_get(0)?)
    })
    .await?;
    println!("a replica has order {id}: {item}");

    let node = lab.node_of(namespace, &orders.leader().await?).await?;
    println!("{NEXT_STEPS}");
    println!("  cargo lab stop {node}                     # power off the leader's node; `start` brings it back");
    println!("  cargo lab down                           # remove it all");
    Ok(())
}
