//! Drops what registers happened to hold, where no result can depend on it.
//!
//! A predicated write keeps the old value where its predicate fails, and a 16-bit value keeps the upper half of
//! whichever register ptxas merged it into. Either would tie unrelated code together.

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::Block;
use reloom_ir::{Effect, Op, Sign};

use reloom_flow::restore::branches::facts;
use reloom_flow::{Action, Dag, Flow, Id, Kind, Step, StepId, Substitution};

/// How far into an address, or into one side of a select, old values are looked for.
const MAX_DEPTH: u32 = 8;

/// Resolves the selects that a guard, a branch or an outer select has already decided.
pub fn resolve_decided(flow: &mut Flow) {
    let (live, known) = (flow.live(), facts(flow));
    let mut users: SecondaryMap<Id, u32> = SecondaryMap::new();
    live.iter().flat_map(|&id| flow.dag[id].operands()).for_each(|&operand| users[operand] += 1);
    for block in flow.blocks.keys().collect::<Vec<Block>>() {
        for step in flow.blocks[block].steps.clone() {
            let data = &flow.steps[step];
            if matches!(&data.action, Action::Effect(effect) if effect.access().is_some()) {
                let facts: Vec<Id> = known.above(block).chain([data.guard]).filter(|&it| it != Dag::TRUE).collect();
                flow.dag.line = data.line;
                let address = assume(&mut flow.dag, &facts, data.operands[0], &|_| true, MAX_DEPTH);
                flow.steps[step].operands[0] = address;
            }
        }
    }
    resolve_on_edges(flow);
    let mut substitution = Substitution::default();
    for id in live {
        let Some([condition, then, otherwise]) = flow.dag.as_op(id, Op::Select) else { continue };
        let dag = &mut flow.dag;
        dag.line = dag.line_of(id);
        let sides = [(condition, then), (dag.not(condition), otherwise)];
        let [then, otherwise] = sides.map(|(fact, side)| assume(dag, &[fact], side, &|it| users[it] == 1, MAX_DEPTH));
        substitution.insert(id, dag.select(condition, then, otherwise));
    }
    flow.substitute(substitution);
}

/// What a phi takes along one side of a branch, given that the branch went that way.
fn resolve_on_edges(flow: &mut Flow) {
    for (block, data) in &flow.blocks {
        for &(phi, _) in &data.phis {
            for (from, value) in &mut flow.incoming[phi] {
                let exit = &flow.blocks[*from].exit;
                if let Some(condition) = exit.condition(&flow.dag).filter(|_| exit.targets[0] != exit.targets[1]) {
                    let fact = if exit.targets[0] == block { condition } else { flow.dag.not(condition) };
                    *value = flow.dag.under(fact, *value);
                }
            }
        }
    }
}

/// `value` where the facts hold. Only nodes that `may_copy` are made again.
fn assume(dag: &mut Dag, facts: &[Id], value: Id, may_copy: &impl Fn(Id) -> bool, depth: u32) -> Id {
    let value = facts.iter().fold(value, |value, &fact| dag.under(fact, value));
    let node = dag[value];
    if depth == 0 || facts.is_empty() || !may_copy(value) {
        return value;
    }
    let operands: Vec<Id> = node.operands().iter().map(|&it| assume(dag, facts, it, may_copy, depth - 1)).collect();
    if operands == node.operands() { value } else { dag.make_from(node.kind, node.ty, node.from, &operands) }
}

/// Drops those of ptxas's own steps whose results nothing reads. They may look read until the other leftovers have gone.
pub fn drop_unread(flow: &mut Flow, mut steps: Vec<StepId>) {
    if !steps.is_empty() {
        let live = flow.live();
        steps.retain(|&step| !live.iter().any(|&it| flow.dag[it].kind.step() == Some(step)));
        flow.blocks.values_mut().for_each(|block| block.steps.retain(|it| !steps.contains(it)));
    }
}

/// Clears the upper half of each pair of which only the lower is ever looked at.
pub fn clear_unread_halves(flow: &mut Flow) {
    let (read, mut substitution) = (bits_read(flow), Substitution::default());
    for id in flow.live() {
        if let Some([low, high]) = flow.dag.as_op(id, Op::Pack)
            && read[id] >> flow.dag[low].ty.bits() == 0
            && flow.dag.constant_of(high).is_none()
        {
            flow.dag.line = flow.dag.line_of(id);
            substitution.insert(id, flow.dag.resize(low, flow.dag[id].ty, Sign::Unsigned));
        }
    }
    if !substitution.is_empty() {
        flow.substitute(substitution);
    }
}

/// The operand whose bits a step only hands to its result, in whichever lane.
fn passed_on(step: &Step) -> Option<usize> {
    matches!(step.action, Action::Effect(Effect::Shuffle(_))).then_some(1)
}

/// The bits of each value that some effect or branch may depend on.
fn bits_read(flow: &Flow) -> SecondaryMap<Id, u64> {
    let (dag, steps) = (&flow.dag, flow.placed_steps());
    let inputs = steps.iter().map(|&it| &flow.steps[it]).flat_map(|step| {
        let own = step.operands.iter().enumerate().filter(|&(at, _)| Some(at) != passed_on(step));
        own.map(|(_, operand)| operand).chain([&step.guard])
    });
    let roots = inputs.copied().chain(flow.blocks.values().filter_map(|it| it.exit.selector));
    let (mut pending, mut read): (Vec<(Id, u64)>, SecondaryMap<Id, u64>) =
        (roots.map(|it| (it, u64::MAX)).collect(), SecondaryMap::new());
    while let Some((id, bits)) = pending.pop() {
        let (node, bits) = (&dag[id], (read[id] | bits) & dag[id].ty.mask());
        if std::mem::replace(&mut read[id], bits) == bits {
            continue;
        }
        let [a, b, c, ..] = node.slots;
        let and_below = u64::MAX.unbounded_shr(bits.leading_zeros());
        match node.kind {
            Kind::Phi(phi, _) => pending.extend(flow.sources(phi).map(|source| (source, bits))),
            Kind::Result(step, _) => {
                let step = &flow.steps[step];
                pending.extend(passed_on(step).map(|at| (step.operands[at], bits)))
            }
            Kind::Op(Op::Select) => pending.extend([(a, 1), (b, bits), (c, bits)]),
            Kind::Op(Op::Pack) => pending.extend([(a, bits), (b, bits >> dag[a].ty.bits())]),
            Kind::High => pending.push((a, bits << node.ty.bits())),
            Kind::Op(Op::And) => pending.extend([(a, bits & dag.constant_of(b).unwrap_or(u64::MAX)), (b, bits)]),
            Kind::Op(Op::Or | Op::Xor | Op::Not | Op::Truncate | Op::Extend(Sign::Unsigned)) => {
                pending.extend(node.operands().iter().map(|&it| (it, bits)))
            }
            Kind::Op(Op::Shl) if let Some(count) = dag.constant_of(b) => {
                pending.push((a, bits.unbounded_shr(count as u32)))
            }
            Kind::Op(Op::Shr(Sign::Unsigned)) if let Some(count) = dag.constant_of(b) => {
                pending.push((a, bits.unbounded_shl(count as u32)))
            }
            Kind::Op(Op::Mul) if let Some(factor) = dag.constant_of(b) => {
                pending.push((a, and_below.unbounded_shr(factor.trailing_zeros())))
            }
            Kind::Op(Op::Add | Op::Sub | Op::Mul | Op::Neg) => {
                pending.extend(node.operands().iter().map(|&it| (it, and_below)))
            }
            _ => pending.extend(node.operands().iter().map(|&it| (it, u64::MAX))),
        }
    }
    read
}
