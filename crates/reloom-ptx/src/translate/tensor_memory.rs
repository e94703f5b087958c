//! `tcgen05`: Blackwell's tensor memory and its products.

use reloom_ir::{CopyShape, Intrinsic, MatrixOp, ProductKind, TensorAction, TensorOp, TensorProduct, Tile, TileShape};

use super::{Fault, Translated, Translator, require};
use crate::syntax::{Instruction, OperandKind};

impl<'a> Translator<'a> {
    pub(super) fn tensor_memory(&mut self, instruction: &Instruction<'a>) -> Translated {
        use TensorAction::*;
        if let Some(loads) = self.modifiers.choice(&[("ld", true), ("st", false)]) {
            let tile = self.tile(instruction, loads)?;
            return self.matrix_instruction(
                if loads { MatrixOp::LoadTile(tile) } else { MatrixOp::StoreTile(tile) },
                instruction,
            );
        }
        let for_pair = self.modifiers.choice(&[("cta_group::1", false), ("cta_group::2", true)]).unwrap_or(false);
        // Each with the modifiers that it may have and that say nothing more.
        let plain: [(&str, (TensorAction, &[&str])); 7] = [
            ("alloc", (Allocate, &["sync", "aligned", "shared::cta", "b32"])),
            ("dealloc", (Free, &["sync", "aligned", "b32"])),
            ("relinquish_alloc_permit", (Relinquish, &["sync", "aligned"])),
            ("fence::before_thread_sync", (FenceBeforeSync, &[])),
            ("fence::after_thread_sync", (FenceAfterSync, &[])),
            ("wait::ld", (WaitForLoads, &["sync", "aligned"])),
            ("wait::st", (WaitForStores, &["sync", "aligned"])),
        ];
        let (action, implied): (_, &[&str]) = if self.modifiers.flag("commit") {
            let multicasts = self.modifiers.flag("multicast::cluster");
            (Commit { multicasts }, &["mbarrier::arrive::one", "shared::cluster", "b64"])
        } else if self.modifiers.flag("cp") {
            (Copy(self.modifiers.phrase(&CopyShape::NAMED).ok_or(Fault::Unsupported)?), &[])
        } else if self.modifiers.flag("mma") {
            (Multiply(self.tensor_product(instruction)?), &["collector::a::discard"])
        } else {
            self.modifiers.required(&plain)?
        };
        implied.iter().for_each(|it| _ = self.modifiers.flag(it));
        self.intrinsic(Intrinsic::Tensor(TensorOp { action, for_pair }), instruction)
    }

    fn tile(&mut self, instruction: &Instruction<'a>, loads: bool) -> Translated<Tile> {
        self.require_aligned().and(require(self.modifiers.flag("b32")))?;
        let shape = match self.modifiers.flag("16x32bx2") {
            true => TileShape::Halves(self.small_literal(instruction, if loads { 2 } else { 1 })?),
            false => self.modifiers.required(&TileShape::NAMED)?,
        };
        let count = self.modifiers.take(|it| it.strip_prefix('x')?.parse().ok()).ok_or(Fault::Unsupported)?;
        let tile =
            Tile { shape, count, is_packed: self.modifiers.flag(if loads { "pack::16b" } else { "unpack::16b" }) };
        require(tile.exists()).map(|()| tile)
    }

    fn tensor_product(&mut self, instruction: &Instruction<'a>) -> Translated<TensorProduct> {
        use ProductKind::*;
        let synonyms = [
            ("kind::mxf8f6f4.block_scale.scale_vec::1X", ScaledNarrow),
            ("kind::mxf8f6f4.block_scale.block32", ScaledNarrow),
            ("kind::mxf4.block_scale.scale_vec::2X", ScaledNibbles),
            ("kind::mxf4nvf4.block_scale.scale_vec::2X", ScaledNibbles),
            ("kind::mxf4nvf4.block_scale.block32", ScaledNibbles),
            ("kind::mxf4nvf4.block_scale.scale_vec::4X", FinelyScaledNibbles),
        ];
        let kinds = [&synonyms[..], &ProductKind::NAMED, &[("kind::mxf4.block_scale", ScaledNibbles)]].concat();
        let kinds_of_operands = || instruction.operands.iter().map(|it| &it.kind);
        Ok(TensorProduct {
            kind: self.modifiers.phrase(&kinds).ok_or(Fault::Unsupported)?,
            a_in_tensor_memory: matches!(kinds_of_operands().nth(1), Some(OperandKind::Address { .. })),
            is_sparse: self.modifiers.flag("sp"),
            keeps_weights: self.modifiers.flag("ws"),
            is_masked: kinds_of_operands().any(|it| matches!(it, OperandKind::Vector(_))),
            collector: self.modifiers.choice(&TensorProduct::COLLECTORS).unwrap_or_default(),
        })
    }
}
