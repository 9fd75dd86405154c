//! A manager of your own.

use std::{process::ExitCode, sync::Arc};

use anyhow::{Result, ensure};
use clap::Parser;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use shoal_controllers::{
    chart::{Hook, Hooks},
    runtime::Hosted,
};

use crate::{Options, commands::CommandLine, process};

/// Which controllers a process hosts. It has the stock manager's flags, subcommands, Lease and endpoints, so its image can
/// take that one's place in Shoal's chart.
///
/// ```no_run
/// use shoal_manager::{Manager, controllers::chart::Hook};
///
/// struct Caches;
/// impl Hook for Caches {}
///
/// fn main() -> std::process::ExitCode {
///     Manager::stock().without("pooler").hook("cache", Caches).run()
/// }
/// ```
#[must_use]
pub struct Manager {
    dropped: Vec<String>,
    added: Vec<Arc<dyn Hosted>>,
    hooks: Hooks,
    kinds: Vec<CustomResourceDefinition>,
}

impl Manager {
    /// With all of Shoal's controllers.
    pub fn stock() -> Self {
        Self { dropped: Vec::new(), added: Vec::new(), hooks: Hooks::default(), kinds: shoal_api::crds() }
    }

    /// Drops the stock controller of this name. One that is added may then take the name.
    pub fn without(mut self, controller: &str) -> Self {
        self.dropped.push(controller.to_owned());
        self
    }

    /// Adds a [`Controller`](shoal_controllers::runtime::Controller).
    pub fn with(mut self, controller: impl Hosted + 'static) -> Self {
        self.added.push(Arc::new(controller));
        self
    }

    /// Adds a kind to those that `install-crds` installs, and that are checked at start.
    pub fn define(mut self, kind: CustomResourceDefinition) -> Self {
        self.kinds.push(kind);
        self
    }

    /// Has the chart controller call `hook` for the objects of the ChartService with this name.
    pub fn hook(mut self, service: &str, hook: impl Hook) -> Self {
        self.hooks.set(service, hook);
        self
    }

    /// Does what the process's command line says: a subcommand, or else what [`run_with`](Self::run_with) does.
    pub fn run(self) -> ExitCode {
        match CommandLine::parse() {
            CommandLine { options, command: None } => self.run_with(&options),
            CommandLine { options, command: Some(command) } => command.run(&options, &self.kinds),
        }
    }

    /// Runs the controllers until SIGTERM or SIGINT. It sets up the process's logging and its own async runtime, so call it
    /// once, from `main`. Helm starts the program again, with no arguments, as a post-renderer; `main` must then get here too.
    pub fn run_with(self, options: &Options) -> ExitCode {
        if let Some(outcome) = shoal_controllers::chart::post_render_if_asked() {
            return outcome
                .inspect_err(|error| eprintln!("error: {error:#}"))
                .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
        match self.controllers(options) {
            Ok(controllers) => process::run(options, controllers, &self.kinds),
            Err(error) => {
                eprintln!("error: {error:#}");
                ExitCode::from(2)
            }
        }
    }

    fn controllers(&self, options: &Options) -> Result<Vec<Arc<dyn Hosted>>> {
        let mut settings = options.settings();
        settings.hooks = self.hooks.clone();
        let mut all = shoal_controllers::all_with(settings);
        for name in &self.dropped {
            let found = all.extract_if(.., |one| one.name().eq_ignore_ascii_case(name)).count();
            ensure!(found > 0, "there is no controller {name:?} to drop");
        }
        for added in &self.added {
            let name = added.name();
            ensure!(all.iter().all(|one| one.name() != name), "two controllers are named {name:?}; drop one");
            all.push(added.clone());
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use shoal_controllers::store::StoreController;

    use super::*;

    fn names(manager: Manager) -> Result<Vec<&'static str>> {
        Ok(manager.controllers(&Options::parse_from(["manager"]))?.iter().map(|one| one.name()).collect())
    }

    #[test]
    fn controllers_are_dropped_and_added_by_name() {
        let stock: Vec<_> = shoal_controllers::all("agent").iter().map(|one| one.name()).collect();
        assert_eq!(names(Manager::stock()).unwrap(), stock);
        assert!(!names(Manager::stock().without("Store")).unwrap().contains(&"store"));
        assert_eq!(names(Manager::stock().without("store").with(StoreController)).unwrap().last(), Some(&"store"));
        assert!(names(Manager::stock().with(StoreController)).unwrap_err().to_string().contains("two controllers"));
        assert!(names(Manager::stock().without("stoer")).unwrap_err().to_string().contains("stoer"));
    }
}
