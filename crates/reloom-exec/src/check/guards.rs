//! Finds sizes of block and grid that get past tests such as `if (blockDim.x != 96) return;`.

use reloom_ir::eval::eval;
use reloom_ir::{Builtin, Op, Relation, Type};

use crate::flow::{Flow, Node, Source};
use crate::launch::MAX_GRID;
use crate::random::Random;

/// Deeper expressions are not guards, and would take long to evaluate.
const MAX_DEPTH: u32 = 6;
const MOST_GUARDS: usize = 32;
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
/// Sizes up to this are tried one by one, and so are a guard's constants and their divisors by these.
const SMALL_SIZES: u32 = 64;

/// The three sizes of the block, and then those of the grid.
pub(super) type Sizes = [u32; 6];

#[derive(Clone, PartialEq)]
enum Term {
    Size(usize),
    Op { op: Op, result: Type, from: Type, operands: Vec<Term> },
}

impl Term {
    /// Nothing if the value depends on more than sizes and constants.
    fn of(flow: &Flow, node: Node, depth: u32) -> Option<Self> {
        let Source::Op(op, operands) = &flow.sources[node] else { return None };
        match *op {
            Op::Builtin(Builtin::BlockSize(axis)) => Some(Term::Size(axis as usize)),
            Op::Builtin(Builtin::GridSize(axis)) => Some(Term::Size(3 + axis as usize)),
            _ if depth == 0 || operands.is_empty() && !matches!(op, Op::Constant(_)) => None,
            op => Some(Term::Op {
                op,
                result: flow.types[node],
                from: flow.types[operands.first().copied().unwrap_or(node)],
                operands: operands.iter().map(|&it| Term::of(flow, it, depth - 1)).collect::<Option<_>>()?,
            }),
        }
    }

    fn value(&self, sizes: &Sizes) -> u64 {
        match self {
            Term::Size(index) => sizes[*index].into(),
            Term::Op { op: Op::Constant(bits), .. } => *bits,
            Term::Op { op, result, from, operands } => {
                let values = std::array::from_fn(|at| operands.get(at).map_or(0, |it| it.value(sizes)));
                eval(*op, *result, *from, values).unwrap_or(0)
            }
        }
    }

    fn collect_leaves(&self, indices: &mut Vec<usize>, constants: &mut Vec<u32>) {
        match self {
            Term::Size(index) => indices.push(*index),
            Term::Op { op: Op::Constant(bits), result, .. } => {
                constants.extend(u32::try_from(result.signed(*bits).unsigned_abs()))
            }
            Term::Op { operands, .. } => operands.iter().for_each(|it| it.collect_leaves(indices, constants)),
        }
    }
}

#[derive(Clone, PartialEq)]
struct Guard {
    comparison: Term,
    /// Its value when its sides are equal, if it tests for that.
    on_equality: Option<bool>,
    /// The sizes that it reads.
    indices: Vec<usize>,
    /// The values that are tried in them, in rising order.
    candidates: Vec<u32>,
}

impl Guard {
    fn of(flow: &Flow, node: Node) -> Option<Self> {
        let Source::Op(Op::Compare(relation, _), _) = flow.sources[node] else { return None };
        let comparison = Term::of(flow, node, MAX_DEPTH)?;
        let (mut indices, mut constants) = (Vec::new(), Vec::new());
        comparison.collect_leaves(&mut indices, &mut constants);
        let near = |constant: u32| (1..=SMALL_SIZES).map(move |it| constant / it).chain([constant.saturating_add(1)]);
        let mut candidates: Vec<u32> = constants.into_iter().flat_map(near).chain(1..=SMALL_SIZES).collect();
        candidates.retain(|&it| it > 0);
        candidates.sort_unstable();
        candidates.dedup();
        let on_equality = matches!(relation, Relation::Eq | Relation::Ne).then_some(relation == Relation::Eq);
        (!indices.is_empty()).then_some(Self { comparison, on_equality, indices, candidates })
    }

    fn holds(&self, sizes: &Sizes) -> bool {
        self.comparison.value(sizes) != 0
    }
}

#[derive(Clone)]
pub(super) struct Guards {
    guards: Vec<Guard>,
    /// The most threads that a block may have, unless its shape is fixed.
    most_threads: Option<u32>,
}

impl Guards {
    pub fn of(flows: [&Flow; 2], most_threads: Option<u32>) -> Self {
        let mut guards = Vec::new();
        for guard in flows.iter().flat_map(|flow| (0..flow.sources.len()).filter_map(|node| Guard::of(flow, node))) {
            if guards.len() < MOST_GUARDS && !guards.contains(&guard) {
                guards.push(guard);
            }
        }
        // A test of one size leaves no choice, so it goes before a test of a product.
        guards.sort_by_key(|it| it.indices.len());
        Self { guards, most_threads }
    }

    pub fn is_empty(&self) -> bool {
        self.guards.is_empty()
    }

    /// Sizes that mostly make equal what is tested for equality, and take either side of any other test.
    pub fn steer(&self, sizes: Sizes, random: &mut Random) -> Sizes {
        let outcome = |guard: &Guard| match guard.on_equality {
            Some(outcome) => outcome == random.percent(90),
            None => random.percent(50),
        };
        let outcomes: Vec<bool> = self.guards.iter().map(outcome).collect();
        self.solve(sizes, &outcomes, self.most_threads)
    }

    /// `small`, with its grid changed so that the guards decide as they do for `original`.
    pub fn imitate(&self, small: Sizes, original: &Sizes) -> Sizes {
        let outcomes: Vec<bool> = self.guards.iter().map(|it| it.holds(original)).collect();
        self.solve(small, &outcomes, None)
    }

    /// Meets one guard after another by changing one size, unless that undoes an earlier one.
    fn solve(&self, mut sizes: Sizes, outcomes: &[bool], most_threads: Option<u32>) -> Sizes {
        let mut met: Vec<(&Guard, bool)> = Vec::new();
        for (guard, &outcome) in self.guards.iter().zip(outcomes) {
            met.push((guard, outcome));
            let changes = guard.indices.iter().flat_map(|&index| {
                // The least size that passes, such as 1 or 2, often leaves nothing to test.
                let (below, above) =
                    guard.candidates.split_at(guard.candidates.partition_point(|&it| it < sizes[index]));
                above.iter().chain(below.iter().rev()).map(move |&it| (index, it))
            });
            let changed = changes.filter_map(|(index, size)| with_size(sizes, index, size, most_threads));
            let suits = |sizes: &Sizes| met.iter().rev().all(|(guard, outcome)| guard.holds(sizes) == *outcome);
            match std::iter::once(sizes).chain(changed).find(suits) {
                Some(found) => sizes = found,
                None => _ = met.pop(),
            }
        }
        sizes
    }
}

/// The block's other sizes become 1 if it would be too large.
fn with_size(mut sizes: Sizes, index: usize, size: u32, most_threads: Option<u32>) -> Option<Sizes> {
    sizes[index] = size;
    if let Some(axis) = index.checked_sub(3) {
        return (size <= MAX_GRID[axis]).then_some(sizes);
    }
    let most_threads = most_threads.filter(|&most| size <= most.min(MAX_BLOCK[index]))?;
    if sizes[..3].iter().product::<u32>() > most_threads {
        sizes[..3].fill(1);
        sizes[index] = size;
    }
    Some(sizes)
}

pub(super) fn join(block: [u32; 3], grid: [u32; 3]) -> Sizes {
    std::array::from_fn(|index| if index < 3 { block[index] } else { grid[index - 3] })
}

/// The block and the grid.
pub(super) fn split([x, y, z, grid @ ..]: Sizes) -> ([u32; 3], [u32; 3]) {
    ([x, y, z], grid)
}
