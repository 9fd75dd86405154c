//! Gives the imported database the source's order of text, or says why it cannot have it.
//!
//! One locale name can mean different orders in two C libraries, so each collation sorts a sample on both sides.

use anyhow::{Context, Result};
use postgres_protocol::escape::escape_literal;
use serde::Deserialize;

use super::{listed, source::Source};
use crate::engine::postgresql::{
    session::{Session, without_detail},
    steward::databases::{self, language_tag},
};

/// Words that differ in case, punctuation, digits and digraphs, separated by `|`.
const SAMPLE: &str = "a|A|b|B|z|Z|aa|Aa|aA|ab|a b|a-b|a_b|a.b|a-z|a z|_a|-a| a|.a|1|10|2|1-1|11|a1|a10|a2|ch|cz|h|ll|lz|v|w|i|I|y|#|@|~|$";
/// Added if the source's encoding can hold them.
const UNICODE_SAMPLE: &str = "ä|Ä|ae|å|é|e|É|ñ|nz|ö|ø|ß|ss|ü|ı|č|ł|я|Я|ё|α|א|ع|あ|ア|中|文|한|€|ﬁ|😀";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Collation {
    name: String,
    /// Whether it is one that `initdb` creates, which a dump only refers to.
    is_system: bool,
    provider: String,
    collate: String,
    ctype: String,
    locale: Option<String>,
    rules: Option<String>,
    is_nondeterministic: bool,
    /// The positions of the sample's words, as the source sorts them.
    order: Vec<i64>,
}

/// How a collation of the source behaves on this image.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fit {
    Same,
    Differs,
    Missing,
}

/// How to create the database.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Choice {
    /// The locale options of `CREATE DATABASE`.
    pub(super) options: String,
    pub(super) obstacles: Vec<String>,
    /// Entries of `notImported`.
    pub(super) notes: Vec<String>,
}

impl Collation {
    fn is_libc(&self) -> bool {
        self.provider == "c"
    }

    fn locale_name(&self) -> &str {
        self.locale.as_deref().filter(|_| !self.is_libc()).unwrap_or(&self.collate)
    }

    /// The options of `CREATE COLLATION`.
    fn definition(&self) -> String {
        let [collate, ctype, locale] = [&self.collate, &self.ctype, self.locale_name()].map(escape_literal);
        let rules = self.rules.as_ref().map(|rules| format!(", rules = {}", escape_literal(rules))).unwrap_or_default();
        match self.provider.as_str() {
            "i" => format!("provider = icu, locale = {locale}, deterministic = {}{rules}", !self.is_nondeterministic),
            "b" => format!("provider = builtin, locale = {locale}"),
            _ => format!("lc_collate = {collate}, lc_ctype = {ctype}"),
        }
    }

    /// The options of `CREATE DATABASE`. Only a database that sorts with libc comes to depend on one of libc's locales.
    fn database_options(&self, encoding: &str) -> String {
        let libc = |name: &str| match (language_tag(name), name) {
            (Some(_), _) if self.is_libc() => escape_literal(name),
            _ if encoding != "UTF8" => "'C'".into(),
            (None, _) => escape_literal(name),
            _ => "'C.UTF-8'".into(),
        };
        let (locale, rules) = (escape_literal(self.locale_name()), self.rules.as_deref().map(escape_literal));
        let provider = match self.provider.as_str() {
            "i" => format!(
                "locale_provider icu icu_locale {locale}{}",
                rules.map(|rules| format!(" icu_rules {rules}")).unwrap_or_default()
            ),
            "b" => format!("locale_provider builtin builtin_locale {locale}"),
            _ => "locale_provider libc".into(),
        };
        format!("{provider} lc_collate {} lc_ctype {}", libc(&self.collate), libc(&self.ctype))
    }

    async fn fit(&self, session: &Session, sample: &str) -> Result<Fit> {
        let exists = "select '' from pg_collation where format('pg_catalog.%I', collname) = $1";
        if self.is_system && session.texts(exists, &[&self.name]).await?.is_empty() {
            return Ok(Fit::Missing);
        }
        let sorted = async {
            session.batch_execute(&format!("begin; create collation pg_temp.probe ({})", self.definition())).await?;
            let query = format!(
                "select array_agg(position order by word collate pg_temp.probe, position)
                 from unnest({sample}::text[]) with ordinality as sample (word, position)"
            );
            session.query_one(&query, &[]).await?.try_get::<_, Vec<i64>>(0)
        };
        let sorted = sorted.await;
        session.run("rollback").await?;
        match sorted {
            Ok(order) => Ok(if order == self.order { Fit::Same } else { Fit::Differs }),
            Err(error) if error.code().is_some_and(|code| ["22023", "0A000"].contains(&code.code())) => {
                Ok(Fit::Missing)
            }
            Err(error) => Err(without_detail(error)),
        }
    }
}

/// `asked` is `databases[].locale`, and `encoding` is the one that the new database gets.
pub(super) async fn choose(
    session: &Session,
    source: &Source<'_>,
    asked: Option<&str>,
    (source_encoding, encoding): (&str, &str),
) -> Result<Choice> {
    let words = SAMPLE.split('|').chain(UNICODE_SAMPLE.split('|').filter(|_| source_encoding == "UTF8"));
    let sample = format!("'{{{}}}'", words.map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(","));
    let rows = source.run(&format!("set shoal.sample = {sample};\n{}", include_str!("locale.sql"))).await?;
    let mut collations = Vec::new();
    for row in rows.lines() {
        let collation: Collation = serde_json::from_str(row).context("the source's collations are unreadable")?;
        let fit = collation.fit(session, &sample).await?;
        collations.push((collation, fit));
    }
    let (default, others) = collations.split_first().context("the source does not name its locale")?;
    Ok(decide(default, others, asked, encoding))
}

fn decide(
    (default, fit): &(Collation, Fit),
    others: &[(Collation, Fit)],
    asked: Option<&str>,
    encoding: &str,
) -> Choice {
    let (mut choice, name) = (Choice::default(), default.locale_name());
    let spelled = |locale: &str| locale.to_lowercase().replace('-', "");
    if *fit == Fit::Same && asked.is_none_or(|asked| spelled(asked) == spelled(name)) {
        choice.options = default.database_options(encoding);
    } else if let Some(asked) = asked {
        choice.options = databases::locale_options(Some(asked), encoding);
        choice.notes.push(format!("The locale {name}, as databases[].locale is {asked}. Text may sort differently"));
    } else {
        let name = if default.is_libc() && language_tag(name).is_none() { &default.ctype } else { name };
        let cause = if *fit == Fit::Missing { "lacks" } else { "sorts text differently under" };
        choice.obstacles.push(format!(
            "the Release's image {cause} the source's locale {name}. Use a Release whose image matches the source, or \
             accept another order by setting databases[0].locale: {} is the nearest, and C sorts by code point",
            language_tag(default.locale_name()).unwrap_or("C".into())
        ));
    }

    let named = |wanted: Fit| -> Vec<String> {
        others.iter().filter(|(_, fit)| *fit == wanted).map(|(collation, _)| collation.name.clone()).collect()
    };
    let missing = "the Release's image lacks the locales of these collations; use a Release that has them, or replace them \
                   at the source with ICU collations";
    choice.obstacles.extend(listed(missing, &named(Fit::Missing), 5));
    let differing = named(Fit::Differs);
    match asked {
        Some(_) => choice.notes.extend(listed("The source's order under these collations", &differing, 10)),
        None => choice.obstacles.extend(listed(
            "these collations sort text differently in the Release's image; set databases[0].locale to accept that",
            &differing,
            5,
        )),
    }
    choice
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(provider: &str, libc: &str, locale: Option<&str>) -> Collation {
        let (provider, locale) = (provider.into(), locale.map(Into::into));
        Collation {
            name: "public.c".into(),
            provider,
            collate: libc.into(),
            ctype: libc.into(),
            locale,
            ..Default::default()
        }
    }

    #[test]
    fn the_order_changes_only_where_the_tenant_has_chosen_a_locale() {
        let english = || of("c", "en_US.UTF-8", None);
        for (default, fit, asked, options, obstacles, notes) in [
            (english(), Fit::Same, None, "libc lc_collate 'en_US.UTF-8'", 0, 0),
            (english(), Fit::Same, Some("en_US.utf8"), "libc lc_collate 'en_US.UTF-8'", 0, 0),
            (english(), Fit::Same, Some("en-US"), "icu_locale 'en-US'", 0, 1),
            (english(), Fit::Missing, None, "", 1, 0),
            (english(), Fit::Differs, None, "", 1, 0),
            (english(), Fit::Missing, Some("en_US.UTF-8"), "icu_locale 'en-US'", 0, 1),
            (of("c", "C", None), Fit::Same, None, "lc_collate 'C' lc_ctype 'C'", 0, 0),
            (of("i", "en_US.UTF-8", Some("de-u-kn")), Fit::Same, None, "'de-u-kn' lc_collate 'C.UTF-8'", 0, 0),
            (of("b", "C", Some("C.UTF-8")), Fit::Same, None, "builtin_locale 'C.UTF-8'", 0, 0),
        ] {
            let choice = decide(&(default, fit), &[], asked, "UTF8");
            assert!(choice.options.contains(options), "{choice:?}");
            assert_eq!((choice.obstacles.len(), choice.notes.len()), (obstacles, notes), "{choice:?}");
        }
    }

    #[test]
    fn a_columns_collation_must_exist_and_another_order_must_be_accepted() {
        for (fit, asked, obstacles, notes) in [
            (Fit::Same, None, 0, 0),
            (Fit::Differs, None, 1, 0),
            (Fit::Differs, Some("C"), 0, 1),
            (Fit::Missing, Some("C"), 1, 0),
        ] {
            let choice = decide(&(of("c", "C", None), Fit::Same), &[(of("c", "de_DE", None), fit)], asked, "UTF8");
            assert_eq!((choice.obstacles.len(), choice.notes.len()), (obstacles, notes), "{choice:?}");
        }
    }
}
