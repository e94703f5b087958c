//! Tells whether the lane that each lane of a 64-lane wave reads is in its own warp.

use reloom_flow::{Dag, Id, Kind};
use reloom_ir::{Builtin, Op, Sign, Type, eval};
use rustc_hash::FxHashMap;

use crate::values::Own;

const MAX_DEPTH: u32 = 24;
const HALF: u64 = 32;

/// The bits that a value is sure to have, and those that it may have.
#[derive(Clone, Copy)]
struct Bits {
    sure: u64,
    possible: u64,
}

pub fn stays_in_warp(dag: &Dag, source: Id, has_two_warps: bool) -> bool {
    (0..if has_two_warps { 64 } else { 32 }).all(|lane| {
        let Bits { sure, possible } = bits(dag, source, lane, MAX_DEPTH, &mut FxHashMap::default());
        sure & HALF == lane & HALF && possible & HALF == lane & HALF
    })
}

fn bits(dag: &Dag, id: Id, lane: u64, depth: u32, known: &mut FxHashMap<Id, Bits>) -> Bits {
    let (node, exactly) = (dag[id], |value| Bits { sure: value, possible: value });
    let unknown = Bits { sure: 0, possible: dag.possible_bits(id) };
    let op = match node.kind {
        _ if let Some(&bits) = known.get(&id) => return bits,
        Kind::Op(Op::Constant(value)) => return exactly(value),
        Kind::Op(Op::Builtin(Builtin::Lane)) => return exactly(lane % HALF),
        kind if kind == Own::UpperHalf.kind() => return exactly(lane / HALF),
        Kind::Op(op) if depth > 0 && (1..=3).contains(&node.operands().len()) => op,
        _ => return unknown,
    };
    let mut operands = [exactly(0); 3];
    node.operands().iter().zip(&mut operands).for_each(|(&it, slot)| *slot = bits(dag, it, lane, depth - 1, known));
    let ([a, b, c], is_exact) = (operands, |it: Bits| it.sure == it.possible);
    let shifted = |op| [a.sure, a.possible].map(|it| eval::eval(op, node.ty, node.from, [it, b.sure, 0]));
    let result = match op {
        _ if operands.into_iter().all(is_exact) => {
            eval::eval(op, node.ty, node.from, operands.map(|it| it.sure)).map_or(unknown, exactly)
        }
        Op::And => Bits { sure: a.sure & b.sure, possible: a.possible & b.possible },
        Op::Or => Bits { sure: a.sure | b.sure, possible: a.possible | b.possible },
        Op::Add if a.possible & b.possible == 0 => Bits { sure: a.sure | b.sure, possible: a.possible | b.possible },
        Op::Shl | Op::Shr(Sign::Unsigned) if is_exact(b) && node.ty == Type::I32 => match shifted(op) {
            [Some(sure), Some(possible)] => Bits { sure, possible },
            _ => unknown,
        },
        Op::Select if is_exact(a) => [c, b][usize::from(a.sure != 0)],
        Op::Select => Bits { sure: b.sure & c.sure, possible: b.possible | c.possible },
        _ => unknown,
    };
    known.insert(id, result);
    result
}
