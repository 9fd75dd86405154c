//! Random faults against replicated databases, under writers and readers that remember what they were told.

mod chores;
mod guarantee;
mod honesty;
mod leaks;
mod member_faults;
mod node_faults;
mod resource_faults;
mod schedule;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use guarantee::Guarantee;
use honesty::Causes;
pub use schedule::MemberFault;
use schedule::{Round, Schedule};
use serde_json::json;
use shoal_lab::Engine;
use shoal_testkit::{Ledger, Outcome, Readers, Route};

use crate::{Db, Managers, Tenant, await_writes, until};

const ROUNDS_PER_CHORE: usize = 4;

/// Which faults strike, and when to stop: at whichever limit comes first.
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// Fixes the faults and their order. Timing, and so who leads, still differs from run to run.
    pub seed: u64,
    pub time: Option<Duration>,
    pub faults: Option<usize>,
    /// If it names any, rounds begin with these faults in turn and with no other.
    pub only: Vec<MemberFault>,
}

/// A database under load.
struct Subject {
    db: Db,
    engine: Engine,
    /// How many members it asks for now.
    members: Cell<usize>,
    ledger: Ledger,
    readers: Readers,
    /// When an engine of its was being killed.
    kills: RefCell<Vec<Range<Instant>>>,
    /// What its status may say while the present fault keeps it down.
    causes: Cell<Causes>,
    /// How often its status was judged during a long pause in writes.
    checks: Cell<usize>,
}

impl Subject {
    async fn start(
        tenant: &Tenant,
        name: &str,
        engine: Engine,
        load: impl AsyncFnOnce(&Db) -> Result<Ledger>,
    ) -> Result<Self> {
        let db = tenant.db(name);
        // Each full disk would otherwise add half to the volumes.
        let storage = json!({"size": "2Gi", "maxSize": "2Gi"});
        db.apply(json!({"plan": engine.plan(), "members": 3, "storage": storage})).await?;
        db.await_whole(3).await?;
        db.write(resource_faults::CANARY).await?;
        let ledger = load(&db).await?;
        Ok(Self {
            db,
            engine,
            members: Cell::new(3),
            readers: Readers::start(&ledger, 1),
            ledger,
            kills: RefCell::default(),
            causes: Cell::default(),
            checks: Cell::new(0),
        })
    }

    /// Runs a fault that may kill an engine.
    async fn killing<T>(&self, fault: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let outcome = fault.await;
        self.kills.borrow_mut().push(began..Instant::now());
        outcome
    }

    async fn await_recovery(&self) -> Result<()> {
        await_writes(&self.ledger).await.with_context(|| format!("{} takes no writes", self.db.name))?;
        self.db.await_whole(self.members.get()).await?;
        self.causes.take();
        match Guarantee::of(self.engine) {
            Guarantee::Synchronous => Ok(()),
            Guarantee::Asynchronous => self.check_round().await,
        }
    }

    /// Looks for losses after each round, since the audit at the end could not tell which faults caused them.
    async fn check_round(&self) -> Result<()> {
        let confirmed = self.ledger.rows(Outcome::Acknowledged);
        let present = until("the ledger can be read", || async {
            self.db.binding().await?.session(Route::ReadWrite).await?.rows(self.ledger.run()).await
        })
        .await?;
        let lost: Vec<i64> = confirmed.difference(&present).copied().collect();
        ensure!(lost.is_empty(), "{} lost writes that WAIT had confirmed: {}", self.db.name, guarantee::tally(&lost));
        Ok(())
    }

    /// Prints what its clients saw, and says whether every promise was kept.
    async fn audit(self) -> Result<bool> {
        let cut_short = self.kills.take().iter().flat_map(|span| self.ledger.cut_short(span)).collect();
        let (reads, writes) = tokio::try_join!(self.readers.finish(), self.ledger.finish())?;
        println!(
            "{}: {} acknowledged, {} failed, {} unknown, longest pause {:.1?}; {} rows read",
            self.db.name, writes.acknowledged, writes.failed, writes.unknown, writes.longest_pause, reads.seen,
        );
        let findings = guarantee::judge(self.engine, writes, reads.vanished, &cut_short);
        println!("  status judged during a long pause: {} times", self.checks.get());
        findings.iter().for_each(|finding| println!("  {finding}"));
        ensure!(reads.seen > 0, "the readers of {} saw nothing", self.db.name);
        Ok(!findings.iter().any(guarantee::Finding::breaks_a_promise))
    }
}

/// Numbers the faults and prints a line for each.
struct Journal {
    start: Instant,
    faults: Cell<usize>,
}

impl Journal {
    fn record(&self, fault: std::fmt::Arguments) {
        self.faults.update(|count| count + 1);
        println!("{:>7.1}s  {:>3}  {fault}", self.start.elapsed().as_secs_f64(), self.faults.get());
    }

    fn remark(&self, text: std::fmt::Arguments) {
        println!("{:>7.1}s       {text}", self.start.elapsed().as_secs_f64());
    }

    fn has_spent(&self, script: &Script) -> bool {
        script.time.is_some_and(|time| self.start.elapsed() >= time)
            || script.faults.is_some_and(|faults| self.faults.get() >= faults)
    }
}

/// Fails if the engine's guarantee is broken, a database does not become whole again after a fault, or its status is untrue.
pub async fn run(tenant: &Tenant, engine: Engine, script: &Script) -> Result<()> {
    tenant.lab.load_engine(engine).await?;
    let subjects = try_join_all(["left", "right"].map(|name| Subject::start(tenant, name, engine, Db::ledger))).await?;
    println!("{engine:?}: {}", Guarantee::of(engine));
    let survived = storm(tenant, &subjects, script, async |_, _| Ok(())).await;
    conclude(subjects, survived).await
}

/// The same for a database of each engine, with Backups, Rollouts and Migrations. It also fails on what leaks.
pub async fn soak(tenant: &Tenant, script: &Script) -> Result<()> {
    let mut subjects = Vec::new();
    for engine in Engine::ALL {
        tenant.lab.load_engine(engine).await?;
        // Under the full load, hours of rows make every restart and clone slower than the last.
        subjects.push(Subject::start(tenant, &engine.to_string(), engine, Db::light_ledger).await?);
    }
    let (mut memory, mut rounds) = (leaks::Memory::default(), 0);
    let between = async |schedule: &mut Schedule, journal: &Journal| {
        memory.sample()?;
        rounds += 1;
        if rounds % ROUNDS_PER_CHORE != 0 {
            return Ok(());
        }
        let faults = subjects.iter().map(|_| schedule.second()).collect();
        chores::run(&subjects, rounds / ROUNDS_PER_CHORE - 1, faults, journal).await
    };
    let survived = async {
        storm(tenant, &subjects, script, between).await?;
        try_join_all(subjects.iter().map(leaks::check_no_surplus)).await?;
        chores::check_backups(tenant, &subjects).await
    };
    let survived = survived.await;
    conclude(subjects, survived).await?;
    memory.check()?;
    leaks::check_nothing_stays(tenant).await
}

/// Plays rounds until the script ends, with other work `between` them.
async fn storm(
    tenant: &Tenant,
    subjects: &[Subject],
    script: &Script,
    mut between: impl AsyncFnMut(&mut Schedule, &Journal) -> Result<()>,
) -> Result<()> {
    Managers::of(tenant).await_spread().await?;
    let seed = script.seed;
    println!("seed {seed}");
    let journal = Journal { start: Instant::now(), faults: Cell::new(0) };
    let engines = Vec::from_iter(subjects.iter().map(|subject| subject.engine));
    let mut schedule = Schedule::new(seed, &engines, &script.only);
    let rounds = async {
        while !journal.has_spent(script) {
            play(schedule.next_round(), subjects, &journal).await?;
            between(&mut schedule, &journal).await?;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        played = rounds => played?,
        Err(untrue) = try_join_all(subjects.iter().map(honesty::watch)) => return Err(untrue),
    }
    println!("{} faults in {:.0?}, seed {seed}", journal.faults.get(), journal.start.elapsed());
    Ok(())
}

async fn conclude(subjects: Vec<Subject>, survived: Result<()>) -> Result<()> {
    let audits = try_join_all(subjects.into_iter().map(Subject::audit)).await;
    survived?;
    ensure!(audits?.into_iter().all(|kept| kept), "data was lost");
    Ok(())
}

async fn play(round: Round, subjects: &[Subject], journal: &Journal) -> Result<()> {
    match round {
        Round::Members(blows) => {
            let strikes = subjects.iter().zip(blows).map(|(subject, blow)| async move {
                member_faults::strike(subject, blow, journal).await?;
                subject.await_recovery().await
            });
            try_join_all(strikes).await?;
        }
        Round::Nodes(blow) => {
            node_faults::strike(subjects, blow, journal).await?;
            try_join_all(subjects.iter().map(Subject::await_recovery)).await?;
        }
    }
    Ok(())
}
