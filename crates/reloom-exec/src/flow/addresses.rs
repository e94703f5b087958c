//! Which input each address starts from, and what is known of its distance from there.

use reloom_ir::{Op, Symbol, Type};
use smallvec::{SmallVec, smallvec};

use super::{Flow, Node, Source};

const MAX_ROOTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Root {
    Parameter(u32),
    Symbol(Symbol),
    Loaded(Node),
}

/// One of `roots`, or zero if there is none, plus `offset`, plus a multiple of `step`.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Address {
    pub roots: SmallVec<[Root; 2]>,
    /// How sure it is that the roots are pointers. In a sum of two inputs, the surer one is the pointer.
    confidence: u8,
    pub offset: i64,
    pub step: u64,
}

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Address {
    fn number(offset: i64, step: u64) -> Self {
        Self { offset, step, ..Self::default() }
    }

    fn root(root: Root, confidence: u8) -> Self {
        Self { roots: smallvec![root], confidence, offset: 0, step: 0 }
    }

    fn plus(self, other: Self) -> Self {
        let (pointer, distance) = if other.confidence > self.confidence { (other, self) } else { (self, other) };
        let distance = distance.times(1);
        Self { offset: pointer.offset.wrapping_add(distance.offset), step: gcd(pointer.step, distance.step), ..pointer }
    }

    fn times(&self, factor: i64) -> Self {
        let step = if self.roots.is_empty() { self.step } else { 1 };
        Self::number(self.offset.wrapping_mul(factor), step.wrapping_mul(factor.unsigned_abs()))
    }

    fn or(mut self, other: Self) -> Self {
        self.step = gcd(gcd(self.step, other.step), self.offset.abs_diff(other.offset));
        self.confidence = self.confidence.max(other.confidence);
        self.roots.extend(other.roots);
        self.roots.sort_unstable();
        self.roots.dedup();
        self.roots.truncate(MAX_ROOTS);
        self
    }
}

impl Flow {
    pub(super) fn find_addresses(&self) -> Vec<Address> {
        let facts = self.solve(None, |node, facts| self.address_of(node, facts));
        facts.into_iter().map(|fact| fact.unwrap_or(Address::number(0, 1))).collect()
    }

    /// `None` until something is known.
    fn address_of(&self, node: Node, facts: &[Option<Address>]) -> Option<Address> {
        let (ty, unknown) = (self.types[node], Address::number(0, 1));
        let input = |root, confidence: u8| match ty {
            Type::I64 => Address::root(root, confidence + 2 * u8::from(!self.roles[node].is_number)),
            _ => unknown.clone(),
        };
        let merged = |inputs: &[Node]| inputs.iter().filter_map(|&it| facts[it].clone()).reduce(Address::or);
        let (op, operands) = match &self.sources[node] {
            Source::Op(op, operands) => (*op, operands),
            Source::Merge(inputs) => return merged(inputs),
            Source::Loaded => return Some(input(Root::Loaded(node), 1)),
            Source::Opaque => return Some(unknown),
        };
        let operand = |index: usize| facts[operands[index]].clone();
        let constant = |index: usize| operands.get(index).and_then(|&it| self.constant(it));
        Some(match (op, constant(0), constant(1)) {
            (Op::Constant(bits), ..) => Address::number(ty.signed(bits), 0),
            (Op::Parameter(index), ..) => input(Root::Parameter(index), 2),
            (Op::Address(symbol), ..) => Address::root(Root::Symbol(symbol), u8::MAX),
            (Op::Add | Op::Or | Op::Xor, ..) => operand(0)?.plus(operand(1)?),
            (Op::Sub, ..) => operand(0)?.plus(operand(1)?.times(-1)),
            (Op::Mul, _, Some(factor)) => operand(0)?.times(ty.signed(factor)),
            (Op::Mul, Some(factor), _) => operand(1)?.times(ty.signed(factor)),
            (Op::Shl, _, Some(count @ ..32)) => operand(0)?.times(1 << count),
            (Op::And, _, Some(mask)) if ty.signed(mask) < 0 => {
                Address { offset: 0, step: mask & mask.wrapping_neg(), ..operand(0)? }
            }
            (Op::And, _, Some(mask)) => Address::number(0, mask & mask.wrapping_neg()),
            (Op::Select, ..) => merged(&operands[1..])?,
            (Op::Bitcast | Op::Extend(_) | Op::SharedToGeneric | Op::GenericToShared, ..) => operand(0)?,
            (Op::Truncate, ..) => operand(0)?.times(1),
            _ => unknown,
        })
    }
}
