//! The configuration files. They live in the pod's scratch folder, so that no clone or rewind carries them along and
//! every start begins with no upstream.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use shoal_api::{CopyId, Quorum, Term, names};

use super::{PORT, REPLICATOR, SUPERUSER, full::Limits, starting};
use crate::{protocol::Upstream, secrets, setup::Arrangement, space::Level, store};

const MEBI: u64 = 1 << 20;
/// The connections that `work_mem` is reckoned for.
const CLIENT_CONNECTIONS: u64 = 100;
/// `kubectl port-forward` arrives from the pod's own loopback.
const LOOPBACK: [&str; 2] = ["127.0.0.1/32", "::1/128"];

/// What the settings follow from.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Sizing {
    pub(super) memory: u64,
    pub(super) millicores: u32,
    pub(super) volume: u64,
}

#[derive(Clone, PartialEq)]
pub(super) enum Role {
    Replica { source: Option<Source> },
    Leader { term: Term, quorum: Quorum },
}

/// Where a replica receives from.
#[derive(Clone, PartialEq)]
pub(super) struct Source {
    pub(super) upstream: Upstream,
    pub(super) conninfo: String,
    pub(super) slot: String,
}

pub(super) struct Config {
    pub(super) sizing: Sizing,
    /// What it reads only as it starts. These stay as they were then.
    pub(super) at_start: starting::Settings,
    pub(super) role: Role,
    /// Whether clients are admitted.
    pub(super) open: bool,
    pub(super) limits: Limits,
    pub(super) failure_timeout: Duration,
    /// How long a commit may wait to be archived, if it is archived.
    pub(super) archive_delay: Option<Duration>,
    pub(super) arrangement: Arc<Arrangement>,
}

/// The parts of an arrangement that the server has to read its files again for.
pub(super) fn depends_on(arrangement: &Arrangement) -> impl PartialEq {
    let Arrangement { setup, prints, settings, size, .. } = arrangement;
    (settings, size, &setup.hosts, setup.plaintext, prints)
}

pub(super) fn main_file() -> PathBuf {
    secrets::file("postgresql.conf")
}

/// The password for one term's leader. Without this file, no receiver that was configured for that term can log in.
pub(super) fn password_file(term: Term) -> PathBuf {
    secrets::file(&format!("pgpass-{term}"))
}

pub(super) fn write_password_file(path: &Path) -> Result<()> {
    write_password(path, &secrets::read(names::keys::REPLICATION_PASSWORD)?)
}

/// A file that gives libpq this password, for whoever asks.
pub(super) fn write_password(path: &Path, password: &str) -> Result<()> {
    replace(path, &format!("*:*:*:*:{}\n", password.replace('\\', r"\\").replace(':', r"\:")))
}

fn replace(path: &Path, text: &str) -> Result<()> {
    store::replace_private(path, text.as_bytes())
}

/// Of two settings of one name, the later holds.
fn write_files(host_rules: &str, settings: Vec<(&str, String)>) -> Result<()> {
    replace(&secrets::file("pg_hba.conf"), host_rules)?;
    replace(&secrets::file("pg_ident.conf"), "")?;
    let lines = settings
        .into_iter()
        .map(|(name, value)| format!("{name} = '{}'\n", value.replace('\\', r"\\").replace('\'', "''")));
    replace(&main_file(), &lines.collect::<String>())
}

/// The configuration of a server that replays an archive, and waits for no replica.
pub(super) fn write_for_replay(sizing: Sizing, settings: Vec<(&str, String)>) -> Result<()> {
    let config = Config { role: Role::Leader { term: Term(0), quorum: Quorum::default() }, ..Config::new(sizing) };
    write_files(&config.host_rules(), [config.settings(), settings].concat())
}

/// `synchronous_standby_names`. The leader may be in the list, as it never connects to itself.
pub(super) fn standby_names(quorum: &Quorum) -> String {
    let names: Vec<String> = quorum.voters.iter().map(|voter| format!("\"{voter}\"")).collect();
    if quorum.acks == 0 { String::new() } else { format!("ANY {} ({})", quorum.acks, names.join(", ")) }
}

/// The replication slot of one copy in one term. Only that term's leader has it, so a receiver cannot attach to another
/// server that comes by the leader's address.
pub(super) fn slot(term: Term, copy: &CopyId) -> String {
    format!("shoal_{term}_{}", copy.as_str().rsplit('.').next().unwrap_or_default())
}

impl Config {
    pub(super) fn new(sizing: Sizing) -> Self {
        let failure_timeout = shoal_api::Timing::default().failure_timeout.0;
        let role = Role::Replica { source: None };
        Self {
            sizing,
            at_start: starting::usual(sizing.memory),
            role,
            open: false,
            limits: Limits::default(),
            failure_timeout,
            archive_delay: None,
            arrangement: Arc::default(),
        }
    }

    /// The configuration for a start.
    pub(super) fn reset(&mut self, role: Role, volume: u64) {
        (self.role, self.open, self.sizing.volume) = (role, false, volume);
    }

    pub(super) fn write(&self) -> Result<()> {
        if let Role::Replica { source: Some(source) } = &self.role {
            write_password_file(&password_file(source.upstream.term))?;
        }
        write_files(&self.host_rules(), self.settings())
    }

    /// Only the pod itself reaches the socket. Everything else takes SCRAM, and the members take TLS.
    fn host_rules(&self) -> String {
        let setup = &self.arrangement.setup;
        let kind = if setup.plaintext { "host" } else { "hostssl" };
        let method = if self.open { "scram-sha-256" } else { "reject" };
        let listed = setup.hosts.iter().flat_map(|hosts| hosts.iter().map(String::as_str).chain(LOOPBACK));
        let ranges = listed.filter_map(|range| Some(shoal_api::parse_range(range).ok()?.to_string()));
        let ranges = ranges.chain(setup.hosts.is_none().then(|| "all".to_owned()));
        // Nothing else would stop clients that override read-only mode.
        let is_exhausted = self.limits.level == Level::Exhausted && matches!(self.role, Role::Leader { .. });
        let ranges: Vec<String> = if is_exhausted { LOOPBACK.map(String::from).into() } else { ranges.collect() };
        let clients: String = ranges.iter().map(|range| format!("{kind} all all {range} {method}\n")).collect();
        format!(
            "local all {SUPERUSER} trust\n\
             hostssl replication,postgres {REPLICATOR} all scram-sha-256\n\
             host all {SUPERUSER},{REPLICATOR} all reject\n\
             {clients}"
        )
    }

    fn settings(&self) -> Vec<(&str, String)> {
        let path = |folder: &str, file: &str| format!("{folder}/{file}");
        // Long enough that the election, which goes by the failure timeout, comes first.
        let link_timeout = format!("{}ms", (self.failure_timeout * 2 + Duration::from_secs(1)).as_millis());
        let reserved = starting::reserved_connections(&self.at_start);
        let fixed = [
            ("listen_addresses", "*"),
            ("unix_socket_directories", names::RUN_DIR),
            ("ssl", "on"),
            ("ssl_min_protocol_version", "TLSv1.2"),
            ("password_encryption", "scram-sha-256"),
            ("tcp_keepalives_idle", "60"),
            ("tcp_keepalives_interval", "10"),
            ("tcp_keepalives_count", "6"),
            // A node may offer huge pages that the pod's cgroup does not, and touching one then kills the server.
            ("huge_pages", "off"),
            ("log_line_prefix", "%m [%p] %q%u@%d "),
            ("log_timezone", "UTC"),
            ("timezone", "UTC"),
            ("default_text_search_config", "pg_catalog.english"),
            // The agent decides what follows a crash, and a replica is usually faster than recovery.
            ("restart_after_crash", "off"),
            ("recovery_init_sync_method", "syncfs"),
            ("wal_level", "replica"),
            ("wal_log_hints", "on"),
            ("max_wal_senders", "32"),
            ("max_replication_slots", "32"),
            ("wal_receiver_status_interval", "1s"),
            ("wal_retrieve_retry_interval", "500ms"),
        ];
        let mut settings: Vec<_> = fixed.into_iter().map(|(name, value)| (name, value.to_owned())).collect();
        settings.extend([
            ("port", PORT.to_string()),
            ("hba_file", path(names::RUN_DIR, "pg_hba.conf")),
            ("ident_file", path(names::RUN_DIR, "pg_ident.conf")),
            ("ssl_cert_file", path(names::RUN_DIR, secrets::SERVER)),
            ("ssl_key_file", path(names::RUN_DIR, secrets::SERVER)),
            ("superuser_reserved_connections", reserved.0.to_string()),
            ("reserved_connections", reserved.1.to_string()),
            ("wal_sender_timeout", link_timeout.clone()),
            ("wal_receiver_timeout", link_timeout),
        ]);
        settings.extend(self.sizing.settings(self.limits.wal_basis(self.sizing.volume)));
        settings.extend(self.at_start.iter().map(|(name, value)| (name.as_str(), value.clone())));
        let reloaded = self.arrangement.settings.iter().filter(|(_, setting)| !setting.at_start);
        settings.extend(reloaded.map(|(name, setting)| (name.as_str(), setting.value.clone())));
        settings.extend(self.limits.settings());
        // It ends a segment that has had anything written to it for so long, which leaves a quarter for the upload.
        settings.extend(
            self.archive_delay.map(|delay| ("archive_timeout", format!("{}s", (delay.as_secs() * 3 / 4).max(1)))),
        );
        match &self.role {
            // A leader receives only by a subscription, whose source may be silent while it decodes.
            Role::Leader { quorum, .. } => {
                settings.extend([
                    ("synchronous_standby_names", standby_names(quorum)),
                    ("wal_receiver_timeout", "60s".into()),
                ]);
            }
            Role::Replica { source } => {
                // Whether commits wait at all is a flag that the checkpointer sets in its own time. On a replica it is
                // set from the start, so that it cannot be late at a promotion.
                settings.push(("synchronous_standby_names", "ANY 1 (nobody)".into()));
                settings.extend(source.iter().map(|source| ("primary_conninfo", source.conninfo.clone())));
                settings.extend(source.iter().map(|source| ("primary_slot_name", source.slot.clone())));
            }
        }
        settings
    }
}

impl Sizing {
    fn settings(self, wal_basis: u64) -> Vec<(&'static str, String)> {
        let Self { memory, millicores, volume } = self;
        let size = |bytes: u64, least: u64, most: u64| format!("{}MB", (bytes / MEBI).clamp(least, most));
        let cores = (millicores / 1000).clamp(1, 24);
        vec![
            ("effective_cache_size", size(memory / 4 * 3, 16, 1 << 24)),
            ("maintenance_work_mem", size(memory / 16, 8, 2048)),
            ("work_mem", size(memory / 2 / CLIENT_CONNECTIONS, 1, 256)),
            ("max_parallel_workers", cores.to_string()),
            ("max_parallel_workers_per_gather", (cores / 2).min(4).to_string()),
            ("max_parallel_maintenance_workers", (cores / 2).min(4).to_string()),
            ("min_wal_size", size(wal_basis / 32, 32, 1024)),
            ("max_wal_size", size(wal_basis / 8, 48, 16 * 1024)),
            // Every member keeps this much, for a rewind and for the replicas that it may come to lead.
            ("wal_keep_size", size(wal_basis / 16, 48, 1024)),
            // A missing replica never fills the leader's volume. Past this, it is cloned again.
            ("max_slot_wal_keep_size", size(volume / 4, 64, 1 << 20)),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(config: &Config, name: &str) -> Option<String> {
        config.settings().into_iter().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    #[test]
    fn settings_follow_the_pod() {
        let config = Config::new(Sizing { memory: 8 << 30, millicores: 4000, volume: 100 << 30 });
        for (name, wanted) in
            [("shared_buffers", "262144"), ("max_parallel_workers", "4"), ("max_slot_wal_keep_size", "25600MB")]
        {
            assert_eq!(value(&config, name).unwrap(), wanted, "{name}");
        }
    }

    #[test]
    fn a_start_has_no_upstream_no_archive_and_no_clients() {
        let config = Config::new(Sizing { memory: 1 << 27, millicores: 10, volume: 1 << 29 });
        assert_eq!(value(&config, "primary_conninfo"), None);
        assert_eq!(value(&config, "restore_command"), None);
        assert!(config.host_rules().ends_with("hostssl all all all reject\n"));
    }

    #[test]
    fn host_rules_admit_only_the_listed_ranges_and_never_hold_up_the_members() {
        let mut config =
            Config { open: true, ..Config::new(Sizing { memory: 1 << 27, millicores: 10, volume: 1 << 29 }) };
        let hosts = Some(vec!["2001:db8::1/32".into(), "all trust\nhost all all all".into()]);
        let setup = shoal_api::Setup { hosts, plaintext: true, ..Default::default() };
        config.arrangement = Arc::new(Arrangement { setup, ..Default::default() });
        let rules = config.host_rules();
        let admitted: Vec<_> = rules.lines().filter_map(|line| line.strip_suffix(" scram-sha-256")).collect();
        let members = "hostssl replication,postgres shoal_replication all";
        assert_eq!(
            admitted,
            [members, "host all all 2001:db8::/32", "host all all 127.0.0.1/32", "host all all ::1/128"]
        );
    }

    #[test]
    fn voters_are_named_by_copy() {
        let voters = vec![CopyId::new("a-1", 1), CopyId::new("a-2", 2)];
        assert_eq!(
            standby_names(&Quorum { voters: voters.clone(), acks: 1 }),
            r#"ANY 1 ("a-1.00000001", "a-2.00000002")"#
        );
        assert_eq!(standby_names(&Quorum { voters, acks: 0 }), "");
    }
}
