//! Takes a block's rank in its cluster out of the top byte of its shared addresses, where ptxas puts it from sm_90.
//!
//! A block reaches its own shared memory whatever its rank, so `rank << 24` becomes 0.

use reloom_flow::{Dag, Id, Kind, Node};
use reloom_ir::Op;

/// How many predicated writes of one register are looked through.
const MAX_SELECTS: u32 = 4;

pub fn drop_from_address(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, c, ..] = node.slots;
    match node.kind {
        Kind::Op(Op::Shl) if dag.is(b, 24) => at_rank_zero(dag, a, MAX_SELECTS).map(|a| dag.apply(Op::Shl, &[a, b])),
        Kind::Op(Op::Mul) if dag.is(b, 1 << 24) => {
            at_rank_zero(dag, a, MAX_SELECTS).map(|a| dag.apply(Op::Mul, &[a, b]))
        }
        Kind::Op(Op::BytePermute) if dag.is(c, 0x0654) => match at_rank_zero(dag, a, MAX_SELECTS)? {
            Dag::ZERO => Some(dag.with(Op::And, b, 0x00ff_ffff)),
            a => Some(dag.apply(Op::BytePermute, &[a, b, c])),
        },
        _ => None,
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
