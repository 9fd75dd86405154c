//! Copies a server from elsewhere into the first logical database, and stays in step with it.
//!
//! How far it has come is a comment on a role, written in one transaction with each step. So any leader goes on from
//! exactly where its own data stands.

mod abandon;
mod baseline;
mod copy;
mod finish;
mod follow;
mod locale;
mod omissions;
mod parameters;
mod preflight;
mod schema;
mod settings;
mod source;

use anyhow::{Result, anyhow, ensure};
pub(super) use follow::unsubscribe_all;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::{Deserialize, Serialize};
use shoal_api::{ImportReport, ImportStage, MAX_NOT_IMPORTED, bounded_message};

pub(super) use self::source::withhold_password;
use self::{baseline::Baseline, source::Source};
use super::{Installation, session::Session};
use crate::{
    children::Children,
    engine::{Import, external::field},
    secrets::Texts,
};

/// It owns the copy until that is whole, and bears the mark.
const ROLE: &str = "shoal_import";
/// The key by which a tenant says that the source will never answer again.
const GONE: &str = "gone";
/// The key whose new value makes an import that follows discard its copy and begin again.
const RESTART: &str = "restart";
/// How many relations one transaction works on. It keeps a lock on each and on its indexes, and the lock table is small.
const BATCH: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
struct Mark {
    /// That of the order that began it. A Database that takes retained volumes back has another.
    id: String,
    database: String,
    reached: Reached,
    #[serde(default)]
    not_imported: Vec<String>,
    /// The value of the Secret's key [`RESTART`] when the copy was made.
    #[serde(default)]
    restart: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Reached {
    Schema,
    Subscribed,
    /// The subscription has ended, and the database is to be dropped and copied again.
    Discarded,
    Unsubscribed,
    End,
}

impl Mark {
    /// Of the publication, the slot and the subscription.
    fn name(&self) -> String {
        format!("shoal_{}", self.id.replace(|next: char| !next.is_ascii_hexdigit(), ""))
    }

    fn statement(&self) -> Result<String> {
        Ok(format!("comment on role {ROLE} is {}", escape_literal(&serde_json::to_string(self)?)))
    }

    fn at(&self, reached: Reached) -> Self {
        Self { reached, ..self.clone() }
    }
}

pub(super) struct Importer {
    children: Children,
    installation: Installation,
    watch: follow::Watch,
    /// How many timeouts the source has let a session turn off.
    timeouts: Option<usize>,
    /// The source's Secret as it was last read. It is often deleted together with the Database.
    last_secret: Option<Texts>,
}

impl Importer {
    pub(super) fn new(children: Children, installation: Installation) -> Self {
        Self { children, installation, watch: follow::Watch::default(), timeouts: None, last_secret: None }
    }

    pub(super) async fn advance(&mut self, import: Import<'_>) -> Result<ImportReport> {
        let session = Session::durable("postgres").await?;
        let said =
            session.texts("select coalesce(shobj_description(to_regrole($1), 'pg_authid'), '')", &[&ROLE]).await?;
        let mut mark: Option<Mark> = serde_json::from_str(&said.concat()).ok();
        let advanced = self.proceed(&session, &mut mark, &import).await;
        self.timeouts.take_if(|_| advanced.is_err());
        let Some(mark) = mark else { return advanced };
        // A new leader has no earlier report to take the stage from.
        let report = advanced.unwrap_or_else(|error| ImportReport {
            stage: match mark.reached {
                Reached::Schema | Reached::Discarded => ImportStage::Copying,
                _ if import.order.follow => ImportStage::Following,
                _ => ImportStage::Draining,
            },
            doing: format!("waiting; its slot and publication at the source are named {}", mark.name()),
            problem: Some(bounded_message(format!("{error:#}"))),
            ..Default::default()
        });
        let not_imported = mark.not_imported.into_iter().take(MAX_NOT_IMPORTED).map(bounded_message).collect();
        Ok(ImportReport { not_imported, ..report })
    }

    /// Keeps `found` equal to the mark in the database.
    async fn proceed(
        &mut self,
        session: &Session,
        found: &mut Option<Mark>,
        import: &Import<'_>,
    ) -> Result<ImportReport> {
        let done = || {
            withhold_password();
            Ok(ImportReport { stage: ImportStage::Done, doing: "the import is complete".into(), ..Default::default() })
        };
        if found.as_ref().is_some_and(|mark| mark.reached == Reached::End) {
            return done();
        }

        if let Ok(texts) = &import.source {
            self.last_secret = Some(texts.clone());
        }
        if import.order.abandon {
            return self.abandon(session, found.as_ref()).await;
        }

        let (follow, texts) = (import.order.follow, import.source.as_ref().map_err(|error| anyhow!("{error:#}"))?);
        let is_gone = field(texts, GONE).is_some_and(|said| said.eq_ignore_ascii_case("true"));
        let mut source = Source::new(&self.children, &self.installation, texts)?;
        let has_rows = found.as_ref().is_some_and(|mark| !matches!(mark.reached, Reached::Schema | Reached::Discarded));
        ensure!(!is_gone || has_rows, "its Secret says that the source is gone, and no row has been copied");
        ensure!(
            !is_gone || !follow,
            "its Secret says that the source is gone; turn follow off to go on with the rows that have arrived"
        );
        if !is_gone {
            source.negotiate(&mut self.timeouts).await?;
        }
        let restart = restart_token(import).filter(|_| !is_gone);
        loop {
            let Some(mark) = found.clone() else {
                *found = Some(self.copy(session, &source, import).await?);
                continue;
            };
            // A restore in place can bring back a mark from before the Secret's value. Its data must not be discarded.
            let must_restart = restart.is_some() && restart != mark.restart && !is_restored(session, &mark).await?;
            *found = match mark.reached {
                Reached::End => return done(),
                Reached::Schema | Reached::Subscribed if must_restart => {
                    // The copy is given up only while the source can still be read.
                    source.run("select;").await?;
                    let (inside, mark) = (Session::durable(&mark.database).await?, mark.at(Reached::Discarded));
                    inside
                        .run(&format!("{} {}", follow::unsubscription(&inside, &mark).await?, mark.statement()?))
                        .await?;
                    Some(mark)
                }
                Reached::Discarded => {
                    (import.doing)(ImportStage::Checking, "discarding the copy, to import again");
                    follow::clean(session, &source, &mark).await?;
                    session
                        .run(&format!("drop database if exists {} with (force)", escape_identifier(&mark.database)))
                        .await?;
                    session.run(&format!("{}; comment on role {ROLE} is ''", Baseline::removal())).await?;
                    self.watch = follow::Watch::default();
                    None
                }
                Reached::Schema => {
                    (import.doing)(
                        ImportStage::Copying,
                        "making a slot at the source, which waits for its open transactions",
                    );
                    let mark = mark.at(Reached::Subscribed);
                    follow::subscribe(&Session::durable(&mark.database).await?, &source, &mark).await?;
                    Some(mark)
                }
                Reached::Subscribed => {
                    let inside = Session::durable(&mark.database).await?;
                    if !is_gone && let Some(report) = self.watch.look(&inside, &source, &mark, follow).await? {
                        return Ok(report);
                    }
                    (import.doing)(ImportStage::Draining, "setting the sequences and filling the materialized views");
                    Some(self.finish(Some(&source).filter(|_| !is_gone), &mark, import.target.owner()).await?)
                }
                Reached::Unsubscribed => {
                    if !is_gone {
                        follow::clean(session, &source, &mark).await?;
                    }
                    let mark = mark.at(Reached::End);
                    session.run(&format!("{}; {}", Baseline::removal(), mark.statement()?)).await?;
                    Some(mark)
                }
            };
        }
    }
}

async fn is_restored(session: &Session, mark: &Mark) -> Result<bool> {
    Ok(mark.reached == Reached::Subscribed && follow::unsubscription(session, mark).await?.is_empty())
}

fn restart_token(import: &Import<'_>) -> Option<String> {
    field(import.source.as_ref().ok()?, RESTART).map(Into::into)
}

/// `what`, followed by the first names, or `None` if there are none.
fn listed(what: &str, names: &[String], most: usize) -> Option<String> {
    let (shown, others) = names.split_at(names.len().min(most));
    let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    (!names.is_empty()).then(|| format!("{what}: {}{more}", shown.join(", ")))
}

/// Adds the way out for the usual reason why something that exists at the source is not found.
fn with_search_path_advice(error: anyhow::Error) -> anyhow::Error {
    if !format!("{error:#}").contains("does not exist") {
        return error;
    }
    anyhow!(
        "{error:#}. A function that an index, a constraint, a generated column or a materialized view calls must name the \
         schema of what it uses. If one does not, run ALTER FUNCTION ... SET search_path on it at the source"
    )
}

/// Runs statements that each lock a relation. Each batch has its own session, which also bounds the server's caches.
async fn run_in_batches(database: &str, statements: &[String]) -> Result<()> {
    for batch in statements.chunks(BATCH) {
        Session::durable(database).await?.run(&batch.join(";")).await?;
    }
    Ok(())
}
