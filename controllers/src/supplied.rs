//! Secrets that tenants supply. They lack Shoal's label and so are not cached: they are read every few seconds.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use shoal_api::{Conditioned, Time, names::keys};

use crate::runtime::{Actions, Answers, Errand, Note, Outside, Verdict};

/// How soon a change is noticed.
pub(crate) const PERIOD: Duration = Duration::from_secs(10);
/// How soon one that is missing is looked for again.
pub(crate) const SOON: Duration = Duration::from_secs(2);
const PASSWORD_LIMIT: usize = 1000;

/// The keys of a Secret that hold text.
pub(crate) type Texts = BTreeMap<String, String>;

#[derive(Debug)]
pub(crate) struct Read {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Errand for Read {
    /// `None` if it does not exist.
    type Output = Option<Texts>;
    const DEADLINE: Duration = crate::runtime::CALL_DEADLINE;
    const READ_ONLY: bool = true;

    fn lane(&self) -> &str {
        &self.namespace
    }

    fn lasts(&self, found: &Self::Output) -> Duration {
        if found.is_some() { PERIOD } else { SOON }
    }

    async fn run(self, outside: Outside) -> Result<Self::Output> {
        let found = Api::<Secret>::namespaced(outside.client, &self.namespace).get_opt(&self.name).await;
        if let Err(error) = &found {
            tracing::warn!(namespace = self.namespace, secret = self.name, %error, "a Secret cannot be read");
        }
        let found = found.with_context(|| format!("cannot read Secret {}", self.name))?;
        let text = |(key, bytes): (String, k8s_openapi::ByteString)| Some((key, String::from_utf8(bytes.0).ok()?));
        Ok(found.map(|secret| secret.data.into_iter().flatten().filter_map(text).collect()))
    }
}

/// The keys of the Secret that `field` names, or what to say without them. `None` while there is no answer.
pub(crate) fn read<'a, P: Conditioned>(
    field: &str,
    errand: Read,
    answers: &'a Answers,
    now: Time,
    actions: &mut Actions<P>,
) -> Option<Result<&'a Texts, Verdict>> {
    let missing =
        Note::new("SecretMissing", format!("{field} names Secret {}, which is not in this namespace", errand.name));
    Some(actions.ask(answers, errand, now)?.ok()?.as_ref().ok_or(Verdict::Stalled(missing)))
}

/// The password in a Secret, without the line end that `echo` and editors leave.
pub(crate) fn password<'a, P: Conditioned>(
    errand: Read,
    answers: &'a Answers,
    now: Time,
    actions: &mut Actions<P>,
) -> Option<Result<&'a str, Verdict>> {
    let message =
        format!("Secret {} needs a key password, with one line of 1 to {PASSWORD_LIMIT} bytes of text", errand.name);
    Some(read("passwordSecretRef", errand, answers, now, actions)?.and_then(|texts| {
        let text = texts.get(keys::PASSWORD).map_or("", |text| text.trim_end_matches(['\r', '\n']));
        let is_sound = (1..=PASSWORD_LIMIT).contains(&text.len()) && !text.contains(char::is_control);
        is_sound.then_some(text).ok_or(Verdict::stalled("InvalidPassword", message))
    }))
}

/// A new password, of 190 bits.
pub(crate) fn generate() -> String {
    rand::distr::SampleString::sample_string(&rand::distr::Alphanumeric, &mut rand::rng(), 32)
}
