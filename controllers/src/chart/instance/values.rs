//! The values that a release should have.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use shoal_api::{ChartIdentity, ChartService};

use crate::{chart::Values, meta::digest};

const GLOBAL: &str = "global";
/// The smallest float that Go prints with an exponent.
const FIRST_WITH_EXPONENT: u64 = 1_000_000;

/// What a release should be made from.
#[derive(Clone, Debug)]
pub(super) struct Wanted {
    pub(super) chart: ChartIdentity,
    pub(super) values: Values,
    /// Stands for both.
    pub(super) digest: String,
    /// Also stands for what else makes a failure worth another try.
    pub(super) attempt: String,
    /// The paths of the tenant's values that lost to an override.
    pub(super) overridden: Vec<String>,
}

impl Wanted {
    pub(super) fn new(service: &ChartService, chart: &ChartIdentity, asked: Values, retry: Option<&str>) -> Self {
        let mut values = asked.clone();
        let mut fixed = Vec::new();
        globals(&service.spec.overrides, &mut fixed);
        fixed.into_iter().for_each(|global| withhold_globals(&mut values, global));
        impose(&mut values, &service.spec.overrides);
        let overridden = differences(&asked, &values, |asked| asked.is_some());
        let mut sorted = json!([chart.digest, values]);
        sorted.sort_all_objects();
        let of_release = digest(sorted.to_string());
        let attempt = digest(json!([of_release, service.spec, retry]).to_string());
        Self { chart: chart.clone(), values, digest: of_release, attempt, overridden }
    }

    pub(super) fn as_yaml(&self) -> String {
        to_yaml(&json!(self.values))
    }

    /// Helm reads every number in a values file as a float, which a template prints as `2.68435456e+08` from a million up.
    /// Only `--set` gives it an integer, so these flags repeat such values.
    pub(super) fn integer_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        self.values.iter().for_each(|(key, value)| find_integers(&escape_key(key), value, &mut flags));
        flags
    }
}

fn find_integers(path: &str, value: &Value, flags: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| find_integers(&format!("{path}.{}", escape_key(key)), field, flags));
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| find_integers(&format!("{path}[{index}]"), item, flags));
        }
        _ => {
            let large = value.as_i64().filter(|integer| integer.unsigned_abs() >= FIRST_WITH_EXPONENT);
            flags.extend(large.map(|integer| format!("--set={path}={integer}")));
        }
    }
}

/// Keeps `--set` from reading any part of a key as its own syntax.
fn escape_key(key: &str) -> String {
    key.chars().flat_map(|next| (!next.is_alphanumeric()).then_some('\\').into_iter().chain([next])).collect()
}

/// JSON, with those characters escaped that YAML would refuse or take for the end of a line.
pub(super) fn to_yaml(value: &Value) -> String {
    let escape = |character| match character {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(character))
        }
        plain => String::from(plain),
    };
    value.to_string().chars().map(escape).collect()
}

/// Every map of that name, at any depth.
fn globals<'a>(values: &'a Values, found: &mut Vec<&'a Values>) {
    found.extend(values.get(GLOBAL).and_then(Value::as_object));
    values.values().filter_map(Value::as_object).for_each(|inner| globals(inner, found));
}

/// Helm merges the globals of a chart and its subcharts, and skips those whose shapes differ. So a tenant's global at one
/// depth could beat an override at another.
fn withhold_globals(values: &mut Values, fixed: &Values) {
    withhold(values, GLOBAL, Some(fixed));
    values.values_mut().filter_map(Value::as_object_mut).for_each(|inner| withhold_globals(inner, fixed));
}

/// Removes what `values` has under `key`, but for the fields of a map that `fixed` leaves open.
fn withhold(values: &mut Values, key: &str, fixed: Option<&Values>) {
    match (values.get_mut(key), fixed.filter(|fields| !fields.is_empty())) {
        (Some(Value::Object(inner)), Some(fields)) => {
            fields.iter().for_each(|(key, field)| withhold(inner, key, field.as_object()));
        }
        _ => drop(values.remove(key)),
    }
}

/// Lays `over` on `values`, field by field. An empty map stands for "nothing here", so it replaces what is below.
pub fn impose(values: &mut Values, over: &Values) {
    for (key, upper) in over {
        match (values.get_mut(key), upper) {
            (Some(Value::Object(lower)), Value::Object(upper)) if !upper.is_empty() => impose(lower, upper),
            _ => drop(values.insert(key.clone(), upper.clone())),
        }
    }
}

/// Values that hold one value, at a path such as `database.secret`.
pub fn at_path(path: &str, value: Value) -> Values {
    match path.split_once('.') {
        Some((first, rest)) => Values::from_iter([(first.to_owned(), at_path(rest, value).into())]),
        None => Values::from_iter([(path.to_owned(), value)]),
    }
}

/// The paths at which two sets of values differ, of those whose value on the left `counts`.
pub(super) fn differences(left: &Values, right: &Values, counts: fn(Option<&Value>) -> bool) -> Vec<String> {
    let keys: BTreeSet<&String> = left.keys().chain(right.keys()).collect();
    let under = |key: &String| match (left.get(key), right.get(key)) {
        (Some(Value::Object(left)), Some(Value::Object(right))) => {
            differences(left, right, counts).into_iter().map(|path| format!("{key}.{path}")).collect()
        }
        (left, right) => Vec::from_iter((left != right && counts(left)).then(|| key.clone())),
    };
    keys.into_iter().flat_map(under).collect()
}
