//! A member and its pod.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Pod, PodCondition};
use shoal_api::{
    ArchiveReport, Conditioned, CopyId, DataFinding, FindingReason, JobReport, Member, Obstacle, Purpose, READY,
    Report, SetupReport, Term, Time, Truth,
};

use crate::meta::Meta;

/// A member and its pod.
#[derive(Clone, Copy)]
pub struct Seat<'a> {
    /// The Member.
    pub member: &'a Member,
    /// Its pod.
    pub pod: Option<&'a Pod>,
}

impl<'a> Seat<'a> {
    /// The member's name.
    pub fn name(&self) -> &'a str {
        self.member.name()
    }

    /// Whether its present pod has this UID.
    pub(crate) fn has_pod(&self, uid: &str) -> bool {
        self.pod.is_some_and(|pod| pod.id() == uid)
    }

    /// What the agent of its present pod says.
    pub fn report(&self) -> Option<&'a Report> {
        self.member.report().filter(|report| self.has_pod(&report.pod))
    }

    /// What that agent says about the archive.
    pub fn archive_report(&self) -> Option<&'a ArchiveReport> {
        self.member.status.as_ref()?.archive.as_ref().filter(|report| self.has_pod(&report.pod))
    }

    /// What that agent says about its certificate and the setup.
    pub fn setup_report(&self) -> Option<&'a SetupReport> {
        self.member.status.as_ref()?.setup.as_ref().filter(|report| self.has_pod(&report.pod))
    }

    /// The faults that it has found in its data.
    pub fn findings(&self) -> &'a [DataFinding] {
        self.setup_report().map_or(&[], |report| &report.findings)
    }

    /// Whether data on its volume fails its checksum.
    pub fn is_damaged(&self) -> bool {
        self.findings().iter().any(|finding| finding.reason == FindingReason::DataDamaged)
    }

    /// Why it cannot take writes, although its engine may be running.
    pub fn obstacle(&self) -> Option<Obstacle> {
        self.setup_report()?.obstacle
    }

    /// Whether its volume has stopped completing writes.
    pub fn is_frozen(&self) -> bool {
        self.obstacle() == Some(Obstacle::DiskFrozen)
    }

    /// What it says about the restore that it is ordered to do.
    pub fn restore_report(&self) -> Option<&'a JobReport> {
        let order = self.member.spec.restore.as_ref()?;
        self.archive_report()?.restore.as_ref().filter(|report| report.id == order.id)
    }

    /// What it restores for, if it does.
    pub fn purpose(&self) -> Option<Purpose> {
        self.member.spec.restore.as_ref().map(|order| order.purpose)
    }

    /// Whether a database that has no leader yet is to begin with its copy.
    pub fn founds(&self) -> bool {
        self.member.spec.founder || self.purpose() == Some(Purpose::Found)
    }

    /// Whether an agent of its has stored a Leadership.
    pub fn has_joined(&self) -> bool {
        self.member.report().is_some_and(|report| report.term > Term(0))
    }

    /// The copy that its present pod holds.
    pub fn copy(&self) -> Option<&'a CopyId> {
        self.report()?.copy.as_ref()
    }

    /// Its pod's address.
    pub fn address(&self) -> Option<IpAddr> {
        self.pod?.status.as_ref()?.pod_ip.as_ref()?.parse().ok()
    }

    /// Its pod's node.
    pub fn node(&self) -> Option<&'a str> {
        self.pod?.spec.as_ref()?.node_name.as_deref()
    }

    /// Whether its pod is going or gone.
    pub fn is_leaving(&self) -> bool {
        self.pod.is_none_or(Meta::is_deleting)
    }

    /// A condition of its pod.
    pub fn pod_condition(&self, kind: &str) -> Option<&'a PodCondition> {
        condition(self.pod?, kind)
    }

    /// Its name and why it is not up, as the member controller last put it.
    pub fn trouble(&self) -> Option<String> {
        let ready = self.member.condition(READY).filter(|ready| ready.status != Truth::True)?;
        Some(format!("{}: {}", self.name(), ready.message))
    }

    /// The same for one that is known not to be up, whose condition may have yet to say so.
    pub fn why_down(&self) -> String {
        self.trouble().unwrap_or(format!("{} is not up", self.name()))
    }

    /// How often its pod's container has started again.
    pub fn restarts(&self) -> i32 {
        let statuses = self.pod.and_then(|pod| pod.status.as_ref()?.container_statuses.as_ref());
        statuses.into_iter().flatten().map(|container| container.restart_count).max().unwrap_or(0)
    }

    /// Whether its container is not running because the kernel killed it at its memory limit.
    pub fn is_out_of_memory(&self) -> bool {
        let statuses = self.pod.and_then(|pod| pod.status.as_ref()?.container_statuses.as_ref());
        statuses.into_iter().flatten().any(|container| {
            let is_running = container.state.as_ref().is_some_and(|state| state.running.is_some());
            let end = container.state.iter().chain(&container.last_state).find_map(|state| state.terminated.as_ref());
            !is_running && end.is_some_and(|end| end.reason.as_deref() == Some("OOMKilled"))
        })
    }

    /// When it was last made, given a pod, or seen to come up or go down.
    pub fn changed_at(&self) -> Time {
        let ready = self.member.condition(READY).map(|ready| ready.last_transition_time);
        ready.into_iter().chain(self.pod.map(Meta::created)).fold(self.member.created(), Time::max)
    }

    /// Whether Kubernetes counts its pod as ready.
    pub fn has_ready_pod(&self) -> bool {
        self.pod.is_some_and(is_ready)
    }
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|one| one.type_ == kind)
}

/// Whether a pod is ready, and not being deleted.
pub(super) fn is_ready(pod: &Pod) -> bool {
    !pod.is_deleting() && condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}
