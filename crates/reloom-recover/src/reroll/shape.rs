//! Hashes that ignore what differs between the copies of an unrolled body: indices, guards and variables.

use std::hash::{BuildHasher, Hash};

use reloom_analysis::{Code, ExprMap, commutes};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};
use reloom_ir::{Effect, Op};
use rustc_hash::FxBuildHasher;

use super::packs::as_packed;

pub(super) fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

#[derive(Default)]
pub(super) struct Shapes {
    known: ExprMap<u64>,
}

impl Shapes {
    pub fn of(&mut self, code: &mut Code, expr: Expr) -> u64 {
        if let Some(&known) = self.known.get(expr) {
            return known;
        }
        let node = code[expr].clone();
        let shape = match node.kind {
            Kind::Element(_) if let Some(id) = as_packed(code, node.operands[0]) => {
                hash(&code.tree.locals[id].declaration.name)
            }
            Kind::Element(_) => hash((code.as_variable(node.operands[0]).is_none()).then_some(node.operands[0])),
            _ if code.is_index_like(expr) => hash(node.ty),
            Kind::Variable(_) => hash((node.ty, 1)),
            _ if let Some((_, operand)) = with_index(code, expr) => self.of(code, operand),
            Kind::Op(Op::Select) if code.is_index_like(node.operands[0]) => {
                let general = if code.size(node.operands[1]) > 1 { 1 } else { 2 };
                self.of(code, node.operands[general])
            }
            kind => {
                let mut operands: smallvec::SmallVec<[u64; 4]> =
                    node.operands.iter().map(|&it| self.of(code, it)).collect();
                if commutes(kind) {
                    operands[..2].sort_unstable();
                }
                hash((kind, node.ty, operands))
            }
        };
        self.known.insert(expr, shape);
        shape
    }

    /// Coarser still: a store's value does not count, since a copy's may have been folded to a constant.
    pub fn of_statement(&mut self, code: &mut Code, statement: &Statement) -> u64 {
        let (_, inner) = without_guard(code, statement);
        match &inner.kind {
            StatementKind::Effect { effect, operands, .. } => {
                let address = effect.access().map(|_| self.of(code, operands[0]));
                let is_update = effect.access().is_some()
                    && operands.len() > 1
                    && code.reachable([operands[1]]).contains(&operands[0]);
                let arrays: Vec<Expr> = match effect {
                    Effect::Fragments(_) => operands.iter().filter_map(|&it| code.pointer_under(it)).collect(),
                    _ => Vec::new(),
                };
                hash((effect, address, is_update, arrays))
            }
            kind => {
                let bodies = inner
                    .bodies()
                    .into_iter()
                    .map(|body| body.iter().map(|it| self.of_statement(code, it)).collect::<Vec<_>>());
                let bodies: Vec<Vec<u64>> = bodies.collect();
                let own: Vec<u64> = match kind {
                    StatementKind::Loop(it) => {
                        code.constant_trips(it).map(|(_, trips)| trips as u64).into_iter().collect()
                    }
                    _ => inner.expressions().into_iter().map(|it| self.of(code, it)).collect(),
                };
                hash((std::mem::discriminant(kind), own, bodies))
            }
        }
    }
}

/// The condition on indices under which one statement stands, if there is one, and that statement.
pub(super) fn without_guard<'a>(code: &mut Code, statement: &'a Statement) -> (Option<Expr>, &'a Statement) {
    match &statement.kind {
        StatementKind::If { condition, then, otherwise }
            if then.len() == 1 && otherwise.is_empty() && code.is_index_like(*condition) =>
        {
            (Some(*condition), &then[0])
        }
        _ => (None, statement),
    }
}

/// An operation on data that some index or constant makes nothing of, and its other operand.
pub(super) fn with_index(code: &mut Code, expr: Expr) -> Option<(Op, Expr)> {
    let op @ (Op::Shl | Op::Shr(_) | Op::Add | Op::Xor | Op::And) = code.op_of(expr)? else { return None };
    let [operand, index] = code.operands_of(expr, op)?;
    let is_index =
        if matches!(op, Op::Shl | Op::Shr(_)) { code.is_index_like(index) } else { code.as_bits(index).is_some() };
    (is_index && code.ty(expr).is_integer()).then_some((op, operand))
}
