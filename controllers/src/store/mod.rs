//! Tries an ObjectStore with real requests.

mod clusters;
mod probe;

pub(crate) use probe::{Finding, Probe};
use shoal_api::{ObjectStore, ObjectStoreStatus, Span, Standing, Time};

use crate::{
    meta::Meta,
    runtime::{Actions, Answers, Controller, Verdict, Watches, World},
    stores::Address,
};

/// The store controller.
pub struct StoreController;

/// What the store controller decides from.
pub struct Observed<'a> {
    store: &'a ObjectStore,
    answers: &'a Answers,
}

impl Controller for StoreController {
    const NAME: &'static str = "store";
    type Primary = ObjectStore;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        watches
    }

    fn gather<'a>(&'a self, store: &'a ObjectStore, world: &'a World) -> Observed<'a> {
        Observed { store, answers: world.answers(store) }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<ObjectStore> {
        let status = seen.store.status.as_ref().map(Self::own_status).unwrap_or_default();
        let mut actions = Actions::<ObjectStore> { status, ..Actions::default() };
        let address = Address::of(seen.store);
        let (lifetime, secret) = (Span(address.lifetime()), address.recovery_secret());
        if !(Span::seconds(900)..=Span::seconds(43_200)).contains(&lifetime) {
            let message = format!("credentialsLifetime is {lifetime}; set it between 15m and 12h");
            return actions.conclude(Verdict::stalled("InvalidLifetime", message));
        }
        let is_upgrading = actions.status.recovery_key.is_some() && actions.status.cluster.is_none();
        let probe = Probe { address, uid: seen.store.id().to_owned(), is_upgrading };
        let verdict = match actions.ask(seen.answers, probe, now) {
            None => Verdict::as_before(seen.store).unwrap_or(Verdict::waiting("Probing", "trying the store")),
            Some(Err(why)) => Verdict::waiting("Failing", why),
            Some(Ok(Finding::Wrong(note))) => Verdict::Stalled(note.clone()),
            Some(Ok(Finding::Sound { recovery_key, cluster })) => {
                (actions.status.recovery_key, actions.status.cluster) =
                    (Some(recovery_key.clone()), Some(cluster.clone()));
                Verdict::ready(
                    "Works",
                    format!("writes, reads and deletes work; the recovery key is in Secret {secret}"),
                )
            }
        };
        actions.conclude(verdict)
    }

    fn own_status(status: &ObjectStoreStatus) -> ObjectStoreStatus {
        ObjectStoreStatus { standing: Standing::default(), ..status.clone() }
    }
}
