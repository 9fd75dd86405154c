//! What keeps a running engine from taking writes, such as a full disk, as the cause of an outage or of a risk.

use shoal_api::{Cause, Obstacle};

use crate::{
    roster::{Roster, Seat},
    runtime::Note,
};

/// Why the database takes no writes. An obstacle comes before the elections and missing replicas that follow from it.
pub(super) fn outage(roster: &Roster) -> Option<Note> {
    let outage = roster.outage();
    if roster.is_fenced() || roster.formation.spec.hibernate {
        return outage;
    }
    let of_leader = of_leader(roster).filter(|obstacle| *obstacle != Obstacle::ConnectionsFull);
    let among_members = || roster.seats.iter().filter_map(Seat::obstacle).find(is_of_disk);
    let Some(obstacle) = of_leader.or_else(|| outage.as_ref().and_then(|_| among_members())) else {
        return outage.map(|outage| out_of_memory(roster).unwrap_or(outage));
    };
    let Note { reason, message } = describe(roster, obstacle);
    let way_out = match obstacle {
        Obstacle::DiskFrozen => "Writes resume once the storage answers again".into(),
        Obstacle::DiskFull | Obstacle::ReplicasFull if outage.is_some() => growth(roster),
        Obstacle::DiskFull | Obstacle::ReplicasFull => {
            format!("The database is read-only. {}. To free space, {}", growth(roster), roster.traits().freeing_space)
        }
        _ => return Some(Note { reason, message }),
    };
    Some(Note::new(&reason, format!("{message}. {way_out}")))
}

fn of_leader(roster: &Roster) -> Option<Obstacle> {
    roster.named_leader()?.obstacle()
}

/// The leader refuses new clients, while those that are connected go on writing.
pub(super) fn of_new_clients(roster: &Roster) -> Option<Note> {
    of_leader(roster).filter(|obstacle| *obstacle == Obstacle::ConnectionsFull).map(|full| describe(roster, full))
}

fn out_of_memory(roster: &Roster) -> Option<Note> {
    let killed = Vec::from_iter(roster.seats.iter().filter(|seat| seat.is_out_of_memory()).map(Seat::name));
    let message = format!("{} ran out of memory; raise the memory in spec.resources", killed.join(", "));
    (!killed.is_empty()).then(|| Note::new(Cause::OutOfMemory.reason(), message))
}

/// A replica's full or frozen disk, while the database takes writes without it.
pub(super) fn of_replicas(roster: &Roster) -> Option<Note> {
    let obstacle = roster.seats.iter().filter_map(Seat::obstacle).find(is_of_disk)?;
    let Note { reason, message } = describe(roster, obstacle);
    let way_out = match obstacle {
        Obstacle::DiskFrozen => "Shoal replaces a replica that stays frozen past the Plan's replaceAfter".into(),
        _ => growth(roster),
    };
    Some(Note::new(&reason, format!("{message}. {way_out}")))
}

fn is_of_disk(obstacle: &Obstacle) -> bool {
    matches!(obstacle, Obstacle::DiskFull | Obstacle::DiskFrozen)
}

fn describe(roster: &Roster, obstacle: Obstacle) -> Note {
    let with = |wanted| {
        let seats = roster.seats.iter().filter(|seat| seat.obstacle() == Some(wanted));
        Some(Vec::from_iter(seats.map(Seat::name)).join(", ")).filter(|names| !names.is_empty())
    };
    // The leader hears of a full replica before the API server does.
    let members = |wanted| with(wanted).unwrap_or("the replicas".into());
    match obstacle {
        Obstacle::DiskFrozen => {
            Note::new(Cause::DiskFrozen.reason(), format!("disk frozen: no write completes on {}", members(obstacle)))
        }
        Obstacle::DiskSlow => Note::new(
            Cause::DiskSlow.reason(),
            format!("disk slow: commits wait, as a write on {} has not completed for 9 s", members(obstacle)),
        ),
        Obstacle::DiskFull | Obstacle::ReplicasFull => Note::new(
            Cause::DiskFull.reason(),
            format!("disk full: only the reserve is left on {}", members(Obstacle::DiskFull)),
        ),
        Obstacle::Busy => Note::new(
            Cause::Busy.reason(),
            format!(
                "slow commands or scripts hold up {}. SCRIPT KILL or FUNCTION KILL ends a script that has not written yet",
                members(obstacle)
            ),
        ),
        Obstacle::MemoryFull => Note::new(
            Cause::MemoryFull.reason(),
            "memory full: the data has reached maxmemory. Reads and deletes still work. Raise the memory in \
             spec.resources, or delete keys",
        ),
        Obstacle::Wraparound => Note::new(
            Cause::Wraparound.reason(),
            "PostgreSQL refuses writes to prevent transaction ID wraparound, until vacuum has frozen old rows. An old open \
             or prepared transaction keeps it from that",
        ),
        Obstacle::ConnectionsFull => Note::new(
            Cause::ConnectionsFull.reason(),
            "the leader has reached its connection limit and refuses new clients. Those that are connected can write",
        ),
    }
}

fn growth(roster: &Roster) -> String {
    let (size, most) = (roster.formation.spec.template.storage_size, roster.formation.spec.max_storage_size);
    match most {
        Some(most) if most > size => {
            format!(
                "Shoal grows the volumes up to {most} where the storage allows; to go faster, raise storage.size above {size}"
            )
        }
        Some(_) => format!("To grow the volumes, raise storage.maxSize above {size}"),
        None => format!("To grow the volumes, raise storage.size above {size}"),
    }
}
