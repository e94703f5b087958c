//! Decides which symbol a computed offset into a bank or into shared memory falls in.

use std::ops::Range;

use reloom_ir::{LaunchBounds, Op, Relation, Sign, Space, Symbol, Type};
use reloom_rules::Range as Interval;
use rustc_hash::FxHashMap;

use crate::{Dag, Flow, Id, Kind};

/// How far into an offset's operands the analyses look.
const MAX_DEPTH: u32 = 24;

/// No memory that offsets are counted in is larger than this many bits can address.
const MAX_OFFSET_BITS: u32 = 18;

/// A symbol, which reaches from this offset to the next one's.
#[derive(Clone, Copy)]
pub struct Region {
    pub start: i64,
    pub symbol: Symbol,
}

/// Of a word that is read with a sign.
#[derive(Clone, Copy, PartialEq)]
pub struct Bounds {
    pub least: i64,
    pub most: i64,
}

impl Bounds {
    pub fn is_apart_from(self, other: Self) -> bool {
        self.most < other.least || other.most < self.least
    }
}

/// The constant that an offset starts from, and whether anything is taken away from it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Base {
    /// The greatest, if the code chooses among several.
    pub constant: i64,
    pub descends: bool,
    /// How far below that the least is.
    spread: i64,
    /// It is what a loop has made of the value that is being looked at, and so no start of its own.
    is_carried: bool,
}

impl Base {
    pub fn least(self) -> i64 {
        self.constant - self.spread
    }

    fn or(self, other: Self) -> Self {
        let constant = self.constant.max(other.constant);
        let least = [self, other].into_iter().filter(|it| !it.is_carried).map(Self::least).min();
        let descends = self.descends || other.descends;
        Self { constant, descends, spread: constant - least.unwrap_or(constant), is_carried: least.is_none() }
    }
}

pub struct Offsets<'a> {
    flow: &'a Flow,
    max_threads: Option<u32>,
    ranges: FxHashMap<Id, Option<Bounds>>,
    bases: FxHashMap<Id, Base>,
    depth: u32,
}

impl<'a> Offsets<'a> {
    pub fn new(flow: &'a Flow, max_threads: Option<u32>) -> Self {
        Self { flow, max_threads, ranges: FxHashMap::default(), bases: FxHashMap::default(), depth: 0 }
    }

    /// `None` where the word may wrap.
    pub fn range(&mut self, id: Id) -> Option<Bounds> {
        if let Some(&known) = self.ranges.get(&id) {
            return known;
        }
        self.depth += 1;
        let fits = |it: &Bounds| i32::try_from(it.least).is_ok() && i32::try_from(it.most).is_ok();
        let derived = (self.depth < MAX_DEPTH).then(|| self.derive_range(id)).flatten().filter(fits);
        self.depth -= 1;
        let by_bits =
            i32::try_from(self.flow.dag.possible_bits(id)).ok().map(|it| Bounds { least: 0, most: it.into() });
        let both = derived.zip(by_bits).map(|(a, b)| Bounds { least: a.least.max(b.least), most: a.most.min(b.most) });
        let range = both.or(derived).or(by_bits);
        *self.ranges.entry(id).or_insert(range)
    }

    fn derive_range(&mut self, id: Id) -> Option<Bounds> {
        let node = self.flow.dag[id];
        let (Kind::Op(op), Type::I32, Type::I32 | Type::Bool) = (node.kind, node.ty, node.from) else { return None };
        let range = match op {
            Op::Builtin(builtin) => {
                let max_threads = self.max_threads.map(|it| [it, 1, 1]);
                Interval::of_builtin(builtin, &LaunchBounds { max_threads, ..LaunchBounds::default() })
            }
            _ => Interval::of_operation(op, node.ty, node.from, |at| {
                let known = self.range(node.slots[at]);
                known.map_or(Interval::of(Type::I32), |it| Interval { low: it.least.into(), high: it.most.into() })
            })?,
        };
        let range = Some(range).filter(|&it| it != Interval::of(Type::I32))?;
        Some(Bounds { least: range.low.try_into().ok()?, most: range.high.try_into().ok()? })
    }

    /// The first byte and the last that an access at this offset can reach.
    pub fn reach(&mut self, id: Id, bytes: u32) -> Option<Bounds> {
        self.range(id).map(|it| Bounds { most: it.most + i64::from(bytes) - 1, ..it })
    }

    pub fn base(&mut self, id: Id) -> Base {
        if let Some(&known) = self.bases.get(&id) {
            return known;
        }
        if self.depth >= MAX_DEPTH {
            return Base::default();
        }
        let carried = Base { is_carried: true, ..Base::default() };
        self.bases.insert(id, carried);
        self.depth += 1;
        let (flow, dag) = (self.flow, &self.flow.dag);
        let [a, b, c, ..] = dag[id].slots;
        let base = match dag[id].kind {
            Kind::Op(Op::Constant(bits)) => Base { constant: Type::I32.signed(bits), ..Base::default() },
            Kind::Op(Op::Add | Op::Or) => {
                let (a, b) = (self.base(a), self.base(b));
                Base {
                    constant: a.constant + b.constant,
                    descends: a.descends || b.descends,
                    spread: a.spread + b.spread,
                    is_carried: a.is_carried || b.is_carried,
                }
            }
            Kind::Op(Op::Sub) => Base { descends: true, ..self.base(a) },
            // A swizzle of the low bits, or rounding down to an alignment, stays near where it started.
            Kind::Op(Op::Xor) if dag.constant_of(b).is_some() => self.base(a),
            Kind::Op(Op::Xor) => self.base(a).max(self.base(b)),
            Kind::Op(Op::And) if dag.constant_of(b).is_some_and(|mask| mask >> MAX_OFFSET_BITS != 0) => self.base(a),
            Kind::Op(Op::Neg | Op::Not) => Base { descends: true, ..Base::default() },
            Kind::Op(Op::Truncate | Op::Extend(_) | Op::Pack) if dag[id].from.bits().min(dag[id].ty.bits()) == 32 => {
                self.base(a)
            }
            Kind::Op(Op::Mul) => {
                Base { descends: dag.constant_of(b).is_some_and(|it| Type::I32.signed(it) < 0), ..Base::default() }
            }
            Kind::Op(Op::Select) => self.base(b).or(self.base(c)),
            Kind::Phi(phi, _) => {
                let steps_down = |it: Base| Base { descends: it.descends || it.constant < 0, ..it };
                flow.sources(phi).map(|it| steps_down(self.base(it))).fold(carried, Base::or)
            }
            _ => Base::default(),
        };
        self.depth -= 1;
        self.bases.insert(id, base);
        base
    }

    /// Whether an offset may have been counted from `start` or beyond.
    pub fn may_start_from(&mut self, id: Id, start: i64) -> bool {
        self.base(id).constant >= start && self.range(id).is_none_or(|it| it.most >= start)
    }

    /// A shared index counts up from its array's start. Any other constant may have been moved out of the index, from
    /// any array. Constants are so small and close together that `b[i - 1]` may well look like `a[i]`.
    pub fn candidates(&mut self, id: Id, regions: &[Region], space: Space) -> Range<usize> {
        let holder = |offset: i64| regions.iter().rposition(|region| region.start <= offset).unwrap_or(0);
        if regions.len() == 1 {
            return 0..1;
        }
        let (first, last) = self.range(id).map_or((0, regions.len() - 1), |it| (holder(it.least), holder(it.most)));
        let base = self.base(id);
        let [low, high] = [base.least(), base.constant].map(|constant| {
            let (at, descends) = (holder(constant).clamp(first, last), base.descends);
            match (constant == regions[at].start, space) {
                (true, Space::Shared) => at.saturating_sub(descends.into()).max(first)..at + 1,
                (false, Space::Shared) | (true, _) => (if descends { first } else { at })..last + 1,
                (false, _) => first..last + 1,
            }
        });
        low.start.min(high.start)..low.end.max(high.end)
    }
}

/// The address of an offset in one of these regions, chosen when the code runs if there are several.
pub fn address_in(dag: &mut Dag, offset: Id, regions: &[Region], space: Space) -> Id {
    let mut chosen = None;
    for region in regions {
        let start = dag.op(Op::Address(region.symbol), space.address_type(), &[]);
        let within = dag.with(Op::Add, offset, region.start.wrapping_neg() as u64);
        let (variable, fixed) = dag.as_with(within, Op::Add).filter(|_| space == Space::Shared).unwrap_or((within, 0));
        let variable = dag.resize(variable, space.address_type(), Sign::Signed);
        let partial = dag.sum(&[start, variable]);
        let address = dag.with(Op::Add, partial, fixed);
        let is_here = dag.compare_with(Relation::Ge, Sign::Signed, offset, region.start as u64);
        chosen = Some(chosen.map_or(address, |earlier| dag.select(is_here, address, earlier)));
    }
    chosen.unwrap_or(offset)
}
