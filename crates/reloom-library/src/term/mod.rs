//! What a value computes from a body's arguments, as a hash-consed DAG in a normal form, with a digest for each node.
//!
//! A term is bits: bitcasts leave no trace. Branches are selects, and a select evaluates only the side that it takes.
//! Every rule keeps the value on every input, except for the sign and payload of a NaN that arithmetic makes.

mod choice;
mod exponent;
mod float;
mod integer;
mod literal;
mod loops;
mod memory;
mod sample;

use std::ops::Index;

use cranelift_entity::{PrimaryMap, entity_impl};
pub use loops::{Carried, Iteration};
use reloom_ir::{Op, Type, eval};
use rustc_hash::FxHashMap;
pub use sample::Sampler;
use sha2::{Digest as _, Sha256};
use smallvec::SmallVec;

pub type Digest = [u8; 32];

/// A body has at most this many arguments.
pub const ARGUMENTS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);
entity_impl!(Term, "t");

type Operands = SmallVec<[Term; 3]>;

/// The `Debug` text goes into digests, so the catalogue must be built again when it changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Argument(usize),
    /// `Add`, `And`, `Or` and `Xor` take any number of operands.
    Op(Op),
    /// The upper word of 64 bits.
    High,
    /// Whether the `float` has one of these exponents.
    HasExponent(exponent::Exponents),
    /// The magnitude of a power's constant exponent.
    Literal(literal::Class),
    /// A value that does not follow from the arguments, and that a choice may yet discard.
    Unknown(usize),
    /// The address of a local array, of the function that is this many calls deep.
    Frame {
        depth: u32,
        local: u32,
    },
    /// Both the address and the contents of a table that nothing writes.
    Table(Digest),
    /// Local memory of which nothing is known.
    Unwritten,
    /// `(memory, address, value)`: the memory afterwards.
    Store,
    /// `(memory, address)`.
    Load,
    /// What the loop with `height` levels of loops inside it carries.
    Variable {
        height: u32,
        index: usize,
    },
    /// `(whether it repeats, then each variable's first and next value)`.
    Loop {
        height: u32,
    },
    /// `(loop, term)`: the term in the loop's last iteration.
    Last,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    kind: Kind,
    ty: Type,
    /// The type at which the first operand is read.
    from: Type,
    operands: Operands,
}

pub struct Node {
    key: Key,
    pub digest: Digest,
    /// An [`Kind::Unknown`] is under it.
    pub is_open: bool,
    /// An argument is under it.
    pub varies: bool,
    /// A bit for the height of each loop whose variables it reads from outside.
    pub free: u32,
    /// It follows from the sign and the exponent of a `float` argument.
    is_of_exponent: bool,
    /// A select under it has such a condition.
    tests_exponent: bool,
}

#[derive(Default)]
pub struct Terms {
    nodes: PrimaryMap<Term, Node>,
    interned: FxHashMap<Key, Term>,
    choices: FxHashMap<[Term; 3], Term>,
    exponents: exponent::Cache,
    tables: FxHashMap<Term, memory::Table>,
    /// For each argument, whether its magnitude may be assumed to be neither zero nor subnormal.
    is_normal: [bool; ARGUMENTS],
    /// With more nodes than this, choices are no longer put in order.
    limit: usize,
}

/// The nodes that one body may add. The largest functions take about 2,000, and ordering choices can take any number.
const NODES_PER_BODY: usize = 8192;

impl Index<Term> for Terms {
    type Output = Node;

    fn index(&self, term: Term) -> &Node {
        &self.nodes[term]
    }
}

impl Terms {
    /// Starts on another body.
    pub fn assume(&mut self, is_normal: [bool; ARGUMENTS]) {
        if self.is_normal != is_normal {
            self.exponents.pruned.clear();
        }
        self.is_normal = is_normal;
        self.limit = self.nodes.len() + NODES_PER_BODY;
    }

    pub fn leaf(&mut self, kind: Kind, ty: Type) -> Term {
        self.intern(kind, ty.as_integer(), ty.as_integer(), &[])
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Term {
        self.leaf(Kind::Op(Op::Constant(bits & ty.mask())), ty)
    }

    /// Equal to no other term.
    pub fn unknown(&mut self, ty: Type) -> Term {
        self.leaf(Kind::Unknown(self.nodes.len()), ty)
    }

    pub fn bits(&self, term: Term) -> Option<u64> {
        if let Kind::Op(Op::Constant(bits)) = self.kind(term) { Some(bits) } else { None }
    }

    /// Whether it is a function of the arguments and of nothing else.
    pub fn is_closed(&self, term: Term) -> bool {
        !self[term].is_open && self[term].free == 0
    }

    pub fn is_choice(&self, term: Term) -> bool {
        self.kind(term) == Kind::Op(Op::Select)
    }

    /// `from` is the first operand's type.
    pub fn op(&mut self, op: Op, ty: Type, from: Type, operands: &[Term]) -> Term {
        match op {
            Op::Bitcast => return operands[0],
            Op::Constant(_) | Op::Undefined => return self.leaf(Kind::Op(op), ty),
            Op::Select => return self.select(operands[0], operands[1], operands[2]),
            _ => {}
        }
        let simpler = self
            .fold(op, ty, from, operands)
            .or_else(|| self.choice_rule(op, ty, from, operands))
            .or_else(|| self.integer_rule(op, ty, from, operands))
            .or_else(|| self.float_rule(op, ty, from, operands));
        simpler.unwrap_or_else(|| self.intern(Kind::Op(op), ty, from, operands))
    }

    fn fold(&mut self, op: Op, ty: Type, from: Type, operands: &[Term]) -> Option<Term> {
        // What these give is up to the hardware.
        if matches!(op, Op::Approximate { .. } | Op::Library(_) | Op::Div(_) | Op::Rem(_)) {
            return None;
        }
        if operands.len() != op.arity() {
            return None;
        }
        let mut values = [0; 3];
        for (value, &operand) in values.iter_mut().zip(operands) {
            *value = self.bits(operand)?;
        }
        Some(self.constant(ty, eval::eval(op, ty, from, values)?))
    }

    /// The same node over other operands.
    fn map_operands(&mut self, term: Term, mut map: impl FnMut(&mut Self, Term) -> Term) -> Term {
        let Key { kind, ty, from, operands: old } = self[term].key.clone();
        let operands: Operands = old.iter().map(|&it| map(self, it)).collect();
        match kind {
            _ if operands == old => term,
            Kind::Op(op) => self.op(op, ty, from, &operands),
            Kind::High => self.high(operands[0]),
            Kind::Load => self.load(ty, operands[0], operands[1]),
            _ => self.intern(kind, ty, from, &operands),
        }
    }

    fn kind(&self, term: Term) -> Kind {
        self[term].key.kind
    }

    /// The integer type of its width.
    fn width(&self, term: Term) -> Type {
        self[term].key.ty.as_integer()
    }

    fn operands(&self, term: Term) -> &[Term] {
        &self[term].key.operands
    }

    fn operands_of<const N: usize>(&self, term: Term, op: Op) -> Option<[Term; N]> {
        if self.kind(term) != Kind::Op(op) {
            return None;
        }
        self.operands(term).try_into().ok()
    }

    /// The order of operands that commute, which must not depend on which was made first.
    fn sort(&self, terms: &mut [Term]) {
        terms.sort_by_key(|&it| &self[it].digest);
    }

    fn sorted(&self, mut pair: [Term; 2]) -> [Term; 2] {
        self.sort(&mut pair);
        pair
    }

    fn intern(&mut self, kind: Kind, ty: Type, from: Type, operands: &[Term]) -> Term {
        let key = Key { kind, ty, from, operands: operands.into() };
        if let Some(&known) = self.interned.get(&key) {
            return known;
        }
        let mut hasher = Sha256::new_with_prefix(format!("{kind:?} {ty:?} {from:?}\n"));
        operands.iter().for_each(|&it| hasher.update(self[it].digest));
        let any = |test: fn(&Node) -> bool| operands.iter().any(|&it| test(&self[it]));
        let node = Node {
            digest: hasher.finalize().into(),
            is_open: matches!(kind, Kind::Unknown(_)) || any(|it| it.is_open),
            varies: matches!(kind, Kind::Argument(_)) || any(|it| it.varies),
            free: self.free_variables(&key),
            is_of_exponent: self.follows_from_exponent(&key),
            tests_exponent: any(|it| it.tests_exponent)
                || (kind == Kind::Op(Op::Select) && self[operands[0]].is_of_exponent),
            key: key.clone(),
        };
        let term = self.nodes.push(node);
        self.interned.insert(key, term);
        term
    }
}
