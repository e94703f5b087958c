//! Takes a block's rank in its cluster out of the top byte of its shared addresses, where ptxas puts it from sm_90.
//!
//! A block reaches its own shared memory whatever its rank, so `base + (rank << 24)` becomes `base`. Any other use of
//! the rank is the programmer's, and stays to be refused.

use reloom_flow::{Dag, Id, Kind, Node};
use reloom_ir::Op;

/// How many predicated writes of one register, or additions to it, are looked through.
const MAX_DEPTH: u32 = 4;
/// The system keeps the first KiB of a block's shared memory.
const BASES: std::ops::Range<u64> = 0x400..1 << 24;

pub fn drop_from_address(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, c, ..] = node.slots;
    match node.kind {
        Kind::Op(Op::Add) => [(a, b), (b, a)].into_iter().find_map(|(top, base)| {
            let ([rank, by], op) = [Op::Shl, Op::Mul].into_iter().find_map(|op| Some((dag.as_op(top, op)?, op)))?;
            if !dag.is(by, if op == Op::Shl { 24 } else { 1 << 24 }) || !may_be_base(dag, base, MAX_DEPTH) {
                return None;
            }
            let rank = at_rank_zero(dag, rank, MAX_DEPTH)?;
            let top = dag.apply(op, &[rank, by]);
            Some(dag.apply(Op::Add, &[base, top]))
        }),
        Kind::Op(Op::BytePermute) if dag.is(c, 0x0654) && may_be_base(dag, b, MAX_DEPTH) => {
            match at_rank_zero(dag, a, MAX_DEPTH)? {
                Dag::ZERO => Some(dag.with(Op::And, b, 0x00ff_ffff)),
                a => Some(dag.apply(Op::BytePermute, &[a, b, c])),
            }
        }
        _ => None,
    }
}

/// Whether the value counts from the address of a shared variable.
fn may_be_base(dag: &Dag, value: Id, depth: u32) -> bool {
    match dag[value].kind {
        Kind::Op(Op::Constant(offset)) => BASES.contains(&offset),
        Kind::Op(Op::Address(_)) => true,
        Kind::Op(Op::Add | Op::Select | Op::Truncate) if depth > 0 => {
            dag[value].operands().iter().any(|&it| may_be_base(dag, it, depth - 1))
        }
        _ => false,
    }
}

/// `None` if the value is not the rank, nor a choice that may be.
fn at_rank_zero(dag: &mut Dag, value: Id, selects: u32) -> Option<Id> {
    if dag[value].kind == Kind::ClusterRank {
        return Some(Dag::ZERO);
    }
    let [condition, then, otherwise] = dag.as_op(value, Op::Select).filter(|_| selects > 0)?;
    let arms = [then, otherwise].map(|arm| at_rank_zero(dag, arm, selects - 1));
    (arms != [None; 2]).then(|| dag.select(condition, arms[0].unwrap_or(then), arms[1].unwrap_or(otherwise)))
}
