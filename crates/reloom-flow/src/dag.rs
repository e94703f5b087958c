//! Pure values, each made once.

use std::cell::RefCell;

use cranelift_entity::{PrimaryMap, entity_impl};
use reloom_ir::graph::Block;
use reloom_ir::{Approximation, Op, Relation, Sign, Space, Symbol, Type};
use reloom_rules::Level;
use rustc_hash::FxHashMap;

use crate::polynomial::Polynomials;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(u32);
entity_impl!(Id, "n");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId(u32);
entity_impl!(StepId, "step");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PhiId(u32);
entity_impl!(PhiId, "phi");

/// How deeply rules may call for one another. Past it, a node is made as it is asked for.
const MAX_RULE_DEPTH: u32 = 48;
/// How many conjunctions deep a known condition is taken apart.
const MAX_FACT_DEPTH: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Op(Op),
    Phi(PhiId, Block),
    Result(StepId, u8),
    /// This word that a load gives and the next, as one `I64`.
    ResultPair(StepId, u8),
    /// What a constant bank holds at this offset.
    Bank(u8, u32),
    /// What read-only memory holds at this offset from a symbol.
    Fixed(Space, Symbol, u32),
    /// The upper half of its operand.
    High,
    /// `(low, whole)`: `whole` rotated left. `low` is the result's lower word, by which later pairs are recognised.
    Rotated(u8),
    /// Whether three words, some negated as `~x + 1`, carry at least this much out of their sum.
    Carry([bool; 3], u8),
    /// Three words and two carries, added.
    AddCarries,
    /// `(a, b, lower)`: compares two upper words, given how the lower words compare.
    CompareUpper(Relation, Sign),
    /// `FCHK`: whether dividing its operands needs the slow path.
    DividesSlowly,
    /// Whether this minimum or maximum of two doubles is the first.
    PicksFirst(Op),
    /// The block's place in its cluster, which from sm_90 is the top byte of a shared address.
    ClusterRank,
    /// Whether the lanes of a mask may have parted.
    Diverged,
    /// A sine or cosine of an angle in turns.
    OfTurns(Approximation),
    /// The upper word of a function of a double, from its upper word.
    OfUpperWord(Approximation),
    /// An operation that one reader numbers for itself, and spells out before the graph is written.
    Own(u32),
}

impl Kind {
    /// The step that gives it.
    pub fn step(self) -> Option<StepId> {
        match self {
            Kind::Result(step, _) | Kind::ResultPair(step, _) => Some(step),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    /// A float only where the operation works on floats.
    pub ty: Type,
    /// The type at which it reads its first operand.
    pub from: Type,
    /// Those past `count` are `Dag::NONE`.
    pub slots: [Id; 5],
    count: u8,
}

impl Node {
    pub fn operands(&self) -> &[Id] {
        &self.slots[..self.count.into()]
    }
}

/// Which rules apply when a node is made.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Values from other blocks are not known yet.
    #[default]
    Reading,
    /// Pairs of words become 64-bit values.
    Widening,
    /// What stayed a word is spelt with the graph's operations.
    Narrowing,
    /// As before, and whatever no idiom has claimed is too.
    Finishing,
}

/// Gives a better form of a node, if it knows one.
pub type Rules = fn(&mut Dag, Node) -> Option<Id>;

struct Entry {
    node: Node,
    line: u32,
    possible_bits: u64,
    /// The last stage whose rules knew no better form of it.
    settled_in: Option<Stage>,
}

pub struct Dag {
    rules: &'static [(Stage, Rules)],
    entries: PrimaryMap<Id, Entry>,
    interned: FxHashMap<Node, Id>,
    /// What rules have made of nodes in this stage.
    rewritten: FxHashMap<Node, Id>,
    pub(crate) polynomials: RefCell<Polynomials>,
    stage: Stage,
    depth: u32,
    /// The input line that new nodes come from.
    pub line: u32,
}

impl Dag {
    pub(crate) fn new(rules: &'static [(Stage, Rules)]) -> Self {
        let (entries, interned, rewritten, polynomials, stage) = Default::default();
        let mut dag = Self { rules, entries, interned, rewritten, polynomials, stage, depth: 0, line: 0 };
        dag.constant(Type::Bool, 0);
        dag.constant(Type::Bool, 1);
        dag.constant(Type::I32, 0);
        dag.make(Kind::Op(Op::Undefined), Type::Bool, &[]);
        dag
    }
}

impl std::ops::Index<Id> for Dag {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.entries[id].node
    }
}

impl Dag {
    pub const FALSE: Id = Id(0);
    pub const TRUE: Id = Id(1);
    pub const ZERO: Id = Id(2);
    const NONE: Id = Id(3);

    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.rewritten.clear();
    }

    pub(crate) fn is_settled(&self, id: Id) -> bool {
        self[id].count == 0 || self.entries[id].settled_in == Some(self.stage)
    }

    pub fn line_of(&self, id: Id) -> u32 {
        self.entries[id].line
    }

    /// No bit is set outside these.
    pub fn possible_bits(&self, id: Id) -> u64 {
        self.entries[id].possible_bits
    }

    /// The integer type of its width, or `Bool`.
    pub fn width(&self, id: Id) -> Type {
        self[id].ty.as_integer()
    }

    pub fn make(&mut self, kind: Kind, ty: Type, operands: &[Id]) -> Id {
        let from = operands.first().filter(|_| !ty.is_float()).map_or(ty, |&first| self.width(first));
        self.make_from(kind, ty, from, operands)
    }

    pub fn make_from(&mut self, kind: Kind, ty: Type, from: Type, operands: &[Id]) -> Id {
        let mut node = Node { kind, ty, from, slots: [Self::NONE; 5], count: operands.len() as u8 };
        node.slots[..operands.len()].copy_from_slice(operands);
        if operands.is_empty() || self.depth >= MAX_RULE_DEPTH {
            return self.intern(node);
        }
        if let Some(&id) = self.rewritten.get(&node) {
            return id;
        }
        self.depth += 1;
        let (rules, stage) = (self.rules, self.stage);
        let better = rules.iter().filter(|&&(from, _)| from <= stage).find_map(|(_, rule)| rule(self, node));
        let id = better.unwrap_or_else(|| self.intern(node));
        self.entries[id].settled_in = self.entries[id].settled_in.max(better.is_none().then_some(stage));
        self.depth -= 1;
        self.rewritten.insert(node, id);
        id
    }

    fn intern(&mut self, node: Node) -> Id {
        if let Some(&id) = self.interned.get(&node) {
            return id;
        }
        let possible_bits = self.bits_of(&node);
        let id = self.entries.push(Entry { node, line: self.line, possible_bits, settled_in: None });
        self.interned.insert(node, id);
        id
    }

    fn bits_of(&self, node: &Node) -> u64 {
        let Kind::Op(op) = node.kind else { return node.ty.mask() };
        let count = node.operands().get(1).and_then(|&it| self.constant_of(it));
        reloom_rules::possible_bits(op, node.ty, node.from, count, |at| self.possible_bits(node.slots[at]))
    }

    pub fn constant_of(&self, id: Id) -> Option<u64> {
        match self[id].kind {
            Kind::Op(Op::Constant(bits)) => Some(bits),
            _ => None,
        }
    }

    pub fn is(&self, id: Id, bits: u64) -> bool {
        self.constant_of(id) == Some(bits & self[id].ty.mask())
    }

    /// Its operands, if it is this operation.
    pub fn as_op<const N: usize>(&self, id: Id, op: Op) -> Option<[Id; N]> {
        self.as_kind(id, Kind::Op(op))
    }

    pub fn as_kind<const N: usize>(&self, id: Id, kind: Kind) -> Option<[Id; N]> {
        self[id].operands().try_into().ok().filter(|_| self[id].kind == kind)
    }

    /// `(x, c)`, if it is `x op c` for a constant.
    pub fn as_with(&self, id: Id, op: Op) -> Option<(Id, u64)> {
        let [value, constant] = self.as_op(id, op)?;
        Some((value, self.constant_of(constant)?))
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Id {
        self.make(Kind::Op(Op::Constant(bits & ty.mask())), ty.as_integer(), &[])
    }

    pub fn word(&mut self, bits: u32) -> Id {
        self.constant(Type::I32, bits.into())
    }

    pub fn op(&mut self, op: Op, ty: Type, operands: &[Id]) -> Id {
        self.make(Kind::Op(op), ty, operands)
    }

    pub fn convert(&mut self, op: Op, to: Type, from: Type, operands: &[Id]) -> Id {
        self.make_from(Kind::Op(op), to, from, operands)
    }

    /// An integer operation whose result is as wide as its first operand.
    pub fn apply(&mut self, op: Op, operands: &[Id]) -> Id {
        self.op(op, self.width(operands[0]), operands)
    }

    /// `value op bits`.
    pub fn with(&mut self, op: Op, value: Id, bits: u64) -> Id {
        let constant =
            self.constant(if matches!(op, Op::Shl | Op::Shr(_)) { Type::I32 } else { self.width(value) }, bits);
        self.apply(op, &[value, constant])
    }

    pub fn not(&mut self, value: Id) -> Id {
        self.apply(Op::Not, &[value])
    }

    pub fn compare(&mut self, relation: Relation, sign: Sign, a: Id, b: Id) -> Id {
        self.op(Op::Compare(relation, sign), Type::Bool, &[a, b])
    }

    pub fn compare_with(&mut self, relation: Relation, sign: Sign, value: Id, bits: u64) -> Id {
        let constant = self.constant(self.width(value), bits);
        self.compare(relation, sign, value, constant)
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        self.op(Op::Select, self.width(then), &[condition, then, otherwise])
    }

    /// The value's bits, cut or extended to the width of `ty`.
    pub fn resize(&mut self, value: Id, ty: Type, sign: Sign) -> Id {
        match self[value].ty.bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Less => self.op(Op::Extend(sign), ty.as_integer(), &[value]),
            std::cmp::Ordering::Greater => self.op(Op::Truncate, ty.as_integer(), &[value]),
        }
    }

    /// The `ty` that starts at this bit of the value.
    pub fn part(&mut self, value: Id, start: u32, ty: Type) -> Id {
        if start == ty.bits() && self[value].ty.bits() == 2 * start {
            return self.high(value);
        }
        let shifted = self.with(Op::Shr(Sign::Unsigned), value, start.into());
        self.resize(shifted, ty, Sign::Unsigned)
    }

    fn half_of(&self, value: Id) -> Type {
        Type::integer(self[value].ty.bits() / 2).unwrap_or(Type::I8)
    }

    pub fn low(&mut self, value: Id) -> Id {
        self.op(Op::Truncate, self.half_of(value), &[value])
    }

    pub fn high(&mut self, value: Id) -> Id {
        self.make(Kind::High, self.half_of(value), &[value])
    }

    pub fn pack(&mut self, low: Id, high: Id) -> Id {
        self.op(Op::Pack, Type::integer(self[low].ty.bits() * 2).unwrap_or(Type::I64), &[low, high])
    }

    pub fn sum(&mut self, terms: &[Id]) -> Id {
        terms.iter().copied().reduce(|sum, term| self.apply(Op::Add, &[sum, term])).unwrap_or(Self::ZERO)
    }

    /// The value, for a use that only happens if `guard` holds.
    pub fn under(&self, guard: Id, mut value: Id) -> Id {
        while let Some([condition, then, otherwise]) = self.as_op(value, Op::Select) {
            let Some(holds) = self.decides(guard, condition) else { break };
            value = if holds { then } else { otherwise };
        }
        value
    }

    /// Whether `condition` holds where `fact` does, if that is evident.
    pub fn decides(&self, fact: Id, condition: Id) -> Option<bool> {
        match self.as_op(condition, Op::Not) {
            Some([opposite]) => self.outcome(fact, true, opposite, MAX_FACT_DEPTH).map(|holds| !holds),
            None => self.outcome(fact, true, condition, MAX_FACT_DEPTH),
        }
    }

    fn outcome(&self, known: Id, holds: bool, condition: Id, depth: u32) -> Option<bool> {
        let holds = match (self[known].kind, holds) {
            _ if known == condition => return Some(holds),
            (Kind::Op(Op::Compare(relation, sign)), _)
                if self[condition].kind == Kind::Op(Op::Compare(relation.negated(), sign))
                    && self[condition].slots == self[known].slots =>
            {
                return Some(!holds);
            }
            _ if depth == 0 => return None,
            (Kind::Op(Op::Not), _) => !holds,
            (Kind::Op(Op::And), true) | (Kind::Op(Op::Or), false) => holds,
            _ => return None,
        };
        self[known].operands().iter().find_map(|&part| self.outcome(part, holds, condition, depth - 1))
    }
}

/// A value is only its bits, so the rules see every float as an integer.
impl reloom_rules::Dag for Dag {
    type Value = Id;
    const LEVEL: Level = Level::Machine;

    fn ty(&self, id: Id) -> Type {
        self.width(id)
    }

    fn op(&self, id: Id) -> Option<Op> {
        if let Kind::Op(op) = self[id].kind { Some(op) } else { None }
    }

    fn operands(&self, id: Id) -> &[Id] {
        self[id].operands()
    }

    fn possible_bits(&self, id: Id) -> u64 {
        self.entries[id].possible_bits
    }

    fn make(&mut self, op: Op, ty: Type, operands: &[Id]) -> Id {
        Dag::make(self, Kind::Op(op), ty, operands)
    }
}
