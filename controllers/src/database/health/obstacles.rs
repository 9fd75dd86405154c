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
    let of_leader = roster.named_leader().and_then(|leader| leader.obstacle());
    let among_members = || roster.seats.iter().filter_map(Seat::obstacle).find(is_of_disk);
    let Some(obstacle) = of_leader.or_else(|| outage.as_ref().and_then(|_| among_members())) else {
        return outage.map(|outage| out_of_memory(roster).unwrap_or(outage));
    };
    let Note { reason, message } = describe(roster, obstacle);
    let way_out = match obstacle {
        Obstacle::DiskFrozen => "Writes resume once the storage answers again".into(),
        Obstacle::Busy => "SCRIPT KILL or FUNCTION KILL ends a script that has not written yet".into(),
        Obstacle::MemoryFull => {
            "Reads and deletes still work. Raise the memory in spec.resources, or delete keys".into()
        }
        Obstacle::DiskFull | Obstacle::ReplicasFull if outage.is_some() => growth(roster),
        Obstacle::DiskFull | Obstacle::ReplicasFull => {
            format!("The database is read-only. {}. To free space, {}", growth(roster), roster.traits().freeing_space)
        }
    };
    Some(Note::new(&reason, format!("{message}. {way_out}")))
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
        Obstacle::DiskFull | Obstacle::ReplicasFull => Note::new(
            Cause::DiskFull.reason(),
            format!("disk full: only the reserve is left on {}", members(Obstacle::DiskFull)),
        ),
        Obstacle::Busy => {
            Note::new(Cause::Busy.reason(), format!("one command or script holds up {}", members(obstacle)))
        }
        Obstacle::MemoryFull => Note::new(Cause::MemoryFull.reason(), "memory full: the data has reached maxmemory"),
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
