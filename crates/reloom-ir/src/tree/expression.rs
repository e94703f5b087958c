//! The expression DAG. Equal expressions have equal ids, and an operand's id is lower than its user's.

use std::ops::Index;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Variable;
use crate::{Access, Lines, Op, Type, id};

id!(Expr, "e");

pub type Operands = SmallVec<[Expr; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    /// Of the value, or of each lane of a vector.
    pub ty: Type,
    pub operands: Operands,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// On scalars only.
    Op(Op),
    Variable(Variable),
    /// `(address)`: a plain load, which is a vector if the access has several lanes.
    Load(Access),
    /// `(lanes)`: a vector of 2 or 4 scalars.
    Vector,
    /// `(vector)`: one of its lanes.
    Lane(u8),
    /// `(address, index)`: `&address[index]` for elements of this many bytes. The index is a signed `I32` or `I64`.
    Element(u32),
    /// `(address)`: the field, or vector lane, this many bytes on.
    Member(u32),
}

#[derive(Clone, Debug, Default)]
pub struct Expressions {
    nodes: PrimaryMap<Expr, Node>,
    ids: FxHashMap<Node, Expr>,
    lines: SecondaryMap<Expr, Lines>,
}

impl Index<Expr> for Expressions {
    type Output = Node;

    fn index(&self, expr: Expr) -> &Node {
        &self.nodes[expr]
    }
}

impl Expressions {
    /// The node as given, with no simplification.
    pub fn intern(&mut self, kind: Kind, ty: Type, operands: &[Expr]) -> Expr {
        let node = Node { kind, ty, operands: operands.into() };
        *self.ids.entry(node).or_insert_with_key(|node| self.nodes.push(node.clone()))
    }

    /// Bits above the type's width are dropped.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Expr {
        self.intern(Kind::Op(Op::Constant(bits & ty.mask())), ty, &[])
    }

    pub fn op(&self, expr: Expr) -> Option<Op> {
        match self[expr].kind {
            Kind::Op(op) => Some(op),
            _ => None,
        }
    }

    pub fn as_constant(&self, expr: Expr) -> Option<u64> {
        match self[expr].kind {
            Kind::Op(Op::Constant(bits)) => Some(bits),
            _ => None,
        }
    }

    pub fn as_variable(&self, expr: Expr) -> Option<Variable> {
        match self[expr].kind {
            Kind::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    /// The input lines of this node itself, without those of its operands.
    pub fn lines(&self, expr: Expr) -> &Lines {
        &self.lines[expr]
    }

    /// Leaves are shared by too much code to come from anywhere.
    pub fn add_lines(&mut self, expr: Expr, lines: &Lines) {
        if !self[expr].operands.is_empty() {
            self.lines[expr].merge(lines);
        }
    }

    /// Each node under `roots` once, operands before their users.
    pub fn reachable(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        let mut seen = FxHashSet::default();
        let mut pending: Vec<Expr> = roots.into_iter().collect();
        let mut found = Vec::new();
        while let Some(expr) = pending.pop() {
            if seen.insert(expr) {
                found.push(expr);
                pending.extend(&self[expr].operands);
            }
        }
        found.sort_unstable();
        found
    }
}
