//! Spells what only SASS has with the graph's operations, once it is clear that no idiom wants it.

use std::f32::consts::TAU;

use reloom_ir::{FloatMode, FloatRelation, Op, Relation, Sign, Type};

use reloom_flow::{Dag, Id, Kind, Node};

pub fn spell_unclaimed(dag: &mut Dag, node: Node) -> Option<Id> {
    let [a, b, ..] = node.slots;
    Some(match node.kind {
        // ptxas's slow paths are right for every operand.
        Kind::DividesSlowly | Kind::Diverged => Dag::TRUE,
        Kind::PicksFirst(op) => {
            let (chosen, unordered) = (dag.op(op, Type::F64, &[a, b]), true);
            let is_nan = Op::FCompare(FloatRelation { relation: Relation::Ne, unordered });
            let (is_first, is_nan) = (
                dag.compare(Relation::Eq, Sign::Unsigned, chosen, a),
                dag.convert(is_nan, Type::Bool, Type::F64, &[b, b]),
            );
            dag.apply(Op::Or, &[is_first, is_nan])
        }
        Kind::OfTurns(function) => {
            let operands = [a, dag.word(TAU.to_bits())];
            let angle = dag.op(Op::FMul(FloatMode::STRICT), Type::F32, &operands);
            dag.op(Op::Approximate { function, flush: true }, Type::F32, &[angle])
        }
        Kind::OfUpperWord(function) => {
            let whole = dag.pack(Dag::ZERO, a);
            let result = dag.op(Op::Approximate { function, flush: true }, Type::F64, &[whole]);
            dag.high(result)
        }
        _ => return None,
    })
}
