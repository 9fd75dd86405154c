//! Turns an entry of the oplog into what a server outside the set can be asked to do.

use anyhow::{Context, Result, bail, ensure};
use mongodb::bson::{RawArrayBuf, RawDocument, RawDocumentBuf, raw::cstr, rawdoc};

use super::inventory::is_covered;

/// The server nests `applyOps` no deeper.
const DEPTH_LIMIT: u32 = 10;

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    /// A change to one document, for `applyOps`.
    Write(RawDocumentBuf),
    /// A change to a collection or a database, for an `applyOps` of its own.
    Define(RawDocumentBuf),
    /// A command, and the database to run it in.
    Run(String, RawDocumentBuf),
    /// A collection's new name. Any collection that has that name is dropped.
    Rename { from: String, to: String, stays_temporary: bool },
}

pub(super) fn actions(entry: &RawDocument) -> Result<Vec<Action>> {
    let mut actions = Vec::new();
    gather(entry, 0, &mut actions).map(|()| actions)
}

fn gather(entry: &RawDocument, depth: u32, actions: &mut Vec<Action>) -> Result<()> {
    let kind = entry.get_str("op")?;
    if kind == "n" {
        return Ok(());
    }
    let (namespace, object) = (entry.get_str("ns")?, entry.get_document("o")?);
    let database = namespace.split_once('.').map_or(namespace, |(database, _)| database);
    match kind {
        "c" if name(object)? == "applyOps" => {
            ensure!(depth < DEPTH_LIMIT, "its changes are nested too deeply");
            ensure!(object.get("prepare")?.is_none(), "it prepares a transaction, as only a shard does");
            for inner in object.get_array("applyOps")? {
                gather(inner?.as_document().context("a change is no document")?, depth + 1, actions)?;
            }
        }
        _ if !is_covered(database) => {}
        "c" => actions.extend(command(entry, database, object)?),
        "i" | "u" | "d" => actions.push(Action::Write(bare(entry)?)),
        _ => bail!("it is of the unknown kind {kind}"),
    }
    Ok(())
}

fn name(command: &RawDocument) -> Result<&str> {
    Ok(command.iter().next().context("a command is empty")??.0.as_str())
}

/// Without its session and its collection's UUID, neither of which the restored server knows.
fn bare(entry: &RawDocument) -> Result<RawDocumentBuf> {
    without(entry, |field| !["op", "ns", "o", "o2"].contains(&field))
}

fn without(document: &RawDocument, is_dropped: impl Fn(&str) -> bool) -> Result<RawDocumentBuf> {
    let fields = document.iter().filter(|field| !field.as_ref().is_ok_and(|(name, _)| is_dropped(name.as_str())));
    Ok(fields.collect::<Result<_, _>>()?)
}

/// The command that builds indexes exactly as the source defined them.
pub(super) fn create_indexes<'a>(
    collection: &str,
    definitions: impl IntoIterator<Item = &'a RawDocument>,
) -> Result<RawDocumentBuf> {
    let mut indexes = RawArrayBuf::new();
    for definition in definitions {
        let mut index = with_explicit_collation(without(definition, |field| field == "originalSpec")?)?;
        // An index of a time series also keeps the definition that the user gave.
        if let Ok(original) = definition.get_document("originalSpec") {
            index.append(cstr!("originalSpec"), with_explicit_collation(original.to_owned())?);
        }
        indexes.push(index);
    }
    Ok(rawdoc! {"createIndexes": collection, "indexes": indexes})
}

/// The server stores no `collation` for an index that compares bytes, and would give a new index without one the
/// collection's collation. An index of version 1 never has one.
fn with_explicit_collation(mut index: RawDocumentBuf) -> Result<RawDocumentBuf> {
    if index.get("collation")?.is_none() && index.get_i32("v").ok() != Some(1) {
        index.append(cstr!("collation"), rawdoc! {"locale": "simple"});
    }
    Ok(index)
}

fn command(entry: &RawDocument, database: &str, object: &RawDocument) -> Result<Option<Action>> {
    let name = name(object)?;
    let index = |indexes: Vec<&RawDocument>| {
        let collection = object.get_str(name)?;
        let command = create_indexes(collection, indexes)?;
        anyhow::Ok((collection != "system.views").then(|| Action::Run(database.to_owned(), command)))
    };
    match name {
        "startIndexBuild" | "abortIndexBuild" | "dbCheck" => Ok(None),
        "commitIndexBuild" => {
            let indexes = object.get_array("indexes")?.into_iter().map(|index| index.ok()?.as_document());
            index(indexes.collect::<Option<_>>().context("an index is no document")?)
        }
        "createIndexes" => index(vec![&without(object, |field| field == name)?]),
        "renameCollection" => Ok(Some(Action::Rename {
            from: object.get_str(name)?.to_owned(),
            to: object.get_str("to")?.to_owned(),
            stays_temporary: object.get_bool("stayTemp").unwrap_or(false),
        })),
        _ => Ok(Some(Action::Define(bare(entry)?))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_changes_to_a_tenants_data_are_replayed() {
        let insert = |namespace: &str| rawdoc! {"op": "i", "ns": namespace, "o": {"_id": 1}};
        let command = |object: RawDocumentBuf| rawdoc! {"op": "c", "ns": "app.$cmd", "o": object};
        let within = |one, other| rawdoc! {"op": "c", "ns": "admin.$cmd", "o": {"applyOps": [one, other]}};
        let write = || Action::Write(insert("app.a"));
        let simple = rawdoc! {"name": "x", "collation": {"locale": "simple"}};
        let index = || Action::Run("app".into(), rawdoc! {"createIndexes": "a", "indexes": [simple.clone()]});
        let rename = Action::Rename { from: "app.a".into(), to: "app.b".into(), stays_temporary: false };
        for (entry, expected) in [
            (rawdoc! {"op": "n", "ns": "", "o": {}}, vec![]),
            (insert("admin.system.users"), vec![]),
            (rawdoc! {"op": "i", "ns": "app.a", "ui": 7, "o": {"_id": 1}, "txnNumber": 1}, vec![write()]),
            (within(insert("app.a"), within(insert("config.a"), insert("app.a"))), vec![write(), write()]),
            (command(rawdoc! {"startIndexBuild": "a"}), vec![]),
            (command(rawdoc! {"commitIndexBuild": "a", "indexes": [{"name": "x"}]}), vec![index()]),
            (command(rawdoc! {"createIndexes": "a", "name": "x"}), vec![index()]),
            (command(rawdoc! {"createIndexes": "system.views", "name": "x"}), vec![]),
            (command(rawdoc! {"renameCollection": "app.a", "to": "app.b"}), vec![rename]),
            (command(rawdoc! {"drop": "a"}), vec![Action::Define(command(rawdoc! {"drop": "a"}))]),
        ] {
            assert_eq!(actions(&entry).unwrap(), expected, "{entry:?}");
        }
        assert!(actions(&rawdoc! {"op": "x", "ns": "app.a", "o": {}}).is_err());
    }

    #[test]
    fn an_index_with_a_collation_or_of_version_1_is_built_as_it_is() {
        for index in [rawdoc! {"v": 2, "collation": {"locale": "en"}}, rawdoc! {"v": 1}] {
            let expected = rawdoc! {"createIndexes": "a", "indexes": [index.clone()]};
            assert_eq!(create_indexes("a", [index.as_ref()]).unwrap(), expected);
        }
    }
}
