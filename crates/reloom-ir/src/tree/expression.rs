//! The expression DAG. Equal expressions have equal ids, and an operand's id is lower than its user's.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::mem::discriminant;
use std::ops::Index;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Variable;
use crate::{Access, Lines, Op, Type, id};

id!(Expr, "e");

pub type Operands = SmallVec<[Expr; 4]>;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    /// Of the value, or of each lane of a vector.
    pub ty: Type,
    pub operands: Operands,
}

impl Clone for Node {
    /// The derived one would clone the operands one by one.
    #[inline]
    fn clone(&self) -> Self {
        Self { kind: self.kind, ty: self.ty, operands: Operands::from_slice(&self.operands) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// Each with its hash, so that growing the table reads no node.
    ids: HashTable<(u32, Expr)>,
    lines: SecondaryMap<Expr, Lines>,
}

impl Index<Expr> for Expressions {
    type Output = Node;

    #[inline]
    fn index(&self, expr: Expr) -> &Node {
        &self.nodes[expr]
    }
}

/// The table reads both ends of a hash.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Expressions {
    /// The node, if it has been made.
    #[inline]
    pub fn find(&self, kind: Kind, ty: Type, operands: &[Expr]) -> Option<Expr> {
        self.find_hashed(FxBuildHasher.hash_one((kind, ty, operands)) as u32, kind, ty, operands)
    }

    #[inline]
    fn find_hashed(&self, hash: u32, kind: Kind, ty: Type, operands: &[Expr]) -> Option<Expr> {
        let is_same = |node: &Node| node.kind == kind && node.ty == ty && node.operands.iter().eq(operands);
        self.ids.find(spread(hash), |&(own, id)| own == hash && is_same(&self.nodes[id])).map(|&(_, id)| id)
    }

    /// The node as given, with no simplification.
    #[inline]
    pub fn intern(&mut self, kind: Kind, ty: Type, operands: &[Expr]) -> Expr {
        let hash = FxBuildHasher.hash_one((kind, ty, operands)) as u32;
        self.find_hashed(hash, kind, ty, operands).unwrap_or_else(|| {
            let id = self.nodes.push(Node { kind, ty, operands: Operands::from_slice(operands) });
            self.ids.insert_unique(spread(hash), (hash, id), |&(hash, _)| spread(hash));
            id
        })
    }

    /// Bits above the type's width are dropped.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Expr {
        self.intern(Kind::Op(Op::Constant(bits & ty.mask())), ty, &[])
    }

    #[inline]
    pub fn op(&self, expr: Expr) -> Option<Op> {
        match self[expr].kind {
            Kind::Op(op) => Some(op),
            _ => None,
        }
    }

    #[inline]
    pub fn as_constant(&self, expr: Expr) -> Option<u64> {
        match self[expr].kind {
            Kind::Op(Op::Constant(bits)) => Some(bits),
            _ => None,
        }
    }

    #[inline]
    pub fn as_variable(&self, expr: Expr) -> Option<Variable> {
        match self[expr].kind {
            Kind::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    /// The operands of `expr`, if it is `op`.
    #[inline(always)]
    pub fn operands_of<const N: usize>(&self, expr: Expr, op: Op) -> Option<[Expr; N]> {
        let node = &self[expr];
        // Most nodes fail the first test, which is much cheaper than the second.
        let is_op = matches!(&node.kind, Kind::Op(own) if discriminant(own) == discriminant(&op) && *own == op);
        is_op.then(|| node.operands[..].try_into().ok()).flatten()
    }

    /// The input lines of this node itself, without those of its operands.
    #[inline]
    pub fn lines(&self, expr: Expr) -> &Lines {
        &self.lines[expr]
    }

    /// Leaves are shared by too much code to come from anywhere.
    pub fn add_lines(&mut self, expr: Expr, lines: &Lines) {
        if !self[expr].operands.is_empty() {
            self.lines[expr].merge(lines);
        }
    }

    /// Operands before their users.
    pub fn all(&self) -> impl Iterator<Item = Expr> + use<> {
        self.nodes.keys()
    }

    /// Each node under `roots` once, operands before their users.
    pub fn reachable(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        let mut found = self.search(roots);
        found.sort_unstable();
        found
    }

    /// As [`Self::reachable`], in no particular order.
    pub fn search(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        self.search_where(roots, |_| true)
    }

    /// As [`Self::search`], without the nodes that fail the test and what only they lead to.
    pub fn search_where(&self, roots: impl IntoIterator<Item = Expr>, test: impl Fn(Expr) -> bool) -> Vec<Expr> {
        thread_local! {
            /// All false between searches.
            static SEEN: RefCell<Vec<bool>> = const { RefCell::new(Vec::new()) };
        }
        let mut found = Vec::with_capacity(32);
        found.extend(roots.into_iter().filter(|&it| test(it)));
        SEEN.with_borrow_mut(|seen| {
            seen.resize(seen.len().max(self.nodes.len()), false);
            let mut is_new = |expr: &Expr| !std::mem::replace(&mut seen[expr.index()], true);
            found.retain(&mut is_new);
            let mut next = 0;
            while let Some(&expr) = found.get(next) {
                for &operand in &self[expr].operands {
                    if test(operand) && is_new(&operand) {
                        found.push(operand);
                    }
                }
                next += 1;
            }
            found.iter().for_each(|expr| seen[expr.index()] = false);
        });
        found
    }
}
