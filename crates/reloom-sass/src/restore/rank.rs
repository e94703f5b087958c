//! Finds a block's rank in its cluster in the top byte of its shared addresses, where ptxas puts it from sm_90.
//!
//! A block reaches its own shared memory whatever its rank, so `base + (rank << 24)` becomes `base`. That will not do in
//! code that has other uses for the rank or for addresses. There `rank << 24` stays, as one value that no rule sees into.

use reloom_flow::{Dag, Flow, Id, Kind, Node};
use reloom_ir::{Op, Sign, Type};

use crate::target::RANK_BANK;

/// How many predicated writes of one register, or additions to it, are looked through.
const MAX_DEPTH: u32 = 4;
/// Where in a shared address the rank starts.
pub const SHIFT: u64 = 24;
/// The system keeps the first KiB of a block's shared memory.
const BASES: std::ops::Range<u64> = 0x400..1 << SHIFT;

/// The selector with which `PRMT` puts its first operand's lowest byte on top of its second.
const ON_TOP: u64 = 0x0654;

pub fn is_read(flow: &Flow) -> bool {
    flow.live().into_iter().any(|id| flow.dag[id].kind == Kind::ClusterRank)
}

pub fn top(dag: &mut Dag) -> Id {
    dag.make(Kind::Bank(RANK_BANK, 0), Type::I32, &[])
}

pub fn is_top(dag: &Dag, id: Id) -> bool {
    dag[id].kind == Kind::Bank(RANK_BANK, 0)
}

pub fn keep_in_address(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, c, ..] = node.slots;
    // The block that one of its own addresses is in.
    if node.kind == Kind::Op(Op::Shr(Sign::Unsigned)) && node.ty == Type::I32 && dag.is(b, SHIFT) {
        let (start, top) = (dag.as_with(a, Op::Add).filter(|(_, offset)| BASES.contains(offset))?.0, top(dag));
        return without_term(dag, start, top).map(|_| dag.make(Kind::ClusterRank, Type::I32, &[]));
    }
    if node.ty != Type::I32 || node.operands().first().is_none_or(|&it| dag[it].kind != Kind::ClusterRank) {
        return None;
    }
    match node.kind {
        Kind::Op(Op::Shl) if dag.is(b, SHIFT) => Some(top(dag)),
        Kind::Op(Op::Mul) if dag.is(b, 1 << SHIFT) => Some(top(dag)),
        Kind::Op(Op::BytePermute) if dag.is(c, ON_TOP) && dag.possible_bits(b) >> SHIFT == 0 => {
            let terms = [top(dag), b];
            Some(dag.sum(&terms))
        }
        _ => None,
    }
}

/// The address and the rank, if the value is that address in that block.
pub fn as_in_block(dag: &Dag, id: Id) -> Option<[Id; 2]> {
    let [rank, address, selector] = dag.as_op(id, Op::BytePermute)?;
    dag.is(selector, ON_TOP).then_some([address, rank])
}

/// The rest of a sum that has this term.
pub fn without_term(dag: &mut Dag, sum: Id, term: Id) -> Option<Id> {
    fn search(dag: &mut Dag, sum: Id, term: Id, depth: u32) -> Option<Id> {
        if sum == term {
            return Some(dag.constant(dag[term].ty, 0));
        }
        let [a, b] = dag.as_op(sum, Op::Add).filter(|_| depth > 0)?;
        let (rest, other) =
            [(a, b), (b, a)].into_iter().find_map(|(it, other)| Some((search(dag, it, term, depth - 1)?, other)))?;
        Some(dag.sum(&[rest, other]))
    }
    search(dag, sum, term, 2 * MAX_DEPTH)
}

pub fn drop_from_address(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, c, ..] = node.slots;
    match node.kind {
        Kind::Op(Op::Add) => [(a, b), (b, a)].into_iter().find_map(|(top, base)| {
            let ([rank, by], op) = [Op::Shl, Op::Mul].into_iter().find_map(|op| Some((dag.as_op(top, op)?, op)))?;
            if !dag.is(by, if op == Op::Shl { SHIFT } else { 1 << SHIFT }) || !may_be_base(dag, base, MAX_DEPTH) {
                return None;
            }
            let rank = at_rank_zero(dag, rank, MAX_DEPTH)?;
            let top = dag.apply(op, &[rank, by]);
            Some(dag.apply(Op::Add, &[base, top]))
        }),
        Kind::Op(Op::BytePermute) if dag.is(c, ON_TOP) && may_be_base(dag, b, MAX_DEPTH) => {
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
