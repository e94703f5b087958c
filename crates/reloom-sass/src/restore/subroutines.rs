//! Restores the operations that ptxas calls a subroutine for, and inlines any other call of one that only computes.

use reloom_flow::{Action, Dag, Flow, Id, Kind, StepId, Substitution};
use reloom_ir::Op;
use reloom_ir::graph::Block;
use rustc_hash::FxHashMap;

use super::{integer_routines, slow_paths};
use crate::translate::{OUTPUT, Subroutine};

pub struct Call {
    pub step: StepId,
    pub block: Block,
    /// Which subroutine it calls.
    pub number: usize,
    /// The outputs that are used: each in the flow, and in the subroutine.
    pub outputs: Vec<(Id, Id)>,
}

fn calls(flow: &Flow, subroutines: &[Subroutine]) -> Vec<Call> {
    let mut used: FxHashMap<StepId, Vec<(Id, u64)>> = FxHashMap::default();
    for id in flow.live() {
        if let Some([call, index]) = flow.dag.as_kind(id, OUTPUT)
            && let (Some(step), Some(index)) = (flow.dag[call].kind.step(), flow.dag.constant_of(index))
        {
            used.entry(step).or_default().push((id, index));
        }
    }
    let steps = flow.blocks.iter().flat_map(|(block, data)| data.steps.iter().map(move |&step| (block, step)));
    let call = |(block, step): (Block, StepId)| {
        let Action::Subroutine(number) = flow.steps[step].action else { return None };
        let all = &subroutines[number].outputs;
        let outputs = used.remove(&step)?.into_iter().map(|(id, index)| (id, all[index as usize].value)).collect();
        Some(Call { step, block, number, outputs })
    };
    steps.filter_map(call).collect()
}

/// Makes a subroutine's values again in the flow, for one call.
pub struct Inliner<'a> {
    from: &'a Dag,
    inputs: Vec<Id>,
    made: FxHashMap<Id, Id>,
}

impl<'a> Inliner<'a> {
    pub fn new(flow: &Flow, call: &Call, subroutine: &'a Subroutine) -> Self {
        Self { from: &subroutine.dag, inputs: flow.steps[call.step].operands.clone(), made: FxHashMap::default() }
    }

    pub fn value(&mut self, dag: &mut Dag, id: Id) -> Id {
        let node = self.from[id];
        if let Kind::Op(Op::Parameter(index)) = node.kind {
            return self.inputs[index as usize];
        }
        if let Some(&made) = self.made.get(&id) {
            return made;
        }
        let operands: Vec<Id> = node.operands().iter().map(|&it| self.value(dag, it)).collect();
        dag.line = self.from.line_of(id);
        *self.made.entry(id).or_insert(dag.make_from(node.kind, node.ty, node.from, &operands))
    }
}

pub fn restore(flow: &mut Flow, subroutines: &mut [Subroutine]) {
    if subroutines.is_empty() {
        return;
    }
    let divisions: Vec<_> = subroutines.iter_mut().map(integer_routines::recognise).collect();
    let (mut substitution, mut checks) = (Substitution::default(), Vec::new());
    let predecessors = flow.dominators().predecessors;
    for call in calls(flow, subroutines) {
        let subroutine = &subroutines[call.number];
        match &divisions[call.number] {
            Some(division) => division.restore(flow, &call, subroutine, &mut substitution),
            None => checks.extend(slow_paths::restore(flow, &predecessors, &call, subroutine, &mut substitution)),
        }
    }
    flow.substitute(substitution);
    let mut substitution = Substitution::default();
    for call in calls(flow, subroutines) {
        let mut inliner = Inliner::new(flow, &call, &subroutines[call.number]);
        for &(output, within) in &call.outputs {
            substitution.insert(output, inliner.value(&mut flow.dag, within));
        }
    }
    if !substitution.is_empty() {
        flow.substitute(substitution);
    }
    slow_paths::remove_idle(flow, &checks);
}
