//! What each engine promises, and so which losses fail a run.

use std::collections::BTreeSet;
use std::fmt;

use shoal_lab::Engine;
use shoal_testkit::Report;

#[derive(Clone, Copy)]
pub enum Guarantee {
    /// A write is acknowledged once enough members have it.
    Synchronous,
    /// The leader answers and shows a write before any replica has it.
    Asynchronous,
}

impl Guarantee {
    pub fn of(engine: Engine) -> Self {
        match engine {
            Engine::PostgreSQL | Engine::MongoDB => Self::Synchronous,
            Engine::Valkey | Engine::Redis => Self::Asynchronous,
        }
    }
}

impl fmt::Display for Guarantee {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the run fails if a database is not whole again, a refused write exists, ")?;
        formatter.write_str(match self {
            Self::Synchronous => "an acknowledged write is lost, or a row that was read vanishes.",
            Self::Asynchronous => {
                "or a write confirmed by WAIT is lost.\n\
                 Only such writes count as acknowledged. A crash may lose the unreplicated tail, so reads that vanish \
                 are only counted."
            }
        })
    }
}

/// Rows that share a fate.
pub struct Finding {
    what: &'static str,
    rows: Vec<i64>,
    is_judged: bool,
}

impl Finding {
    pub fn breaks_a_promise(&self) -> bool {
        self.is_judged && !self.rows.is_empty()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_judged {
            write!(formatter, "{}: {}", self.what, tally(&self.rows))
        } else {
            write!(formatter, "{} (only counted): {}", self.what, self.rows.len())
        }
    }
}

/// How many rows there are, and the first few.
pub fn tally(rows: &[i64]) -> String {
    let sample: String = rows.iter().take(20).map(|row| format!(" #{row}")).collect();
    format!("{}{sample}", rows.len())
}

/// `cut_short` were under way as an engine was killed.
pub fn judge(engine: Engine, writes: Report, vanished: Vec<i64>, cut_short: &BTreeSet<i64>) -> Vec<Finding> {
    let judged = |what, rows| Finding { what, rows, is_judged: true };
    let counted = |what, rows| Finding { what, rows, is_judged: false };
    let phantom = judged("refused writes that exist", writes.phantom);
    match engine {
        Engine::PostgreSQL => {
            // A backend whose postmaster dies stops waiting for the replicas, and its commit shows to a query that is still running.
            let (glimpsed, vanished) = vanished.iter().partition(|row| cut_short.contains(row));
            vec![
                counted("unanswered writes that were read as their postmaster died, and then lost", glimpsed),
                judged("lost writes", writes.lost),
                phantom,
                judged("reads that later vanished", vanished),
            ]
        }
        // No error of its driver is a sure refusal.
        Engine::MongoDB => vec![
            judged("lost writes that a majority had acknowledged", writes.lost),
            judged("majority reads that later vanished", vanished),
        ],
        Engine::Valkey | Engine::Redis => vec![
            judged("lost writes that WAIT had confirmed", writes.lost),
            phantom,
            counted("reads that later vanished", vanished),
        ],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Row 1 was cut short.
    fn fails(engine: Engine, lost: &[i64], vanished: &[i64]) -> bool {
        let (lost, longest_pause) = (lost.into(), Default::default());
        let writes = Report { acknowledged: 9, failed: 0, unknown: 0, longest_pause, lost, phantom: Vec::new() };
        judge(engine, writes, vanished.into(), &[1].into()).iter().any(Finding::breaks_a_promise)
    }

    #[test]
    fn each_engine_has_only_its_own_excuses() {
        assert_eq!(Engine::ALL.map(|engine| fails(engine, &[3], &[])), [true; 4]);
        assert_eq!(Engine::ALL.map(|engine| fails(engine, &[1], &[])), [true; 4]);
        assert_eq!(Engine::ALL.map(|engine| fails(engine, &[], &[3])), [true, false, false, true]);
        assert_eq!(Engine::ALL.map(|engine| fails(engine, &[], &[1])), [false, false, false, true]);
    }
}
