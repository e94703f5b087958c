//! Decides which symbol a computed offset into a bank or into shared memory falls in.

use std::ops::Range;

use reloom_ir::{Builtin, Op, Relation, Sign, Space, Symbol, Type};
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

pub struct Offsets<'a> {
    flow: &'a Flow,
    max_threads: Option<u32>,
    ranges: FxHashMap<Id, Option<(i64, i64)>>,
    bases: FxHashMap<Id, (i64, bool)>,
    depth: u32,
}

impl<'a> Offsets<'a> {
    pub fn new(flow: &'a Flow, max_threads: Option<u32>) -> Self {
        Self { flow, max_threads, ranges: FxHashMap::default(), bases: FxHashMap::default(), depth: 0 }
    }

    /// The least and the most that a word can be, read with a sign.
    pub fn range(&mut self, id: Id) -> Option<(i64, i64)> {
        if let Some(&known) = self.ranges.get(&id) {
            return known;
        }
        self.depth += 1;
        let fits = |&(least, most): &(i64, i64)| i32::try_from(least).is_ok() && i32::try_from(most).is_ok();
        let derived = (self.depth < MAX_DEPTH).then(|| self.derive_range(id)).flatten().filter(fits);
        self.depth -= 1;
        let range = derived.or(Some((0, self.flow.dag.possible_bits(id) as i64)).filter(|it| fits(it) && it.1 >= 0));
        *self.ranges.entry(id).or_insert(range)
    }

    fn derive_range(&mut self, id: Id) -> Option<(i64, i64)> {
        let dag = &self.flow.dag;
        let (Kind::Op(op), Type::I32, [a, b, c, ..]) = (dag[id].kind, dag[id].ty, dag[id].slots) else { return None };
        let span = |ends: [i64; 4]| Some((ends.into_iter().min()?, ends.into_iter().max()?));
        let combine: fn(i64, i64) -> i64 = match op {
            Op::Constant(bits) => return Some((Type::I32.signed(bits), Type::I32.signed(bits))),
            Op::Builtin(Builtin::ThreadIndex(_)) => return Some((0, i64::from(self.max_threads?) - 1)),
            Op::Neg => return self.range(a).map(|(least, most)| (-most, -least)),
            Op::Select => return self.range(b).zip(self.range(c)).and_then(|(b, c)| span([b.0, b.1, c.0, c.1])),
            Op::Add => |a, b| a + b,
            Op::Sub => |a, b| a - b,
            Op::Mul => |a, b| a * b,
            Op::Min(Sign::Signed) => i64::min,
            Op::Max(Sign::Signed) => i64::max,
            Op::Shl if dag.possible_bits(b) < 32 => |a, b| a << b,
            Op::Shr(Sign::Signed) if dag.possible_bits(b) < 32 => |a, b| a >> b,
            _ => return None,
        };
        let (a, b) = (self.range(a)?, self.range(b)?);
        span([combine(a.0, b.0), combine(a.0, b.1), combine(a.1, b.0), combine(a.1, b.1)])
    }

    /// The constant that an offset starts from, and whether anything is taken away from it.
    pub fn base(&mut self, id: Id) -> (i64, bool) {
        if let Some(&known) = self.bases.get(&id) {
            return known;
        }
        if self.depth >= MAX_DEPTH {
            return (0, false);
        }
        self.bases.insert(id, (0, false));
        self.depth += 1;
        let (flow, dag) = (self.flow, &self.flow.dag);
        let [a, b, c, ..] = dag[id].slots;
        let base = match dag[id].kind {
            Kind::Op(Op::Constant(bits)) => (Type::I32.signed(bits), false),
            Kind::Op(Op::Add | Op::Or) => {
                let (a, b) = (self.base(a), self.base(b));
                (a.0 + b.0, a.1 || b.1)
            }
            Kind::Op(Op::Sub) => (self.base(a).0, true),
            // A swizzle of the low bits, or rounding down to an alignment, stays near where it started.
            Kind::Op(Op::Xor) if dag.constant_of(b).is_some() => self.base(a),
            Kind::Op(Op::Xor) => self.base(a).max(self.base(b)),
            Kind::Op(Op::And) if dag.constant_of(b).is_some_and(|mask| mask >> MAX_OFFSET_BITS != 0) => self.base(a),
            Kind::Op(Op::Neg | Op::Not) => (0, true),
            Kind::Op(Op::Truncate | Op::Extend(_) | Op::Pack) if dag[id].from.bits().min(dag[id].ty.bits()) == 32 => {
                self.base(a)
            }
            Kind::Op(Op::Mul) => (0, dag.constant_of(b).is_some_and(|factor| Type::I32.signed(factor) < 0)),
            Kind::Op(Op::Select) => self.base(b).max(self.base(c)),
            Kind::Phi(phi, _) => {
                let sources = flow.incoming[phi].iter().map(|source| self.base(source.1));
                sources.fold((0, false), |most, source| (most.0.max(source.0), most.1 || source.1 || source.0 < 0))
            }
            _ => (0, false),
        };
        self.depth -= 1;
        self.bases.insert(id, base);
        base
    }

    /// Whether an offset may have been counted from `start` or beyond.
    pub fn may_start_from(&mut self, id: Id, start: i64) -> bool {
        self.base(id).0 >= start && self.range(id).is_none_or(|(_, most)| most >= start)
    }

    /// An index counts up from its array's start. An offset that does not look so may belong to a neighbour too.
    ///
    /// Constants are small and lie close together, so there the constant part of an index may lead past several.
    pub fn candidates(&mut self, id: Id, regions: &[Region], space: Space) -> Range<usize> {
        if regions.len() == 1 {
            return 0..1;
        }
        let holder = |offset: i64| regions.iter().rposition(|region| region.start <= offset).unwrap_or(0);
        if let Some((least, _)) = self.range(id).filter(|&(least, most)| holder(least) == holder(most)) {
            return holder(least)..holder(least) + 1;
        }
        let (base, descends) = self.base(id);
        let at = holder(base);
        let is_inside = base != regions[at].start;
        if space != Space::Shared && (is_inside || descends) {
            return self.range(id).map_or(0..regions.len(), |(least, most)| holder(least)..holder(most) + 1);
        }
        at.saturating_sub(descends.into())..(at + 1 + usize::from(is_inside)).min(regions.len())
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
