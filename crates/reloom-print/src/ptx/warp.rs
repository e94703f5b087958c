//! Barriers and warp collectives.

use reloom_ir::tree::Expr;
use reloom_ir::{Arrival, BarrierKind, Effect, ReduceKind, ShuffleKind, Sign, Type, VoteKind};

use super::function::Writer;
use super::operand::{Operand, list, vector};
use crate::mnemonic;
use crate::ptx_types::numeric_type;

impl Writer<'_, '_> {
    pub(super) fn barrier(&mut self, kind: BarrierKind, arrival: Arrival, operands: &[Expr], result: Option<Operand>) {
        let mut values = self.values(&operands[..2]);
        if values[1] == Operand::word(0) {
            values.pop();
        }
        if kind == BarrierKind::Arrive && values.len() == 1 {
            self.refuse("an arrival without a count of threads");
        }
        if let Some(&condition) = operands.get(2) {
            values.push(self.condition(condition));
            let ty = if kind == BarrierKind::Count { Type::I32 } else { Type::Bool };
            values.insert(0, self.result_or_spare(result, ty));
        }
        self.emit(format!("{} {}", mnemonic::barrier(kind, arrival), list(&values)));
    }

    pub(super) fn collective(&mut self, effect: &Effect, operands: &[Expr], result: Option<Operand>) {
        let Some((&mask, operands)) = operands.split_first() else {
            let result = self.result_or_spare(result, Type::I32);
            return self.emit(format!("activemask.b32 {result}"));
        };
        let mask = self.value(mask);
        let Some(&subject) = operands.first() else { return self.emit(format!("bar.warp.sync {mask}")) };
        let ty = self.type_of(subject);
        let mut values = vec![if ty == Type::Bool { self.condition(subject) } else { self.register(subject) }];
        let (opcode, result_type) = match *effect {
            Effect::Shuffle(kind) => {
                values.extend([self.value(operands[1]), self.shuffle_control(kind, operands[2])]);
                let opcode = format!("shfl.sync.{}.b32", shuffle_name(kind));
                if ty.bits() == 64 {
                    let (result, halves) =
                        (self.result_or_spare(result, ty), [(); 2].map(|()| self.mutable(Type::I32)));
                    self.emit(format!("mov.b64 {}, {}", vector(&halves), values[0]));
                    for half in halves.into_iter().rev() {
                        self.emit(format!("{opcode} {half}, {half}, {}, {mask}", list(&values[1..])));
                    }
                    return self.emit(format!("mov.b64 {result}, {}", vector(&halves)));
                }
                (opcode, ty)
            }
            Effect::Vote(VoteKind::All) => ("vote.sync.all.pred".into(), ty),
            Effect::Vote(VoteKind::Any) => ("vote.sync.any.pred".into(), ty),
            Effect::Vote(VoteKind::Uniform) => ("vote.sync.uni.pred".into(), ty),
            Effect::Vote(VoteKind::Ballot) => ("vote.sync.ballot.b32".into(), Type::I32),
            Effect::MatchAny => (format!("match.any.sync.b{}", ty.bits()), Type::I32),
            Effect::Reduce(kind) => {
                self.require(if ty.is_float() { 100 } else { 80 }, "this reduction over a warp");
                (format!("redux.sync.{}", reduction_name(kind, ty)), ty)
            }
            _ => unreachable!("it is a collective"),
        };
        let result = self.result_or_spare(result, result_type);
        self.emit(format!("{opcode} {result}, {}, {mask}", list(&values)));
    }

    /// The mask of a segment's lanes in the second byte, and the lane that bounds the source in the first.
    fn shuffle_control(&mut self, kind: ShuffleKind, width: Expr) -> Operand {
        match self.tree.expressions.as_constant(width) {
            Some(width @ 1..=32) => {
                Operand::word((32 - width as i64) << 8 | if kind == ShuffleKind::Up { 0 } else { 31 })
            }
            _ => self.refuse("a shuffle whose width is not a constant"),
        }
    }
}

fn shuffle_name(kind: ShuffleKind) -> &'static str {
    match kind {
        ShuffleKind::Index => "idx",
        ShuffleKind::Up => "up",
        ShuffleKind::Down => "down",
        ShuffleKind::Xor => "bfly",
    }
}

fn reduction_name(kind: ReduceKind, ty: Type) -> String {
    match kind {
        ReduceKind::Add => format!("add.{}", numeric_type(ty, Sign::Signed)),
        ReduceKind::Min(sign) => format!("min.{}", numeric_type(ty, sign)),
        ReduceKind::Max(sign) => format!("max.{}", numeric_type(ty, sign)),
        ReduceKind::And => "and.b32".into(),
        ReduceKind::Or => "or.b32".into(),
        ReduceKind::Xor => "xor.b32".into(),
    }
}
