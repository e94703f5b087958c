//! The hash-consed store of terms, with what is known of each wherever it stands.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Index;

use cranelift_entity::{EntityRef, PrimaryMap};
use hashbrown::HashTable;
use reloom_ir::{Builtin, Op, Type};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::logic::{Logic, Prop, Test};
use super::range::{Range, floor_div, gcd};
use super::sum::{Atom, Sum, id};

/// A chain of additions keeps every partial sum, so its cost grows with the square of its length. A longer one is given up.
const LONGEST_SUM: usize = 384;

id!(
    /// An integer, as a [`Sum`]. A word of n bits is any term that equals it modulo 2^n, and a float is its bits.
    Term,
    "t"
);

/// Each term has a value at this many fixed points. They only say which terms are worth comparing.
pub const SAMPLES: usize = 2;
/// A longer loop counts as one of unknown length. Up to here a counter with any usual step does not wrap.
pub const MOST_COUNTED: i128 = 1 << 16;
/// A term of more variables than this has too many values to try each.
const MOST_LEAVES: usize = 3;
/// How many quotients the search for a tighter range takes apart.
const MOST_EXPANSIONS: usize = 8;
/// How many atoms of a formula are searched for its variables, and how many choices for a float.
const MOST_SEARCHED: usize = 2000;
const FLOAT_DEPTH: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    Builtin(Builtin),
    Parameter(u32),
    /// The address of a variable or a function, over its alignment.
    Object(u32),
    /// What a register of this width holds before it is written.
    Undefined(u32),
    /// The number of an iteration.
    Counter(u32),
    /// What a load, an event or an earlier iteration gave.
    Unknown(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// Of words. `from` is the type of the first.
    Op { op: Op, ty: Type, from: Type },
    /// Of two numbers, rounded towards zero; 0 for a divisor of zero.
    Quotient,
    /// This many bytes of memory that never changes, at an address.
    Contents(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Variable(Name),
    /// Of two or more atoms that are no products, in order.
    Product(SmallVec<[Atom; 4]>),
    /// The quotient by a positive divisor, rounded down.
    Floor(Term, i128),
    Choice(Prop, [Term; 2]),
    Apply(Function, SmallVec<[Term; 4]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    AtLeastZero(Term),
    Zero(Term),
}

impl Condition {
    pub fn term(self) -> Term {
        let (Self::AtLeastZero(term) | Self::Zero(term)) = self;
        term
    }

    pub fn holds(self, value: i128) -> bool {
        if matches!(self, Self::Zero(_)) { value == 0 } else { value >= 0 }
    }
}

/// The variables that determine a value, in order, if they are few and no uninterpreted function comes between.
pub type Leaves = Option<SmallVec<[Atom; 4]>>;

pub struct AtomData {
    pub node: Node,
    pub term: Term,
    pub range: Range,
    pub leaves: Leaves,
    /// It depends on what a load, an event or an earlier iteration gave.
    pub is_data: bool,
    /// A bit for each variable under it, which many share.
    support: u64,
    pub samples: [i128; SAMPLES],
}

struct TermData {
    sum: Sum,
    range: Range,
}

pub struct Terms {
    pub logic: Logic,
    pub atoms: PrimaryMap<Atom, AtomData>,
    pub tests: PrimaryMap<Test, Condition>,
    sums: PrimaryMap<Term, TermData>,
    atom_ids: FxHashMap<Node, Atom>,
    sum_ids: HashTable<(u64, Term)>,
    test_ids: FxHashMap<Condition, Test>,
    pub(super) floors: FxHashMap<(Term, i128), Term>,
    /// How many quotients are being rewritten, one inside the other.
    pub(super) nesting: u32,
    /// For a quotient that may be negative, an older term with the same sign.
    pub(super) dividends: FxHashMap<Term, Term>,
    /// For a reduced word of a width, a longer term for it whose range says which number it is.
    pub(super) lifts: FxHashMap<(Term, u32), Term>,
    /// The bits that may be set in a word of a width, where that is more than its range says.
    pub(super) ones: FxHashMap<(Term, u32), u64>,
    /// Each value that is or may be a product which a compiler may fuse, with the same value rounded.
    pub(super) rounded: FxHashMap<Term, Term>,
}

impl Index<Term> for Terms {
    type Output = Sum;

    fn index(&self, term: Term) -> &Sum {
        &self.sums[term].sum
    }
}

impl Index<Atom> for Terms {
    type Output = Node;

    fn index(&self, atom: Atom) -> &Node {
        &self.atoms[atom].node
    }
}

impl Terms {
    pub fn new(budget: u64) -> Self {
        let (atoms, tests, sums, atom_ids, sum_ids, test_ids, floors, dividends, lifts, ones, rounded) =
            Default::default();
        Self {
            logic: Logic::new(budget),
            atoms,
            tests,
            sums,
            atom_ids,
            sum_ids,
            test_ids,
            floors,
            nesting: 0,
            dividends,
            lifts,
            ones,
            rounded,
        }
    }

    pub fn spend(&mut self, work: usize) {
        self.logic.budget.spent += work as u64;
    }

    pub fn is_exhausted(&self) -> bool {
        self.logic.budget.is_exhausted()
    }

    pub fn intern(&mut self, sum: Sum) -> Term {
        self.spend(1 + sum.parts.len() / 4);
        if sum.has_overflowed || sum.parts.len() > LONGEST_SUM {
            self.logic.budget.exhaust();
        }
        let hash = FxBuildHasher.hash_one(&sum);
        if let Some(&(_, term)) = self.sum_ids.find(hash, |&(own, term)| own == hash && self.sums[term].sum == sum) {
            return term;
        }
        let range = self.bounds(&sum);
        let term = self.sums.push(TermData { sum, range });
        self.sum_ids.insert_unique(hash, (hash, term), |it| it.0);
        term
    }

    /// The range must hold for all values of the variables.
    pub fn intern_within(&mut self, sum: Sum, range: Range) -> Term {
        let term = self.intern(sum);
        self.tighten(term, range)
    }

    /// Records a range that holds for all values of the variables.
    pub fn tighten(&mut self, term: Term, range: Range) -> Term {
        let range = self.sums[term].range.intersect(range);
        self.sums[term].range = range;
        if let Some(atom) = self.as_atom(term) {
            self.atoms[atom].range = range;
        }
        term
    }

    pub fn range(&self, term: Term) -> Range {
        self.sums[term].range
    }

    pub fn constant(&mut self, value: i128) -> Term {
        self.intern(value.into())
    }

    pub fn as_constant(&self, term: Term) -> Option<i128> {
        self[term].parts.is_empty().then_some(self[term].constant)
    }

    pub fn as_atom(&self, term: Term) -> Option<Atom> {
        match self[term].parts[..] {
            [part] if part.factor == 1 && self[term].constant == 0 => Some(part.atom),
            _ => None,
        }
    }

    pub fn node(&self, term: Term) -> Option<&Node> {
        self.as_atom(term).map(|atom| &self[atom])
    }

    pub fn find(&self, node: &Node) -> Option<Atom> {
        self.atom_ids.get(node).copied()
    }

    pub fn variable(&mut self, name: Name, range: Range) -> Term {
        self.atom(Node::Variable(name), range)
    }

    /// A variable that no other term mentions.
    pub fn fresh(&mut self, name: fn(u32) -> Name, range: Range) -> Term {
        self.variable(name(self.atoms.len() as u32), range)
    }

    /// The node as given, whose value is always in the range.
    pub(super) fn atom(&mut self, node: Node, range: Range) -> Term {
        if let Some(value) = range.as_point() {
            return self.constant(value);
        }
        if let Some(&atom) = self.atom_ids.get(&node) {
            return self.tighten(self.atoms[atom].term, range);
        }
        self.spend(2);
        let atom = self.atoms.next_key();
        let operands = self.operands(&node);
        let (leaves, support) = self.dependence(atom, &node, &operands);
        let is_data = matches!(node, Node::Variable(Name::Unknown(_)))
            || operands.iter().flat_map(|&it| self[it].atoms()).any(|it| self.atoms[it].is_data);
        let samples = std::array::from_fn(|at| self.sample_of(&node, range, at));
        self.atom_ids.insert(node.clone(), atom);
        self.atoms.push(AtomData { node, term: self.sums.next_key(), range, leaves, is_data, support, samples });
        self.intern(atom.into())
    }

    pub(super) fn test(&mut self, condition: Condition) -> Prop {
        let test = *self.test_ids.entry(condition).or_insert_with(|| self.tests.push(condition));
        self.logic.literal(test)
    }

    /// The terms that an atom is made of.
    pub fn operands(&mut self, node: &Node) -> SmallVec<[Term; 4]> {
        match node {
            Node::Variable(_) => SmallVec::new(),
            Node::Product(factors) => factors.iter().map(|&it| self.atoms[it].term).collect(),
            Node::Floor(dividend, _) => SmallVec::from_slice(&[*dividend]),
            Node::Choice(condition, arms) => {
                self.logic.tests(*condition).into_iter().map(|it| self.tests[it].term()).chain(*arms).collect()
            }
            Node::Apply(_, operands) => operands.clone(),
        }
    }

    /// Whether both are integers that depend on the very same variables. Floats may differ by their rounding.
    pub fn are_rival_integers(&mut self, words: [Term; 2]) -> bool {
        let [first, second] = words.map(|it| self.variables_under(it).filter(|_| !self.is_float(it, FLOAT_DEPTH)));
        first.is_some() && first == second
    }

    fn is_float(&self, word: Term, depth: u32) -> bool {
        let is_float = |atom: Atom| match self.atoms[atom].node {
            Node::Apply(Function::Op { ty, .. }, _) => ty.is_float(),
            // Packing makes whole halves or words of them.
            Node::Floor(packed, divisor) => {
                [1 << 16, 1 << 32, 1 << 64].contains(&divisor) && (depth == 0 || self.is_float(packed, depth - 1))
            }
            Node::Choice(_, arms) => depth == 0 || arms.iter().any(|&it| self.is_float(it, depth - 1)),
            _ => false,
        };
        self[word].atoms().next().is_some() && self[word].atoms().all(is_float)
    }

    fn variables_under(&mut self, word: Term) -> Option<Vec<Atom>> {
        let (mut pending, mut seen): (Vec<Atom>, _) = (self[word].atoms().collect(), BTreeSet::new());
        while let Some(atom) = pending.pop() {
            if seen.len() > MOST_SEARCHED {
                return None;
            } else if seen.insert(atom) {
                let operands = self.operands(&self.atoms[atom].node.clone());
                pending.extend(operands.into_iter().flat_map(|it| self[it].atoms()));
            }
        }
        Some(seen.into_iter().filter(|&it| matches!(self.atoms[it].node, Node::Variable(_))).collect())
    }

    fn dependence(&self, atom: Atom, node: &Node, operands: &[Term]) -> (Leaves, u64) {
        let own = 1 << (atom.index() % 64);
        match node {
            Node::Variable(_) => (Some(SmallVec::from_slice(&[atom])), own),
            Node::Apply(function, _) if !function.is_interpreted() => (None, own),
            _ => {
                let atoms = || operands.iter().flat_map(|&it| self[it].atoms());
                (self.leaves(atoms()), atoms().fold(0, |all, it| all | self.atoms[it].support))
            }
        }
    }

    pub fn leaves(&self, atoms: impl Iterator<Item = Atom>) -> Leaves {
        let mut all = SmallVec::new();
        for atom in atoms {
            for &leaf in self.atoms[atom].leaves.as_ref()? {
                if let Err(at) = all.binary_search(&leaf) {
                    all.insert(at, leaf);
                }
            }
            if all.len() > MOST_LEAVES {
                return None;
            }
        }
        Some(all)
    }

    fn interval(&self, sum: &Sum) -> Range {
        sum.parts
            .iter()
            .fold(Range::point(sum.constant), |all, it| all.plus(self.atoms[it.atom].range.scaled(it.factor)))
    }

    /// A quotient that shares variables with the rest is written as its dividend less a remainder, so that they cancel.
    pub fn bounds(&self, sum: &Sum) -> Range {
        let mut best = self.interval(sum);
        let (mut expanded, mut remainders, mut scale) = (None, Range::point(0), 1_i128);
        for _ in 0..MOST_EXPANSIONS {
            let current: &Sum = expanded.as_ref().unwrap_or(sum);
            let (mut once, mut twice) = (0, 0);
            for support in current.atoms().map(|it| self.atoms[it].support) {
                (once, twice) = (once | support, twice | once & support);
            }
            let entangled = current.parts.iter().rev().find_map(|part| match self[part.atom] {
                Node::Floor(dividend, divisor) if self.atoms[part.atom].support & twice != 0 => {
                    Some((*part, dividend, divisor))
                }
                _ => None,
            });
            let Some((part, dividend, divisor)) = entangled else { break };
            let common = gcd(part.factor, divisor);
            let (own, factor) = (floor_div(divisor, common), floor_div(part.factor, common));
            let next = current.without(part.atom).combined(own, &self[dividend], factor);
            let Some(scaled) = scale.checked_mul(own).filter(|_| !next.has_overflowed) else { break };
            remainders = remainders.scaled(own).plus(Range::new(0, divisor - 1).scaled(-factor));
            scale = scaled;
            best = best.intersect(self.interval(&next).plus(remainders).divided(scale));
            expanded = Some(next);
        }
        best
    }

    pub fn samples(&self, term: Term) -> [i128; SAMPLES] {
        std::array::from_fn(|at| self.sample(term, at))
    }

    pub fn sample(&self, term: Term, at: usize) -> i128 {
        self[term].evaluate(|atom| self.atoms[atom].samples[at])
    }

    /// The first sample has the least ids and counters, which most guards let through.
    fn sample_of(&self, node: &Node, range: Range, at: usize) -> i128 {
        match node {
            Node::Variable(name) => {
                let noise = i128::from(FxBuildHasher.hash_one((name, at, "sample")) >> 8);
                let spread = match name {
                    Name::Builtin(Builtin::ThreadIndex(_) | Builtin::BlockIndex(_)) | Name::Counter(_) if at == 0 => 1,
                    Name::Builtin(_) | Name::Counter(_) => 97,
                    Name::Parameter(_) if range.high > u32::MAX.into() => 1 << 28,
                    Name::Parameter(_) => 509,
                    _ => 1 << 20,
                };
                let least = 0.clamp(range.low, range.high);
                least + noise % spread.min(range.high - least + 1)
            }
            Node::Product(factors) => factors.iter().fold(1, |all, &it| all.wrapping_mul(self.atoms[it].samples[at])),
            Node::Floor(dividend, divisor) => floor_div(self.sample(*dividend, at), *divisor),
            Node::Choice(condition, arms) => {
                let holds = |test: Test| self.tests[test].holds(self.sample(self.tests[test].term(), at));
                self.sample(arms[usize::from(!self.logic.evaluate(*condition, holds))], at)
            }
            Node::Apply(function, operands) => {
                let values: SmallVec<[i128; 4]> = operands.iter().map(|&it| self.sample(it, at)).collect();
                function.evaluate(&values, range)
            }
        }
    }
}

impl Function {
    /// Whether the prover knows what it computes, and not only that it is a function.
    pub fn is_interpreted(self) -> bool {
        match self {
            Self::Op { op, ty, from } => {
                ty.is_integer()
                    && from.is_integer()
                    && !matches!(op, Op::GenericToShared | Op::SharedToGeneric | Op::ClusterToGeneric | Op::InBlock)
            }
            Self::Quotient => true,
            Self::Contents(_) => false,
        }
    }

    /// Whether its operands may come in any order. It is then associative too, if it has more than two.
    pub fn commutes(self) -> bool {
        use Op::*;
        use reloom_ir::{FloatRelation, Relation};
        matches!(
            self,
            Self::Op {
                op: And
                    | Or
                    | Xor
                    | Mul
                    | MulHigh(_)
                    | FAdd(_)
                    | FMul(_)
                    | FMin(_)
                    | FMax(_)
                    | FCompare(FloatRelation { relation: Relation::Eq | Relation::Ne, .. }),
                ..
            }
        )
    }

    /// How many bits of this operand count, unless it is a number.
    pub fn width_of(self, operand: usize) -> Option<u32> {
        match self {
            Self::Op { op: Op::Shl | Op::Shr(_), .. } if operand == 1 => Some(32),
            Self::Op { from, .. } => Some(from.bits()),
            Self::Quotient => None,
            Self::Contents(_) => Some(64),
        }
    }

    /// Its value, or if it is not interpreted, that of some function into the range.
    pub fn evaluate(self, operands: &[i128], range: Range) -> i128 {
        let word = |at: usize| {
            let mask = u64::MAX >> (64 - self.width_of(at).unwrap_or(64));
            operands.get(at).map_or(0, |&it| it as u64 & mask)
        };
        match self {
            Self::Quotient => operands[0].checked_div(operands[1]).unwrap_or(0),
            Self::Op { op, ty, from } if self.is_interpreted() => {
                let apply = |values| reloom_ir::eval::eval(op, ty, from, values).unwrap_or(0);
                let first = apply([0, 1, 2].map(word));
                let rest = op.arity()..operands.len();
                ty.signed(rest.fold(first, |all, at| apply([all, word(at), 0]))).into()
            }
            _ => {
                let each = |at: usize| FxBuildHasher.hash_one((self, word(at), if self.commutes() { 0 } else { at }));
                let noise = (0..operands.len()).fold(0_u64, |all, at| all.wrapping_add(each(at)));
                let least = 0.clamp(range.low, range.high);
                least + i128::from(FxBuildHasher.hash_one(noise) >> 34) % (range.high - least + 1)
            }
        }
    }
}
