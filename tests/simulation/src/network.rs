//! Who can send to whom.

use crate::env::Millis;

pub(crate) const NODES: usize = 6;
/// The API server's place, after those of the nodes.
pub(crate) const API: usize = NODES;

#[derive(Default)]
pub(crate) struct Network {
    cut_until: [[Millis; NODES + 1]; NODES + 1],
    /// Until when each node, and the API server, is off.
    pub(crate) off_until: [Millis; NODES + 1],
}

impl Network {
    pub(crate) fn is_on(&self, place: usize, now: Millis) -> bool {
        now >= self.off_until[place]
    }

    pub(crate) fn carries(&self, from: usize, to: usize, now: Millis) -> bool {
        now >= self.cut_until[from][to] && self.is_on(from, now) && self.is_on(to, now)
    }

    /// A connection needs both directions.
    pub(crate) fn connects(&self, one: usize, other: usize, now: Millis) -> bool {
        self.carries(one, other, now) && self.carries(other, one, now)
    }

    pub(crate) fn cut_one_way(&mut self, from: usize, to: usize, until: Millis) {
        if from != to {
            self.cut_until[from][to] = self.cut_until[from][to].max(until);
        }
    }

    pub(crate) fn cut(&mut self, one: usize, other: usize, until: Millis) {
        self.cut_one_way(one, other, until);
        self.cut_one_way(other, one, until);
    }

    pub(crate) fn is_lost(&self, node: usize) -> bool {
        self.off_until[node] == Millis::MAX
    }

    /// Ends every partition, and turns on what is not lost for good.
    pub(crate) fn heal(&mut self) {
        self.cut_until = Default::default();
        self.off_until.iter_mut().filter(|until| **until != Millis::MAX).for_each(|until| *until = 0);
    }
}
