//! Asks the servers themselves, since a status may still date from before a fault.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use mongodb::bson::doc;
use shoal_lab::Engine;
use shoal_testkit::{Binding, Route, Session};

use crate::arena::{Site, address};
use crate::contender::{Contender, MEMBERS};

/// A fault that struck a replica would flatter the contender.
pub async fn check_leads<C: Contender>(site: &Site<'_>, binding: &Binding, member: &str) -> Result<()> {
    let place = places::<C>(site, binding).await?.into_iter().find(|(name, _)| name == member);
    let (_, host) = place.with_context(|| format!("{member} is said to lead, and is no member"))?;
    let leads = match binding.engine {
        Engine::PostgreSQL => {
            let client = binding.connect_to(host.parse()?).await?;
            client.query_one("select not pg_is_in_recovery()", &[]).await?.try_get(0)?
        }
        _ => session_at(binding, host).await?.followers().await.is_ok(),
    };
    ensure!(leads, "{member} is said to lead, and is a replica");
    Ok(())
}

/// Asks every member for a row written after the fault.
pub async fn check_replicated<C: Contender>(site: &Site<'_>, binding: &Binding, run: i64, row: i64) -> Result<()> {
    for (member, host) in places::<C>(site, binding).await? {
        let ask = async {
            if binding.engine == Engine::PostgreSQL {
                let client = binding.connect_to(host.parse()?).await?;
                client.query_one("select from ledger where run = $1 and n = $2", &[&run, &row]).await?;
            } else {
                let newest = session_at(binding, host).await?.newest_rows(run).await?.into_iter().max();
                ensure!(newest >= Some(row), "its newest is {newest:?}");
            }
            Ok(())
        };
        // MongoDB's login takes long in a build that is not optimised.
        let patience = Duration::from_secs(if binding.engine == Engine::MongoDB { 5 } else { 1 });
        let answer = tokio::time::timeout(patience, ask).await.map_err(Into::into).flatten();
        answer.with_context(|| format!("{member} does not show row {row}"))?;
    }
    Ok(())
}

/// Each member's name and host: its pod's address, or the name by which its replica set knows it.
async fn places<C: Contender>(site: &Site<'_>, binding: &Binding) -> Result<Vec<(String, String)>> {
    if binding.engine != Engine::MongoDB {
        return site.members::<C>().await?.iter().map(|pod| Ok((pod.name_any(), address(pod)?.to_string()))).collect();
    }
    let hello = binding.mongo().await?.run_command(doc! {"hello": 1}).await?;
    let hosts = hello.get_array("hosts")?.iter().filter_map(|host| Some(host.as_str()?.rsplit_once(':')?.0));
    let places: Vec<_> = hosts.filter_map(|host| Some((host.split_once('.')?.0.into(), host.into()))).collect();
    ensure!(places.len() == MEMBERS, "the replica set has {places:?}");
    Ok(places)
}

/// By the read-only route, a client stays with the one server that it is given.
async fn session_at(binding: &Binding, host: String) -> Result<Box<dyn Session>> {
    Binding { host, ..binding.clone() }.session(Route::ReadOnly).await
}
