//! Decides whether two lanes of one warp can reach the same byte of shared memory.
//!
//! An offset is read as a sum, modulo a power of two that hides what is not known: `4 * i`, for an `i` that starts at
//! `tid` and steps by 64, is `4 * tid` modulo 256. What is left of two offsets is then tried for every pair of lanes.
//! The shape of the block is not known, so [`Rows`] says which warps to try.

use std::collections::BTreeMap;
use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use reloom_ir::{Axis, Builtin, Op, Type, eval};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Touch, WARP_SIZE};
use crate::restore::branches::Facts;
use crate::{Dag, Flow, Id, Kind};

const MAX_THREADS: u32 = 1024;
/// How deep a function of the thread's index may be, and still be tried.
const MAX_DEPTH: u8 = 32;
/// Past this many pairs of patterns, any others are taken to meet.
const MAX_PATTERNS: usize = 512;

/// The `[x, y]` sizes of blocks whose warps hold several rows, and then of those whose warps hold several planes.
const NARROW_ROWS: [[u32; 2]; 2] = [[16, 4], [8, 8]];
const SMALL_PLANES: [[u32; 2]; 2] = [[8, 2], [4, 4]];

#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    /// A warp is 32 neighbours along x.
    Wide,
    Narrow,
}

/// A thread's number in a block of these first two sizes.
#[derive(Clone, Copy)]
struct Thread {
    number: u32,
    sizes: [u32; 2],
}

impl Thread {
    /// The builtin's value, if it is one that tells apart the lanes of such warps, or that their indices go with.
    fn builtin(self, builtin: Builtin, rows: Rows) -> Option<u32> {
        let Self { number, sizes: [x, y] } = self;
        match builtin {
            Builtin::Lane => Some(number % WARP_SIZE),
            Builtin::ThreadIndex(Axis::X) => Some(number % x),
            _ if rows == Rows::Wide => None,
            Builtin::ThreadIndex(Axis::Y) => Some(number / x % y),
            Builtin::ThreadIndex(Axis::Z) => Some(number / x / y),
            Builtin::BlockSize(Axis::X) => Some(x),
            Builtin::BlockSize(Axis::Y) => Some(y),
            _ => None,
        }
    }
}

/// Whole warps, one after another. A kernel that reads no other index than x has no narrow rows.
fn threads(flow: &Flow, max_threads: Option<u32>, rows: Rows) -> Vec<Thread> {
    let block = |sizes, count| (0..count).map(move |number| Thread { number, sizes });
    if rows == Rows::Wide {
        return block([MAX_THREADS, 1], max_threads.map_or(MAX_THREADS, |it| it.clamp(1, MAX_THREADS))).collect();
    }
    let live = flow.live();
    let reads = |axis| live.iter().any(|&id| flow.dag[id].kind == Kind::Op(Op::Builtin(Builtin::ThreadIndex(axis))));
    let shapes = [(Axis::Y, NARROW_ROWS), (Axis::Z, SMALL_PLANES)].into_iter().filter(|(axis, _)| reads(*axis));
    shapes.flat_map(|(_, shapes)| shapes).flat_map(|sizes| block(sizes, 2 * WARP_SIZE)).collect()
}

/// What a value depends on.
#[derive(Clone, Copy, Default, PartialEq)]
enum Class {
    Constant,
    /// Only on the thread's index, through this many operations.
    Lane(u8),
    /// On what all lanes of a warp share, at all times.
    Uniform,
    #[default]
    Unknown,
}

/// The lowest `known_bits` of a word, as a constant and multiples of values whose class is known.
#[derive(Clone, PartialEq)]
struct Sum {
    constant: u32,
    terms: BTreeMap<Id, u32>,
    known_bits: u32,
}

impl Sum {
    fn constant(constant: u32) -> Self {
        Self { constant, terms: BTreeMap::new(), known_bits: u32::BITS }
    }

    fn plus(mut self, other: &Sum, factor: u32) -> Self {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        self.known_bits = self.known_bits.min(other.known_bits + factor.trailing_zeros());
        for (&id, multiple) in &other.terms {
            let sum = self.terms.entry(id).or_default();
            *sum = sum.wrapping_add(multiple.wrapping_mul(factor));
        }
        self.terms.retain(|_, multiple| *multiple != 0);
        self
    }

    fn minus(self, other: &Sum) -> Self {
        self.plus(other, u32::MAX)
    }

    /// How many of its lowest bits are zero.
    fn zeros(&self, dag: &Dag) -> u32 {
        let terms = self.terms.iter().map(|(&id, multiple)| multiple.trailing_zeros() + zeros_of(dag, id));
        terms.fold(self.known_bits.min(self.constant.trailing_zeros()), u32::min)
    }
}

/// A row of threads is whole warps, or else has one warp to itself.
fn zeros_of(dag: &Dag, id: Id) -> u32 {
    let is_row = |id: Id| dag[id].kind == Kind::Op(Op::Builtin(Builtin::BlockSize(Axis::X)));
    let is_rows = is_row(id) || dag.as_op::<2>(id, Op::Mul).is_some_and(|factors| factors.into_iter().any(is_row));
    if is_rows { WARP_SIZE.ilog2() } else { (dag.possible_bits(id) as u32).trailing_zeros() }
}

/// The terms of an offset that differ between lanes, and the conditions on the lanes that take it.
type Pattern = (Vec<(Id, u32)>, Vec<Id>);

pub struct Lanes<'a> {
    flow: &'a Flow,
    facts: &'a Facts,
    rows: Rows,
    threads: Vec<Thread>,
    classes: SecondaryMap<Id, Class>,
    sums: FxHashMap<Id, Sum>,
    /// A value in each thread.
    columns: FxHashMap<Id, Option<Rc<[u64]>>>,
    /// The distances from what one lane takes by the first pattern to what another takes by the second.
    distances: FxHashMap<[Pattern; 2], Vec<u32>>,
}

impl<'a> Lanes<'a> {
    /// `None` if the kernel has no such rows.
    pub fn new(
        flow: &'a Flow,
        facts: &'a Facts,
        max_threads: Option<u32>,
        rows: Rows,
        touches: &[Touch],
    ) -> Option<Self> {
        let threads = Some(threads(flow, max_threads, rows)).filter(|it| !it.is_empty())?;
        let (classes, sums, columns, distances) = Default::default();
        let mut lanes = Self { flow, facts, rows, threads, classes, sums, columns, distances };
        flow.live().into_iter().for_each(|id| lanes.classes[id] = lanes.classify(id));
        let (mut pending, mut parts): (Vec<Id>, _) =
            (touches.iter().filter_map(|it| it.offset).collect(), FxHashSet::default());
        while let Some(id) = pending.pop() {
            match flow.dag[id].kind {
                _ if !parts.insert(id) => {}
                Kind::Phi(phi, _) => pending.extend(flow.sources(phi)),
                _ => pending.extend(flow.dag[id].operands()),
            }
        }
        let mut parts = Vec::from_iter(parts);
        parts.sort_unstable();
        // A phi keeps the first sum that it gets, and only loses known bits, so this ends.
        while parts.iter().filter(|&&id| lanes.update(id)).count() > 0 {}
        Some(lanes)
    }

    fn classify(&self, id: Id) -> Class {
        let node = &self.flow.dag[id];
        let combine = |so_far, &operand: &Id| match (so_far, self.classes[operand]) {
            (class, Class::Constant) => class,
            (Class::Constant, Class::Lane(depth)) if depth < MAX_DEPTH => Class::Lane(depth + 1),
            (Class::Lane(most), Class::Lane(depth)) if depth < MAX_DEPTH => Class::Lane(most.max(depth + 1)),
            (Class::Constant | Class::Uniform, Class::Uniform) => Class::Uniform,
            _ => Class::Unknown,
        };
        match node.kind {
            Kind::Op(Op::Constant(_)) => Class::Constant,
            Kind::Op(Op::Builtin(builtin)) if self.threads[0].builtin(builtin, self.rows).is_some() => Class::Lane(0),
            Kind::Op(Op::Builtin(_) | Op::Address(_) | Op::Parameter(_)) | Kind::Bank(..) => Class::Uniform,
            Kind::Op(_) if !node.operands().is_empty() => node.operands().iter().fold(Class::Constant, combine),
            _ => Class::Unknown,
        }
    }

    /// Says whether its sum has changed.
    fn update(&mut self, id: Id) -> bool {
        let Some(sum) = self.derive(id).filter(|sum| self.sums.get(&id) != Some(sum)) else { return false };
        self.sums.insert(id, sum);
        true
    }

    /// `None` while an operand has no sum yet.
    fn derive(&self, id: Id) -> Option<Sum> {
        let (dag, zero) = (&self.flow.dag, Sum::constant(0));
        let ([a, b, c, ..], of) = (dag[id].slots, |id: Id| self.sums.get(&id));
        let either = |one: Sum, other: &Sum| Sum { known_bits: one.clone().minus(other).zeros(dag), ..one };
        let are_disjoint = || dag.possible_bits(a) & dag.possible_bits(b) == 0;
        Some(match (dag[id].kind, dag.constant_of(b)) {
            _ if !matches!(dag[id].ty, Type::I32 | Type::I64) => Sum { known_bits: 0, ..zero },
            (Kind::Op(Op::Constant(bits)), _) => Sum::constant(bits as u32),
            (Kind::Op(Op::Undefined), _) => return None,
            // Of an address, only the low word counts.
            (Kind::Op(Op::Extend(_) | Op::Truncate | Op::Pack), _) if dag[a].ty.bits() >= 32 => of(a)?.clone(),
            (Kind::Op(Op::Add), _) => of(a)?.clone().plus(of(b)?, 1),
            (Kind::Op(Op::Or | Op::Xor), _) if are_disjoint() => of(a)?.clone().plus(of(b)?, 1),
            (Kind::Op(Op::Sub), _) => of(a)?.clone().minus(of(b)?),
            (Kind::Op(Op::Neg), _) => zero.minus(of(a)?),
            (Kind::Op(Op::Mul), Some(factor)) => zero.plus(of(a)?, factor as u32),
            (Kind::Op(Op::Shl), Some(count)) => zero.plus(of(a)?, 1u32.unbounded_shl(count as u32)),
            _ if self.classes[id] != Class::Unknown => Sum { terms: [(id, 1)].into(), ..zero },
            (Kind::Op(Op::Mul), _) => {
                Sum { known_bits: (of(a)?.zeros(dag) + of(b)?.zeros(dag)).min(u32::BITS), ..zero }
            }
            (Kind::Op(Op::Select), _) => either(of(b)?.clone(), of(c)?),
            (Kind::Phi(phi, _), _) => {
                let mut sources = of(id).into_iter().chain(self.flow.sources(phi).filter_map(of));
                let first = sources.next()?.clone();
                sources.fold(first, either)
            }
            _ => Sum { known_bits: zeros_of(dag, id), ..zero },
        })
    }

    fn column(&mut self, id: Id) -> Option<Rc<[u64]>> {
        if let Some(known) = self.columns.get(&id) {
            return known.clone();
        }
        let node = self.flow.dag[id];
        let column = match node.kind {
            Kind::Op(Op::Builtin(builtin)) => {
                self.threads.iter().map(|thread| thread.builtin(builtin, self.rows).map(u64::from)).collect()
            }
            Kind::Op(op) if node.operands().len() <= 3 => {
                let operands = node.operands().iter().map(|&it| self.column(it)).collect::<Option<Vec<_>>>()?;
                let at = |thread: usize| std::array::from_fn(|index| operands.get(index).map_or(0, |it| it[thread]));
                (0..self.threads.len()).map(|thread| eval::eval(op, node.ty, node.from, at(thread))).collect()
            }
            _ => None,
        };
        self.columns.entry(id).or_insert(column).clone()
    }

    /// Those of the conditions for an access that only depend on the thread's index.
    fn conditions(&self, touch: &Touch) -> Vec<Id> {
        let dag = &self.flow.dag;
        let is_of_lane = |id: Id| matches!(self.classes[dag.as_op(id, Op::Not).map_or(id, |[it]| it)], Class::Lane(_));
        let mut pending: Vec<Id> = self.facts.above(touch.block).chain([self.flow.steps[touch.step].guard]).collect();
        let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
        while let Some(id) = pending.pop() {
            match dag.as_op::<2>(id, Op::And) {
                _ if !seen.insert(id) => {}
                _ if is_of_lane(id) => found.push(id),
                parts => pending.extend(parts.into_iter().flatten()),
            }
        }
        found
    }

    /// What the pattern gives in each thread that takes it.
    fn offsets(&mut self, (terms, conditions): &Pattern) -> Option<Vec<Option<u32>>> {
        let mut offsets = vec![Some(0u32); self.threads.len()];
        for &(id, multiple) in terms {
            for (offset, &value) in offsets.iter_mut().zip(&*self.column(id)?) {
                *offset = offset.map(|it| it.wrapping_add(multiple.wrapping_mul(value as u32)));
            }
        }
        for &condition in conditions {
            offsets
                .iter_mut()
                .zip(&*self.column(condition)?)
                .for_each(|(offset, &holds)| *offset = offset.filter(|_| holds != 0));
        }
        Some(offsets)
    }

    pub fn are_one_thread(&mut self, a: &Touch, b: &Touch) -> bool {
        let takers = [a, b].map(|touch| self.offsets(&(Vec::new(), self.conditions(touch))));
        let [Some(a), Some(b)] = takers else { return false };
        a.iter().zip(&b).filter(|(a, b)| a.is_some() || b.is_some()).count() <= 1
    }

    /// The distance between two offsets, but for the terms that differ between lanes.
    fn shared_distance(&self, from: Id, to: Id) -> Option<Sum> {
        let distance = self.sums.get(&to)?.clone().minus(self.sums.get(&from)?);
        let mut uniform = Sum { constant: 0, ..distance };
        uniform.terms.retain(|&id, _| !matches!(self.classes[id], Class::Lane(_)));
        Some(Sum { known_bits: uniform.zeros(&self.flow.dag), ..Sum::constant(distance.constant) })
    }

    /// Whether the distance between any two lanes' offsets is known in full.
    pub fn are_known(&self, a: Id, b: Id) -> bool {
        self.shared_distance(a, b).is_some_and(|it| it.known_bits == u32::BITS)
    }

    fn pattern(&self, touch: &Touch) -> Option<Pattern> {
        let terms = self.sums.get(&touch.offset?)?.terms.iter().map(|(&id, &multiple)| (id, multiple));
        Some((terms.filter(|&(id, _)| matches!(self.classes[id], Class::Lane(_))).collect(), self.conditions(touch)))
    }

    pub fn may_meet(&mut self, a: &Touch, b: &Touch) -> bool {
        self.meet(a, b).unwrap_or(true)
    }

    /// Whether they do meet, at a distance that a compiler can see and might then reorder them by.
    pub fn are_seen_to_meet(&mut self, a: &Touch, b: &Touch) -> bool {
        a.offset.zip(b.offset).is_some_and(|(from, to)| self.are_known(from, to)) && self.meet(a, b) == Some(true)
    }

    fn meet(&mut self, a: &Touch, b: &Touch) -> Option<bool> {
        let (shared, patterns) = (self.shared_distance(a.offset?, b.offset?)?, [self.pattern(a)?, self.pattern(b)?]);
        if !self.distances.contains_key(&patterns) && self.distances.len() < MAX_PATTERNS {
            let found = distances(&self.offsets(&patterns[0])?, &self.offsets(&patterns[1])?);
            self.distances.insert(patterns.clone(), found);
        }
        let mask = !u32::MAX.unbounded_shl(shared.known_bits);
        let overlaps = |distance: u32| distance & mask < a.bytes || distance.wrapping_neg() & mask < b.bytes;
        Some(self.distances.get(&patterns)?.iter().any(|it| overlaps(it.wrapping_add(shared.constant))))
    }
}

/// From each lane's offset in one list to each other lane's of that warp in the other.
fn distances(from: &[Option<u32>], to: &[Option<u32>]) -> Vec<u32> {
    let mut found = FxHashSet::default();
    for (from, to) in from.chunks(WARP_SIZE as usize).zip(to.chunks(WARP_SIZE as usize)) {
        for (lane, from) in from.iter().enumerate() {
            let others = to.iter().enumerate().filter(|&(other, _)| other != lane);
            found.extend(others.filter_map(|(_, to)| Some((*to)?.wrapping_sub((*from)?))));
        }
    }
    found.into_iter().collect()
}
