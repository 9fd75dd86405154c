//! Checks that `Ready` means that a client can write, and that a database which is down names the true cause.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::Subject;
use crate::{items, text};

/// How long a writer may be refused or stalled before the status must say so.
const LONGEST_UNREPORTED: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(500);
/// What a database may say after any fault that takes a member away.
const LOST_MEMBERS: [&str; 6] =
    ["Electing", "Promoting", "LeaderDown", "LeaderSilent", "TooFewVoters", "WritesWaiting"];

/// The reasons that are true of the present fault.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Causes {
    #[default]
    LostMembers,
    /// The fault has a reason of its own, and then takes a member away.
    LostMembersOr(&'static str),
    Only(&'static str),
}

/// Runs until the status of a database is untrue.
pub(super) async fn watch(subject: &Subject) -> Result<Infallible> {
    loop {
        sleep(POLL).await;
        let (last, causes) = (subject.ledger.last_acknowledged().context("no write")?, subject.causes.get());
        if last.elapsed() < LONGEST_UNREPORTED {
            continue;
        }
        // While the API server is away, it tells no one anything.
        let Ok(Ok(status)) = timeout(POLL * 4, subject.db.status()).await else { continue };
        // A database that has just recovered is rightly Ready before its writer has reconnected.
        sleep(POLL * 6).await;
        if subject.ledger.last_acknowledged() == Some(last) && subject.causes.get() == causes {
            check(&status, causes)
                .with_context(|| format!("{} has taken no write for {:.0?}", subject.db.name, last.elapsed()))?;
            subject.checks.update(|count| count + 1);
        }
    }
}

fn check(status: &Value, causes: Causes) -> Result<()> {
    let ready = items(&status["conditions"]).iter().find(|condition| condition["type"] == "Ready");
    let ready = ready.context("it has no condition Ready")?;
    let (reason, message) = (text(&ready["reason"]), text(&ready["message"]));
    ensure!(ready["status"] == "False", "it is Ready, with the reason {reason}: {message}");
    let is_true = match causes {
        Causes::LostMembers => LOST_MEMBERS.contains(&&*reason),
        Causes::LostMembersOr(own) => own == reason || LOST_MEMBERS.contains(&&*reason),
        Causes::Only(own) => own == reason,
    };
    ensure!(is_true, "its reason {reason} is not the cause: {message}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_true_cause_passes() {
        use Causes::*;
        for (ready, reason, causes, passes) in [
            ("True", "Healthy", LostMembers, false),
            ("True", "Degraded", LostMembers, false),
            ("False", "TooFewVoters", LostMembers, true),
            ("False", "Updating", LostMembers, false),
            ("False", "OutOfMemory", LostMembers, false),
            ("False", "OutOfMemory", LostMembersOr("OutOfMemory"), true),
            ("False", "Electing", LostMembersOr("OutOfMemory"), true),
            ("False", "DiskFull", LostMembersOr("DiskFrozen"), false),
            ("False", "DiskFull", Only("DiskFull"), true),
            ("False", "TooFewVoters", Only("DiskFull"), false),
        ] {
            let status = json!({"conditions": [{"type": "Ready", "status": ready, "reason": reason}]});
            assert_eq!(check(&status, causes).is_ok(), passes, "{ready} {reason} {causes:?}");
        }
    }
}
