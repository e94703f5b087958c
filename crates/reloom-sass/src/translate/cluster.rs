//! What the blocks of a cluster do together.

use reloom_flow::{Dag, Id};
use reloom_ir::{Intrinsic, Scope};

use super::{Opcodes, Translated, Translator};

pub const OPCODES: Opcodes = &[
    ("UCGABAR_ARV", arrive),
    ("UCGABAR_WAIT", |t| t.signal(Intrinsic::ClusterWait { is_aligned: false })),
    ("STAS", store_remotely),
    ("UGETNEXTWORKID", cancel),
];

fn arrive(t: &mut Translator) -> Translated {
    let is_relaxed = !t.absorb_release(Scope::Device);
    // This fence leaves only a `NOP`, and is what a relaxed arrival usually hands on.
    if is_relaxed {
        t.signal(Intrinsic::MbarrierFence)?;
    }
    t.signal(Intrinsic::ClusterArrive { is_relaxed, is_aligned: false })
}

fn store_remotely(t: &mut Translator) -> Translated {
    let (words, row, first) = (t.choice(&[("64", 2), ("128", 4)]).unwrap_or(1), t.register_row()?, t.register()?);
    let mut named = vec![("to", t.read(row)), ("barrier", t.read(row.plus(1)))];
    named.extend(["x", "y", "z", "w"].into_iter().zip(0..words).map(|(name, at)| (name, t.read(first.plus(at)))));
    t.intrinsic(Intrinsic::RemoteStore(words as u8), &named);
    Ok(())
}

fn cancel(t: &mut Translator) -> Translated {
    let multicasts = t.required(&[("BROADCAST", true), ("SELFCAST", false)])?;
    let named = [("to", t.shared_address()?), ("barrier", t.shared_address()?)];
    t.intrinsic(Intrinsic::CancelCluster { multicasts }, &named);
    Ok(())
}

/// From sm_100 a launch may have clusters of two shapes, and `SR_CgaSize` picks the block's row of constants. The first
/// row stands for whichever is picked, so the register reads as zero where it only does that.
pub fn row_of_constants(t: &mut Translator) -> Translated<Id> {
    const ROW_BYTES: i64 = -0xa0;
    let register = |it: &super::Instruction, at: usize| it.operands.get(at)?.register();
    let is_scaled = t.instructions.get(t.next_place().index).is_some_and(|next| {
        let is_in_place = [0, 1].into_iter().all(|at| register(next, at) == register(t.instruction, 0));
        next.opcode == "IMAD" && is_in_place && next.operands.get(2).and_then(|it| it.number()) == Some(ROW_BYTES)
    });
    t.require(is_scaled).map(|()| Dag::ZERO)
}
