//! Sizes, processor shares, durations, versions and counts, read as people type them.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

/// YAML gives a number where the quotes were left out: read both as text.
fn text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(from)? {
        Value::String(text) => text,
        other => other.to_string(),
    })
}

/// Stores a type as its `Display` form, and reads it with `FromStr`.
macro_rules! stored_as_text {
    ($name:ident, $schema:tt) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                text(from)?.parse().map_err(D::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

/// An amount of memory or disk. `Gi` and `GiB` are powers of two; `G` and `GB` are powers of ten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl Bytes {
    /// So many mebibytes.
    pub const fn mebi(count: u64) -> Self {
        Self(count << 20)
    }

    /// Reads a quantity from one of Kubernetes' own objects, and rounds it up. There `m` means thousandths and not
    /// megabytes: the API server stores `1.2Gi` as `1288490188800m`.
    pub fn from_quantity(quantity: &str) -> Result<Self, parse_size::Error> {
        match quantity.strip_suffix('m') {
            Some(thousandths) => thousandths.parse().map(|Self(count)| Self(count.div_ceil(1000))),
            None => quantity.parse(),
        }
    }
}

impl FromStr for Bytes {
    type Err = parse_size::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_size::parse_size(text).map(Self)
    }
}

/// Prints a Kubernetes quantity, in the largest unit that loses nothing.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(u64, &str); 6] = [
            (1 << 40, "Ti"),
            (1_000_000_000_000, "T"),
            (1 << 30, "Gi"),
            (1_000_000_000, "G"),
            (1 << 20, "Mi"),
            (1_000_000, "M"),
        ];
        match UNITS.iter().find(|(unit, _)| self.0 >= *unit && self.0.is_multiple_of(*unit)) {
            Some((unit, suffix)) => write!(f, "{}{suffix}", self.0 / unit),
            None => write!(f, "{}", self.0),
        }
    }
}

stored_as_text!(Bytes, {
    "x-kubernetes-int-or-string": true,
    "maxLength": 20,
    "x-kubernetes-validations": [{
        "rule": r"type(self) == int ? self >= 0 : self.matches(r'(?i)^(\d{1,7}(\.\d+)? ?[kmgt]i?b?|\d{1,19})$')",
        "message": "must be a size such as 512Mi or 10Gi",
    }],
});

/// A share of processors, in thousandths of a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cpu(pub u32);

impl FromStr for Cpu {
    type Err = std::num::ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, scale) = text.strip_suffix('m').map_or((text, 1000.0), |number| (number, 1.0));
        Ok(Self((number.parse::<f64>()? * scale).round() as u32))
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_multiple_of(1000) { write!(f, "{}", self.0 / 1000) } else { write!(f, "{}m", self.0) }
    }
}

// `cpu: 0.5` is neither an integer nor a string, so the schema names no type and refuses the others one by one.
stored_as_text!(Cpu, {
    "x-kubernetes-preserve-unknown-fields": true,
    "pattern": r"^([0-9]{1,7}m|[0-9]{1,4}|[0-9]{0,4}\.[0-9]{1,3})$",
    "minimum": 0,
    "maximum": 9999,
    "allOf": [
        {"not": {"enum": [true, false]}},
        {"minItems": 1, "maxItems": 0, "minProperties": 1, "maxProperties": 0},
    ],
});

/// A length of time, such as `2s`, `1h30m` or `30d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    /// So many seconds.
    pub const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }

    /// When it ends, unless that is beyond every calendar.
    pub fn after(self, start: crate::Time) -> Option<crate::Time> {
        start.checked_add_signed(chrono::TimeDelta::from_std(self.0).ok()?)
    }
}

impl FromStr for Span {
    type Err = humantime::DurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        humantime::parse_duration(&text.to_lowercase()).map(Self)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(u128, &str); 4] = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
        let millis = self.0.as_millis();
        // The schema admits four digits before any unit that is longer than a second.
        let is_admitted = |unit: u128| millis >= unit && (unit == 1000 || millis / unit <= 9999);
        let whole = UNITS.into_iter().find(|(unit, _)| is_admitted(*unit) && millis.is_multiple_of(*unit));
        match whole {
            Some((unit, suffix)) => write!(f, "{}{suffix}", millis / unit),
            None if millis < 60_000 => write!(f, "{millis}ms"),
            None => write!(f, "{}s{}ms", millis / 1000, millis % 1000),
        }
    }
}

stored_as_text!(Span, {
    "type": "string",
    "maxLength": 32,
    "x-kubernetes-validations": [{
        "rule": r"self.matches(r'(?i)^(\d{1,4}(\.\d)? ?(s|sec|m|min|h|d) ?|\d{1,12} ?(ms|s) ?)+$')",
        "message": "must be a length of time with its unit, such as 2s, 10m, 1h30m or 14d",
    }],
});

/// An engine's version, or the start of one: `17`, `17.10`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(String);

impl Version {
    /// Whether `full` is this version or one within it: `17` covers `17.10`, and `17.1` does not.
    pub fn covers(&self, full: &Version) -> bool {
        full.0.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// The numbers between the dots.
    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.0.split('.').map_while(|part| part.parse().ok())
    }
}

impl FromStr for Version {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

// An unquoted 17.10 reaches the API server as 17.1. It is neither an integer nor a string, and is refused.
stored_as_text!(Version, {
    "x-kubernetes-int-or-string": true,
    "maxLength": 16,
    "x-kubernetes-validations": [{
        "rule": r"type(self) == int ? self > 0 : self.matches(r'^\d{1,4}(\.\d{1,4}){0,2}$')",
        "message": "must be a version such as \"17\" or \"17.10\"",
    }],
});

/// The most databases that a Migration or a Rollout works on at once.
pub const MAX_CONCURRENT: usize = 100;

/// How many at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count(pub u8);

impl FromStr for Count {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

stored_as_text!(Count, {
    "x-kubernetes-int-or-string": true,
    "maxLength": 3,
    "x-kubernetes-validations": [{
        "rule": r"type(self) == int ? self > 0 && self <= 100 : self.matches(r'^(100|[1-9]\d?)$')",
        "message": "must be a number from 1 to 100",
    }],
});

/// So many of a whole: `3` or `25%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    /// A number.
    Number(u32),
    /// A percentage.
    Percent(u8),
}

impl Share {
    /// Rounded up, and no more than the whole.
    pub fn of(self, whole: u32) -> u32 {
        match self {
            Self::Number(number) => number,
            Self::Percent(percent) => whole.saturating_mul(percent.into()).div_ceil(100),
        }
        .min(whole)
    }
}

impl FromStr for Share {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_suffix('%') {
            Some(percent) => percent.trim().parse().map(Self::Percent),
            None => text.parse().map(Self::Number),
        }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

// No rule with a message: Kubernetes 1.31 reckons its cost without `maxLength`, and refuses a list of these.
stored_as_text!(Share, {
    "x-kubernetes-int-or-string": true,
    "maxLength": 8,
    "pattern": r"^([1-9][0-9]{0,5}|(100|[1-9][0-9]?) ?%)$",
    "minimum": 1,
    "maximum": 999_999,
});

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn sizes_read_as_people_type_them() {
        for typed in [json!("2Gi"), json!("2gi"), json!("2GiB"), json!("2 GiB"), json!("2048Mi"), json!(2147483648u64)]
        {
            assert_eq!(from_value::<Bytes>(typed.clone()).unwrap().to_string(), "2Gi", "{typed}");
        }
        assert_eq!(from_value::<Bytes>(json!("1.5Gi")).unwrap().to_string(), "1536Mi");
        assert_eq!(from_value::<Bytes>(json!("2GB")).unwrap().to_string(), "2G");
    }

    #[test]
    fn a_quantity_of_kubernetes_may_be_in_thousandths() {
        for (stored, bytes) in [("1288490188800m", 1_288_490_189), ("1m", 1), ("2M", 2_000_000), ("2Gi", 2 << 30)] {
            assert_eq!(Bytes::from_quantity(stored), Ok(Bytes(bytes)), "{stored}");
        }
    }

    #[test]
    fn processors_read_with_or_without_quotes() {
        for typed in [json!(0.5), json!("0.5"), json!(".5"), json!("500m")] {
            assert_eq!(from_value::<Cpu>(typed.clone()).unwrap(), Cpu(500), "{typed}");
        }
        assert_eq!(from_value::<Cpu>(json!(2)).unwrap().to_string(), "2");
    }

    #[test]
    fn a_share_is_rounded_up_and_read_with_or_without_quotes() {
        for (typed, of_six) in [(json!(2), 2), (json!("2"), 2), (json!("25%"), 2), (json!("1 %"), 1), (json!(9), 6)] {
            assert_eq!(from_value::<Share>(typed.clone()).unwrap().of(6), of_six, "{typed}");
        }
    }

    #[test]
    fn a_capital_m_is_minutes() {
        assert_eq!("10M".parse::<Span>().unwrap(), Span::seconds(600));
        assert_eq!("1h30m".parse::<Span>().unwrap().to_string(), "90m");
    }

    #[test]
    fn a_span_is_stored_in_a_form_that_its_schema_admits() {
        for (typed, stored) in
            [("6d22h39m", "9999m"), ("6d22h40m", "600000s"), ("730d12h", "63115200s"), ("730d", "730d")]
        {
            assert_eq!(typed.parse::<Span>().unwrap().to_string(), stored);
        }
    }

    #[test]
    fn a_very_long_span_is_stored_without_loss() {
        let span: Span = "20000000000s1ms".parse().unwrap();
        assert_eq!(span.to_string().parse::<Span>().unwrap(), span);
    }

    #[test]
    fn a_version_covers_whole_numbers_only() {
        let version = |text: &str| text.parse::<Version>().unwrap();
        assert!(from_value::<Version>(json!(17)).unwrap().covers(&version("17.10")));
        assert!(version("17.10").covers(&version("17.10")));
        assert!(!version("17.1").covers(&version("17.10")));
        assert!(!version("1").covers(&version("17.10")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_the_schema_admits_is_read_and_stored_without_loss(
            size in "[0-9]{1,7}(\\.[0-9]{1,4})? ?[kmgtKMGT][iI]?[bB]?|[0-9]{1,19}",
            cpu in "[0-9]{1,7}m|[0-9]{1,4}|[0-9]{0,4}\\.[0-9]{1,3}",
            span in "([0-9]{1,4}(\\.[0-9])? ?(s|sec|m|min|h|d|M|H) ?|[0-9]{1,12} ?(ms|s) ?){1,3}",
        ) {
            let size: Bytes = size.parse().unwrap();
            prop_assert_eq!(size.to_string().parse::<Bytes>().unwrap(), size);
            let cpu: Cpu = cpu.parse().unwrap();
            prop_assert_eq!(cpu.to_string().parse::<Cpu>().unwrap(), cpu);
            let span: Span = span.parse().unwrap();
            prop_assert_eq!(span.to_string().parse::<Span>().unwrap(), span);
        }
    }
}
