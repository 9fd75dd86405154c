//! How long a reconnecting client cannot write when something happens to the leader, and what it loses.

mod drivers;
mod plain;
mod probes;
mod trial;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;
use shoal_lab::{Engine, progress};

use crate::Options;
use crate::arena::{Arena, Site};
use crate::contender::Contender;
use crate::patroni::{self, Patroni};
use crate::sentinel::{self, Sentinel};
use crate::shape::Shape;
use crate::shoal::Shoal;
use crate::stages::Stages;
use crate::table::{Row, Target};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Fault {
    Switchover,
    PodDeleted,
    #[value(alias = "postmaster-killed")]
    EngineKilled,
    NodeCut,
    NodeOff,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Client {
    /// Gives up on a silent connection after a second. It is compared with the peer
    Tuned,
    /// Real drivers with only the Secret's URI, from PyPI, npm and Maven Central
    Drivers,
}

impl Fault {
    fn title(self, engine: Engine) -> &'static str {
        match self {
            Self::Switchover => "Switchover",
            Self::PodDeleted => "Leader's pod deleted",
            Self::EngineKilled if engine == Engine::PostgreSQL => "Postmaster killed",
            Self::EngineKilled => "Leader's server killed",
            Self::NodeCut => "Leader's node cut off",
            Self::NodeOff => "Leader's node powered off",
        }
    }

    /// The pause, and for an engine that may lose writes, their number and how long they had taken to make.
    fn rows(self, engine: Engine) -> Vec<Row> {
        let row = |measure: &str, target| Row::new(format!("{}, {measure}", self.title(engine)), target);
        let pause = match (engine, self) {
            (Engine::PostgreSQL, Self::Switchover | Self::PodDeleted) => Target::AtMost(1.0 / 2.0),
            (Engine::PostgreSQL, Self::EngineKilled) => Target::AtMost(1.0 / 3.0),
            (Engine::PostgreSQL, Self::NodeCut | Self::NodeOff) => Target::AtMost(1.0 / 5.0),
            (Engine::Valkey, _) => Target::AtMost(1.0),
            (Engine::Redis | Engine::MongoDB, _) => Target::None,
        };
        let mut rows = vec![row("pause in s", pause)];
        if may_lose_writes(engine) {
            let loss = if self == Self::Switchover { Target::Under(0.0) } else { Target::None };
            rows.extend([row("writes lost", loss), row("ms of writes lost", Target::None)]);
        }
        rows
    }
}

fn may_lose_writes(engine: Engine) -> bool {
    matches!(engine, Engine::Valkey | Engine::Redis)
}

/// What a client went through in one trial.
#[derive(Debug, PartialEq, Eq)]
struct Sample {
    pause: Duration,
    acknowledged: usize,
    /// How many of those are missing.
    lost: usize,
    /// The time in which the client made them.
    lost_time: Duration,
}

impl Sample {
    /// In the order of [`Fault::rows`].
    fn figures(&self) -> [f64; 3] {
        [self.pause.as_secs_f64(), self.lost as f64, self.lost_time.as_secs_f64() * 1000.0]
    }
}

/// The heading of the peer's column.
pub fn peer(engine: Engine) -> &'static str {
    match engine {
        Engine::PostgreSQL => Patroni::TITLE,
        Engine::Valkey => Sentinel::TITLE,
        Engine::Redis | Engine::MongoDB => "No peer",
    }
}

pub async fn run(
    arena: &Arena,
    options: &Options,
    engine: Engine,
    only: &[Fault],
    clients: &[Client],
) -> Result<Vec<Row>> {
    let (faults, mut rows) = (if only.is_empty() { Fault::value_variants() } else { only }, Vec::new());
    arena.lab.load_engine(engine).await?;
    if clients.contains(&Client::Tuned) {
        rows.extend(compare(arena, options, engine, faults).await?);
    }
    if clients.contains(&Client::Drivers) && !options.without_shoal {
        rows.extend(drivers::run(arena, engine, faults, options.runs.get()).await?);
    }
    Ok(rows)
}

async fn compare(arena: &Arena, options: &Options, engine: Engine, faults: &[Fault]) -> Result<Vec<Row>> {
    let rows = faults.iter().map(|fault| (*fault, fault.rows(engine))).collect();
    let mut series = Series { arena, engine, runs: options.runs.get(), rows };
    let shape = if options.without_shoal { Shape::default() } else { series.measure_shoal().await? };
    match engine {
        Engine::PostgreSQL if !options.without_peer => {
            patroni::load_image(&arena.lab).await?;
            series.measure_peer(&Patroni(shape)).await?;
        }
        Engine::Valkey if !options.without_peer => {
            if !options.without_shoal {
                sentinel::check_same_timeout(&arena.lab).await?;
            }
            series.measure_peer(&Sentinel(shape)).await?;
        }
        _ => {}
    }
    Ok(series.rows.into_iter().flat_map(|(_, rows)| rows).collect())
}

/// Every trial of one engine.
struct Series<'a> {
    arena: &'a Arena,
    engine: Engine,
    runs: usize,
    rows: Vec<(Fault, Vec<Row>)>,
}

impl Series<'_> {
    /// Returns what the peer is to copy.
    async fn measure_shoal(&mut self) -> Result<Shape> {
        let shoal = Shoal(self.engine);
        let (site, _) = self.arena.deploy(&shoal).await?;
        let shape = Shape::of_shoal(&site).await?;
        for (fault, rows) in &mut self.rows {
            let mut stages = Stages::default();
            for _ in 0..self.runs {
                let figures = stages.time(site.lab, measure(&shoal, &site, self.engine, *fault)).await?;
                rows.iter_mut().zip(figures).for_each(|(row, figure)| row.shoal.push(figure));
            }
            // MongoDB elects for itself, so the managers time nothing.
            if self.engine != Engine::MongoDB {
                progress(format_args!("{}: {}, median stages: {stages}", Shoal::TITLE, fault.title(self.engine)));
            }
        }
        self.arena.clear().await?;
        Ok(shape)
    }

    async fn measure_peer(&mut self, peer: &impl Contender) -> Result<()> {
        let (site, _) = self.arena.deploy(peer).await?;
        for (fault, rows) in &mut self.rows {
            for _ in 0..self.runs {
                let figures = measure(peer, &site, self.engine, *fault).await?;
                rows.iter_mut().zip(figures).for_each(|(row, figure)| row.peer.push(figure));
            }
        }
        self.arena.clear().await
    }
}

async fn measure<C: Contender>(contender: &C, site: &Site<'_>, engine: Engine, fault: Fault) -> Result<[f64; 3]> {
    let (title, began) = (format!("{engine:?} under {}: {}", C::TITLE, fault.title(engine)), Instant::now());
    let sample = trial::run(contender, site, fault).await.with_context(|| title.clone())?;
    let Sample { pause, acknowledged, lost, .. } = sample;
    let took = began.elapsed();
    progress(format_args!("{title}: paused {pause:.2?}, lost {lost} of {acknowledged} rows, whole after {took:.0?}"));
    Ok(sample.figures())
}
