//! The settings that PostgreSQL reads only as it starts. A member never stays down for them: if it cannot start with
//! those that are wanted, it starts with those that it had, and says why.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shoal_api::{Bytes, EngineReport, bounded_message, names};

use super::{
    LEAST_ROOM, Postgres,
    config::{self, Role},
    session::Session,
    wal::PAGE,
};
use crate::{secrets, setup::Arrangement, store, volume};

const FILE: &str = "starting.json";
const BUFFERS: &str = "shared_buffers";
const CONNECTIONS: &str = "max_connections";
pub(super) const PREPARED: &str = "max_prepared_transactions";
pub(super) const LOCKS: &str = "max_locks_per_transaction";
/// A replica needs as much of each as its leader has: its name, its line in pg_controldata, and Shoal's default.
const FLOORED: [(&str, &str, u64); 4] = [
    (CONNECTIONS, "max_connections", 125),
    ("max_worker_processes", "max_worker_processes", 32),
    (PREPARED, "max_prepared_xacts", 0),
    (LOCKS, "max_locks_per_xact", 64),
];
/// So many starts may end before the server answers, as at a crash, before its settings are blamed.
const ATTEMPTS: u32 = 3;

pub(super) type Settings = BTreeMap<String, String>;

pub(super) struct Record {
    /// What was wanted at the last start that answered. It is kept on the volume.
    proven: Option<Settings>,
    /// It outlasts the container, which a start that takes too much memory may end.
    trial: Option<Trial>,
    /// The least `max_prepared_transactions` that a restart now would start with, whatever is wanted.
    prepared_floor: u64,
}

#[derive(Serialize, Deserialize)]
struct Trial {
    settings: Settings,
    attempts: u32,
    failure: Option<String>,
}

/// Whether Shoal reckons with a setting's number.
pub(super) fn is_counted(name: &str) -> bool {
    name == BUFFERS || FLOORED.iter().any(|(floored, ..)| *floored == name)
}

/// Says why a number that PostgreSQL takes would still harm this member.
pub(super) fn check(name: &str, value: &str, memory: Bytes) -> Result<(), String> {
    match (name, value.parse::<u64>().unwrap_or_default()) {
        (BUFFERS, pages) if pages * PAGE > memory.0 / 5 * 3 => {
            Err(format!("it may take at most three fifths of the member's {memory}"))
        }
        (CONNECTIONS, ..30) => Err("Shoal itself needs some of them; ask for at least 30".into()),
        ("max_worker_processes", ..8) => Err("an import needs some of them; ask for at least 8".into()),
        _ => Ok(()),
    }
}

/// What a failed `postgres` said, without the time and the level.
pub(super) fn own_words(error: anyhow::Error) -> String {
    let said = format!("{error:#}");
    said.split_once("FATAL:").map_or(&*said, |(_, why)| why).trim().to_owned()
}

fn number(settings: &Settings, name: &str) -> u64 {
    settings.get(name).and_then(|value| value.parse().ok()).unwrap_or_default()
}

pub(super) fn usual(memory: u64) -> Settings {
    let buffers = (BUFFERS, ((memory / 4) >> 20).clamp(16, 1 << 20) * ((1 << 20) / PAGE));
    FLOORED
        .map(|(name, _, usual)| (name, usual))
        .into_iter()
        .chain([buffers])
        .map(|(name, value)| (name.into(), value.to_string()))
        .collect()
}

fn wanted(arrangement: &Arrangement, memory: u64) -> Settings {
    let asked = arrangement.settings.iter().filter(|(_, setting)| setting.at_start);
    usual(memory).into_iter().chain(asked.map(|(name, setting)| (name.clone(), setting.value.clone()))).collect()
}

/// The connections that clients can never take: for the agent, and for other members.
pub(super) fn reserved_connections(settings: &Settings) -> (u64, u64) {
    (5, (number(settings, CONNECTIONS) / 6).clamp(8, 20))
}

/// Raises what a replica needs to what `control`, the output of pg_controldata, says of its leader.
fn floored(mut settings: Settings, control: &str) -> Settings {
    for (name, label, _) in FLOORED {
        let floor =
            control.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(" setting:")?.trim().parse().ok());
        settings.insert(name.into(), number(&settings, name).max(floor.unwrap_or(0)).to_string());
    }
    settings
}

/// The limits that the server which wrote `control` had, where they are above Shoal's defaults.
pub(super) fn raised_limits(control: &str) -> Vec<(&'static str, String)> {
    let limits = floored(Settings::new(), control);
    let raised = FLOORED.into_iter().filter(|(name, _, usual)| number(&limits, name) > *usual);
    raised.map(|(name, ..)| (name, number(&limits, name).to_string())).collect()
}

/// The lines of pg_controldata's output that bind a leader's start. It cannot start with less room than its prepared
/// transactions need, and after a crash the WAL may hold some that have no file yet.
fn binding_for_leader(control: &str, has_prepared: bool) -> String {
    let is_clean =
        control.lines().any(|line| line.starts_with("Database cluster state:") && line.ends_with("shut down"));
    let line = control.lines().find(|line| line.starts_with("max_prepared_xacts"));
    line.filter(|_| has_prepared || !is_clean).unwrap_or_default().to_owned()
}

/// Whether a cleanly stopped server has left prepared transactions.
pub(super) fn has_prepared(data: &Path) -> Result<bool> {
    Ok(fs::read_dir(data.join("pg_twophase"))?.next().is_some())
}

fn compare(started: &Settings, wanted: &Settings, memory: u64) -> EngineReport {
    let mut pending: Vec<String> =
        started.keys().chain(wanted.keys()).filter(|name| started.get(*name) != wanted.get(*name)).cloned().collect();
    pending.sort();
    pending.dedup();
    let moves = |order| FLOORED.iter().any(|(name, ..)| number(wanted, name).cmp(&number(started, name)) == order);
    // Buffers that are too large for the new size need room to spare, as the connections' memory has grown to match them.
    let buffers = number(started, BUFFERS) * PAGE;
    let needed = if number(started, BUFFERS) > number(wanted, BUFFERS) { buffers * 3 } else { buffers / 3 * 5 };
    let (raises, lowers) = (moves(std::cmp::Ordering::Greater), moves(std::cmp::Ordering::Less));
    EngineReport { pending, raises, lowers, memory: Some(Bytes(memory.max(needed))), ..Default::default() }
}

fn proven_file() -> PathBuf {
    Path::new(names::VOLUME_DIR).join("shoal-settings.json")
}

impl Record {
    pub(super) fn load() -> Self {
        Self {
            proven: fs::read(proven_file()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()),
            trial: secrets::read(FILE).ok().and_then(|text| serde_json::from_str(&text).ok()),
            prepared_floor: 0,
        }
    }

    fn save_trial(&self) -> Result<()> {
        store::replace_private(&secrets::file(FILE), &serde_json::to_vec(&self.trial)?)
    }
}

impl Postgres {
    /// Settles the settings of the start that follows, and writes the configuration.
    pub(super) async fn choose_settings(&mut self, standby: bool) -> Result<()> {
        let memory = self.config.sizing.memory;
        let (wanted, usual) = (wanted(&self.config.arrangement, memory), usual(memory));
        let control = match self.control().await? {
            control if standby => control,
            control => binding_for_leader(&control, has_prepared(&self.installation.data)?),
        };
        self.starts.prepared_floor = number(&floored(Settings::new(), &control), PREPARED);
        let is_full = volume::room()? < LEAST_ROOM;
        let is_safe = is_full || wanted == usual || self.starts.proven.as_ref() == Some(&wanted);
        self.config.at_start = floored(wanted.clone(), &control);
        // Where the old settings do no better, the new ones were not to blame.
        let earlier =
            self.starts.trial.take().filter(|trial| trial.settings == wanted && trial.attempts < 2 * ATTEMPTS);
        let mut trial = earlier.unwrap_or(Trial { settings: wanted, attempts: 0, failure: None });
        if !is_safe && trial.attempts >= ATTEMPTS {
            trial.failure.get_or_insert("it ended before it answered, as when memory runs out".into());
        }
        trial.attempts += u32::from(!is_full);
        let is_untried = !is_safe && trial.failure.is_none();
        self.starts.trial = Some(trial);
        self.starts.save_trial()?;

        if is_untried {
            // This makes the shared memory and ends, so its words can be had apart from the server's log.
            self.config.write()?;
            let mut command = self.installation.command("postgres");
            command
                .arg("--check")
                .arg("-D")
                .arg(&self.installation.data)
                .arg(format!("--config-file={}", config::main_file().display()));
            let failure = self.children.output(command).await.err().map(own_words);
            self.starts.trial.iter_mut().for_each(|trial| trial.failure.clone_from(&failure));
            super::datadir::clear_locks(&self.installation.data)?;
        }
        if self.starts.trial.as_ref().is_some_and(|trial| trial.failure.is_some()) {
            // They may be from a pod with more memory.
            let fits =
                |old: &Settings| old.get(BUFFERS).is_some_and(|pages| check(BUFFERS, pages, Bytes(memory)).is_ok());
            self.config.at_start = floored(self.starts.proven.clone().filter(fits).unwrap_or(usual), &control);
        }
        self.config.write()
    }

    /// The server answers, so what it started with is sound.
    pub(super) fn prove_settings(&mut self) {
        if let Some(trial) = self.starts.trial.take_if(|trial| trial.failure.is_none()) {
            let text = serde_json::to_vec(&trial.settings).unwrap_or_default();
            let _ = self.starts.save_trial();
            if self.starts.proven.replace(trial.settings.clone()) != Some(trial.settings) {
                let _ = store::replace_private(&proven_file(), &text);
            }
        }
    }

    pub(super) fn settings_report(&self) -> EngineReport {
        let mut wanted = wanted(&self.config.arrangement, self.config.sizing.memory);
        let failed = self.starts.trial.as_ref().filter(|trial| trial.settings == wanted);
        let failure = failed.and_then(|trial| trial.failure.clone()).map(bounded_message);
        wanted.insert(PREPARED.into(), number(&wanted, PREPARED).max(self.starts.prepared_floor).to_string());
        EngineReport {
            run: self.run.clone(),
            revision: self.config.arrangement.setup.revision.clone(),
            sized_for: Some(Bytes(self.config.sizing.memory)),
            failure,
            slow_handover: self.leading.unlogged.is_slow(),
            ..compare(&self.config.at_start, &wanted, self.config.sizing.memory)
        }
    }

    /// Keeps a lower `max_prepared_transactions` from being pending while a restart would not put it in force: on a leader
    /// while any transaction is prepared, and on a replica until its leader has it.
    pub(super) async fn follow_prepared(&mut self, session: &Session) -> Result<()> {
        let wanted = wanted(&self.config.arrangement, self.config.sizing.memory);
        let started = number(&self.config.at_start, PREPARED);
        self.starts.prepared_floor = match self.config.role {
            _ if started == 0 => 0,
            // It may be lowered before the next look.
            _ if started <= number(&wanted, PREPARED) => started,
            Role::Replica { .. } => number(&floored(Settings::new(), &self.control().await?), PREPARED),
            Role::Leader { .. } if session.query("select from pg_prepared_xacts limit 1", &[]).await?.is_empty() => 0,
            Role::Leader { .. } => started,
        };
        Ok(())
    }

    /// Whether replay has paused since the leader now has more of something than this replica started with.
    pub(super) async fn is_outgrown(&self) -> Result<bool> {
        let is_paused = self.server()?.sample().is_some_and(|sample| sample.is_paused);
        Ok(is_paused && floored(self.config.at_start.clone(), &self.control().await?) != self.config.at_start)
    }

    pub(super) async fn control(&self) -> Result<String> {
        self.children.output(self.installation.control()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIBI: u64 = 1 << 30;

    fn with(name: &str, value: &str) -> Settings {
        usual(GIBI).into_iter().chain([(name.into(), value.into())]).collect()
    }

    #[test]
    fn a_replica_starts_with_no_less_than_its_leader_has() {
        let control = "max_connections setting:              200\nmax_locks_per_xact setting:           10\n";
        assert_eq!(floored(usual(GIBI), control), with(CONNECTIONS, "200"));
    }

    #[test]
    fn a_leader_keeps_room_for_the_transactions_that_are_or_may_be_prepared() {
        for (state, has_prepared, room) in [
            ("shut down", false, "0"),
            ("shut down", true, "10"),
            ("in production", false, "10"),
            ("shut down in recovery", false, "10"),
        ] {
            let control = format!(
                "Database cluster state:  {state}\nmax_connections setting:  200\nmax_prepared_xacts setting:  10\n"
            );
            assert_eq!(
                floored(usual(GIBI), &binding_for_leader(&control, has_prepared)),
                with(PREPARED, room),
                "{state}"
            );
        }
    }

    #[test]
    fn the_report_says_who_must_go_first() {
        for (wanted, raises, lowers) in [
            (with(CONNECTIONS, "200"), true, false),
            (with(CONNECTIONS, "50"), false, true),
            (with("wal_buffers", "1MB"), false, false),
        ] {
            let report = compare(&usual(GIBI), &wanted, GIBI);
            assert_eq!((report.pending.len(), report.raises, report.lowers), (1, raises, lowers));
        }
    }

    #[test]
    fn memory_may_go_only_once_the_buffers_leave_room() {
        let needs = |started, memory| compare(&usual(started), &usual(memory), memory).memory.unwrap().0;
        assert_eq!(
            [needs(GIBI, GIBI / 2), needs(GIBI / 2, GIBI / 2), needs(GIBI, GIBI * 7 / 8)],
            [GIBI * 3 / 4, GIBI / 2, GIBI * 7 / 8]
        );
    }
}
