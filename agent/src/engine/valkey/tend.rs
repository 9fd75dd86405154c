//! Keeps a running server as it is wanted: its users, its certificate and its parameters.

use std::{fs::File, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use redis::aio::MultiplexedConnection;
use shoal_api::names::keys;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{
    Shared,
    accounts::Accounts,
    client, import, installation,
    parameters::{self, Conditions, Tuner},
    role::Role,
};
use crate::{secrets, setup::Arrangement, space, volume};

const LOAD_POLL: Duration = Duration::from_millis(25);
const IMPORT_POLL: Duration = Duration::from_millis(50);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// An arrangement that the server has taken up.
#[derive(Clone)]
pub(super) struct Tended {
    pub(super) arrangement: Arc<Arrangement>,
    /// The parameters that it refused.
    pub(super) problems: Vec<String>,
    /// It lacks a part of its import, and so admits no tenant.
    pub(super) is_importing: bool,
}

pub(super) async fn run(role: Arc<Mutex<Role>>, shared: Shared) {
    let (mut wanted, mut accounts, mut tuner) = (shared.arrangement.subscribe(), Accounts::default(), Tuner::default());
    let (mut kept, mut is_sole_copy, mut level) = (None, shared.is_sole_copy.subscribe(), space::level());
    loop {
        let mut server = loaded(&mut kept).await;
        let arrangement = wanted.borrow_and_update().clone();
        let conditions = Conditions {
            memory: shared.memory_of(&arrangement),
            is_sole_copy: *is_sole_copy.borrow_and_update(),
            is_disk_full: level.borrow_and_update().is_full(),
        };
        let take_up = async {
            let is_importing = arrangement.setup.import.is_some() && import::is_unfinished(&mut server).await?;
            flag_import(is_importing)?;
            accounts.apply(&mut server, arrangement.users.as_ref(), !is_importing).await?;
            role.lock().await.renew_users().await?;
            renew_secrets(&mut server).await?;
            let problems = tuner.apply(&mut server, &arrangement.settings, conditions).await?;
            // After a crash, a cache must not come back with the keys of its last start.
            if parameters::is_cache(&arrangement.settings) {
                installation::drop_aof()?;
            }
            anyhow::Ok((problems, is_importing))
        };
        match take_up.await {
            Ok((problems, is_importing)) => {
                shared.tended.send_replace(Some(Tended { arrangement, problems, is_importing }));
                tokio::select! {
                    _ = wanted.changed() => {}
                    _ = is_sole_copy.changed() => {}
                    _ = level.wait_for(|level| level.is_full() != conditions.is_disk_full) => {}
                    () = import_ended(&mut server), if is_importing => {}
                }
            }
            Err(error) => {
                tracing::warn!("{error:#}");
                let _ = timeout(RETRY_PAUSE, wanted.changed()).await;
            }
        }
    }
}

fn flag_import(is_importing: bool) -> Result<()> {
    let flag = installation::import_flag();
    if is_importing { Ok(File::create(flag).map(drop)?) } else { volume::remove(&flag) }
}

/// Resolves on an error too, as when a replica begins to load its leader's data.
async fn import_ended(server: &mut MultiplexedConnection) {
    loop {
        sleep(IMPORT_POLL).await;
        if !matches!(import::is_unfinished(server).await, Ok(true)) {
            return;
        }
    }
}

/// A server that is loading refuses some settings.
pub(super) async fn loaded(kept: &mut Option<MultiplexedConnection>) -> MultiplexedConnection {
    loop {
        if let Some(server) = kept {
            match client::info(server, "persistence").await {
                Ok(info) if info.get("loading") == Some(0u8) => return server.clone(),
                Err(error) if client::is_lost(&error) => *kept = None,
                _ => {}
            }
        } else if let Ok(server) = client::local().await {
            *kept = Some(server);
            continue;
        }
        sleep(LOAD_POLL).await;
    }
}

/// Naming one file again has the server read them all. Open connections are left as they are.
async fn renew_secrets(server: &mut MultiplexedConnection) -> Result<()> {
    client::set(server, "masterauth", &secrets::read(keys::REPLICATION_PASSWORD)?).await?;
    let certificate = secrets::file(secrets::SERVER);
    client::set(server, "tls-cert-file", &certificate.to_string_lossy()).await.context("loading the certificate")
}
