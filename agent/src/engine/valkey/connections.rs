//! Watches whether the server has reached `maxclients`.

use std::time::Duration;

use redis::{InfoDict, cmd};
use tokio::time::sleep;

use super::{Shared, tend};
use crate::api::update;

const POLL: Duration = Duration::from_secs(1);

/// The task keeps its connection, since a full server would refuse another.
pub(super) async fn watch(shared: Shared) {
    let mut kept = None;
    loop {
        let mut server = tend::loaded(&mut kept).await;
        if let Ok(info) = cmd("INFO").arg("clients").arg("replication").query_async(&mut server).await {
            update(&shared.refuses_clients, is_at_limit(&info).unwrap_or(false));
        }
        sleep(POLL).await;
    }
}

/// `connected_clients` leaves out the replicas, which count towards the limit too.
fn is_at_limit(info: &InfoDict) -> Option<bool> {
    let count = |name| info.get::<u64>(name);
    Some(count("connected_clients")? + count("connected_slaves")? >= count("maxclients")?)
}
