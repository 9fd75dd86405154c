//! The agent's dealings with the API server: two watches by name, and its report. In a steady state it writes nothing.

use std::{fmt::Debug, ops::Range, sync::Arc, time::Duration};

use backon::ExponentialBuilder;
use futures::{FutureExt, StreamExt};
use kube::{
    Api, Client, Resource,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use shoal_api::{Activity, Leadership, Member, Quorum, Report, StandbyState, Term};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    Settings,
    pace::{Pace, SHORTEST_PAUSE},
    protocol::Published,
};

pub(crate) const CALL_DEADLINE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// Renewing watches is all that an idle fleet asks of the API server, so they last nearly as long as kube allows. Each picks
/// its own time, so that those which began together, as after an outage, do not go on reconnecting together.
const WATCH_SECONDS: Range<u32> = 200..290;

/// What the API server has said.
#[derive(Clone, Default)]
pub struct Heard {
    /// The outer `None` is for not having heard yet.
    leadership: Option<Option<Arc<Leadership>>>,
    pub member: Option<Arc<Member>>,
    /// Whether the last question went unanswered.
    pub lost: bool,
}

impl Heard {
    pub fn published(&self) -> Published<'_> {
        match &self.leadership {
            None => Published::Unknown,
            Some(Some(leadership)) if !leadership.spec.is_blank() => Published::Register(&leadership.spec),
            Some(_) => Published::Blank,
        }
    }

    /// The watch and the questions overtake each other, so the older of two answers is dropped.
    fn learn(&mut self, new: Option<Leadership>) -> bool {
        let is_old = matches!((&self.leadership, &new), (Some(Some(known)), Some(new))
            if known.metadata.uid == new.metadata.uid && known.spec.version() >= new.spec.version());
        if !is_old {
            self.leadership = Some(new.map(Arc::new));
        }
        !is_old
    }
}

/// Sets a value, and wakes its watchers only if it differs.
pub fn update<T: PartialEq>(sender: &watch::Sender<T>, new: T) {
    sender.send_if_modified(|old| {
        let differs = *old != new;
        *old = new;
        differs
    });
}

/// Changes a value, and wakes its watchers only if it then differs.
pub(crate) fn amend<T: Clone + PartialEq>(sender: &watch::Sender<T>, change: impl FnOnce(&mut T)) {
    let mut value = sender.borrow().clone();
    change(&mut value);
    update(sender, value);
}

/// Starts the watches and the publisher of `reports`. While `uneasy`, it also asks for the Leadership outright.
pub fn connect(
    client: Client,
    settings: &Settings,
    reports: watch::Receiver<Option<Report>>,
    uneasy: watch::Receiver<bool>,
) -> watch::Receiver<Heard> {
    let leaderships = Api::<Leadership>::namespaced(client.clone(), &settings.namespace);
    let members = Api::<Member>::namespaced(client, &settings.namespace);
    let (heard, receiver) = watch::channel(Heard::default());
    let (database, member) = (settings.database.clone(), settings.member.clone());

    let pace = Pace::default();
    tokio::spawn(publish(members.clone(), member.clone(), pace.clone(), reports.clone(), receiver.clone()));
    tokio::spawn(async move {
        loop {
            let on_leadership = |leadership| _ = heard.send_if_modified(|heard| heard.learn(leadership));
            let on_member = |member: Option<Member>| heard.send_modify(|heard| heard.member = member.map(Arc::new));
            tokio::select! {
                () = follow(leaderships.clone(), &database, WATCH_SECONDS, on_leadership) => {}
                () = follow(members.clone(), &member, WATCH_SECONDS, on_member) => {}
                // Connections that sat through an outage are not to be trusted: the watches start again.
                () = ask_until_back(&leaderships, &database, &pace, reports.clone(), uneasy.clone(), &heard) => {}
                () = heard.closed() => return,
            }
        }
    });
    receiver
}

pub(crate) async fn follow<K>(api: Api<K>, name: &str, seconds: Range<u32>, seen: impl Fn(Option<K>))
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config =
        watcher::Config::default().fields(&format!("metadata.name={name}")).timeout(rand::random_range(seconds));
    let retries = ExponentialBuilder::new()
        .with_min_delay(RETRY_PAUSE)
        .with_max_delay(CALL_DEADLINE)
        .with_jitter()
        .without_max_times();
    let mut events = watcher(api, config).backoff(watcher::ExponentialBackoff::from(retries)).boxed();
    let mut listed = None;
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => listed = None,
            Ok(watcher::Event::InitApply(object)) => listed = Some(object),
            Ok(watcher::Event::InitDone) => seen(listed.take()),
            Ok(watcher::Event::Apply(object)) => seen(Some(object)),
            Ok(watcher::Event::Delete(_)) => seen(None),
            Err(error) => tracing::warn!(name, %error, "watch failed; trying again"),
        }
    }
}

/// Ends when the API server answers quickly after having failed to. A slow one is spared the new watches.
async fn ask_until_back(
    api: &Api<Leadership>,
    name: &str,
    pace: &Pace,
    mut reports: watch::Receiver<Option<Report>>,
    mut uneasy: watch::Receiver<bool>,
    heard: &watch::Sender<Heard>,
) {
    let (mut idle, mut has_missed) = (0, false);
    loop {
        if !*uneasy.borrow() {
            heard.send_if_modified(|heard| std::mem::take(&mut heard.lost));
            if uneasy.wait_for(|uneasy| *uneasy).await.is_err() {
                return std::future::pending().await;
            }
            idle = 0;
        }
        tokio::select! {
            () = sleep(pace.pause(idle)) => {}
            true = uneasy.wait_for(|uneasy| !uneasy).map(|calm| calm.is_ok()) => continue,
            // A complaint or a vote is soon answered.
            Ok(()) = reports.changed(), if idle > 0 => {
                idle = 0;
                continue;
            }
        }
        let answer = pace.call(api.get_opt(name)).await.ok();
        let is_back = has_missed && answer.is_some() && pace.is_quick();
        has_missed |= answer.is_none();
        heard.send_modify(|heard| {
            heard.lost = answer.is_none();
            let is_news = answer.is_none_or(|leadership| heard.learn(leadership));
            idle = if is_news { 0 } else { idle + 1 };
        });
        if is_back {
            // The API server's return wakes every agent at once.
            sleep(rand::random_range(Duration::ZERO..SHORTEST_PAUSE)).await;
            return;
        }
    }
}

/// Keeps the Member's status equal to the latest report. A write that timed out may still land late, so what the
/// watch shows is checked too.
async fn publish(
    api: Api<Member>,
    name: String,
    pace: Pace,
    mut reports: watch::Receiver<Option<Report>>,
    mut heard: watch::Receiver<Heard>,
) {
    let parameters = PatchParams::apply("shoal-agent").force();
    let (mut written, mut last_seen) = (None, None);
    let (mut last_term, mut term_began) = (None, None);
    loop {
        let seen = heard.borrow_and_update().member.clone();
        let seen_version = seen.as_ref().and_then(|member| member.metadata.resource_version.clone());
        if let Some(member) = seen.filter(|_| seen_version != last_seen) {
            (written, last_seen) = (member.report().cloned(), seen_version);
        }
        let wanted = reports.borrow_and_update().clone();
        let term = wanted.as_ref().map(|report| report.term);
        if std::mem::replace(&mut last_term, term).is_some_and(|last| last > Term(0) && Some(last) < term) {
            term_began = Some(Instant::now());
        }
        let hush_until = term_began.map_or_else(Instant::now, |began| began + pace.hush());
        let hushed = match (&written, &wanted, heard.borrow().published()) {
            (Some(old), Some(new), Published::Register(register)) => {
                Instant::now() < hush_until && !moves_election(old, new, &register.quorum)
            }
            _ => false,
        };
        if wanted.is_some() && wanted != written && !hushed {
            let body =
                json!({"apiVersion": Member::api_version(&()), "kind": Member::kind(&()), "status": {"agent": wanted}});
            match pace.call(api.patch_status(&name, &parameters, &Patch::Apply(body))).await {
                Ok(_) => {
                    written = wanted;
                    // The events of this and earlier writes are not news.
                    last_seen =
                        heard.borrow().member.as_ref().and_then(|member| member.metadata.resource_version.clone());
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot report; trying again");
                    written = None;
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
            }
        }
        let changed = tokio::select! {
            changed = reports.changed() => changed,
            changed = heard.changed() => changed,
            () = sleep_until(hush_until), if hushed => Ok(()),
        };
        if changed.is_err() {
            return;
        }
    }
}

/// Keeps a further field of the Member's status, apart from the one that elections wait for.
pub fn publish_part<T>(client: Client, settings: &Settings, field: &'static str, reports: watch::Receiver<T>)
where
    T: Serialize + Send + Sync + 'static,
{
    let (api, name) = (Api::<Member>::namespaced(client, &settings.namespace), settings.member.clone());
    tokio::spawn(publish_status(
        api,
        name,
        format!("shoal-agent-{field}"),
        reports,
        move |report| json!({field: report}),
    ));
}

/// Keeps one field manager's part of a status. Writes nothing until there is something to say.
pub(crate) async fn publish_status<K, T>(
    api: Api<K>,
    name: String,
    manager: String,
    mut reports: watch::Receiver<T>,
    status: impl Fn(&T) -> serde_json::Value,
) where
    K: Resource<DynamicType = ()> + DeserializeOwned,
{
    let (parameters, pace) = (PatchParams::apply(&manager).force(), Pace::default());
    while reports.changed().await.is_ok() {
        loop {
            let body = json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "status": status(&reports.borrow_and_update())});
            match pace.call(api.patch_status(&name, &parameters, &Patch::Apply(body))).await {
                Ok(_) => break,
                Err(error) => tracing::warn!(manager, %error, "cannot report; trying again"),
            }
            sleep(RETRY_PAUSE * 5).await;
        }
    }
}

/// Whether a report has news that a database without a serving leader waits for, or takes a complaint back.
fn moves_election(old: &Report, new: &Report, quorum: &Quorum) -> bool {
    let essence = |report: &Report| {
        let states = || quorum.voters.iter().filter_map(|voter| report.standby(voter));
        let gone = states().filter(|state| *state == StandbyState::Gone).count();
        // A leader that lacks replicas commits nothing until the quorum has changed.
        let is_stuck = report.activity == Activity::Promoting || states().count() - gone < quorum.acks.into();
        let for_quorum = (if is_stuck { gone } else { 0 }, report.confirmed);
        (report.position, report.complaint, report.elected, report.activity == Activity::Leading, for_quorum)
    };
    let matters = essence(new) != essence(&Report::default());
    if old.term == new.term { essence(old) != essence(new) && (matters || old.complaint.is_some()) } else { matters }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use axum::{Router, extract::Request};
    use shoal_api::{Complaint, CopyId, Standby};

    use super::*;

    #[test]
    fn only_what_an_election_waits_for_breaks_the_hush() {
        let report = |term, activity, complaint| Report { term: Term(term), activity, complaint, ..Report::default() };
        let (following, silent) = (Activity::Following, Some(Complaint::LeaderSilent));
        let quorum = Quorum { voters: ["a-1", "a-2", "a-3"].map(|name| CopyId::new(name, 1)).into(), acks: 1 };
        let sees = |activity, states: &[StandbyState]| {
            let standby = |(copy, state): (&CopyId, &StandbyState)| Standby { copy: copy.clone(), state: *state };
            Report { standbys: quorum.voters.iter().zip(states).map(standby).collect(), ..report(2, activity, None) }
        };
        let (current, gone) = (StandbyState::Current, StandbyState::Gone);
        let promoting = report(2, Activity::Promoting, None);
        for (old, new, moves) in [
            (promoting.clone(), sees(Activity::Promoting, &[gone]), true),
            (sees(Activity::Leading, &[current]), sees(Activity::Leading, &[current, gone]), false),
            (sees(Activity::Leading, &[current, gone]), sees(Activity::Leading, &[gone, gone]), true),
            (promoting.clone(), Report { confirmed: Some(3), ..promoting }, true),
            (report(1, following, None), report(1, following, silent), true),
            (report(1, following, silent), report(1, following, None), true),
            (report(1, following, silent), report(2, Activity::Voting, None), false),
            (report(2, Activity::Voting, None), report(2, Activity::Promoting, None), false),
            (report(2, Activity::Voting, None), report(2, following, None), false),
            (report(2, Activity::Voting, None), report(2, Activity::Leading, None), true),
        ] {
            assert_eq!(moves_election(&old, &new, &quorum), moves, "{old:?} to {new:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn watches_that_begin_together_end_at_different_times() {
        let spans = watch::Sender::new(Vec::<u32>::new());
        let asked = spans.clone();
        let server = Router::new().fallback(async move |request: Request| {
            let mut query = request.uri().query().unwrap().split('&');
            if let Some(span) = query.find_map(|pair| pair.strip_prefix("timeoutSeconds=")?.parse().ok())
                && request.uri().query().unwrap().contains("watch=true")
            {
                asked.send_modify(|spans| spans.push(span));
                std::future::pending::<()>().await;
            }
            json!({"metadata": {"resourceVersion": "1"}, "items": []}).to_string()
        });
        let members = Api::<Member>::namespaced(Client::new(server, "shop"), "shop");
        for _ in 0..100 {
            tokio::spawn(follow(members.clone(), "orders-1", WATCH_SECONDS, drop));
        }
        sleep(Duration::from_secs(1)).await;
        let spans = spans.borrow();
        assert_eq!(spans.len(), 100);
        assert!(BTreeSet::from_iter(spans.iter()).len() > 5, "{spans:?}");
    }
}
