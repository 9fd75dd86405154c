//! Random keys, elements and scores, and the script of commands that they go into.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use redis::{Cmd, ToRedisArgs};

/// The first moment of the year 2100, in milliseconds. Expiries lie after it, so none falls during a test.
const FAR_OFF: u64 = 4_102_444_800_000;

pub(super) struct Script {
    pub(super) random: StdRng,
    pub(super) seed: u64,
    pub(super) round: u32,
    serial: u64,
    pub(super) commands: Vec<Cmd>,
}

impl Script {
    pub(super) fn new(seed: u64, round: u32) -> Self {
        let random = StdRng::seed_from_u64(seed << 8 | u64::from(round));
        Self { random, seed, round, serial: u64::from(round + 1) * 1_000_000, commands: Vec::new() }
    }

    /// Adds a command, whose words are parted by spaces, and returns it for further arguments.
    pub(super) fn add(&mut self, words: &str) -> &mut Cmd {
        let command = self.commands.push_mut(Cmd::new());
        command.arg(Vec::from_iter(words.split(' ')))
    }

    /// Adds a command on a key.
    pub(super) fn on(&mut self, words: &str, key: &[u8], arguments: impl ToRedisArgs) -> &mut Cmd {
        self.add(words).arg(key).arg(arguments)
    }

    /// A number above all earlier ones of this seed.
    pub(super) fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(super) fn chance(&mut self, percent: u32) -> bool {
        self.random.random_ratio(percent, 100)
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).expect("a choice")
    }

    /// One of a few keys for values of this kind, so that later commands meet what earlier ones left.
    pub(super) fn key(&mut self, kind: &str) -> Vec<u8> {
        let suffix =
            self.pick(&[&b""[..], b":2", b" with\r\nbreaks", b"\0\xff\xfe", "{ключ}*?[".as_bytes(), &[b'k'; 300]]);
        [format!("{}:{kind}", self.seed).as_bytes(), suffix].concat()
    }

    /// How many elements to add: on either side of each limit at which a server changes a value's encoding.
    pub(super) fn count(&mut self) -> usize {
        self.pick(&[1, 1, 2, 3, 7, 7, 20, 127, 129, 513])
    }

    pub(super) fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.random.fill(&mut bytes[..]);
        bytes
    }

    /// On either side of each width that a server stores integers in.
    pub(super) fn integer(&mut self) -> i64 {
        let edge = 1i64 << self.pick(&[0, 7, 12, 15, 23, 31, 62]);
        let near = (edge + self.random.random_range(-40..40)) * self.pick(&[1, -1]);
        if self.chance(3) { self.pick(&[i64::MIN, i64::MAX]) } else { near }
    }

    pub(super) fn element(&mut self) -> Vec<u8> {
        match self.random.random_range(0..20) {
            0..5 => self.integer().to_string().into(),
            5 => self.pick(&["", "007", "-0", "+1", "1.0", " 1", "9223372036854775808", "*1\r\n$4\r\nEXEC\r\n"]).into(),
            6 => "compressible ".repeat(self.pick(&[2, 5, 40])).into(),
            7 => {
                let length = self.pick(&[44, 45, 63, 64, 65]);
                self.bytes(length)
            }
            _ => self.bytes(6),
        }
    }

    /// Elements that are all integers, all short, or of any kind.
    pub(super) fn elements(&mut self, count: usize) -> Vec<Vec<u8>> {
        let style = self.random.random_range(0..3);
        let mut one = || match style {
            0 => self.integer().to_string().into(),
            1 => self.bytes(4),
            _ => self.element(),
        };
        (0..count).map(|_| one()).collect()
    }

    pub(super) fn score(&mut self) -> String {
        match self.random.random_range(0..6) {
            0 => {
                self.pick(&["inf", "-inf", "0", "0.1", "1.7976931348623157e308", "2.3e-308", "9007199254740993"]).into()
            }
            1 => self.integer().to_string(),
            _ => format!("{:e}", (self.random.random::<f64>() - 0.5) * 10f64.powi(self.random.random_range(-30..30))),
        }
    }

    /// A time in milliseconds that no test lives to see.
    pub(super) fn expiry(&mut self) -> u64 {
        FAR_OFF + self.random.random_range(0..1 << 40)
    }
}
