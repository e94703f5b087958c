//! Finds sums of a value and a constant that are only ever addresses, so that the accesses can do the adding.

use reloom_ir::Op;
use reloom_ir::graph::{Graph, Instruction, Operation, Value, Values};
use rustc_hash::FxHashMap;

pub(super) struct Displacements(FxHashMap<Value, (Value, u64)>);

fn is_access(instruction: &Instruction) -> bool {
    matches!(&instruction.operation, Operation::Effect(effect) if effect.access().is_some())
}

impl Displacements {
    pub fn of(graph: &Graph) -> Self {
        let constants = graph.instructions().filter_map(|it| match it.operation {
            Operation::Pure(Op::Constant(bits)) => Some((it.results[0], bits)),
            _ => None,
        });
        let constants: FxHashMap<Value, u64> = constants.collect();
        let sums = graph.instructions().filter(|it| it.operation == Operation::Pure(Op::Add));
        let mut sums: FxHashMap<_, _> =
            sums.filter_map(|it| Some((it.results[0], (it.operands[0], *constants.get(&it.operands[1])?)))).collect();
        let as_data = graph.instructions().flat_map(|it| &it.operands[usize::from(is_access(it))..]).copied();
        for value in as_data.chain(graph.blocks.values().flat_map(|block| block.terminator.uses())) {
            sums.remove(&value);
        }
        Self(sums)
    }

    /// Whether the instruction is such a sum, and so needs no step.
    pub fn absorbs(&self, instruction: &Instruction) -> bool {
        instruction.results.first().is_some_and(|result| self.0.contains_key(result))
    }

    /// An address as a base and a displacement.
    pub fn split(&self, address: Value) -> (Value, u64) {
        self.0.get(&address).copied().unwrap_or((address, 0))
    }

    /// The values that the instruction's step reads.
    pub fn operands(&self, instruction: &Instruction) -> Values {
        instruction.operands.iter().map(|&value| self.split(value)).map(|(base, _)| base).collect()
    }
}
