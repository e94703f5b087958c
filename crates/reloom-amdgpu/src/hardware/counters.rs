//! Which memory operations may still be under way.
//!
//! A wait for `n` ends an operation if `n` later ones must finish after it. Scalar loads share a counter with other
//! operations and may finish first, so they do not count.

use super::dataflow::{Fact, Facts};
use super::operation::Operation;
use super::target::{Generation, Queue};

/// No counter holds more.
const MAX_COUNT: u32 = 63;

/// Each is known by what a rule needs to know of it, and by its queue.
pub type UnderWay<K> = Facts<(K, Queue)>;

impl Generation {
    /// Takes account of the operation's wait, or of its place in its queues.
    pub fn advance<K: Copy + Ord>(&self, under_way: &mut UnderWay<K>, operation: &Operation) {
        for &(counter, left) in &operation.waits {
            under_way.end(|&Fact { key: (_, queue), age, .. }| self.counter(queue) == counter && age >= left);
        }
        for queue in operation.queues.iter().filter(|it| self.ordered.contains(it)) {
            under_way.age(|(_, own)| self.ordered.contains(&own) && self.counter(own) == self.counter(*queue));
        }
    }

    pub fn counter(&self, queue: Queue) -> &'static str {
        self.counters[queue as usize]
    }

    /// The wait that would end it, as in `vmcnt(2)`.
    pub fn wait_for<K>(&self, fact: &Fact<(K, Queue)>) -> String {
        let (_, queue) = fact.key;
        format!("`{}({})`", self.counter(queue), fact.age.min(MAX_COUNT - 1))
    }
}
