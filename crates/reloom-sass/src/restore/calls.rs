//! The calls of subroutines in a flow, and the values that each stands for.

use reloom_flow::{Action, Dag, Flow, Id, Kind, StepId};
use reloom_ir::Op;
use reloom_ir::graph::Block;
use rustc_hash::FxHashMap;

use crate::translate::{OUTPUT, Subroutine};

pub struct Call {
    pub step: StepId,
    pub block: Block,
    /// Which subroutine it calls.
    pub number: usize,
    /// The outputs that are used: each in the flow, and in the subroutine.
    pub outputs: Vec<(Id, Id)>,
}

pub fn calls(flow: &Flow, subroutines: &[Subroutine]) -> Vec<Call> {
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
