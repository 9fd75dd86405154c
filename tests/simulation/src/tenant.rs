//! The tenant: the catalog, the Database, edits to it and Operations on it.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use shoal_api::{
    Amounts, Bytes, Database, DatabaseSpec, Durability, Engine, LocalRef, MAX_MEMBERS, Member, Operation,
    OperationSpec, Parameters, Plan, PlanSpec, Recover, Release, ReleaseSpec, Resources, Restart, Resync, Shape, Span,
    Storage, Switchover,
};
use shoal_controllers::meta::Meta;

use crate::{
    Sabotage,
    api::Api,
    env::{Env, Millis, note},
    settings,
    sre::RELEASES,
};

pub(crate) const DATABASE: &str = "db";
pub(crate) const REPLACE_AFTER: Millis = 4000;
const PLANS: [(&str, Durability); 2] = [("strict", Durability::Strict), ("preferred", Durability::Preferred)];
/// Every size, and mostly the usual one.
const SIZES: [u8; 16] = [1, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5, 6, MAX_MEMBERS];

/// What the tenant last asked for, mistakes aside.
pub(crate) struct Tenant {
    pub(crate) members: u8,
    plan: usize,
    pub(crate) storage: Bytes,
    pub(crate) setting: u32,
    pub(crate) memory: Bytes,
    pub(crate) class: Option<&'static str>,
    is_hibernated: bool,
    mistaken: bool,
}

pub(crate) fn global(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..Default::default() }
}

fn namespaced(name: &str) -> ObjectMeta {
    ObjectMeta { namespace: Some("shop".into()), ..global(name) }
}

fn span(millis: Millis) -> Option<Span> {
    Some(Span(Duration::from_millis(millis)))
}

impl Tenant {
    pub(crate) fn arrive(members: Option<u8>, api: &mut Api, env: &mut Env) -> Self {
        for name in RELEASES {
            let is_valkey = env.model.is_asynchronous() && !env.without(Sabotage::MajorityIsAssumed);
            let (engine, version) = if is_valkey { (Engine::Valkey, "9.1.0") } else { (Engine::PostgreSQL, "17.10") };
            let (Ok(version), extensions, preload) = (version.parse(), Vec::new(), Vec::new());
            let spec = ReleaseSpec { engine, version, image: name.into(), agent_image: None, extensions, preload };
            api.create(Release { metadata: global(name), spec }, env);
        }
        for (name, durability) in PLANS {
            let spec = PlanSpec {
                releases: vec![RELEASES[0].into()],
                durability: Some(durability),
                failure_timeout: span(env.failure_timeout),
                max_replica_lag: span(3000),
                replace_after: span(REPLACE_AFTER),
                ..Default::default()
            };
            api.create(Plan { metadata: global(name), spec }, env);
        }
        let members = members.or(env.pick(&SIZES)).unwrap_or(3);
        let tenant = Self {
            members,
            plan: env.one_in(3).into(),
            storage: Bytes::mebi(4096),
            setting: settings::USUAL,
            memory: Bytes::mebi(512),
            class: None,
            is_hibernated: false,
            mistaken: false,
        };
        note!(env, "tenant: {members} members, {:?}, failure timeout {} ms", tenant.durability(), env.failure_timeout);
        api.create(Database { metadata: namespaced(DATABASE), spec: tenant.spec(), status: None }, env);
        tenant
    }

    pub(crate) fn durability(&self) -> Durability {
        PLANS[self.plan].1
    }

    fn spec(&self) -> DatabaseSpec {
        let storage =
            Some(Storage { size: Some(self.storage), class_name: self.class.map(Into::into), max_size: None });
        let resources =
            Some(Resources { requests: Some(Amounts { cpu: None, memory: Some(self.memory) }), limits: None });
        let parameters = Parameters([(settings::NAME.into(), self.setting.to_string())].into());
        let shape = Shape { members: Some(self.members), storage, resources, parameters, ..Default::default() };
        DatabaseSpec { plan: PLANS[self.plan].0.into(), shape, hibernate: self.is_hibernated, ..Default::default() }
    }

    pub(crate) fn reconfigure(&mut self, api: &mut Api, env: &mut Env) {
        self.setting =
            env.pick(&[settings::USUAL / 2, settings::USUAL, settings::USUAL * 2, settings::FATAL]).unwrap_or_default();
        self.apply(api, env);
    }

    pub(crate) fn reshape(&mut self, api: &mut Api, env: &mut Env) {
        match env.one_in(2) {
            true => self.memory = Bytes::mebi(env.pick(&[256, 512, 1024]).unwrap_or_default()),
            false => self.class = env.pick(&["fast", "slow"]),
        }
        self.apply(api, env);
    }

    pub(crate) fn hibernate(&mut self, api: &mut Api, env: &mut Env) {
        self.is_hibernated = !self.is_hibernated;
        self.apply(api, env);
    }

    /// Wakes it, and takes back whatever cannot work.
    pub(crate) fn relent(&mut self, api: &mut Api, env: &mut Env) {
        self.is_hibernated = false;
        if self.setting == settings::FATAL {
            self.setting = settings::USUAL;
        }
        // An update that was cancelled holds the next one back for as long as it exists.
        for cancelled in api.list::<Operation>().iter().filter(|one| one.spec.update.is_some() && one.spec.cancel) {
            let _ = api.delete::<Operation>(cancelled.name(), None, env);
        }
        self.apply(api, env);
    }

    /// Applies what it wants, which also takes back a mistake.
    fn apply(&mut self, api: &mut Api, env: &mut Env) {
        let Self { members, storage, class, memory, setting, is_hibernated, .. } = &self;
        note!(
            env,
            "tenant: {members} members, {:?}, {storage} of {class:?}, {memory}, setting {setting}, hibernate {is_hibernated}",
            self.durability()
        );
        self.mistaken = false;
        api.edit::<Database>(DATABASE, env, |database| database.spec = self.spec());
    }

    pub(crate) fn scale(&mut self, api: &mut Api, env: &mut Env) {
        self.members = env.pick(&SIZES).unwrap_or(3);
        self.apply(api, env);
    }

    pub(crate) fn replan(&mut self, api: &mut Api, env: &mut Env) {
        match env.one_in(4) {
            true => self.storage.0 += Bytes::mebi(1024).0,
            false => self.plan = 1 - self.plan,
        }
        self.apply(api, env);
    }

    pub(crate) fn blunder(&mut self, api: &mut Api, env: &mut Env) {
        if std::mem::replace(&mut self.mistaken, true) {
            return self.apply(api, env);
        }
        let mut spec = self.spec();
        spec.shape.members = env.pick(&SIZES);
        match env.one_in(2) {
            true => spec.plan = "unknown".into(),
            false => spec.shape.storage = Some(Storage { size: Some(Bytes::mebi(2048)), ..Default::default() }),
        }
        note!(env, "tenant, by mistake: plan {}, {:?}, {:?}", spec.plan, spec.shape.members, spec.shape.storage);
        api.edit::<Database>(DATABASE, env, |database| database.spec = spec);
    }
}

pub(crate) fn operate(api: &mut Api, env: &mut Env) {
    let members: Vec<String> = api.all::<Member>().map(|member| member.name().to_owned()).collect();
    let member = env.pick(&members).unwrap_or_default();
    let maybe = env.one_in(2).then(|| member.clone());
    let mut spec = OperationSpec { timeout: span(env.between(3, 30) * 1000), ..Default::default() };
    match env.between(0, 3) {
        0 => spec.restart = Some(Restart { member: maybe }),
        1 => spec.resync = Some(Resync { member }),
        _ => spec.switchover = Some(Switchover { to: maybe }),
    }
    submit(spec, api, env);
}

pub(crate) fn recover(api: &mut Api, env: &mut Env) {
    submit(
        OperationSpec { recover: Some(Recover { accept_data_loss: true, from_archive: false }), ..Default::default() },
        api,
        env,
    );
}

fn submit(mut spec: OperationSpec, api: &mut Api, env: &mut Env) {
    let name = format!("op{}", env.serial());
    note!(env, "tenant: {name} {:?}", (&spec.switchover, &spec.restart, &spec.resync, &spec.recover));
    spec.database_ref = LocalRef { name: DATABASE.into() };
    api.create(Operation { metadata: namespaced(&name), spec, status: None }, env);
}

/// Returns whether there was an Operation to cancel.
pub(crate) fn cancel(api: &mut Api, env: &mut Env) -> bool {
    let Some(operation) = env.pick(&api.list::<Operation>()) else { return false };
    note!(env, "tenant: calls off {}", operation.name());
    match env.one_in(2) {
        true => api.edit::<Operation>(operation.name(), env, |operation| operation.spec.cancel = true),
        false => _ = api.delete::<Operation>(operation.name(), None, env),
    }
    true
}
