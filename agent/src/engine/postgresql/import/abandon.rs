//! Leaves the source as it was found, because the Database is being deleted.

use anyhow::{Context, Result, ensure};
use shoal_api::{ImportReport, ImportStage};

use super::{GONE, Importer, Mark, Reached, follow, source::Source};
use crate::engine::{external::field, postgresql::session::Session};

impl Importer {
    /// The subscription is only disabled. A Database that takes these volumes back then finds that the slot is lost, and
    /// does not take its data for a finished import.
    pub(super) async fn abandon(&mut self, session: &Session, mark: Option<&Mark>) -> Result<ImportReport> {
        let abandoned =
            |doing: &str| ImportReport { stage: ImportStage::Abandoned, doing: doing.into(), ..Default::default() };
        let Some(mark) = mark else { return Ok(abandoned("nothing was made at the source")) };
        let texts = self.last_secret.as_ref().context("the Secret of source.external cannot be read")?;
        if field(texts, GONE).is_some_and(|said| said.eq_ignore_ascii_case("true")) {
            return Ok(abandoned("its Secret says that the source is gone"));
        }
        if mark.reached == Reached::Subscribed {
            follow::disable(&Session::durable(&mark.database).await?, mark).await?;
        }
        let mut source = Source::new(&self.children, &self.installation, texts)?;
        source.negotiate(&mut self.timeouts).await?;
        follow::clean(session, &source, mark).await?;
        let left = source.run(&format!("select count(*) from {};", follow::slots(session, mark).await?)).await?;
        ensure!(left.trim() == "0", "the source still uses a slot that copies a table");
        Ok(abandoned("its slot and publication are removed from the source"))
    }
}
