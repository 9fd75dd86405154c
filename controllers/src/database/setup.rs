//! What the agents set up inside the engine, checked against the Plan and the Release.

use std::collections::BTreeMap;

use shoal_api::{
    Account, FormationSpec, ImportOrder, ImportStage, LogicalDatabase, Parameters, PlanSpec, Setup, Shape, Template,
    names::APPLICATION,
};

use super::Observed;
use crate::{
    engines,
    meta::{self, Meta},
    runtime::Note,
    users,
};

/// `granted` is what the database already has under this Plan, which stays allowed.
pub(super) fn resolve(
    seen: &Observed,
    plan: &PlanSpec,
    defaults: &Shape,
    template: &Template,
    granted: Option<&FormationSpec>,
) -> Result<Setup, Note> {
    let (database, asked) = (seen.database, &seen.database.spec.shape);
    let had = granted.map(|granted| &granted.setup);
    let running = seen.roster.as_ref().map(|roster| &roster.formation.spec.setup.databases);
    // Leaving the list out changes nothing that exists, and a clone has the databases of its source.
    let mut databases = asked.databases.clone();
    if databases.is_empty() {
        let usual = running.or_else(|| of_source(seen)).unwrap_or(&defaults.databases);
        databases.extend(usual.iter().filter(|database| !database.drop).cloned());
    }
    let external = database.spec.source.as_ref().and_then(|source| source.external.as_ref());
    if external.is_some() && databases.is_empty() {
        databases.push(LogicalDatabase::usual());
    }
    check_databases(&mut databases, &database.spec.plan, plan, template, had)?;
    if let Some(roster) = &seen.roster {
        let running = &roster.formation.spec.setup;
        keep_first(&mut databases, running);
        check_owners(seen, &databases, running)?;
    }

    let dropped = database.status.as_ref().map(|status| &status.dropped_databases);
    let is_resuming = is_resuming(seen);
    databases.retain(|one| !(one.drop && (is_resuming || dropped.is_some_and(|dropped| dropped.contains(&one.name)))));

    let is_imported = database
        .status
        .as_ref()
        .and_then(|status| status.import.as_ref())
        .is_some_and(|import| import.stage == ImportStage::Done);
    let import = external.filter(|_| !is_imported).map(|external| ImportOrder {
        id: meta::digest(database.id()),
        secret: external.secret_ref.name.clone(),
        follow: external.follow,
        abandon: external.follow && super::deletion::is_namespace_deleted(seen),
        extensions: plan.limits.extensions.clone(),
    });
    let parameters = parameters(asked, defaults, &database.spec.plan, plan, template, had)?;
    let compatibility = (engines::traits(template.engine).compatibility)(&template.version);
    let is_empty = parameters.is_empty() && databases.is_empty() && compatibility.is_none();
    let described = serde_json::to_string(&(&parameters, &databases)).unwrap_or_default();
    Ok(Setup {
        revision: (!is_empty).then(|| meta::digest(described + compatibility.as_deref().unwrap_or_default())),
        compatibility,
        parameters,
        databases,
        hosts: None,
        plaintext: plan.allow_plaintext || had.is_some_and(|had| had.plaintext),
        import,
    })
}

/// Whether it is being restored from an archive of its own name. Its entries with `drop: true` then had their effect on that
/// data already, and are not meant for what the restore brings back.
fn is_resuming(seen: &Observed) -> bool {
    let restore = seen.roster.as_ref().and_then(|roster| roster.formation.spec.restore.as_ref());
    restore.is_some_and(|restore| restore.database == seen.database.name())
}

/// The entries with `drop: true` that the engine has confirmed. They are left out of the setup from then on, so that they do
/// not drop again what a restore brings back.
pub(super) fn dropped(seen: &Observed) -> Vec<String> {
    let Some(status) = &seen.database.status else { return Vec::new() };
    let running = seen.roster.as_ref().map(|roster| &roster.formation.spec.setup);
    let confirmed = running.filter(|running| running.revision == status.revision);
    let is_done = |one: &&LogicalDatabase| {
        is_resuming(seen)
            || status.dropped_databases.contains(&one.name)
            || confirmed.is_some_and(|setup| setup.databases.iter().any(|other| other.drop && other.name == one.name))
    };
    seen.database
        .spec
        .shape
        .databases
        .iter()
        .filter(|one| one.drop)
        .filter(is_done)
        .map(|one| one.name.clone())
        .collect()
}

/// Clients' Secrets name the first database, so another takes that place only once it has left the list.
fn keep_first(databases: &mut [LogicalDatabase], running: &Setup) {
    let kept = running.kept_databases();
    let is_first = |one: &LogicalDatabase| !one.drop && kept.first().is_some_and(|first| first.name == one.name);
    databases.sort_by_key(|one| !is_first(one));
}

fn check_owners(seen: &Observed, databases: &[LogicalDatabase], running: &Setup) -> Result<(), Note> {
    let wrong = |message: String| Err(Note::new("InvalidDatabase", message));
    let is_in_force = seen.database.status.as_ref().is_some_and(|status| status.revision == running.revision);
    let (kept, users) = (running.kept_databases(), users::of(seen.database, seen.world));
    for (name, owner) in databases.iter().filter(|one| !one.drop).map(|one| (&one.name, one.owner())) {
        let had = kept.iter().find(|old| old.name == *name).map(LogicalDatabase::owner);
        if let Some(had) = had.filter(|had| is_in_force && *had != owner) {
            return wrong(format!(
                "{name:?} has the owner {had:?}, which cannot change; ask for that, or for another name"
            ));
        }
        // A User that was refused has no login, and so holds no name.
        let mut active =
            users.iter().filter(|user| user.status.as_ref().is_some_and(|status| status.revision.is_some()));
        let holder = active.find(|user| Account::logins(users::username(user)).iter().any(|login| login == owner));
        if let Some(user) = holder.filter(|_| owner != APPLICATION && kept.iter().all(|old| old.owner() != owner)) {
            return wrong(format!("{owner:?} is the login of User {}; give the database another owner", user.name()));
        }
    }
    Ok(())
}

fn of_source<'a>(seen: &Observed<'a>) -> Option<&'a Vec<LogicalDatabase>> {
    let (source, namespace) = (seen.database.spec.source.as_ref()?, seen.database.space());
    let backup = || {
        seen.world
            .within::<shoal_api::Backup>(namespace)
            .find(|backup| source.backup_ref.as_ref().is_some_and(|named| named.name == backup.name()))
    };
    let named =
        source.database_ref.as_ref().map(|named| &named.name).or(source.archive.as_ref().map(|named| &named.name));
    let name = named.or_else(|| Some(&backup()?.spec.database_ref.name))?;
    Some(&seen.world.group::<shoal_api::Formation>(namespace, name).first()?.spec.setup.databases)
}

fn is_listed(list: Option<&Vec<String>>, name: &str) -> bool {
    list.is_none_or(|list| list.iter().any(|listed| listed.eq_ignore_ascii_case(name)))
}

fn offer(list: Option<&Vec<String>>) -> String {
    list.filter(|list| !list.is_empty())
        .map_or("it allows none".into(), |list| format!("it allows {}", list.join(", ")))
}

fn parameters(
    asked: &Shape,
    defaults: &Shape,
    plan_name: &str,
    plan: &PlanSpec,
    template: &Template,
    had: Option<&Setup>,
) -> Result<Parameters, Note> {
    let mut all = BTreeMap::new();
    for (shape, is_asked) in [(defaults, false), (asked, true)] {
        let mut own = BTreeMap::new();
        for (typed, value) in &shape.parameters.0 {
            let name = typed.trim().to_lowercase();
            let whose = if is_asked { String::new() } else { format!(" of plan {plan_name}'s defaults") };
            let wrong = |why: &str| Note::new("InvalidParameter", format!("parameter {typed}{whose} {why}"));
            (engines::traits(template.engine).check_parameter)(&name).map_err(wrong)?;
            if value.contains(char::is_control) {
                return Err(wrong("must be one line of text"));
            }
            let allowed = plan.limits.parameters.as_ref();
            if is_asked
                && !is_listed(allowed, &name)
                && had.is_none_or(|had| had.parameters.0.get(&name) != Some(value))
            {
                return Err(Note::new(
                    "NotAllowed",
                    format!("plan {plan_name} does not allow the parameter {typed}; {}", offer(allowed)),
                ));
            }
            if own.insert(name, value.clone()).is_some_and(|other| other != *value) {
                return Err(wrong("is given twice, in different letter case; remove one"));
            }
        }
        all.extend(own);
    }
    Ok(Parameters(all))
}

/// Also puts the names of extensions as the Release spells them.
fn check_databases(
    databases: &mut [LogicalDatabase],
    plan_name: &str,
    plan: &PlanSpec,
    template: &Template,
    had: Option<&Setup>,
) -> Result<(), Note> {
    let (engine, mut names) = (engines::traits(template.engine), Vec::new());
    for (index, database) in databases.iter_mut().enumerate() {
        let name = database.name.clone();
        let wrong = |why: String| Note::new("InvalidDatabase", format!("databases[{index}], {name:?}, {why}"));
        (engine.check_database)(&name).map_err(wrong)?;
        (engine.check_role)(database.owner())
            .map_err(|why| wrong(format!("needs another owner, as {:?} {why}", database.owner())))?;
        if names.contains(&name) {
            return Err(wrong("is listed twice; remove one".into()));
        }
        if index == 0 && database.drop {
            return Err(wrong("is that of the Database's Secret, and cannot be dropped; put another first".into()));
        }
        let before = had.and_then(|had| had.databases.iter().find(|other| other.name == name));
        for extension in &mut database.extensions {
            let carried = engine.extension(&template.extensions, extension.as_str());
            let unknown = || wrong(format!("asks for the extension {extension}, which its Release does not carry"));
            *extension = carried.ok_or_else(unknown)?.to_owned();
            if engine.needs_preload.contains(&extension.as_str()) && !template.preload.contains(extension) {
                return Err(wrong(format!(
                    "asks for the extension {extension}, which needs a Release that lists it under preload"
                )));
            }
            let allowed = plan.limits.extensions.as_ref();
            if !is_listed(allowed, extension) && before.is_none_or(|before| !before.extensions.contains(extension)) {
                return Err(Note::new(
                    "NotAllowed",
                    format!("plan {plan_name} does not allow the extension {extension}; {}", offer(allowed)),
                ));
            }
        }
        names.push(name);
    }
    Ok(())
}
