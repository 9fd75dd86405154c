//! One fault that several tests share, so that the cluster suffers it and recovers from it once.

use anyhow::{Result, bail};
use shoal_lab::{Node, Peer};
use tokio::sync::watch;

use crate::{Managers, Tenant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Every manager crashes, and none runs until the outage ends.
    Managers,
    /// [`Outage::node`] loses power.
    NodeOff,
    /// [`Outage::node`] reaches neither the other nodes nor the API server. Clients still reach it.
    NodeIsolated,
}

impl Fault {
    async fn strike(self, tenant: &Tenant, node: Node) -> Result<()> {
        match self {
            Self::Managers => Managers::of(tenant).crash_all().await,
            Self::NodeOff => tenant.lab.stop_node(node).await,
            Self::NodeIsolated => {
                let peers: Vec<Peer> = node.others().map(Peer::from).chain([Peer::ApiServer]).collect();
                tenant.lab.isolate(node, &peers).await
            }
        }
    }

    async fn heal(self, tenant: &Tenant, node: Node) -> Result<()> {
        match self {
            Self::Managers => Managers::of(tenant).scale(Managers::REPLICAS).await,
            Self::NodeOff => tenant.lab.start_node(node).await,
            Self::NodeIsolated => tenant.lab.heal_all().await,
        }
    }
}

/// How far a test has come. It may skip steps, and one that fails goes straight to `Returned`, so it holds up no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Preparing,
    Prepared,
    LastMoment,
    WantsFault,
    WantsRecovery,
    WantsCluster,
    Returned,
    CleanedUp,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Before,
    Struck,
    Healed,
    Failed(String),
}

struct State {
    phase: Phase,
    /// One for each test.
    steps: Vec<Step>,
}

impl State {
    fn all_reached(&self, step: Step) -> bool {
        self.steps.iter().all(|reached| *reached >= step)
    }

    /// Whether a test that has reached `step` may go on.
    fn lets_pass(&self, test: usize, step: Step) -> bool {
        match step {
            Step::WantsFault => self.phase >= Phase::Struck,
            Step::WantsRecovery => self.phase >= Phase::Healed,
            Step::WantsCluster => {
                let first = self.steps.iter().position(|step| *step == Step::WantsCluster);
                let is_quiet = self.steps.iter().all(|step| matches!(step, Step::WantsCluster | Step::CleanedUp));
                self.phase >= Phase::Healed && is_quiet && first == Some(test)
            }
            _ => self.all_reached(step),
        }
    }
}

/// A test's part in a shared outage. Call the waiting methods in the order in which they stand here; only
/// [`Outage::begin`] is required.
pub struct Outage {
    /// The node of the manager that holds the Lease, and the one that a node's fault strikes. Another node has a manager too.
    pub node: Node,
    test: usize,
    state: watch::Sender<State>,
}

impl Outage {
    /// Waits until every test has done its setup. Then start what the fault should interrupt.
    pub async fn await_prepared(&self) -> Result<()> {
        self.pass(Step::Prepared).await
    }

    /// Waits until the fault is about to strike. Then start what it should interrupt, if that lasts only seconds.
    pub async fn await_last_moment(&self) -> Result<()> {
        self.pass(Step::LastMoment).await
    }

    /// Returns once the fault has struck, which it does when every test has asked for it.
    pub async fn begin(&self) -> Result<()> {
        self.pass(Step::WantsFault).await
    }

    /// Returns once the fault is undone, which it is when every test has asked for that or has returned.
    pub async fn end(&self) -> Result<()> {
        self.pass(Step::WantsRecovery).await
    }

    /// Waits until no other test is at work. This one may then disturb the whole cluster, in which the databases of
    /// tests that are still waiting here remain.
    pub async fn await_alone(&self) -> Result<()> {
        self.pass(Step::WantsCluster).await
    }

    /// Whether this test is held up by another.
    pub(super) fn is_waiting(&self) -> bool {
        let state = self.state.borrow();
        !state.lets_pass(self.test, state.steps[self.test])
    }

    pub(super) fn mark_returned(&self) {
        self.reach(Step::Returned);
    }

    fn reach(&self, step: Step) {
        self.state.send_modify(|state| state.steps[self.test] = step.max(state.steps[self.test]));
    }

    async fn pass(&self, step: Step) -> Result<()> {
        self.reach(step);
        let may_go_on = |state: &State| matches!(state.phase, Phase::Failed(_)) || state.lets_pass(self.test, step);
        match &self.state.subscribe().wait_for(may_go_on).await?.phase {
            Phase::Failed(cause) => bail!("the shared outage failed: {cause}"),
            _ => Ok(()),
        }
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        self.reach(Step::CleanedUp);
    }
}

/// Strikes and heals when the tests of an outage have all asked for it.
pub(super) struct Coordinator {
    node: Node,
    state: watch::Sender<State>,
}

impl Coordinator {
    /// Returns it with one [`Outage`] for each of so many tests.
    pub fn new(node: Node, tests: usize) -> (Self, Vec<Outage>) {
        let state = watch::Sender::new(State { phase: Phase::Before, steps: vec![Step::Preparing; tests] });
        let outages = (0..tests).map(|test| Outage { node, test, state: state.clone() }).collect();
        (Self { node, state }, outages)
    }

    /// Returns once every [`Outage`] is dropped.
    pub async fn run(&self, tenant: &Tenant, fault: Fault) -> Result<()> {
        self.run_with(fault.strike(tenant, self.node), fault.heal(tenant, self.node)).await
    }

    async fn run_with(
        &self,
        strike: impl Future<Output = Result<()>>,
        heal: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let await_all = async |step| self.state.subscribe().wait_for(|state| state.all_reached(step)).await.map(drop);
        let enter = |phase| self.state.send_modify(|state| state.phase = phase);
        let outage = async {
            await_all(Step::WantsFault).await?;
            strike.await?;
            enter(Phase::Struck);
            await_all(Step::WantsRecovery).await?;
            heal.await
        };
        let result = outage.await;
        enter(result.as_ref().map_or_else(|error| Phase::Failed(format!("{error:#}")), |()| Phase::Healed));
        await_all(Step::CleanedUp).await?;
        result
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::time::Duration;

    use anyhow::anyhow;
    use tokio::time::{sleep, timeout};

    use super::*;

    #[derive(Default)]
    struct Log(RefCell<Vec<&'static str>>);

    impl Log {
        async fn after(&self, seconds: u64, entry: &'static str) -> Result<()> {
            sleep(Duration::from_secs(seconds)).await;
            self.0.borrow_mut().push(entry);
            Ok(())
        }
    }

    fn pair() -> (Coordinator, [Outage; 2]) {
        let (coordinator, outages) = Coordinator::new(Node::Node1, 2);
        (coordinator, outages.try_into().ok().unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn the_fault_lasts_from_when_the_last_test_is_ready_until_the_last_is_done() {
        let ((coordinator, [quick, slow]), log) = (pair(), &Log::default());
        let quick = async move {
            quick.await_last_moment().await?;
            log.after(0, "quick starts").await?;
            quick.begin().await?;
            quick.end().await?;
            quick.await_alone().await?;
            log.after(0, "quick is alone").await
        };
        let slow = async move {
            slow.await_prepared().await?;
            log.after(9, "slow starts").await?;
            slow.begin().await?;
            log.after(9, "slow sees the fault").await?;
            slow.end().await?;
            slow.mark_returned();
            log.after(9, "slow cleans up").await
        };
        let all =
            async { tokio::try_join!(coordinator.run_with(log.after(1, "strike"), log.after(1, "heal")), quick, slow) };
        timeout(Duration::from_secs(60), all).await.unwrap().unwrap();
        let wanted = [
            "slow starts",
            "quick starts",
            "strike",
            "slow sees the fault",
            "heal",
            "slow cleans up",
            "quick is alone",
        ];
        assert_eq!(*log.0.borrow(), wanted);
    }

    #[tokio::test(start_paused = true)]
    async fn a_test_that_fails_early_holds_up_no_other() {
        let ((coordinator, [sound, failed]), log) = (pair(), &Log::default());
        failed.mark_returned();
        let sound = async move {
            sound.begin().await?;
            sound.end().await?;
            drop(failed);
            sound.await_alone().await
        };
        let all = async { tokio::try_join!(coordinator.run_with(log.after(1, "strike"), log.after(1, "heal")), sound) };
        timeout(Duration::from_secs(60), all).await.unwrap().unwrap();
        assert_eq!(*log.0.borrow(), ["strike", "heal"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_fault_that_cannot_strike_fails_every_test() {
        let (coordinator, [first, second]) = pair();
        let begin = async |outage: Outage| outage.begin().await;
        let run = coordinator.run_with(async { Err(anyhow!("no such node")) }, async { Ok(()) });
        let results = timeout(Duration::from_secs(60), async { tokio::join!(run, begin(first), begin(second)) });
        for result in <[_; 3]>::from(results.await.unwrap()) {
            assert!(result.unwrap_err().to_string().contains("no such node"));
        }
    }

    #[test]
    fn only_one_test_at_a_time_is_alone() {
        let state =
            State { phase: Phase::Healed, steps: vec![Step::CleanedUp, Step::WantsCluster, Step::WantsCluster] };
        assert_eq!([1, 2].map(|test| state.lets_pass(test, Step::WantsCluster)), [true, false]);
    }
}
