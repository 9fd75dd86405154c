//! Process 1 of a pooler's pod. It watches the Leadership itself, so its clients reach a new leader without a manager.

mod bouncer;
mod hold;
mod knock;
mod logins;
mod relay;
mod version;

use std::{ops::Range, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use futures::{FutureExt, future::Fuse};
use kube::Api;
use nix::sys::signal::Signal;
use serde_json::json;
use shoal_api::{
    Leadership, PoolMode, Pooler, Time,
    names::{self, keys},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use self::{
    hold::Hold,
    logins::{Login, Logins},
    relay::{Relay, Route},
};
use super::PORT;
use crate::{
    api::{self, update},
    children::Children,
    connection, health, run, secrets,
};

/// Shorter than a member's, as a pooler has no other way to hear of a new leader if an API server hangs.
const WATCH_SECONDS: Range<u32> = 40..60;
const TICK: Duration = Duration::from_millis(500);
/// How soon a server that does not admit clients yet is asked again.
const KNOCK: Duration = Duration::from_millis(25);
/// A Service may lead to a pod for so long after that is told to stop.
const ROUTING_LAG: Duration = Duration::from_secs(2);

/// What the pooler controller tells a pooler's agent.
#[derive(clap::Args)]
pub struct PoolSettings {
    /// The database's namespace.
    #[arg(long)]
    namespace: String,
    /// The database's name.
    #[arg(long)]
    database: String,
    /// This pod's UID.
    #[arg(long, env = "SHOAL_POD_UID")]
    pod_uid: String,
}

/// Follows one object. It keeps the last that it saw, as PgBouncer is better off with that than with nothing.
fn follow<K>(api: Api<K>, name: &str) -> watch::Receiver<Option<Arc<K>>>
where
    K: kube::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + Sync + 'static,
{
    let ((sender, receiver), name) = (watch::channel(None), name.to_owned());
    tokio::spawn(async move {
        api::follow(api, &name, WATCH_SECONDS, |found| {
            found.into_iter().for_each(|found| _ = sender.send_replace(Some(Arc::new(found))))
        })
        .await
    });
    receiver
}

/// Runs PgBouncer until its pod is told to stop.
pub async fn pool(PoolSettings { namespace, database, pod_uid }: PoolSettings) -> Result<()> {
    let (children, client, mut terminating) = (Children::start()?, connection::client()?, run::termination()?);
    version::check(&children).await?;
    let (ready, is_ready) = watch::channel(false);
    health::serve(move || *is_ready.borrow(), axum::Router::new()).await?;
    let poolers = Api::<Pooler>::namespaced(client.clone(), &namespace);
    let mut leadership = follow(Api::<Leadership>::namespaced(client.clone(), &namespace), &database);
    let mut pooler = follow(poolers.clone(), &database);
    let mut held = secrets::follow(Api::namespaced(client, &namespace), &database, pooler.clone(), |pooler| {
        Some(pooler.as_ref()?.spec.secrets.clone())
    })?;
    let (paused, manager) = (watch::Sender::new(None::<Time>), format!("shoal-pooler-{pod_uid}"));
    let status = move |since: &Option<Time>| since.map_or(json!({}), |since| json!({"paused": {&pod_uid: since}}));
    tokio::spawn(api::publish_status(poolers, database.clone(), manager, paused.subscribe(), status));

    let (host, started) = (names::service_host(&names::read_write_service(&database), &namespace), Instant::now());
    let (mut hold, mut child, mut written, mut leader) = (Hold::default(), None, None, None);
    let mut relay = None::<Relay>;
    // PgBouncer answers PAUSE once no transaction is open.
    let (mut pausing, mut is_holding, mut is_drained) = (Box::pin(Fuse::terminated()), false, false);
    loop {
        let register =
            leadership.borrow_and_update().as_ref().map(|leadership| leadership.spec.clone()).unwrap_or_default();
        let (spec, secrets) =
            (pooler.borrow_and_update().as_ref().map(|pooler| pooler.spec.clone()), held.borrow_and_update().clone());
        let target = hold::target(&register);
        leader = target.or(leader);
        let mut unconfirmed = None;
        if let Some(((mut spec, (term, address)), accounts)) = spec.zip(leader).zip(secrets.accounts) {
            let holds = hold.decide(&register, spec.pause.take(), started.elapsed())
                && spec.pool.mode == PoolMode::Transaction
                && *ready.borrow();
            let owner = Login { username: secrets::read(keys::USERNAME)?, password: secrets::read(keys::PASSWORD)? };
            let logins = Arc::new(Logins::new(owner, &accounts, &spec.users, chrono::Utc::now()));
            // The leader's own address, as a Service would follow a change up to a second late.
            let route = Route { leader: (term, (address, PORT).into()), mode: spec.pool.mode, logins: logins.clone() };
            let relay = match &relay {
                Some(relay) => relay,
                None => relay.insert(Relay::start(&host, route.clone())?),
            };
            let (earlier, wanted) = (relay.route.borrow().clone(), (spec, logins, secrets.prints));
            // The relay must know a new User before PgBouncer admits it, but not while a deleted namesake has clients.
            let revoked = route.logins.revoked_since(&earlier.logins);
            if revoked.is_empty() {
                update(&relay.route, route.clone());
            }
            if written.as_ref() != Some(&wanted) {
                bouncer::write(&wanted.0, &wanted.1)?;
                match &child {
                    None => child = Some(children.spawn(&mut bouncer::command())?),
                    Some(_) => bouncer::tell("RELOAD").await?,
                }
                bouncer::disconnect(&revoked).await?;
                written = Some(wanted);
            }
            let has_new_leader = route.leader != earlier.leader;
            update(&relay.route, route);
            if has_new_leader {
                // PgBouncer then forgets the old server's version and parameters, with which it greets clients.
                bouncer::tell("RECONNECT").await?;
            }
            // It opens its socket a moment after it starts.
            while !*ready.borrow() && child.as_ref().is_some_and(|child| !child.has_exited()) {
                update(&ready, bouncer::tell("SHOW VERSION").await.is_ok());
                sleep(KNOCK).await;
            }
            match (std::mem::replace(&mut is_holding, holds), holds) {
                (false, true) => pausing.set(bouncer::pause(relay.clone()).fuse()),
                (true, false) => {
                    pausing.set(Fuse::terminated());
                    is_drained = false;
                    // It is refused if the PAUSE never arrived.
                    let resumed = bouncer::tell("RESUME").await;
                    tracing::info!("resumed: {resumed:?}");
                }
                _ => {}
            }
            let pause = hold.pause(started.elapsed());
            update(&paused, pause.filter(|_| is_drained).map(|pause| pause.since));
            unconfirmed = target.filter(|_| pause.is_none() && hold.confirmed != target);
        }
        let exited = async {
            match &mut child {
                Some(child) => child.exit().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            result = &mut pausing => is_drained = result.is_ok(),
            Some(target) = knock::admits(&host, unconfirmed), if unconfirmed.is_some() => hold.confirmed = Some(target),
            () = sleep(TICK * if unconfirmed.is_some() { 4 } else { 1 }) => {}
            Ok(()) = leadership.changed() => {}
            Ok(()) = pooler.changed() => {}
            Ok(()) = held.changed() => {}
            _ = exited => bail!("PgBouncer has ended"),
            _ = terminating.wait_for(|terminating| *terminating) => break,
        }
    }

    if let Some(mut child) = child {
        let _ = bouncer::tell("RESUME").await;
        sleep(ROUTING_LAG).await;
        // It ends once no transaction is open.
        child.signal(Signal::SIGINT);
        child.exit().await;
    }
    Ok(())
}
