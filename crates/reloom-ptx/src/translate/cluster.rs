//! What the blocks of a cluster do together.

use reloom_ir::{Axis, ClusterValue, Effect, Intrinsic, Op, Sign, Type};

use super::{Fault, Translated, Translator, require};
use crate::syntax::Instruction;

/// What the special register with this name holds.
pub fn value_of(name: &str) -> Option<ClusterValue> {
    use ClusterValue::*;
    let along = [Axis::X, Axis::Y, Axis::Z].map(|axis| [Position(axis), Size(axis), Index(axis), Count(axis)]);
    let mut values = [Rank, Blocks, IsExplicit].into_iter().chain(along.into_iter().flatten());
    values.find(|it| Some(it.register().as_str()) == name.strip_prefix('%'))
}

impl<'a> Translator<'a> {
    pub(super) fn cluster_barrier(&mut self, instruction: &Instruction<'a>) -> Translated {
        let is_aligned = self.modifiers.flag("aligned");
        let op = if self.modifiers.required(&[("arrive", true), ("wait", false)])? {
            let is_relaxed = self.modifiers.choice(&[("release", false), ("relaxed", true)]).unwrap_or(false);
            Intrinsic::ClusterArrive { is_relaxed, is_aligned }
        } else {
            self.modifiers.flag("acquire");
            Intrinsic::ClusterWait { is_aligned }
        };
        self.intrinsic(op, instruction)
    }

    /// `mapa`.
    pub(super) fn map_address(&mut self, instruction: &Instruction<'a>) -> Translated {
        let (is_shared, ty) = (self.modifiers.flag("shared::cluster"), self.modifiers.integer(&[32, 64])?.ty);
        require(is_shared || ty == Type::I64)?;
        let [destination, address, rank] = self.operands(instruction)?;
        let (address, rank) = (self.source(address, ty)?, self.source(rank, Type::I32)?);
        let own = match is_shared {
            true => self.resize(address, Type::I32, Sign::Unsigned),
            false => self.op(Op::GenericToShared, Type::I32, &[address]),
        };
        let mapped = self.apply(Op::InBlock, &[own, rank]);
        let result = match is_shared {
            true => self.resize(mapped, ty, Sign::Unsigned),
            false => self.op(Op::ClusterToGeneric, ty, &[mapped]),
        };
        self.write(destination, result)
    }

    /// `st.async`.
    pub(super) fn store_remotely(&mut self, instruction: &Instruction<'a>) -> Translated {
        ["weak", "shared::cluster"].into_iter().for_each(|it| _ = self.modifiers.flag(it));
        let (words, ty) = (self.modifiers.vector(), self.modifiers.scalar()?.ty);
        require(self.modifiers.flag("mbarrier::complete_tx::bytes") && ty.bits() == 32 && words <= 4)?;
        self.intrinsic(Intrinsic::RemoteStore(words as u8), instruction)
    }

    pub(super) fn cancel_cluster(&mut self, instruction: &Instruction<'a>) -> Translated {
        if self.modifiers.flag("query_cancel") {
            return self.read_cancellation(instruction);
        }
        let needed = ["try_cancel", "async", "mbarrier::complete_tx::bytes", "b128"];
        require(needed.into_iter().all(|it| self.modifiers.flag(it)))?;
        self.modifiers.flag("shared::cta");
        let multicasts = self.modifiers.flag("multicast::cluster::all");
        self.intrinsic(Intrinsic::CancelCluster { multicasts }, instruction)
    }

    fn read_cancellation(&mut self, instruction: &Instruction<'a>) -> Translated {
        let [x, y, z] = [Axis::X, Axis::Y, Axis::Z].map(Some);
        let questions: [(&str, &[Option<Axis>]); 5] = [
            ("is_canceled.pred.b128", &[None]),
            ("get_first_ctaid::x.b32.b128", &[x]),
            ("get_first_ctaid::y.b32.b128", &[y]),
            ("get_first_ctaid::z.b32.b128", &[z]),
            ("get_first_ctaid.v4.b32.b128", &[x, y, z]),
        ];
        let asked = self.modifiers.phrase(&questions).ok_or(Fault::Unsupported)?;
        let [destination, answer] = self.operands(instruction)?;
        let (halves, mut values) = (self.vector_source(answer, Type::I64, 2)?, Vec::new());
        for op in asked.iter().copied().map(Intrinsic::Cancelled) {
            values.extend(self.effect(Effect::Intrinsic(op), op.result().as_slice(), &halves)?);
        }
        values.extend((asked.len() > 1).then(|| self.op(Op::Undefined, Type::I32, &[])));
        self.write_vector(destination, &values, None)
    }
}
