//! Leader election on a Lease. Every write is a compare-and-swap.
//!
//! Losing the Lease ends only the elected controllers, never the process: failover and routing run in every replica,
//! and must be there when the API server comes back.

mod decide;

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{Api, api::PostParams};
use prometheus::IntGauge;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use decide::{LEASE_SECONDS, Sighting, Step, decide};

/// How long a holder works after sending a renewal that succeeded. The rest of the Lease lets its last writes land.
const TENURE: Duration = Duration::from_secs(LEASE_SECONDS as u64 - 2);
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// The pace of a standby, and of a holder whose renewal failed.
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// The pace of a process that cannot work yet.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Short enough for a second attempt within [`TENURE`].
const CALL_DEADLINE: Duration = Duration::from_secs(2);

/// This process's part in the election.
pub(crate) struct Candidate {
    leases: Api<Lease>,
    name: String,
    identity: String,
    leading: watch::Sender<bool>,
    gauge: IntGauge,
    seen: Option<Sighting>,
    /// When to stop leading, unless a renewal succeeds first.
    tenure_ends: Option<Instant>,
    /// The last failure, so that an outage is not logged every second.
    complaint: Option<String>,
}

impl Candidate {
    pub(crate) fn new(
        leases: Api<Lease>,
        name: String,
        identity: String,
        leading: watch::Sender<bool>,
        gauge: IntGauge,
    ) -> Self {
        Self { leases, name, identity, leading, gauge, seen: None, tenure_ends: None, complaint: None }
    }

    /// Seeks the Lease and keeps it, until dropped. A process that cannot work yet should not keep the Lease from one that
    /// can, so until then it only looks, and a dead holder's time runs out meanwhile.
    pub(crate) async fn campaign(&mut self, can_work: impl Fn() -> bool) -> Infallible {
        while !can_work() {
            let _ = self.look().await;
            sleep(LOOK_EVERY).await;
        }
        loop {
            match self.tenure_ends {
                None => self.round().await,
                Some(end) => {
                    if timeout_at(end, self.round()).await.is_err() {
                        self.lead_until(None);
                    }
                }
            }
        }
    }

    /// Frees the Lease if it is ours, so that a standby need not wait for it to expire.
    pub(crate) async fn resign(mut self) {
        self.lead_until(None);
        if let Err(error) = self.release().await {
            tracing::warn!(lease = self.name, %error, "the Lease was not released, and is left to expire");
        }
    }

    /// One attempt, and the pause after it.
    async fn round(&mut self) {
        let pause = match self.attempt().await {
            Ok(tenure_ends) => {
                self.complaint = None;
                self.lead_until(tenure_ends);
                if tenure_ends.is_some() { RENEW_EVERY } else { RETRY_EVERY }
            }
            Err(error) => {
                let error = error.to_string();
                if self.complaint.as_ref() != Some(&error) {
                    tracing::warn!(lease = self.name, error, "cannot read or write the Lease");
                }
                self.complaint = Some(error);
                RETRY_EVERY
            }
        };
        sleep(pause).await;
    }

    /// Reads the Lease, and says what this process may do about it now.
    async fn look(&mut self) -> Result<(Option<Lease>, Step, Instant)> {
        let found = call(self.leases.get_opt(&self.name)).await?;
        let now = Instant::now();
        let seen = Sighting::after(self.seen.take(), found.as_ref(), now.into_std());
        Ok((found, decide(self.seen.insert(seen), &self.identity, now.into_std()), now))
    }

    /// Returns until when this process may lead.
    async fn attempt(&mut self) -> Result<Option<Instant>> {
        // Others count from when they read our write, which is after `now`.
        let (found, step, now) = self.look().await?;
        if step == Step::Wait {
            return Ok(None);
        }
        let (exists, params) = (found.is_some(), PostParams::default());
        let lease = self.claim(found.unwrap_or_default(), step);
        let written = if exists {
            call(self.leases.replace(&self.name, &params, &lease)).await
        } else {
            call(self.leases.create(&params, &lease)).await
        };
        match written {
            Ok(_) => Ok(Some(now + TENURE)),
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The times are for people, and make each renewal a change.
    fn claim(&self, mut lease: Lease, step: Step) -> Lease {
        let now = MicroTime(Timestamp::now());
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        if step == Step::Take {
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = Some(LEASE_SECONDS.into());
        spec.renew_time = Some(now);
        lease
    }

    async fn release(&self) -> Result<()> {
        let Some(mut lease) = call(self.leases.get_opt(&self.name)).await? else { return Ok(()) };
        if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
            call(self.leases.replace(&self.name, &PostParams::default(), &lease)).await?;
        }
        Ok(())
    }

    fn lead_until(&mut self, end: Option<Instant>) {
        // A process that was frozen can wake to a success that is already too old.
        self.tenure_ends = end.filter(|end| *end > Instant::now());
        let leading = self.tenure_ends.is_some();
        if self.leading.send_if_modified(|old| std::mem::replace(old, leading) != leading) {
            self.gauge.set(leading.into());
            tracing::info!(lease = self.name, "{}", if leading { "leading" } else { "no longer leading" });
        }
    }
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(timeout(CALL_DEADLINE, request).await.context("the API server did not answer in time")??)
}
