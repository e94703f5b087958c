//! What a programmer would call a value, going by how it is computed.

use reloom_analysis::{Code, Definitions};
use reloom_ir::LibraryFunction::{Cos, Exp, Exp2, FastExp, Sin};
use reloom_ir::tree::Expr;
use reloom_ir::{Approximation, Axis, Builtin, Op, Relation, Type};

const WARP: u64 = 32;

pub struct Roles<'a, 'm> {
    pub code: &'a Code<'m>,
    pub definitions: &'a Definitions,
}

impl Roles<'_, '_> {
    /// The value itself, or that of the variable if it is set just once.
    fn resolved(&self, value: Expr) -> Expr {
        let values = self.code.as_variable(value).and_then(|it| self.definitions.get(&it));
        if let Some(&[Some(only)]) = values.map(|it| &it[..]) { only } else { value }
    }

    fn op(&self, value: Expr) -> Option<Op> {
        self.code.op_of(self.resolved(value))
    }

    /// The usual name of a thread's id in its warp, its block or the grid.
    pub fn thread_id(&self, value: Expr) -> Option<&'static str> {
        let (code, tid) = (self.code, Some(Op::Builtin(Builtin::ThreadIndex(Axis::X))));
        let operands = &code[value].operands;
        let is_by_warp = || self.op(operands[0]) == tid && code.as_bits(operands[1]) == Some(WARP);
        match code.op_of(value)? {
            Op::Builtin(Builtin::ThreadIndex(Axis::X)) => Some("tid"),
            Op::Rem(_) if is_by_warp() => Some("lane"),
            Op::Div(_) if is_by_warp() => Some("warp"),
            Op::Add => {
                let [block, size] = code.operands_of(operands[0], Op::Mul)?;
                let (Op::Builtin(Builtin::BlockIndex(axis)), Op::Builtin(Builtin::BlockSize(_))) =
                    (self.op(block)?, self.op(size)?)
                else {
                    return None;
                };
                code[operands[1]].operands.is_empty().then_some(["x", "y", "z"][axis as usize])
            }
            _ => None,
        }
    }

    pub fn of_index(&self, value: Expr) -> Option<&'static str> {
        let is_thread = |&it: &Expr| {
            self.code.as_variable(it).is_some() || matches!(self.op(it), Some(Op::Builtin(Builtin::ThreadIndex(_))))
        };
        let starts_block = |&it: &Expr| matches!(self.op(it), Some(Op::Builtin(Builtin::BlockIndex(_))));
        let leaves = self.code.leaves([value]);
        match self.code.op_of(value)? {
            Op::Div(_) if leaves.iter().any(is_thread) => Some("row"),
            Op::Rem(_) if leaves.iter().any(is_thread) => Some("column"),
            _ if leaves.iter().any(starts_block) && !leaves.iter().any(is_thread) => Some("base"),
            Op::Min(_) => Some("end"),
            _ => None,
        }
    }

    pub fn of_condition(&self, value: Expr) -> Option<&'static str> {
        let is_bound = |&it: &Expr| match (self.code.op_of(it), &self.code[it].operands[..]) {
            (Some(Op::Compare(Relation::Lt | Relation::Le, _)), &[_, bound]) => self.code.as_bits(bound) != Some(0),
            (Some(Op::Compare(Relation::Ge, _)), &[_, bound]) => self.code.as_bits(bound) == Some(0),
            _ => false,
        };
        match (self.code.op_of(value)?, &self.code[value].operands[..]) {
            (Op::Compare(Relation::Eq, _), &[id, zero]) if self.code.as_bits(zero) == Some(0) => {
                self.thread_id(self.resolved(id)).map(|_| "is_first")
            }
            (Op::FCompare(it), _) if matches!(it.relation, Relation::Gt | Relation::Ge) => Some("is_greater"),
            (Op::FCompare(it), _) if matches!(it.relation, Relation::Lt | Relation::Le) => Some("is_less"),
            _ => self.code.conjuncts(value).iter().all(is_bound).then_some("inside"),
        }
    }

    pub fn of_data(&self, value: Expr) -> Option<&'static str> {
        let (code, operands) = (self.code, &self.code[value].operands[..]);
        let is_total = |it: Expr| {
            let values = code.as_variable(it).and_then(|it| self.definitions.get(&it));
            values.is_some_and(|all| {
                all.len() > 1 && all.iter().flatten().any(|&it| matches!(code.op_of(it), Some(Op::FAdd(_))))
            })
        };
        let is_count = |it: Expr| matches!(self.op(it), Some(Op::IntToFloat(..) | Op::Constant(_)));
        let is_one = |it: Expr| code.as_bits(it) == Some(reloom_ir::eval::from_f64(code.ty(it), 1.0));
        let is_square =
            |&it: &Expr| matches!((code.op_of(it), &code[it].operands[..]), (Some(Op::FMul(_)), [a, b]) if a == b);
        Some(match (code.op_of(value), operands) {
            _ if code.lanes(value) > 2 => "vector",
            _ if code.lanes(value) == 2 => "pair",
            (Some(Op::FDiv(_)), &[total, count]) if is_total(total) && is_count(count) => "mean",
            (Some(Op::FDiv(_)), &[one, _]) if is_one(one) => "inverse",
            (Some(Op::FDiv(_)), _) => "ratio",
            (Some(Op::FSqrt(_)), _) => "root",
            (Some(Op::Approximate { function: Approximation::ReciprocalSqrt, .. }), _) => "inverse_root",
            (Some(Op::FMul(_)), _) if is_square(&value) => "square",
            (Some(Op::FMul(_)), &[_, factor])
                if code[factor].operands.is_empty() && code.as_variable(factor).is_none() =>
            {
                "scaled"
            }
            (Some(Op::FMul(_)), _) => "product",
            (Some(Op::FAdd(_)), &[_, last]) if is_square(&last) => "squares",
            (Some(Op::FSub(_)), _) => "delta",
            (Some(Op::FMax(_) | Op::Max(_)), _) => "maximum",
            (Some(Op::FMin(_) | Op::Min(_)), _) => "minimum",
            (Some(Op::FAbs | Op::Abs), _) => "magnitude",
            (Some(Op::PopCount), _) => "count",
            (Some(Op::Xor | Op::And | Op::Or | Op::Not | Op::Shl | Op::Shr(_) | Op::FunnelLeft), _)
                if code.ty(value) != Type::Bool =>
            {
                "bits"
            }
            (Some(Op::Library(Exp | Exp2 | FastExp) | Op::Approximate { function: Approximation::Exp2, .. }), _) => {
                "exponential"
            }
            (Some(Op::Library(Sin) | Op::Approximate { function: Approximation::Sin, .. }), _) => "sine",
            (Some(Op::Library(Cos) | Op::Approximate { function: Approximation::Cos, .. }), _) => "cosine",

            _ => return None,
        })
    }
}
