//! How much oplog a member keeps.

use std::time::Duration;

use anyhow::{Context, Result};
use mongodb::{
    Client,
    bson::{Bson, doc},
};
use tokio::time::sleep;

use super::{Shared, client};
use crate::volume;

/// The server keeps entries for this long even beyond the oplog's size, so that an upload has time to start under any
/// load. That takes no more of the volume at its peak, since the server keeps all since its last checkpoint anyway.
pub(super) const LEAST_RETENTION: Duration = Duration::from_secs(30);
/// The fewest mebibytes that `replSetResizeOplog` accepts.
const LEAST_RESIZE: u64 = 990;
const VOLUME_POLL: Duration = Duration::from_secs(10);

/// The mebibytes of oplog for a volume of so many bytes.
pub(super) fn share(volume: u64) -> u64 {
    ((volume >> 20) / 8).clamp(64, 50 << 10)
}

/// The mebibytes to resize an oplog to, if its volume has grown. It never gets more than a quarter of the volume.
fn grown(present: u64, volume: u64) -> Option<u64> {
    let size = share(volume).max(LEAST_RESIZE);
    (present < share(volume) && size <= (volume >> 20) / 4).then_some(size)
}

/// `--oplogSize` counts only as the oplog is created, so a running server is told when its volume has grown.
pub(super) async fn follow_volume(server: &Client, shared: &Shared) {
    let (mut pulse, mut fitted_to) = (shared.pulse.subscribe(), None);
    loop {
        let _ = pulse.wait_for(|pulse| pulse.has_data()).await;
        if let Some(volume) = volume::size().ok().filter(|size| Some(*size) != fitted_to) {
            match fit(server, volume).await {
                Ok(()) => fitted_to = Some(volume),
                Err(error) => tracing::warn!("cannot resize the oplog: {error:#}"),
            }
        }
        sleep(VOLUME_POLL).await;
    }
}

async fn fit(server: &Client, volume: u64) -> Result<()> {
    let statistics = client::run_in(server, "local", doc! {"collStats": "oplog.rs"}).await?;
    let bytes = |size: &Bson| size.as_i64().or(size.as_i32().map(i64::from));
    let present = statistics.get("maxSize").and_then(bytes).context("the oplog has no size")?;
    if let Some(size) = grown(present.unsigned_abs() >> 20, volume) {
        client::run(server, doc! {"replSetResizeOplog": 1, "size": size as f64}).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oplog_grows_with_its_volume_as_far_as_the_server_allows() {
        for (present, gibibytes, size) in [
            (128, 1, None),
            (128, 2, None),
            (128, 4, Some(990)),
            (512, 4, None),
            (990, 6, None),
            (990, 16, Some(2048)),
            (2048, 4000, Some(50 << 10)),
        ] {
            assert_eq!(grown(present, gibibytes << 30), size, "{present} {gibibytes}");
        }
    }
}
