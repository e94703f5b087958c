//! Barriers and warp collectives.

use reloom_ir::form::Slot;
use reloom_ir::tree::{Expr, Scalar, SourceType, Variable};
use reloom_ir::{Arrival, Assembly, BarrierKind, Effect, Reach, Sign, Type, VoteKind};

use super::Writer;
use crate::code::{Code, INT, UNSIGNED, plain};
use crate::{cuda, mnemonic};

impl Writer<'_, '_> {
    pub(super) fn block_barrier(&mut self, kind: BarrierKind, operands: &[Expr]) -> Code {
        let suffix = match kind {
            BarrierKind::Wait | BarrierKind::Arrive => "",
            BarrierKind::Count => "_count",
            BarrierKind::All => "_and",
            BarrierKind::Any => "_or",
        };
        let condition = operands.get(2).map(|&condition| self.value(condition, None));
        Code::call(&format!("__syncthreads{suffix}"), condition, INT)
    }

    pub(super) fn barrier(&mut self, kind: BarrierKind, arrival: Arrival, operands: &[Expr], results: &[Variable]) {
        let [is_first, is_whole_block] = [0, 1].map(|at| self.tree.expressions.as_constant(operands[at]) == Some(0));
        let mnemonic = mnemonic::barrier(kind, arrival);
        if (kind, arrival) == (BarrierKind::Wait, Arrival::Unaligned) {
            let (name, count) = if is_whole_block { ("__barrier_sync", 1) } else { ("__barrier_sync_count", 2) };
            let arguments: Vec<Code> = operands[..count].iter().map(|&it| self.int_argument(it)).collect();
            return self.emit(Code::call(name, arguments, INT).text);
        }
        if is_first && is_whole_block && kind != BarrierKind::Arrive && arrival == Arrival::Aligned {
            let call = self.block_barrier(kind, operands);
            return self.deliver(call, results.first().copied());
        }
        let mut operands = operands.to_vec();
        if is_whole_block && kind != BarrierKind::Arrive {
            operands.remove(1);
        }
        if matches!(kind, BarrierKind::Wait | BarrierKind::Arrive) {
            let slots = &["barrier", "threads"].map(Slot::word)[..operands.len()];
            let (key, wish) = (format!("{mnemonic} {}", slots.len()), mnemonic::wrapper_name(&mnemonic));
            let name = self.wrapper([&key, &wish], None, slots, |_, names| format!("{mnemonic} {};", names.join(", ")));
            let arguments = self.scalar_arguments(slots, &operands);
            return self.emit(Code::call(&name, arguments, INT).text);
        }
        let names: Vec<String> = (0..results.len() + operands.len()).map(|at| format!("%{at}")).collect();
        let template = if results.is_empty() {
            let ty = mnemonic.rsplit('.').next().unwrap_or_default();
            format!("{{ .reg .{ty} unused; {mnemonic} unused, {}; }}", names.join(", "))
        } else {
            format!("{mnemonic} {};", names.join(", "))
        };
        self.assembly(&Assembly { template, reach: Reach::Memory }, &operands, results);
    }

    /// The type of this argument picks the overload, and so how many bits move.
    pub(super) fn shuffled(&mut self, value: Expr) -> Code {
        let (ty, value) = (self.tree.expressions[value].ty, self.integer(value, None));
        if ty.bits() == 64 && value.promoted().ty != ty {
            self.convert(value, &SourceType::Scalar(plain(ty)))
        } else {
            value
        }
    }

    /// The effects whose first operand, if any, is a mask of lanes.
    pub(super) fn collective(&mut self, effect: &Effect, operands: &[Expr]) -> Code {
        let Some(&members) = operands.first() else { return Code::call("__activemask", [], UNSIGNED) };
        let mask = self.mask(members, Some(Sign::Unsigned));
        let ty = operands.get(1).map_or(Type::I32, |&value| self.tree.expressions[value].ty);
        match *effect {
            Effect::Shuffle(kind) => {
                let value = self.shuffled(operands[1]);
                let result = value.promoted();
                let mut arguments = vec![mask, value, self.int_argument(operands[2]), self.int_argument(operands[3])];
                arguments.pop_if(|width| width.literal() == Some(32));
                Code::call(cuda::shuffle(kind), arguments, result)
            }
            Effect::Vote(kind) => {
                let result = if kind == VoteKind::Ballot { UNSIGNED } else { INT };
                Code::call(cuda::vote(kind), [mask, self.value(operands[1], None)], result)
            }
            Effect::MatchAny => {
                let value = self.integer(operands[1], None);
                Code::call("__match_any_sync", [mask, self.widened(value)], UNSIGNED)
            }
            Effect::Reduce(kind) if ty.is_float() => {
                let arguments = vec![self.value(operands[1], None), Code { ty: SourceType::Scalar(UNSIGNED), ..mask }];
                let (word, _) = cuda::reduction(kind);
                self.file.instruction(&format!("redux.sync.{word}.f32"), plain(ty), arguments)
            }
            Effect::Reduce(kind) => {
                let (name, sign) = cuda::reduction(kind);
                let scalar = Scalar::new(ty, sign.unwrap_or(Sign::Signed));
                Code::call(&format!("__reduce_{name}_sync"), [mask, self.typed(operands[1], scalar)], scalar)
            }
            _ => Code::call("__syncwarp", Some(mask).filter(|it| it.literal() != Some(u32::MAX.into())), INT),
        }
    }
}
