//! The allocation controller's decisions. A resize is on record before it is sent, so one that is taken back half-way is
//! undone, wherever the manager crashes.

use std::{any::TypeId, time::Duration};

use chrono::SubsecRound;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use shoal_api::{Allocation, Member, Resize, Resources, Time, bounded_message};

use super::{Observed, resize::Request};
use crate::{
    meta::Meta,
    pods,
    runtime::{Actions, Errand, Verdict},
    upkeep,
};

/// How long a kubelet has for a resize. It puts one off while the page cache is above a new limit.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn decide(seen: &Observed, now: Time) -> Actions<Member> {
    let (mut actions, seat) = (Actions::<Member>::default(), &seen.seat);
    let template = &seat.member.spec.template;
    let (wanted, allocated) = (template.resources, Verdict::ready("Allocated", ""));
    let Some(pod) = seat.pod.filter(|pod| !pod.is_deleting() && seat.node().is_some()) else {
        return actions.conclude(allocated);
    };
    actions.status.allocation = upkeep::allocation(seat).cloned();
    let mut record =
        actions.status.allocation.clone().unwrap_or(Allocation { pod: pod.id().into(), ..Default::default() });
    if record.resize.is_none() && pods::has_resources(pod, template) {
        return actions.conclude(allocated);
    }

    if seat.setup_report().is_none() && seat.has_ready_pod() {
        return actions.conclude(Verdict::waiting(
            "AwaitingRestart",
            "its agent is from before resizing; apply a restart Operation",
        ));
    }

    let needed = upkeep::engine(seat).map(|engine| engine.memory);
    let verdict = match record.resize.take().filter(|resize| resize.to == wanted) {
        // The limit follows the engine's settings down, and never goes ahead of them.
        None if needed.is_some_and(|needed| needed > wanted.memory()) && seat.has_ready_pod() => {
            return actions
                .conclude(Verdict::waiting("AwaitingEngine", "its engine must first make do with less memory"));
        }
        None => {
            let refusal = needed.is_none().then(|| "its engine has never served".into());
            let refusal = refusal.filter(|_| !pods::has_resources(pod, template));
            record.resize = Some(Resize { to: wanted, since: now.trunc_subsecs(3), refusal, lacks_room: false });
            actions.is_prompt = true;
            Verdict::waiting("Resizing", "resizing its pod")
        }
        Some(resize)
            if is_applied(pod, wanted)
                && (resize.refusal.is_some() || is_accepted(seen, pod, &resize, now, &mut actions)) =>
        {
            if pods::has_resources(pod, template) {
                record.has = Some(wanted);
            } else {
                actions.apply(pod, json!({"metadata": {"annotations": {pods::RESIZED_TO: pods::describe(wanted)}}}));
                record.resize = Some(resize);
            }
            allocated
        }
        Some(mut resize) => {
            if resize.refusal.is_none() {
                (resize.refusal, resize.lacks_room) = judge(seen, pod, &resize, now, &mut actions);
            }
            let refused = resize
                .refusal
                .as_ref()
                .map(|why| Verdict::waiting("NotInPlace", format!("its pod cannot be resized: {why}")));
            // One that only undoes another may be refused just as that was.
            record.resize = Some(resize).filter(|_| refused.is_none() || !pods::has_resources(pod, template));
            refused.unwrap_or(Verdict::waiting("Resizing", "resizing its pod"))
        }
    };
    actions.status.allocation = Some(record);
    actions.conclude(verdict)
}

/// Sends it, and gives the API server's refusal if there is one. `None` until there is an answer.
fn send<'a>(
    seen: &Observed<'a>,
    pod: &Pod,
    resize: &Resize,
    now: Time,
    actions: &mut Actions<Member>,
) -> Option<Result<&'a <Request as Errand>::Output, &'a str>> {
    let request =
        Request { namespace: pod.space().into(), pod: pod.name().into(), uid: pod.id().into(), resize: resize.clone() };
    actions.ask(seen.answers, request, now)
}

fn is_accepted(seen: &Observed, pod: &Pod, resize: &Resize, now: Time, actions: &mut Actions<Member>) -> bool {
    matches!(send(seen, pod, resize, now, actions), Some(Ok(None)))
}

/// Why it is not to be had in place, if that is clear yet, and whether that is for lack of room.
fn judge(
    seen: &Observed,
    pod: &Pod,
    resize: &Resize,
    now: Time,
    actions: &mut Actions<Member>,
) -> (Option<String>, bool) {
    let sent = match send(seen, pod, resize, now, actions) {
        None => return (None, false),
        Some(Ok(Some((why, lacks_room)))) => return (Some(bounded_message(why.clone())), *lacks_room),
        // `suspend` may have held it back for long, and the kubelet's time begins only when it is sent.
        Some(Ok(None)) => seen.answers.get(&TypeId::of::<Request>()).map_or(resize.since, |answer| answer.at),
        Some(Err(_)) => resize.since,
    };
    // A condition may be left from an earlier resize, so it counts only once the kubelet has had its time.
    if !actions.reached(sent + PATIENCE, now) {
        return (None, false);
    }
    let pending = seen.seat.pod_condition("PodResizePending");
    let why =
        pending.or(seen.seat.pod_condition("PodResizeInProgress")).and_then(|condition| condition.message.clone());
    (Some(bounded_message(why.unwrap_or("its node has not done it".into()))), pending.is_some())
}

/// Whether the kubelet says that the container has exactly these.
fn is_applied(pod: &Pod, wanted: Resources) -> bool {
    let container =
        pod.status.as_ref().and_then(|status| status.container_statuses.as_ref()?.first()?.resources.as_ref());
    let has = container.and_then(|has| serde_json::from_value::<Resources>(json!(has)).ok());
    has.is_some_and(|has| pods::describe(has) == pods::describe(wanted))
}
