//! A replica's ear on its leader. Heartbeats go between members, never through the API server.

use std::{net::IpAddr, time::Duration};

use shoal_api::Term;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::engine::Probe;

/// How many probes there are in one failure timeout.
const PROBES: u32 = 8;
/// How many failure timeouts a newly named leader has for its first answer.
const FIRST_ANSWER: u32 = 3;
/// That allowance doubles for each leader in a row that was never heard, so many times at most. A partition that
/// outlasts elections then does not burn through terms.
const DOUBLINGS: u32 = 3;

/// Whom to listen to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Subject {
    pub(crate) term: Term,
    pub(crate) address: Option<IpAddr>,
    pub(crate) failure_timeout: Duration,
}

/// Says in `silence` which term's leader has left a question unanswered for too long, and for how long.
pub(crate) async fn listen(
    mut probe: impl Probe,
    mut subjects: watch::Receiver<Option<Subject>>,
    silence: watch::Sender<Option<(Term, Duration)>>,
) {
    let mut unheard = 0;
    loop {
        let subject = *subjects.borrow_and_update();
        silence.send_if_modified(|silence| silence.take().is_some());
        probe.hang_up();
        let attend = async {
            let Some(Subject { term, address, failure_timeout }) = subject else { return std::future::pending().await };
            let mut limit = failure_timeout * FIRST_ANSWER * 2u32.pow(unheard.min(DOUBLINGS));
            let mut first = true;
            loop {
                sleep(failure_timeout / PROBES).await;
                // Silence is counted from the question, so a replica that was itself stalled blames no one.
                let answer = async {
                    loop {
                        if let Some(address) = address
                            && timeout(failure_timeout, probe.ask(address, term)).await.unwrap_or_else(|_| {
                                probe.hang_up();
                                false
                            })
                        {
                            break;
                        }
                        sleep(failure_timeout / PROBES).await;
                    }
                };
                if timeout(limit, answer).await.is_ok() {
                    unheard = 0;
                    silence.send_if_modified(|silence| silence.take().is_some());
                } else {
                    unheard += u32::from(first);
                    probe.hang_up();
                    silence.send_if_modified(|silence| silence.is_none() && silence.replace((term, limit)).is_none());
                }
                (limit, first) = (failure_timeout, false);
            }
        };
        tokio::select! {
            () = attend => {}
            changed = subjects.changed() => if changed.is_err() { return },
        }
    }
}
