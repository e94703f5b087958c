//! Plants one fault in a graph, which stays well formed.

use fastrand::Rng;
use reloom_ir::graph::{BlockData, Graph, Instruction, Operation, Terminator};
use reloom_ir::{Effect, FloatRelation, Op, Relation, Sign};

/// Says what it changed, or nothing if the place that it drew has no such fault.
pub fn mutate(graph: &mut Graph, random: &mut Rng) -> Option<String> {
    let places: Vec<_> = graph
        .blocks
        .iter()
        .flat_map(|(block, data)| (0..=data.instructions.len()).map(move |at| (block, at)))
        .collect();
    let (block, at) = places[random.usize(..places.len())];
    let (types, data) = (&graph.values, &mut graph.blocks[block]);
    if at == data.instructions.len() {
        return mutate_terminator(data, random, |a, b| types[a] == types[b])
            .map(|what| format!("{what} at the end of {block}"));
    }
    let (earlier, rest) = data.instructions.split_at_mut(at);
    let instruction = &mut rest[0];
    let what = match (random.u32(..6), instruction.operation.clone()) {
        (0, _) => {
            let operand = random.choice(instruction.operands.iter_mut())?;
            let others = earlier.iter().rev().flat_map(|it| it.results.iter().copied());
            let others: Vec<_> = others.filter(|&it| it != *operand && types[it] == types[*operand]).take(8).collect();
            *operand = random.choice(others)?;
            "another operand"
        }
        (1, Operation::Pure(_)) => {
            let last = instruction.operands.len().checked_sub(2)?;
            (types[instruction.operands[last]] == types[instruction.operands[last + 1]])
                .then(|| instruction.operands.swap(last, last + 1))?;
            "swapped operands"
        }
        (_, Operation::Pure(op)) => {
            instruction.operation = Operation::Pure(other_op(op, types[instruction.results[0]], random)?);
            "another operation"
        }
        (1 | 2, Operation::Effect(_)) if instruction.results.is_empty() => {
            data.instructions.remove(at);
            "a lost effect"
        }
        (_, Operation::Effect(_)) => {
            let own = instruction.results.clone();
            let next =
                rest.iter().skip(1).position(|it| is_effect(it) || it.operands.iter().any(|it| own.contains(it)))? + 1;
            let may_swap = is_effect(&rest[next]) && !rest[next].operands.iter().any(|it| own.contains(it));
            (may_swap && !(is_load(&rest[0]) && is_load(&rest[next]))).then(|| rest[..=next].rotate_left(1))?;
            "swapped effects"
        }
    };
    Some(format!("{what} at instruction {at} of {block}"))
}

fn is_effect(instruction: &Instruction) -> bool {
    matches!(instruction.operation, Operation::Effect(_))
}

fn is_load(instruction: &Instruction) -> bool {
    matches!(instruction.operation, Operation::Effect(Effect::Load(_)))
}

fn mutate_terminator(
    data: &mut BlockData,
    random: &mut Rng,
    is_alike: impl Fn(reloom_ir::graph::Value, reloom_ir::graph::Value) -> bool,
) -> Option<&'static str> {
    if let Terminator::Branch(_, edges) = &mut data.terminator
        && random.bool()
    {
        edges.reverse();
        return Some("a negated branch");
    }
    let arguments = &mut random.choice(data.terminator.edges_mut())?.arguments;
    let [a, b] = [random.choice(0..arguments.len())?, random.choice(0..arguments.len())?];
    (arguments[a] != arguments[b] && is_alike(arguments[a], arguments[b])).then(|| arguments[a] = arguments[b])?;
    Some("another argument")
}

fn other_op(op: Op, ty: reloom_ir::Type, random: &mut Rng) -> Option<Op> {
    use Op::*;
    let flip = |sign: Sign| if sign == Sign::Signed { Sign::Unsigned } else { Sign::Signed };
    let nudge = |relation: Relation| match relation {
        Relation::Lt => Relation::Le,
        Relation::Le => Relation::Lt,
        Relation::Gt => Relation::Ge,
        Relation::Ge => Relation::Gt,
        equality => equality.negated(),
    };
    Some(match (op, random.bool()) {
        (Constant(bits), true) => Constant(bits.wrapping_add(1) & ty.mask()),
        (Constant(bits), false) => Constant(bits ^ 1 << random.u32(..ty.bits())),
        (Add, _) => Sub,
        (Sub | Mul, _) => Add,
        (And, _) | (Xor, _) => Or,
        (Or, _) => And,
        (Shl, _) => Shr(Sign::Unsigned),
        (Shr(sign), _) => Shr(flip(sign)),
        (Div(sign), true) => Div(flip(sign)),
        (Div(sign), false) => Rem(sign),
        (Rem(sign), _) => Rem(flip(sign)),
        (MulHigh(sign), _) => MulHigh(flip(sign)),
        (Min(sign), _) => Max(sign),
        (Max(sign), _) => Max(flip(sign)),
        (Extend(sign), _) => Extend(flip(sign)),
        (Compare(relation, sign), true) => Compare(nudge(relation), sign),
        (Compare(relation, sign), false) => Compare(relation, flip(sign)),
        (FCompare(test), true) => FCompare(FloatRelation { relation: nudge(test.relation), ..test }),
        (FCompare(test), false) => FCompare(FloatRelation { unordered: !test.unordered, ..test }),
        (FAdd(mode), _) => FSub(mode),
        (FSub(mode) | FMul(mode), _) => FAdd(mode),
        (FDiv(mode), _) => FMul(mode),
        (FMin(rule), _) => FMax(rule),
        (FMax(rule), _) => FMin(rule),
        (FNeg, _) => FAbs,
        (IntToFloat(sign, rounding), _) => IntToFloat(flip(sign), rounding),
        _ => return None,
    })
}
