//! Fills a volume from an archive. Until a Leadership begins with that copy, the member takes no part in any.

use std::{convert::Infallible, path::Path, time::Duration};

use anyhow::Result;
use shoal_api::{CopyId, JobReport, Member, Point, Purpose, RestoreOrder, bounded_message, names::keys};
use tokio::time::sleep;

use super::{
    Archivist,
    worker::{Job, Lasting, Progress},
};
use crate::{
    engine::Engine,
    protocol::{Copy, CopyState, Disk, Published},
    store,
};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// The order that this volume is to obey in place of the protocol. One that has been part of a database, or that holds
/// data of unknown origin, is never restored over.
pub(crate) fn restore_due<'a>(
    member: &'a Member,
    published: Published,
    disk: &Disk,
    has_data: bool,
) -> Option<&'a RestoreOrder> {
    let is_taken_up = matches!(published, Published::Register(register) if disk.whole().is_some() && register.lineage.as_ref() == disk.whole());
    let is_free = disk.register.is_none() && (disk.copy.is_some() || !has_data);
    member.spec.restore.as_ref().filter(|_| is_free && !is_taken_up)
}

impl Archivist {
    /// Restores or upgrades, unless that is done, and reports the result. It ends only if the volume's own records fail.
    pub(crate) async fn restore(
        &self,
        order: &RestoreOrder,
        member: &str,
        volume: &Path,
        engine: &mut impl Engine,
    ) -> Result<Infallible> {
        let whole = store::load(volume)?.whole().cloned();
        let is_done = |report: &JobReport| {
            report.id == order.id && report.result.as_ref().is_some_and(|point| Some(&point.line) == whole.as_ref())
        };
        let report = match store::load_restored(volume).filter(is_done) {
            Some(done) => done,
            None => {
                let copy = CopyId::new(member, rand::random());
                let mark = |state| {
                    store::save(volume, &Disk { copy: Some(Copy { id: copy.clone(), state }), ..Disk::default() })
                };
                mark(CopyState::Building)?;
                let report = match &order.earlier {
                    Some(earlier) => self.upgrade(&order.id, earlier, &copy, engine).await,
                    None => self.fill(order, &copy).await,
                };
                if report.result.is_some() {
                    store::save_restored(volume, &report)?;
                    mark(CopyState::Whole)?;
                }
                report
            }
        };
        super::access::forget(keys::SOURCE);
        self.say(|own| own.restore = Some(report));
        std::future::pending().await
    }

    /// Goes on for as long as it is the store that fails.
    async fn fill(&self, order: &RestoreOrder, copy: &CopyId) -> JobReport {
        let key = if order.purpose == Purpose::Found { keys::SOURCE } else { keys::ARCHIVE };
        let mut report = JobReport { id: order.id.clone(), ..Default::default() };
        loop {
            let on_progress = |progress: Progress| {
                report = progress.report(&order.id);
                self.say(|own| own.restore = Some(report.clone()));
            };
            match self.run(key, &Job::Restore(order.clone()), on_progress).await {
                Ok(finished) => {
                    return JobReport { result: Some(Point { line: copy.clone(), position: finished.end }), ..report };
                }
                Err(error) if error.is::<Lasting>() => {
                    let inconclusive = error.downcast_ref().is_some_and(|error: &Lasting| error.is_inconclusive);
                    return JobReport { failure: Some(bounded_message(error.to_string())), inconclusive, ..report };
                }
                Err(error) => {
                    let doing = Some(bounded_message(format!("trying again, as {error:#}")));
                    self.say(|own| own.restore = Some(JobReport { id: order.id.clone(), doing, ..Default::default() }));
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shoal_api::LeadershipSpec;

    use super::*;

    #[test]
    fn only_a_volume_that_belongs_to_no_database_is_restored_over() {
        let template = json!({"engine": "PostgreSQL", "version": "17.10", "image": "i", "agentImage": "a", "runAsUser": 9,
            "resources": {}, "storageSize": "1Gi"});
        let spec = json!({"template": template, "founder": false, "retiring": false,
            "restore": {"id": "1", "purpose": "Replace", "goal": {}}});
        let member: Member = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        let (own, other) = (CopyId::new("a-4", 1), CopyId::new("a-1", 1));
        let of = |lineage: &CopyId| LeadershipSpec { lineage: Some(lineage.clone()), ..Default::default() };
        let restored = Disk { copy: Some(Copy { id: own.clone(), state: CopyState::Whole }), ..Disk::default() };
        let joined = Disk { register: Some(of(&other)), ..restored.clone() };
        for (disk, has_data, lineage, due) in [
            (&Disk::default(), false, &other, true),
            (&Disk::default(), true, &other, false),
            (&restored, true, &other, true),
            (&restored, true, &own, false),
            (&joined, true, &other, false),
        ] {
            let found = restore_due(&member, Published::Register(&of(lineage)), disk, has_data);
            assert_eq!(found.is_some(), due, "{disk:?} {has_data} {lineage}");
        }
    }
}
