//! How end-to-end tests are declared, selected and run.

mod outage;
mod plan;
mod run;

use anyhow::Result;
use futures::future::LocalBoxFuture;
pub use outage::{Fault, Outage};
pub use run::main;
use shoal_lab::{Engine, Environment};

use crate::Tenant;

/// Which command runs a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// `cargo lab test`, and so CI. It is for the tests that guard Shoal's promises, and its time is limited.
    Core,
    /// `cargo lab test --all`.
    Full,
    /// `cargo lab test --all` too, for a test that takes minutes. Shards get equal numbers of these.
    Long,
}

/// What a test needs, and what it may disturb.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// It needs no node and no manager: see [`Environment::ApiServer`].
    ApiServer,
    /// It disturbs only what it made, so others run beside it.
    Namespace,
    /// It runs beside the other tests of this fault, and the fault strikes once for all of them.
    Outage(Fault),
    /// It disturbs nodes, the network, the API server or the managers in a way of its own, and runs alone.
    Cluster,
    /// It checks what the demo leaves: see [`Environment::Demo`].
    Demo,
    /// It installs the last release itself: see [`Environment::EarlierRelease`].
    EarlierRelease,
    /// It installs this checkout's release itself: see [`Environment::Artifacts`].
    Artifacts,
}

impl Scope {
    fn environment(self) -> Environment {
        match self {
            Self::ApiServer => Environment::ApiServer,
            Self::Namespace | Self::Outage(_) | Self::Cluster => Environment::Cluster,
            Self::Demo => Environment::Demo,
            Self::EarlierRelease => Environment::EarlierRelease,
            Self::Artifacts => Environment::Artifacts,
        }
    }

    fn is_parallel(self) -> bool {
        matches!(self, Self::ApiServer | Self::Namespace)
    }
}

/// A test's function. Only a test with the scope [`Scope::Outage`] is given an outage.
pub type Body = for<'a> fn(&'a Tenant, Option<&'a Outage>) -> LocalBoxFuture<'a, Result<()>>;

/// What the attribute [`e2e`](crate::e2e) registers.
pub struct Test {
    pub module: &'static str,
    pub function: &'static str,
    pub engine: Option<Engine>,
    pub tier: Tier,
    pub scope: Scope,
    pub body: Body,
}

inventory::collect!(Test);

impl Test {
    /// Its function's name, after the engine's if it has one.
    fn short_name(&self) -> String {
        self.engine.map_or(self.function.into(), |engine| format!("{engine}_{}", self.function))
    }

    /// Such as `failover::a_frozen_agent_loses_nothing`. It is one word, so that it is one filter when pasted into a shell.
    fn name(&self) -> String {
        format!("{}::{}", self.module.split("::").nth(1).unwrap_or_default(), self.short_name())
    }

    fn name_and_tier(&self) -> String {
        format!("{} ({:?})", self.name(), self.tier)
    }

    /// A filter is a part of a name, or a tier in brackets, in either case.
    fn matches(&self, filter: &str) -> bool {
        let filter = filter.trim().to_lowercase();
        self.name().contains(&filter) || filter.eq_ignore_ascii_case(&format!("[{:?}]", self.tier))
    }
}

/// What the attribute [`e2e`](crate::e2e) expands to.
#[doc(hidden)]
#[macro_export]
macro_rules! register {
    ($function:ident ($tier:ident, Outage($fault:ident))) => {
        $crate::register!($function, $tier, Outage($crate::harness::Fault::$fault), None, |tenant, outage| {
            Box::pin(async move { $function(tenant, ::anyhow::Context::context(outage, "it has no outage")?).await })
        });
    };
    ($function:ident ($tier:ident, $scope:ident)) => {
        $crate::register!($function, $tier, $scope, None, |tenant, _| Box::pin($function(tenant)));
    };
    ($function:ident ($tier:ident, $scope:ident, $engine:ident)) => {
        $crate::register!($function, $tier, $scope, Some(::shoal_lab::Engine::$engine), |tenant, _| {
            Box::pin($function(tenant, ::shoal_lab::Engine::$engine))
        });
    };
    ($function:ident, $tier:ident, $scope:ident $(($fault:expr))?, $engine:expr, $body:expr) => {
        ::inventory::submit!($crate::harness::Test {
            module: module_path!(),
            function: stringify!($function),
            engine: $engine,
            tier: $crate::harness::Tier::$tier,
            scope: $crate::harness::Scope::$scope $(($fault))?,
            body: $body,
        });
    };
}
