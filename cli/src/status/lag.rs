//! Replication lag. It changes all the time, so it is in no status, and comes from the leader's metrics.

use std::{collections::BTreeMap, process::Stdio, time::Duration};

use shoal_api::names;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    process::Command,
};

use crate::cluster::Cluster;

/// How long the leader has to say how far behind its replicas are.
const PATIENCE: Duration = Duration::from_secs(5);

/// Each replica's lag in seconds. None if the leader does not answer, or the user lacks the right to `pods/portforward`.
pub(super) async fn by_replica(cluster: &Cluster, leader: &str) -> Option<BTreeMap<String, f64>> {
    let text = tokio::time::timeout(PATIENCE, metrics(cluster, leader)).await.ok()??;
    let sample = |line: &str| {
        let (replica, _) =
            line.strip_prefix("shoal_replica_lag_seconds{")?.split_once("replica=\"")?.1.split_once('"')?;
        Some((replica.to_owned(), line.rsplit(' ').next()?.parse().ok()?))
    };
    Some(text.lines().filter_map(sample).collect())
}

/// Through a forwarded port, because the database's firewall does not admit the API server's proxy.
async fn metrics(cluster: &Cluster, pod: &str) -> Option<String> {
    let mut kubectl = Command::new("kubectl");
    kubectl.args(cluster.kubectl_flags()).args(["port-forward", "--address=127.0.0.1"]);
    kubectl.args([format!("pod/{pod}"), format!(":{}", names::AGENT_PORT)]);
    kubectl.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let mut kubectl = kubectl.spawn().ok()?;
    // Its first line is "Forwarding from 127.0.0.1:41234 -> 8009". It writes more, so the pipe stays open.
    let mut said = BufReader::new(kubectl.stdout.take()?).lines();
    let first = said.next_line().await.ok()??;
    let mut connection = TcpStream::connect(first.split(' ').find(|word| word.starts_with("127."))?).await.ok()?;
    connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.ok()?;
    let mut answer = String::new();
    connection.read_to_string(&mut answer).await.ok()?;
    Some(answer)
}
