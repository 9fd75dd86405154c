//! Puts a base backup into an empty server.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use mongodb::{
    Client,
    bson::{Document, RawArrayBuf, RawDocumentBuf, doc, rawdoc},
};
use shoal_archive::catalog::Plan;

use super::{
    backup::{CHANGES, DEFINITION},
    inventory::{Collection, is_covered},
    translate,
    wire::{self, Batch},
    writer::{Care, Writer},
};
use crate::{
    archive::{bundle, worker::Bench},
    engine::mongodb::id_index,
};

/// The largest `size` of a capped collection, one petabyte.
const LARGEST_CAP: i64 = 1 << 50;

/// Loads a backup, and returns the writer to replay the oplog with. The collections in `colliding` get the
/// [legacy](id_index::legacy) `_id` index, and all others the usual one.
pub(super) fn load<'a>(
    bench: &Bench,
    server: &'a Client,
    plan: &Plan,
    colliding: &BTreeSet<String>,
) -> Result<Writer<'a>> {
    let has_live_copies = plan.manifest.version.numbers().next() < Some(8);
    let (mut collections, mut writer) = (Vec::<Collection>::new(), Writer::new(server));
    bundle::read(bench, plan, |name, bytes| {
        if name.ends_with(DEFINITION) {
            let collection = Collection::parse(&bytes).with_context(|| format!("reading {name} from the backup"))?;
            ensure!(is_covered(&collection.database), "the backup holds {collection}, which is no data");
            let is_colliding = colliding.contains(&collection.to_string());
            let created = bench.block_on(wire::apply(server, creation(&collection, is_colliding)?));
            created.with_context(|| format!("creating {collection}"))?;
            let may_collide = (collection.may_have_colliding_ids() && !is_colliding).then(|| collection.to_string());
            let may_repeat = collection.is_capped() && has_live_copies;
            writer.take_care(collection.to_string(), Care { may_collide, may_repeat });
            collections.push(collection);
            return Ok(());
        }
        if name.ends_with(CHANGES) {
            return bench.block_on(catch_up(&mut writer, &bytes)).context("bringing the capped collections up to date");
        }
        let collection = collections.last().with_context(|| format!("{name} belongs to no collection"))?;
        bench.block_on(fill(&mut writer, collection, &bytes)).with_context(|| format!("filling {collection}"))
    })?;

    let total = collections.len() as u64;
    bench.progress(|progress| (progress.doing, progress.done, progress.total) = ("building indexes".into(), 0, total));
    for collection in collections {
        let finished = bench.block_on(finish(server, &collection));
        finished.with_context(|| format!("building the indexes of {collection}"))?;
        // Only a backup by an earlier release, which recorded no `_id` index, has documents from after its instant.
        if collection.id_index.is_some() {
            writer.expect_no_repeats(&collection.to_string());
        }
        bench.progress(|progress| progress.done += 1);
    }
    Ok(writer)
}

/// As the oplog would have it, since the command refuses the server's own collections. A capped collection gets its
/// limits only once it is filled: it may be over them, as after they were lowered, and would lose documents.
fn creation(collection: &Collection, is_colliding: bool) -> Result<RawArrayBuf> {
    let mut create = doc! {"create": collection.name.as_str()};
    create.extend(collection.options.clone());
    if collection.is_capped() {
        create.insert("size", LARGEST_CAP);
        create.remove("max");
    }
    let index = if is_colliding { Some(id_index::legacy()) } else { id_index::usual(&collection.options) };
    create.extend(index.map(|index| ("idIndex".to_owned(), index.into())));
    let change = doc! {"op": "c", "ns": format!("{}.$cmd", collection.database), "o": create};
    Ok(RawArrayBuf::from_iter([RawDocumentBuf::try_from(change)?]))
}

async fn fill(writer: &mut Writer<'_>, collection: &Collection, mut bytes: &[u8]) -> Result<()> {
    let namespace = collection.to_string();
    let mut batch = Batch::default();
    while let Some(document) = wire::read(&mut bytes)? {
        // The command `insert` refuses the server's own collections.
        if collection.name.starts_with("system.") {
            writer.write(&rawdoc! {"op": "i", "ns": namespace.as_str(), "o": document}).await?;
        } else if let Some(full) = batch.add(&document) {
            writer.insert(&namespace, full).await?;
        }
    }
    match batch.take() {
        Some(rest) => writer.insert(&namespace, rest).await,
        None => writer.flush().await,
    }
}

async fn catch_up(writer: &mut Writer<'_>, mut bytes: &[u8]) -> Result<()> {
    while let Some(change) = wire::read(&mut bytes)? {
        writer.write(&change).await?;
    }
    writer.flush().await
}

/// Gives a filled collection its limits and its indexes.
async fn finish(server: &Client, collection: &Collection) -> Result<()> {
    let Collection { database, name, options, indexes, .. } = collection;
    if collection.is_capped() {
        let limit = |(option, field): (&str, &str)| Some((field.to_owned(), options.get(option)?.clone()));
        let mut command: Document = doc! {"collMod": name.as_str()};
        command.extend([("size", "cappedSize"), ("max", "cappedMax")].into_iter().filter_map(limit));
        wire::send(server, database, command.try_into()?).await?;
    }
    if !indexes.is_empty() {
        let indexes: Vec<RawDocumentBuf> = indexes.iter().map(RawDocumentBuf::try_from).collect::<Result<_, _>>()?;
        wire::send(server, database, translate::create_indexes(name, indexes.iter().map(AsRef::as_ref))?).await?;
    }
    Ok(())
}
