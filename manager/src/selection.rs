//! Which controllers a process runs, and the Lease that goes with them.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use shoal_controllers::{
    chart::ChartController,
    runtime::{Controller, Hosted},
};

const LEASE: &str = "shoal-manager";

pub(crate) struct Selection {
    pub(crate) controllers: Vec<Arc<dyn Hosted>>,
    /// Named after the elected controllers, so that processes which share out the work do not exclude each other.
    pub(crate) lease: Option<String>,
}

impl Selection {
    /// No names means every controller.
    pub(crate) fn new(mut controllers: Vec<Arc<dyn Hosted>>, names: &[String]) -> Result<Self> {
        let known: Vec<_> = controllers.iter().map(|controller| controller.name()).collect();
        let names: Vec<_> = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
        let among = |list: &[&str], name: &str| list.iter().any(|other| other.eq_ignore_ascii_case(name));
        if let Some(unknown) = names.iter().find(|name| !among(&known, name)) {
            bail!("--controllers: there is no controller {unknown:?}; choose from {}", known.join(", "));
        }

        let all_elected = elected(&controllers);
        controllers.retain(|controller| names.is_empty() || among(&names, controller.name()));
        let lease = match elected(&controllers) {
            chosen if chosen.is_empty() => None,
            chosen if chosen == all_elected => Some(LEASE.to_owned()),
            chosen => Some(format!("{LEASE}-{}", chosen.join("-"))),
        };
        Ok(Self { controllers, lease })
    }

    /// Leaves controllers to another process. The Lease keeps its name, so that during an upgrade this process and one that
    /// still runs them do not both lead.
    pub(crate) fn without(mut self, names: &[String]) -> Result<Self> {
        for name in names {
            let found = self.controllers.extract_if(.., |one| one.name().eq_ignore_ascii_case(name.trim())).count();
            ensure!(found > 0, "--without: {name:?} is not among the controllers of this process");
        }
        self.lease.take_if(|_| elected(&self.controllers).is_empty());
        Ok(self)
    }

    pub(crate) fn runs_only_charts(&self) -> bool {
        matches!(&self.controllers[..], [only] if only.name() == ChartController::NAME)
    }
}

fn elected(controllers: &[Arc<dyn Hosted>]) -> Vec<&'static str> {
    let mut names: Vec<_> = controllers.iter().filter(|one| !one.every_replica()).map(|one| one.name()).collect();
    names.sort_unstable();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(names: &[&str]) -> Result<Selection> {
        Selection::new(shoal_controllers::all("agent"), &names.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    #[test]
    fn the_lease_follows_the_elected_controllers() {
        let all = shoal_controllers::all("agent");
        let all_elected = elected(&all);
        let cases: [(&[&str], _, _); 5] = [
            (&[], all.len(), Some("shoal-manager")),
            (&all_elected, all_elected.len(), Some("shoal-manager")),
            (&["Member", " CERTIFICATE", "member"], 2, Some("shoal-manager-certificate-member")),
            (&["routing", "member"], 2, Some("shoal-manager-member")),
            (&["routing", "leadership"], 2, None),
        ];
        for (names, count, lease) in cases {
            let selection = select(names).unwrap();
            assert_eq!((selection.controllers.len(), selection.lease.as_deref()), (count, lease), "{names:?}");
        }
    }

    #[test]
    fn a_controller_that_is_left_to_another_process_does_not_change_the_lease() {
        for (names, lease) in [
            (&[][..], Some("shoal-manager")),
            (&["chart", "member"], Some("shoal-manager-chart-member")),
            (&["chart", "routing"], None),
        ] {
            let selection = select(names).unwrap().without(&["chart".into()]).unwrap();
            assert!(selection.controllers.iter().all(|controller| controller.name() != "chart"));
            assert_eq!(selection.lease.as_deref(), lease, "{names:?}");
        }
        assert!(select(&[]).unwrap().without(&["chrat".into()]).is_err());
    }

    #[test]
    fn an_unknown_name_is_answered_with_the_real_ones() {
        let error = select(&["member", "ruoting"]).err().unwrap().to_string();
        assert!(error.contains("\"ruoting\"") && error.contains("routing"), "{error}");
    }
}
