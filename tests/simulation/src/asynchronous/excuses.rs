//! The only losses that `docs/valkey.md` allows. A confirmed write may go once no voter has it in memory, if two members
//! have lost their memory since it was confirmed, or one while the quorum needed no replica.

use shoal_api::{CopyId, LeadershipSpec};

use crate::{
    env::{Env, note},
    site::{Record, Site},
};

#[derive(Default)]
pub(crate) struct Excuses {
    /// The copies that held all that they had confirmed, at the last look.
    intact: Vec<CopyId>,
    /// How many writes had been confirmed when a member last lost its memory.
    before_last_loss: usize,
    /// How many writes have had enough bad luck to be lost.
    unlucky: usize,
}

impl Excuses {
    /// Takes from `confirmed` the writes that are no longer promised.
    pub(crate) fn apply(
        &mut self,
        confirmed: &mut Vec<Record>,
        sites: &[Site],
        register: Option<&LeadershipSpec>,
        env: &mut Env,
    ) {
        let data = |copy: &CopyId| sites.iter().find_map(|site| site.holding(copy));
        let is_intact = |copy: &&CopyId| data(copy).is_some_and(|data| !data.crashed);
        let intact = sites.iter().filter_map(|site| site.disk.whole()).filter(is_intact).cloned().collect();
        for copy in std::mem::replace(&mut self.intact, intact) {
            if !self.intact.contains(&copy) && !data(&copy).is_some_and(|data| data.is_loss_needless) {
                let needs_no_replica = |register: &LeadershipSpec| register.quorum.acks == 0;
                let mut remembered = sites.iter().filter_map(|site| site.disk.register.as_ref());
                let is_alone = register.map_or_else(|| remembered.any(needs_no_replica), needs_no_replica);
                self.unlucky = if is_alone { confirmed.len() } else { self.before_last_loss };
                self.before_last_loss = confirmed.len();
            }
        }

        let Some(register) = register else { return };
        let shared = |log: &[Record]| log.iter().zip(&*confirmed).take_while(|(one, other)| one == other).count();
        let voters = register.quorum.voters.iter().filter(is_intact).filter_map(data);
        let held = voters.map(|data| shared(&data.log)).max().unwrap_or(0);
        if held < self.unlucky {
            note!(env, "the writes after offset {held} are no longer promised");
            confirmed.truncate(held);
            (self.unlucky, self.before_last_loss) = (held, held);
        }
    }
}
