//! Restores `__syncwarp`, which leaves no instruction behind, because a wave's lanes always run in step.
//!
//! Wherever a lane may read shared memory that another has written since the last barrier, or overwrite what another
//! has read, they have to wait for each other in between.
//!
//! In a block of one wave of 64 lanes, `__syncthreads` leaves none either. Its two warps do not run in step in the
//! graph, so there two stores, and accesses to global memory, need the wait too.

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use reloom_flow::layout::{Bounds, Offsets};
use reloom_flow::{Action, Dag, Flow, Id, Kind};
use reloom_ir::{Axis, Builtin, Effect, Op, Relation, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{Program, Site};
use crate::setup::Setup;
use crate::translation::Translation;

/// Past this many earlier accesses, the oldest of each kind stands for any address.
const MAX_PENDING: usize = 64;
/// How many additions and scalings of an address are looked through.
const MAX_DEPTH: u32 = 8;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Load,
    Store,
    Atomic,
}

#[derive(Clone, Copy, PartialEq)]
struct Touch {
    usage: Use,
    is_global: bool,
    /// `None` for any.
    address: Option<Id>,
    /// The first byte and the last that it can be, if that is known.
    range: Option<Bounds>,
    /// The bytes that all the threads that get here take together, if that is known.
    span: Option<i64>,
    /// Whether the thread also stores to this address, which makes the place its own.
    is_stored_too: bool,
    /// The latest site since then that every lane passes.
    meeting: Option<Site>,
}

/// The most threads that can be running, by the latest of these conditions that says.
pub fn thread_limit(dag: &Dag, facts: &[Id]) -> Option<u32> {
    facts.iter().rev().find_map(|&fact| {
        let (test, holds) = dag.as_op(fact, Op::Not).map_or((fact, true), |[it]| (it, false));
        let (Kind::Op(Op::Compare(relation, _)), [index, bound, ..]) = (dag[test].kind, dag[test].slots) else {
            return None;
        };
        let bound = dag.constant_of(bound).filter(|&it| it < 1024 && is_thread_index(dag, index))? as u32;
        match if holds { relation } else { relation.negated() } {
            Relation::Lt => Some(bound.max(1)),
            Relation::Le | Relation::Eq => Some(bound + 1),
            _ => None,
        }
    })
}

fn is_thread_index(dag: &Dag, id: Id) -> bool {
    dag[id].kind == Kind::Op(Op::Builtin(Builtin::ThreadIndex(Axis::X)))
}

/// Whether it steps with the thread's index, so that neighbouring lanes have places of their own.
fn is_per_lane(dag: &Dag, address: Id, depth: u32) -> bool {
    let [a, b, ..] = dag[address].slots;
    match dag[address].kind {
        _ if depth == MAX_DEPTH => false,
        Kind::Op(Op::Add | Op::Or) => is_per_lane(dag, a, depth + 1) || is_per_lane(dag, b, depth + 1),
        Kind::Op(Op::Shl | Op::Mul) => dag.constant_of(b).is_some() && is_per_lane(dag, a, depth + 1),
        _ => is_thread_index(dag, address),
    }
}

/// Whether a load reads beyond all that the lanes then store, as at each step of a tree of sums. A distance that is only
/// known when it runs is taken to be such a step.
fn reads_ahead(dag: &Dag, load: &Touch, store: &Touch) -> bool {
    let (Some(from), Some(to)) = (load.address, store.address) else { return false };
    let is_far = |distance: i64| store.span.is_some_and(|span| distance >= span);
    is_per_lane(dag, from, 0) && is_per_lane(dag, to, 0) && dag.distance(to, from).is_none_or(is_far)
}

fn conflicts(dag: &Dag, earlier: &Touch, later: &Touch, orders_stores: bool) -> bool {
    let can_meet = earlier.meeting.is_some();
    let are_disjoint = earlier.range.zip(later.range).is_some_and(|(a, b)| a.is_apart_from(b));
    let is_own = earlier.address.zip(later.address).is_some_and(|(a, b)| {
        dag.distance(a, b) == Some(0) && (is_per_lane(dag, a, 0) || !can_meet)
            || earlier.usage == Use::Load && !can_meet && (earlier.is_stored_too || reads_ahead(dag, earlier, later))
    });
    let may_clash = earlier.usage != later.usage || orders_stores && later.usage == Use::Store;
    may_clash && earlier.is_global == later.is_global && !are_disjoint && !is_own
}

fn lacks_barriers(setup: &Setup) -> bool {
    setup.pairs_warps() && setup.has_one_wave()
}

/// What each site does to shared memory, and the sites at which lanes already wait.
fn survey(flow: &Flow, setup: &Setup, translation: &Translation) -> (FxHashMap<Site, Vec<Touch>>, FxHashSet<Site>) {
    let (mut touches, mut waits) = (FxHashMap::<Site, Vec<Touch>>::default(), FxHashSet::default());
    let mut analyses = FxHashMap::default();
    for step in flow.placed_steps() {
        let (data, site) = (&flow.steps[step], translation.sites[step.index()]);
        let (usage, access) = match data.action {
            Action::Effect(Effect::Load(access)) => (Use::Load, access),
            Action::Effect(Effect::Store(access)) => (Use::Store, access),
            Action::Effect(Effect::Atomic(_, access)) => (Use::Atomic, access),
            Action::Effect(Effect::Barrier(..) | Effect::WarpSync | Effect::Wave(_)) => {
                waits.insert(site);
                continue;
            }
            _ => continue,
        };
        if lacks_barriers(setup) && matches!(access.space, Space::Global | Space::Generic) {
            let (address, range, span, meeting) = (Some(data.operands[0]), None, None, None);
            let touch = Touch { usage, is_global: true, address, range, span, is_stored_too: false, meeting };
            let shared = (access.space == Space::Generic).then_some(Touch { is_global: false, address: None, ..touch });
            touches.entry(site).or_default().extend([touch].into_iter().chain(shared));
        } else if access.space == Space::Shared {
            let threads = translation.thread_limits.get(&step).copied().or(setup.bounds().threads());
            let offsets = analyses.entry(threads).or_insert_with(|| Offsets::new(flow, threads));
            let range = offsets.reach(data.operands[0], access.bytes());
            let span = threads.map(|threads| i64::from(threads) * i64::from(access.bytes()));
            touches.entry(site).or_default().push(Touch {
                usage,
                is_global: false,
                address: Some(data.operands[0]),
                range,
                span,
                is_stored_too: false,
                meeting: None,
            });
        }
    }
    let stores = touches.values().flatten().filter(|it| it.usage == Use::Store);
    let stored: FxHashSet<_> = stores.filter_map(|it| Some(flow.dag.low_word(it.address?))).collect();
    for touch in touches.values_mut().flatten() {
        touch.is_stored_too = touch.address.is_some_and(|it| stored.contains(&flow.dag.low_word(it)));
    }
    (touches, waits)
}

fn remember(pending: &mut Vec<Touch>, touch: Touch) {
    let is_full = pending.len() >= MAX_PENDING;
    match pending.iter_mut().find(|it| {
        (it.usage, it.is_global) == (touch.usage, touch.is_global) && (is_full || it.address == touch.address)
    }) {
        Some(known) => {
            known.address = known.address.filter(|_| known.address == touch.address);
            known.range = known
                .range
                .zip(touch.range)
                .map(|(a, b)| Bounds { least: a.least.min(b.least), most: a.most.max(b.most) });
            known.meeting = known.meeting.filter(|_| known.meeting == touch.meeting);
        }
        None => pending.push(touch),
    }
}

/// The sites before which lanes have to wait, and do not yet.
pub fn missing_syncs(program: &Program, setup: &Setup, translation: &Translation) -> BTreeSet<Site> {
    let (flow, mut syncs) = (&translation.flow, BTreeSet::new());
    let (touches, waits) = survey(flow, setup, translation);
    if touches.is_empty() {
        return syncs;
    }
    let rejoining = translation.skipped.iter().filter(|&&it| program.nodes[it].next.sites()[0] != Program::end());
    let mut parted: FxHashSet<Site> = rejoining.flat_map(|&branch| program.region(branch)).collect();
    parted.extend(&translation.apart);
    let mut arriving: FxHashMap<Site, Vec<Touch>> = FxHashMap::default();
    // The second time round, loops bring back what their last turn left.
    for &site in [&program.dominators.order; 2].into_iter().flatten() {
        let mut pending = arriving.remove(&site).unwrap_or_default();
        let (here, is_meeting) = (touches.get(&site).map_or(&[][..], Vec::as_slice), !parted.contains(&site));
        pending.retain(|it| {
            !waits.contains(&site) && !syncs.contains(&site) && it.meeting.is_none_or(|it| !syncs.contains(&it))
        });
        pending.iter_mut().filter(|_| is_meeting).for_each(|it| it.meeting = Some(site));
        let hazards = pending
            .iter()
            .filter(|earlier| here.iter().any(|it| conflicts(&flow.dag, earlier, it, lacks_barriers(setup))));
        syncs.extend(hazards.map(|earlier| earlier.meeting.unwrap_or(site)).collect::<Vec<_>>());
        here.iter().for_each(|&touch| remember(&mut pending, touch));
        for &next in program.nodes[site].next.sites() {
            match arriving.get_mut(&next) {
                Some(known) => pending.iter().for_each(|&touch| remember(known, touch)),
                None => drop(arriving.insert(next, pending.clone())),
            }
        }
    }
    syncs
}
