//! Keeps a running server as it is wanted: its settings on every member, and the set's members on the leader.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use mongodb::{Client, bson::doc};
use shoal_api::CopyId;
use tokio::time::{Instant, sleep, timeout};

use super::{Shared, client, installation, parameters::Tuner, roll};
use crate::setup::Arrangement;

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// An arrangement that the server has taken up.
#[derive(Clone)]
pub(super) struct Tended {
    pub(super) arrangement: Arc<Arrangement>,
    /// The parameters that it refused.
    pub(super) problems: Vec<String>,
}

pub(super) async fn settings(server: &Client, shared: &Shared) {
    let (mut wanted, mut tuner) = (shared.arrangement.subscribe(), Tuner::default());
    loop {
        let arrangement = wanted.borrow_and_update().clone();
        let before = shared.tended.borrow().as_ref().map(|tended| tended.arrangement.clone());
        match take_up(server, &arrangement, before.as_deref(), &mut tuner).await {
            Ok(problems) => {
                shared.tended.send_replace(Some(Tended { arrangement, problems }));
                let _ = wanted.changed().await;
            }
            Err(error) => {
                tracing::warn!("{error:#}");
                let _ = timeout(RETRY_PAUSE * 8, wanted.changed()).await;
            }
        }
    }
}

async fn take_up(
    server: &Client,
    new: &Arrangement,
    old: Option<&Arrangement>,
    tuner: &mut Tuner,
) -> Result<Vec<String>> {
    // The files may also have changed while it was starting.
    if old.is_none_or(|old| (&old.prints.serves, &old.prints.trusts) != (&new.prints.serves, &new.prints.trusts)) {
        client::run(server, doc! {"rotateCertificates": 1}).await.context("loading the certificate")?;
    }
    if let Some((memory, _)) = new.size.filter(|_| old.is_none_or(|old| old.size != new.size)) {
        let cache = format!("cache_size={}M,{}", installation::cache(memory), installation::eviction_triggers(memory));
        let command = doc! {"setParameter": 1, "wiredTigerEngineRuntimeConfig": cache};
        client::run(server, command).await.context("sizing the cache")?;
    }
    tuner.apply(server, &new.settings).await
}

pub(super) async fn members(server: &Client, shared: &Shared) {
    let (mut pulse, mut wishes) = (shared.pulse.subscribe(), shared.wish.subscribe());
    let mut unheard_since = BTreeMap::<CopyId, Instant>::new();
    loop {
        tokio::select! {
            _ = pulse.changed() => {}
            _ = wishes.changed() => {}
        }
        let (sample, wish) = (pulse.borrow_and_update().sample.clone(), wishes.borrow_and_update().clone());
        let Some((sample, (_, wish))) = sample.zip(wish).filter(|(sample, (term, _))| sample.term == *term) else {
            unheard_since.clear();
            continue;
        };
        let Some((primary, config)) =
            sample.primary.as_ref().and_then(|primary| Some((primary, primary.config.as_ref()?)))
        else {
            continue;
        };
        let unheard = config.roll.entries.iter().filter(|entry| !primary.heard.contains(&roll::number(&entry.copy)));
        let since = |copy| unheard_since.get(copy).copied().unwrap_or_else(Instant::now);
        unheard_since = unheard.map(|entry| (entry.copy.clone(), since(&entry.copy))).collect();
        let unheard: Vec<_> = unheard_since.iter().map(|(copy, since)| (copy.clone(), since.elapsed())).collect();
        if let Some(next) = config.roll.towards(&wish, &unheard) {
            if let Err(error) = shared.set.change(server, config, &next).await {
                tracing::warn!("{error:#}");
            }
            // The next sample may be from before the change.
            sleep(RETRY_PAUSE).await;
            pulse.mark_unchanged();
        }
    }
}
