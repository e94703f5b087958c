//! Deals rows to `train` and `test`.

use std::collections::HashMap;
use std::path::Path;

use crate::digest;
use crate::text::likeness::{Likeness, Neighbours};

/// How rows are dealt to `train` and `test`.
pub struct Split {
    /// The share of groups that go to `test`.
    pub test_fraction: f64,
    pub grouping: Grouping,
    pub seed: u64,
}

/// What makes two kernels variants of each other.
#[derive(Clone, Copy)]
pub enum Grouping {
    /// Their name, without template arguments.
    Name,
    File,
    Folder,
}

pub fn hash(text: &str) -> u128 {
    u128::from_str_radix(&digest(text)[..32], 16).expect("a digest is hexadecimal")
}

impl Split {
    /// The hash of a kernel's group.
    pub(super) fn group(&self, family: &str, path: &str) -> u128 {
        let group = match self.grouping {
            Grouping::Name => family,
            Grouping::File => path,
            Grouping::Folder => Path::new(path).parent().and_then(Path::to_str).unwrap_or_default(),
        };
        hash(&format!("{} {group}", self.seed))
    }

    pub(super) fn side(&self, group: u128) -> &'static str {
        if f64::from(group as u32) / 2f64.powi(32) < self.test_fraction { "test" } else { "train" }
    }
}

/// Groups, joined wherever two have near-duplicates. Those that are joined go by the least of their hashes.
#[derive(Default)]
pub struct Groups {
    neighbours: Neighbours,
    /// That of each source so far.
    groups: Vec<u128>,
    /// For a group, a lesser one that it has been joined with.
    parents: HashMap<u128, u128>,
}

impl Groups {
    pub fn add(&mut self, group: u128, source: &str) {
        for near in self.neighbours.add(Likeness::of(source)) {
            let (own, other) = (self.leader(group), self.leader(self.groups[near]));
            self.parents.extend((own != other).then(|| (own.max(other), own.min(other))));
        }
        self.groups.push(group);
    }

    pub fn leader(&self, group: u128) -> u128 {
        std::iter::successors(Some(group), |it| self.parents.get(it).copied()).last().unwrap_or(group)
    }
}
