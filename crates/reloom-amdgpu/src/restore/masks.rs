//! Simplifies the logic that keeps track of lanes, and the flags of scalar code.
//!
//! `(exec & c) | (exec & !c)` becomes `exec`.

use reloom_flow::{Dag, Id, Kind, Node};
use reloom_ir::{Builtin, Op, Relation, Type};
use smallvec::SmallVec;

use crate::values::Own;

/// How far into a condition a known one is looked for.
const MAX_DEPTH: u32 = 3;

/// The condition, with what is known put in.
pub fn given(dag: &mut Dag, facts: &[Id], condition: Id) -> Id {
    refine(dag, facts, condition, MAX_DEPTH)
}

fn refine(dag: &mut Dag, facts: &[Id], condition: Id, depth: u32) -> Id {
    if dag.constant_of(condition).is_some() {
        return condition;
    }
    if let Some(holds) = facts.iter().find_map(|&fact| dag.decides(fact, condition)) {
        return if holds { Dag::TRUE } else { Dag::FALSE };
    }
    let node = dag[condition];
    let (Kind::Op(op @ (Op::And | Op::Or | Op::Xor | Op::Not)), 1..) = (node.kind, depth) else { return condition };
    let operands: SmallVec<[Id; 2]> = node.operands().iter().map(|&it| refine(dag, facts, it, depth - 1)).collect();
    if operands[..] == *node.operands() { condition } else { dag.apply(op, &operands) }
}

pub fn simplify(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, c, d, e] = node.slots;
    match node.kind {
        kind if kind == Own::LaneBit.kind() => lane_bit(dag, a),
        Kind::Op(op @ (Op::And | Op::Or | Op::Xor)) if node.ty == Type::Bool => {
            [(a, b), (b, a)].into_iter().find_map(|(a, b)| logic(dag, op, a, b))
        }
        Kind::Op(Op::Compare(relation, _)) => {
            compare(dag, relation, a, b).or_else(|| compare(dag, relation.swapped(), b, a))
        }
        Kind::Carry([false, is_negated, false], 1) if c == Dag::ZERO => {
            let (a, b) = (dag.constant_of(a)?, dag.constant_of(b)?);
            Some(dag.constant(Type::Bool, (if is_negated { a >= b } else { a + b > u32::MAX.into() }).into()))
        }
        Kind::AddCarries if c == Dag::ZERO && e == Dag::FALSE => {
            if let Some([Dag::ZERO, low, Dag::ZERO]) = dag.as_kind(d, Kind::Carry([false, true, false], 1)) {
                // The upper word of a negation.
                let high = dag.not(b);
                let terms = [dag.pack(Dag::ZERO, a), dag.pack(low, high)];
                let difference = dag.apply(Op::Sub, &terms);
                return Some(dag.high(difference));
            }
            let carry = dag.word(dag.constant_of(d)? as u32);
            Some(dag.sum(&[a, b, carry]))
        }
        _ => None,
    }
}

fn lane_bit(dag: &mut Dag, word: Id) -> Option<Id> {
    match dag[word].kind {
        Kind::Op(Op::Undefined) => Some(dag.op(Op::Undefined, Type::Bool, &[])),
        _ if dag.is(word, 0) => Some(Dag::FALSE),
        _ => dag.is(word, u64::MAX).then_some(Dag::TRUE),
    }
}

fn logic(dag: &mut Dag, op: Op, a: Id, b: Id) -> Option<Id> {
    if op == Op::Xor {
        let opposite = (a == b || dag.decides(a, b) == Some(true)).then(|| dag.not(a))?;
        return Some(dag.apply(Op::And, &[b, opposite]));
    }
    if op == Op::Or && dag.decides(a, b) == Some(true) {
        return Some(b);
    }
    if let (Op::Or, Some(left), Some(right)) = (op, dag.as_op::<2>(a, Op::And), dag.as_op::<2>(b, Op::And)) {
        let shared = [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().find(|&(x, y)| left[x] == right[y]);
        if let Some((x, _)) = shared.filter(|&(x, y)| dag.as_op(left[1 - x], Op::Not) == Some([right[1 - y]])) {
            return Some(left[x]);
        }
    }
    let matters = if op == Op::And { a } else { dag.not(a) };
    let simpler = refine(dag, &[matters], b, 2);
    (simpler != b).then(|| dag.apply(op, &[a, simpler]))
}

fn compare(dag: &mut Dag, relation: Relation, a: Id, b: Id) -> Option<Id> {
    let start = dag.as_with(a, Op::Add).filter(|&(_, offset)| offset >> 32 == 0).map_or(a, |(start, _)| start);
    let holds = match (dag[start].kind, dag[b].kind) {
        _ if a == b => relation.holds(0, 0),
        (Kind::Op(Op::Builtin(Builtin::BlockIndex(axis))), Kind::Op(Op::Builtin(size)))
            if start == a && size == Builtin::GridSize(axis) =>
        {
            relation.holds(0, 1)
        }
        (Kind::Op(Op::Address(_)), Kind::Op(Op::Constant(0)))
            if matches!(relation, Relation::Eq | Relation::Ne) && dag[a].ty == Type::I64 =>
        {
            relation == Relation::Ne
        }
        _ => return None,
    };
    Some(if holds { Dag::TRUE } else { Dag::FALSE })
}
