//! Loads a base backup, replays the oplog, and for a drill checks the result.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, bail, ensure};
use mongodb::{Client, bson::doc};
use shoal_api::{Position, Purpose, RestoreOrder};
use shoal_archive::catalog::Plan;

use super::{contents, inventory, load, replay, standalone::Standalone, writer::Collision};
use crate::{
    archive::{
        self, bundle,
        contents::Contents,
        worker::{Bench, Finished, Inconclusive},
    },
    engine::mongodb::{client, installation, views},
    volume,
};

/// Leaves a data directory that was stopped cleanly, with no logins and no replica set.
pub(super) fn restore(bench: &Bench, order: &RestoreOrder) -> Result<Finished> {
    let (plan, is_drill) = (bundle::plan(bench, order)?, order.purpose == Purpose::Drill);
    let recorded: Option<Contents> = if is_drill { archive::contents::load(bench, &plan)? } else { None };

    // A collection's `_id` index cannot be changed afterwards, so a collision means starting again.
    let mut colliding = BTreeSet::new();
    let (server, offset) = loop {
        match fill(bench, &plan, recorded.as_ref(), &colliding) {
            Err(error) if error.downcast_ref().is_some_and(|Collision(name)| colliding.insert(name.clone())) => {
                eprintln!("{error:#}; starting again, with the _id index that the source had");
            }
            other => break other?,
        }
    };
    if let Some(fault) = bench.block_on(views::fault(&server.client))? {
        bail!(Inconclusive(fault));
    }
    if is_drill {
        validate(bench, &server.client)?;
    }
    server.stop()?;
    installation::seed()?;

    let compared = if recorded.is_some() { "; the data matches what the backup recorded" } else { "" };
    let validated = if is_drill { "; validate found nothing wrong" } else { "" };
    let summary = format!("restored backup {} and replayed its oplog{compared}{validated}", plan.base);
    bench.progress(|progress| (progress.doing, progress.done) = (summary, progress.total));
    Ok(Finished { end: Position { term: plan.timeline, offset }, ..Default::default() })
}

/// Returns the server, and the offset of the last entry that it has.
fn fill(
    bench: &Bench,
    plan: &Plan,
    recorded: Option<&Contents>,
    colliding: &BTreeSet<String>,
) -> Result<(Standalone, u64)> {
    volume::remove(&installation::data())?;
    fs::create_dir_all(installation::data()).context("making the data directory")?;
    let server = Standalone::start(bench).context(Inconclusive("starting a server to restore into".into()))?;
    let writer = load::load(bench, &server.client, plan, colliding)?;
    if let Some(recorded) = recorded {
        bench.progress(|progress| progress.doing = "comparing with what the backup recorded".into());
        let restored = bench.block_on(contents::read(&server.client));
        recorded.check(&restored.context(Inconclusive("reading the restored data".into()))?)?;
    }
    let offset = replay::replay(bench, &server.client, writer, plan)?;
    Ok((server, offset))
}

fn validate(bench: &Bench, server: &Client) -> Result<()> {
    let collections = bench.block_on(inventory::list(server));
    let collections = collections.context(Inconclusive("listing the restored collections".into()))?;
    let (doing, total) = ("checking every collection and index".into(), collections.len() as u64);
    bench.progress(|progress| (progress.doing, progress.done, progress.total) = (doing, 0, total));
    for collection in collections {
        let command = doc! {"validate": collection.name.as_str(), "full": true};
        let answer = bench.block_on(client::run_in(server, &collection.database, command));
        let answer = answer.with_context(|| Inconclusive(format!("validate could not check {collection}")))?;
        ensure!(answer.get_bool("valid")?, "validate finds the restored collection {collection} damaged");
        bench.progress(|progress| progress.done += 1);
    }
    Ok(())
}
