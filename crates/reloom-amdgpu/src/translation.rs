//! One lane's flow, and what was found out about the wave while it was made.

use std::collections::BTreeSet;

use reloom_flow::{Flow, StepId};
use reloom_ir::graph::Block;
use reloom_ir::{Diagnostic, GlobalId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::Site;
use crate::symbols::{OwnVariables, Symbols};

pub struct Translation {
    pub flow: Flow,
    pub pairs_warps: bool,
    pub variables: OwnVariables,
    pub warnings: Vec<Diagnostic>,
    /// Where each step came from.
    pub sites: Vec<Site>,
    /// For steps under a test of the thread's index, how many threads can get there.
    pub thread_limits: FxHashMap<StepId, u32>,
    /// Each shuffle that reads the first lane that is on.
    pub first_lane_reads: Vec<StepId>,
    /// The blocks that end by branching on a lane's own bit.
    pub partings: Vec<Block>,
    /// The branches at which a lane passes over a region by itself.
    pub skipped: BTreeSet<Site>,
    /// Those at which it would, but that cannot be proved the same.
    pub unproved: Vec<Site>,
    /// Where a path came after the place had been translated without it. The flow is then of no use.
    pub reached_late: BTreeSet<Site>,
    /// What some lanes run apart from the others.
    pub apart: FxHashSet<Site>,
    pub reading_off_lanes: FxHashSet<Site>,
    /// The lines of the steps of every division that has been restored.
    pub divisions: FxHashSet<u32>,
    /// Those that hold an absolute address which may have been counted from another.
    pub doubtful_variables: FxHashSet<GlobalId>,
}

impl Translation {
    pub fn new(flow: Flow, symbols: &Symbols, pairs_warps: bool) -> Self {
        Self {
            flow,
            pairs_warps,
            variables: OwnVariables::new(symbols),
            warnings: Vec::new(),
            sites: Vec::new(),
            thread_limits: FxHashMap::default(),
            first_lane_reads: Vec::new(),
            partings: Vec::new(),
            skipped: BTreeSet::new(),
            unproved: Vec::new(),
            reached_late: BTreeSet::new(),
            apart: FxHashSet::default(),
            reading_off_lanes: FxHashSet::default(),
            divisions: FxHashSet::default(),
            doubtful_variables: FxHashSet::default(),
        }
    }
}
