//! Cuts the code at its barriers, to tell which steps can run with none between them.

use std::collections::BTreeSet;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use reloom_ir::graph::{Block, Graph};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Dag, Flow, Step, StepId};

/// A block, or the part of one before, between or after its barriers.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Segment(u32);
entity_impl!(Segment, "segment");

/// A barrier, or with `None` the start or the end of the kernel.
type Boundary = Option<StepId>;

#[derive(Default)]
struct SegmentData {
    /// Those that a thread can go on to without passing a barrier, and those that it can come from.
    next: Vec<Segment>,
    previous: Vec<Segment>,
    /// What a thread here may have passed last, and may come to next.
    starts: BTreeSet<Boundary>,
    ends: BTreeSet<Boundary>,
}

pub struct Intervals {
    segments: PrimaryMap<Segment, SegmentData>,
    /// Each step's segment, and its place in its block.
    places: SecondaryMap<StepId, (Segment, usize)>,
    reachable: FxHashMap<Segment, FxHashSet<Segment>>,
}

impl Intervals {
    pub fn new(flow: &Flow, is_barrier: fn(&Step) -> bool) -> Self {
        let mut all =
            Self { segments: PrimaryMap::new(), places: SecondaryMap::new(), reachable: FxHashMap::default() };
        let (mut first, mut last) = (SecondaryMap::<Block, Segment>::new(), SecondaryMap::<Block, Segment>::new());
        let mut cuts = Vec::new();
        for (block, data) in flow.blocks.iter() {
            let mut current = all.segments.push(SegmentData::default());
            first[block] = current;
            for (index, &step) in data.steps.iter().enumerate() {
                all.places[step] = (current, index);
                if is_barrier(&flow.steps[step]) {
                    let before = std::mem::replace(&mut current, all.segments.push(SegmentData::default()));
                    cuts.push((Some(before), Some(step), Some(current)));
                    if flow.steps[step].guard != Dag::TRUE {
                        all.connect(before, current);
                    }
                }
            }
            last[block] = current;
            cuts.extend(data.exit.targets.is_empty().then_some((Some(current), None, None)));
        }
        for (block, data) in flow.blocks.iter() {
            data.exit.targets.iter().for_each(|&target| all.connect(last[block], first[target]));
        }
        for (before, boundary, after) in cuts.into_iter().chain([(None, None, Some(first[Graph::ENTRY]))]) {
            all.spread(before, |data| (&mut data.ends, &data.previous), boundary);
            all.spread(after, |data| (&mut data.starts, &data.next), boundary);
        }
        all
    }

    fn connect(&mut self, from: Segment, to: Segment) {
        self.segments[from].next.push(to);
        self.segments[to].previous.push(from);
    }

    fn spread(
        &mut self,
        from: Option<Segment>,
        direction: fn(&mut SegmentData) -> (&mut BTreeSet<Boundary>, &Vec<Segment>),
        boundary: Boundary,
    ) {
        let mut pending = Vec::from_iter(from);
        while let Some(segment) = pending.pop() {
            let (boundaries, neighbours) = direction(&mut self.segments[segment]);
            if boundaries.insert(boundary) {
                pending.extend(neighbours);
            }
        }
    }

    pub fn segment(&self, step: StepId) -> Segment {
        let (segment, _) = self.places[step];
        segment
    }

    fn data(&self, step: StepId) -> &SegmentData {
        &self.segments[self.segment(step)]
    }

    pub fn share_start(&self, a: StepId, b: StepId) -> bool {
        !self.data(a).starts.is_disjoint(&self.data(b).starts)
    }

    pub fn share_end(&self, a: StepId, b: StepId) -> bool {
        !self.data(a).ends.is_disjoint(&self.data(b).ends)
    }

    pub fn follows_barrier(&self, step: StepId) -> bool {
        self.data(step).starts.iter().any(Option::is_some)
    }

    pub fn precedes_barrier(&self, step: StepId) -> bool {
        self.data(step).ends.iter().any(Option::is_some)
    }

    /// Whether a thread can run one step and then the other, with no barrier between.
    pub fn leads(&mut self, from: StepId, to: StepId) -> bool {
        let ((start, earlier), (end, later)) = (self.places[from], self.places[to]);
        let reachable = self.reachable.entry(start).or_insert_with(|| {
            let (mut pending, mut seen) = (self.segments[start].next.clone(), FxHashSet::default());
            while let Some(segment) = pending.pop() {
                if seen.insert(segment) {
                    pending.extend(&self.segments[segment].next);
                }
            }
            seen
        });
        start == end && earlier < later || reachable.contains(&end)
    }
}
