//! One seed's changes in one round. Every command is valid whatever earlier rounds and other seeds have done.

use rand::RngExt;
use redis::Cmd;
use shoal_lab::Engine;

use super::{streams, values::Script};

/// How many types [`large_key`] makes.
pub const LARGE_KINDS: usize = 5;
const CHANGES: usize = 40;
const DATABASES: [u8; 6] = [0, 0, 0, 1, 7, 15];

type Change = fn(&mut Script, &[u8]);

/// The kinds of value that both engines have, each with a change to one.
const COMMON: [(&str, Change); 10] = [
    ("string", string),
    ("counter", counter),
    ("bitmap", bitmap),
    ("hyperloglog", hyperloglog),
    ("list", list),
    ("set", set),
    ("zset", sorted_set),
    ("geo", geo),
    ("hash", hash),
    ("stream", streams::change),
];
const OF_REDIS: [(&str, Change); 3] = [("array", array), ("vectors", vector_set), ("stream", streams::change_in_redis)];

pub(super) fn round(engine: Engine, seed: u64, round: u32) -> Vec<Cmd> {
    let mut script = Script::new(seed, round);
    let kinds = Vec::from_iter(COMMON.into_iter().chain(OF_REDIS.into_iter().filter(|_| engine == Engine::Redis)));
    // Each kind comes at least once.
    for index in 0..CHANGES {
        let (kind, change) = kinds.get(index).copied().unwrap_or_else(|| script.pick(&kinds));
        let (database, key, is_transaction) = (script.pick(&DATABASES), script.key(kind), script.chance(15));
        script.add("SELECT").arg(database);
        if is_transaction {
            script.add("MULTI");
        }
        change(&mut script, &key);
        any_key(&mut script, kind, &key, database);
        if is_transaction {
            script.add("EXEC");
        }
    }
    functions(&mut script);
    databases(&mut script);
    script.commands
}

fn any_key(script: &mut Script, kind: &str, key: &[u8], database: u8) {
    let (expiry, other) = (script.expiry(), (database + 1) % 16);
    let (seed, serial) = (script.seed, script.serial());
    let copy = format!("{seed}:{kind}:{serial}");
    match script.random.random_range(0..24) {
        0..4 => script.on("PEXPIREAT", key, expiry),
        4 => script.on("EXPIRE", key, 86_400),
        5 => script.add("PERSIST").arg(key),
        6 => script.add("UNLINK").arg(key),
        7 => script.on("MOVE", key, other),
        // A module's value may not support COPY.
        8 if kind != "vectors" => script.on("COPY", key, (copy, "DB", other)),
        9 => script.add("EVAL").arg(RENAME).arg(2).arg(key).arg(copy),
        _ => return,
    };
}

const RENAME: &str = "if redis.call('exists', KEYS[1]) == 1 then redis.call('rename', KEYS[1], KEYS[2]) end";

fn string(script: &mut Script, key: &[u8]) {
    let (value, length, expiry) = (script.element(), script.pick(&[63, 64, 16_383, 16_384]), script.expiry());
    let long = script.bytes(length);
    match script.random.random_range(0..7) {
        0 => script.on("SET", key, long),
        1 => script.on("SET", key, (value, "PXAT", expiry)),
        2 => script.on("APPEND", key, value),
        3 => script.on("SETRANGE", key, (length, value)),
        4 => script.on("SET", b"", value),
        5 => script.on("SET", key, (value, "PX", 1)),
        _ => script.on("SET", key, (value, "KEEPTTL")),
    };
}

fn counter(script: &mut Script, key: &[u8]) {
    let start = script.integer() / 4;
    script.on("SET", key, start);
    if script.chance(50) {
        script.on("INCRBYFLOAT", key, "0.1")
    } else {
        script.on("DECRBY", key, 129)
    };
}

fn bitmap(script: &mut Script, key: &[u8]) {
    let (bit, number) = (script.random.random_range(0..80_000), script.integer());
    script.on("SETBIT", key, (bit, 1));
    script.on("BITFIELD", key, ("SET", "i64", bit / 2, number));
}

/// It turns from sparse to dense at a few thousand elements.
fn hyperloglog(script: &mut Script, key: &[u8]) {
    let count = script.count() * script.pick(&[1, 8]);
    let elements = script.elements(count);
    script.on("PFADD", key, elements);
}

fn some_elements(script: &mut Script) -> Vec<Vec<u8>> {
    let count = script.count();
    script.elements(count)
}

fn list(script: &mut Script, key: &[u8]) {
    let (elements, push) = (some_elements(script), script.pick(&["LPUSH", "RPUSH"]));
    let long = script.bytes(9000);
    script.on(push, key, &elements);
    match script.random.random_range(0..6) {
        0 => script.on("LSET", key, (-1, long)),
        1 => script.on("LINSERT", key, ("BEFORE", &elements[0], "inserted")),
        2 => script.on("LREM", key, (0, &elements[0])),
        3 => script.on("LTRIM", key, (1, -2)),
        _ => script.on("LMOVE", key, (key, "LEFT", "RIGHT")),
    };
}

fn set(script: &mut Script, key: &[u8]) {
    let members = some_elements(script);
    script.on("SADD", key, &members);
    if script.chance(30) {
        script.on("SPOP", key, members.len() / 2);
    }
}

fn sorted_set(script: &mut Script, key: &[u8]) {
    let scored = Vec::from_iter(some_elements(script).into_iter().map(|member| (script.score(), member)));
    script.on("ZADD", key, &scored);
    match script.random.random_range(0..4) {
        0 => script.on("ZINCRBY", key, ("0.1", &scored[0].1)),
        1 => script.on("ZPOPMIN", key, scored.len() / 2),
        _ => return,
    };
}

fn geo(script: &mut Script, key: &[u8]) {
    let place = (script.random.random_range(-180.0..180.0), script.random.random_range(-85.0..85.0), script.element());
    script.on("GEOADD", key, place as (f64, f64, Vec<u8>));
}

fn hash(script: &mut Script, key: &[u8]) {
    let fields = some_elements(script);
    let values = script.elements(fields.len());
    script.on("HSET", key, Vec::from_iter(fields.iter().zip(&values)));
    for field in fields.iter().take(script.pick(&[0, 1, 4, 200])) {
        let (expiry, named) = (script.expiry(), ("FIELDS", 1, field));
        match script.random.random_range(0..8) {
            0 => script.on("HSETEX", key, ("PX", 1, "FIELDS", 1, "fleeting", field)),
            1 => script.on("HPERSIST", key, named),
            2 => script.on("HSETEX", key, ("PXAT", expiry, named, "replaced")),
            3 => script.on("HDEL", key, field),
            4 => script.on("HEXPIRE", key, (86_400, named)),
            _ => script.on("HPEXPIREAT", key, (expiry, named)),
        };
    }
}

fn array(script: &mut Script, key: &[u8]) {
    let (values, index) = (some_elements(script), script.pick(&[0u64, 5, 4095, 4096, 1 << 20, 1 << 40]));
    match script.random.random_range(0..5) {
        0 => script.on("ARINSERT", key, values),
        1 => script.on("ARRING", key, (50, values)),
        _ => script.on("ARSET", key, (index, values)),
    };
    match script.random.random_range(0..5) {
        0 => script.on("ARDELRANGE", key, (index + 1, index + 3)),
        1 => script.on("ARSEEK", key, index),
        _ => return,
    };
}

fn vector_set(script: &mut Script, key: &[u8]) {
    // Every element of a set has the same quantisation, so that goes by the key.
    let quantisation = ["NOQUANT", "Q8", "BIN"][key.len() % 3];
    let members = Vec::from_iter((0..script.count().min(20)).map(|_| script.serial()));
    for member in &members {
        let (vector, has_attribute) = (script.random.random::<[f32; 4]>().map(|part| part - 0.5), script.chance(30));
        let attribute = has_attribute.then(|| ("SETATTR", format!(r#"{{"n":{member}}}"#)));
        script.on("VADD", key, ("VALUES", 4, &vector[..], member, quantisation, attribute));
    }
    if script.chance(30) {
        script.on("VREM", key, members[0]);
    }
}

fn functions(script: &mut Script) {
    let name = format!("seed{}_{}", script.seed, script.random.random_range(0..3));
    let (flags, padding) =
        (script.pick(&["", "'allow-oom'", "'allow-stale', 'no-cluster'"]), "é".repeat(script.count()));
    let code = format!(
        "#!lua name={name}\n-- {padding}\nredis.register_function{{function_name='{name}', description='of round {}', \
         flags={{{flags}}}, callback=function(keys) return redis.call('rpush', keys[1], redis.call('time')[2]) end}}",
        script.round
    );
    script.add("FUNCTION LOAD REPLACE").arg(code);
    let key = script.key("called");
    script.add("FCALL").arg(&name).arg(1).arg(key);
    if script.chance(20) {
        script.add("FUNCTION DELETE").arg(name);
    }
}

fn databases(script: &mut Script) {
    if script.chance(30) {
        let pair = (script.pick(&DATABASES), script.pick(&[1, 2, 3, 15]));
        script.add("SWAPDB").arg(pair);
    }
    if script.chance(10) {
        script.add("SELECT 3");
        script.add("FLUSHDB");
    }
}

/// A string, list, set, sorted set or hash of about three mebibytes, which an import copies in pieces.
pub fn large_key(seed: u64, expires_fields: bool) -> Vec<Cmd> {
    let (mut script, kind) = (Script::new(seed, 9), seed as usize % LARGE_KINDS);
    let key = format!("{seed}:large").into_bytes();
    script.add("SELECT 9");
    for _ in 0..30 {
        let elements = Vec::from_iter((0..100).map(|_| script.bytes(1000)));
        let scored = Vec::from_iter(elements.iter().map(|element| (script.score(), element)));
        match kind {
            0 => script.on("APPEND", &key, elements.concat()),
            1 => script.on("RPUSH", &key, &elements),
            2 => script.on("SADD", &key, &elements),
            3 => script.on("ZADD", &key, &scored),
            _ => script.on("HSET", &key, Vec::from_iter(elements.iter().zip(elements.iter().map(|field| &field[..9])))),
        };
        if kind == 4 && expires_fields {
            let expiry = script.expiry();
            script.on("HPEXPIREAT", &key, (expiry, "FIELDS", 10, &elements[..10]));
        }
    }
    let expiry = script.expiry();
    script.on("PEXPIREAT", &key, expiry);
    script.commands
}
