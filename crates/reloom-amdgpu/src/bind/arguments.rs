//! Turns loads at a computed distance from the arguments into reads of a struct among them.

use reloom_flow::layout::{Bounds, Offsets, Parameters};
use reloom_flow::{Action, Dag, Flow, Id, Kind, StepId, Substitution};
use reloom_ir::{Diagnostic, Effect, Op, Parameter, Space, Type};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::values::{Build, Own};

/// How many additions of an address are looked through.
const MAX_DEPTH: u32 = 8;

/// What a pointer may have been counted from, and whether those are alternatives rather than terms of a sum.
fn bases(flow: &Flow, id: Id) -> (SmallVec<[Id; 4]>, bool) {
    let operands = flow.dag[id].operands();
    match flow.dag[id].kind {
        Kind::Op(Op::Add | Op::Or) => (operands.into(), false),
        Kind::Op(Op::Sub | Op::Pack | Op::Truncate) => (operands[..1].into(), false),
        Kind::Op(Op::Select) => (operands[1..].into(), true),
        Kind::Phi(phi, _) => (flow.sources(phi).collect(), true),
        _ => (SmallVec::new(), false),
    }
}

/// The values that count from `start` on some path, and those of them that do on every path.
fn counting_from(flow: &Flow, live: &[Id], start: Id) -> [FxHashSet<Id>; 2] {
    let (mut sometimes, mut size) = (FxHashSet::from_iter([start]), 0);
    while std::mem::replace(&mut size, sometimes.len()) != size {
        for &id in live {
            let (sources, _) = bases(flow, id);
            sometimes.extend(sources.iter().any(|base| sometimes.contains(base)).then_some(id));
        }
    }
    let (mut always, mut size) = (sometimes.clone(), 0);
    while std::mem::replace(&mut size, always.len()) != size {
        for &id in live.iter().filter(|&&id| id != start) {
            let (bases, are_alternatives) = bases(flow, id);
            let count = |set: &FxHashSet<Id>| bases.iter().filter(|base| set.contains(base)).count();
            let expected = if are_alternatives { bases.len() } else { 1 };
            if count(&always) != expected || count(&sometimes) != expected {
                always.remove(&id);
            }
        }
    }
    [sometimes, always]
}

/// Leaves everything as it is if the pointer may be followed or kept in any other way.
///
/// Where a variable has no value yet, its register may still hold the pointer. That is no use of it.
pub fn index(flow: &mut Flow) {
    let live = flow.live();
    let mut substitution = Substitution::default();
    for packet in [Own::Arguments, Own::DispatchPacket] {
        let start = flow.dag.own(packet, Type::I64, &[]);
        if live.binary_search(&start).is_err() {
            continue;
        }
        let [sometimes, always] = counting_from(flow, &live, start);
        let follows = |&step: &StepId| {
            flow.steps[step].access().is_some_and(|it| matches!(it.space, Space::Global | Space::Generic))
                && sometimes.contains(&flow.steps[step].operands[0])
        };
        let (followers, steps): (Vec<StepId>, _) =
            (flow.placed_steps().into_iter().filter(follows).collect(), flow.placed_steps());
        let is_kept =
            steps.iter().flat_map(|&step| flow.steps[step].operands.iter().skip(1)).any(|it| always.contains(it));
        let is_indexed = |&step: &StepId| {
            let step = &flow.steps[step];
            packet == Own::Arguments
                && matches!(step.action, Action::Effect(Effect::Load(_)))
                && always.contains(&step.operands[0])
        };
        if is_kept || !followers.iter().all(is_indexed) {
            continue;
        }
        let value = if followers.is_empty() {
            flow.dag.op(Op::Undefined, Type::I64, &[])
        } else {
            flow.dag.constant(Type::I64, 0)
        };
        for step in followers {
            let step = &mut flow.steps[step];
            (step.action, step.operands[0]) =
                (Action::ReadBank(0), lower_word(&mut flow.dag, step.operands[0], MAX_DEPTH));
        }
        substitution.insert(start, value);
    }
    if !substitution.is_empty() {
        flow.substitute(substitution);
    }
}

/// As a sum of words, in which its constant part shows.
fn lower_word(dag: &mut Dag, address: Id, depth: u32) -> Id {
    let Some(terms) = dag.as_op::<2>(address, Op::Add).filter(|_| depth > 0) else { return dag.low(address) };
    let terms = terms.map(|term| lower_word(dag, term, depth - 1));
    dag.sum(&terms)
}

/// Only structs have addresses, so a load that may well be of a number or a pointer among the arguments is refused.
pub fn check_indexed(flow: &Flow, parameters: &Parameters) -> Result<(), Diagnostic> {
    let (mut offsets, mut end, mut structs) = (Offsets::new(flow, None), 0u32, Vec::new());
    for parameter in parameters.declared() {
        let (size, align) = parameter.layout();
        let start = end.next_multiple_of(align.max(1));
        end = start + size;
        structs.extend(matches!(parameter, Parameter::Aggregate { .. }).then_some(i64::from(start)..i64::from(end)));
    }
    for step in flow.placed_steps().into_iter().map(|step| &flow.steps[step]) {
        let Action::ReadBank(_) = step.action else { continue };
        let starts_in = |start: i64| structs.iter().any(|it| it.contains(&start));
        let has_array = structs.iter().any(|it| it.end - it.start > 8);
        let is_choice = matches!(flow.dag[step.operands[0]].kind, Kind::Op(Op::Select));
        let fits = match offsets.range(step.operands[0]) {
            Some(Bounds { least, most }) if is_choice => starts_in(least) && starts_in(most),
            Some(Bounds { least, .. }) => starts_in(least) || has_array,
            None => has_array,
        };
        if !fits {
            return Err(Diagnostic::at_line(step.line, "this indexes the arguments outside any struct"));
        }
    }
    Ok(())
}
