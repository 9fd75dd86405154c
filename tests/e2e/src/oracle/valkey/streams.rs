//! Changes to streams: entries, consumer groups, and entries that are pending for a consumer.

use rand::RngExt;

use super::values::Script;

/// Adds entries, and returns their IDs.
fn add_entries(script: &mut Script, key: &[u8]) -> Vec<String> {
    let (time, count) = (script.serial(), script.count().min(130));
    let ids = Vec::from_iter((0..count).map(|sequence| format!("{time}-{sequence}")));
    for id in &ids {
        // Entries with the same fields as the first are stored differently.
        let fields = if script.chance(70) { vec![b"field".to_vec(), script.element()] } else { script.elements(4) };
        script.on("XADD", key, (id, fields));
    }
    ids
}

/// Makes a group that has been delivered these entries, and returns its name.
fn deliver(script: &mut Script, key: &[u8], ids: &[String]) -> String {
    let (group, reads_all) = (format!("group{}", script.serial()), script.chance(30));
    let start =
        if reads_all { "0".into() } else { format!("{}-0", ids[0].trim_end_matches("-0").parse().unwrap_or(1) - 1) };
    script.on("XGROUP CREATE", key, (&group, start));
    // A server does not replicate a consumer that a command made in passing and gave no entry to.
    for consumer in [&b"first"[..], b"\xff second", b"claimant", b"heir"] {
        script.on("XGROUP CREATECONSUMER", key, (&group, consumer));
    }
    for consumer in [&b"first"[..], b"\xff second"] {
        let (count, no_ack) = (ids.len().div_ceil(3), script.chance(15).then_some("NOACK"));
        script.add("XREADGROUP GROUP").arg((&group, consumer, "COUNT", count, no_ack, "STREAMS", key, ">"));
    }
    group
}

pub(super) fn change(script: &mut Script, key: &[u8]) {
    if script.chance(10) {
        let group = format!("empty{}", script.serial());
        script.on("XGROUP CREATE", key, (group, "$", "MKSTREAM"));
        return;
    }
    let ids = add_entries(script, key);
    let group = deliver(script, key, &ids);
    for _ in 0..3 {
        let id = &ids[script.random.random_range(0..ids.len())];
        match script.random.random_range(0..10) {
            0 => script.on("XACK", key, (&group, id)),
            1 => script.on("XDEL", key, id),
            2 => script.on("XCLAIM", key, (&group, "claimant", 0, id, "RETRYCOUNT", 7, "FORCE")),
            3 => script.on("XAUTOCLAIM", key, (&group, "heir", 0, "0", "COUNT", 2)),
            4 => script.on("XTRIM", key, ("MINID", id)),
            5 => script.on("XGROUP CREATECONSUMER", key, (&group, "idle")),
            6 => script.on("XGROUP DELCONSUMER", key, (&group, "first")),
            7 => script.on("XGROUP SETID", key, (&group, id)),
            8 => script.on("XTRIM", key, ("MAXLEN", 0)),
            _ => script.on("XSETID", key, format!("{}-999", ids[0].trim_end_matches("-0"))),
        };
    }
}

/// What only Redis has: entries that a consumer has given back, deletion with references, and idempotent producers.
pub(super) fn change_in_redis(script: &mut Script, key: &[u8]) {
    let ids = add_entries(script, key);
    let (group, id) = (deliver(script, key, &ids), ("IDS", 1, &ids[0]));
    let (how, references) = (script.pick(&["SILENT", "FAIL", "FATAL"]), script.pick(&["KEEPREF", "DELREF", "ACKED"]));
    match script.random.random_range(0..4) {
        0 => script.on("XDELEX", key, (references, id)),
        1 => script.on("XACKDEL", key, (&group, references, id)),
        _ => script.on("XNACK", key, (&group, how, id)),
    };
    // The server picks these IDs, so they go to a stream of their own.
    let (produced, message) = (script.key("produced"), script.serial());
    script.on("XADD", &produced, ("*", "field", "value"));
    script.on("XCFGSET", &produced, ("IDMP-DURATION", 86_400, "IDMP-MAXSIZE", 50));
    script.on("XADD", &produced, ("IDMP", "producer", message, "*", "field", "value"));
}
