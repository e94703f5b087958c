//! Which values of a graph are variables of the source, going by the input lines that debug data names.

use cranelift_entity::SecondaryMap;
use reloom_ir::Op;
use reloom_ir::graph::{Graph, Instruction, Operation, Value};
use reloom_ir::tree::Source;

/// Each round carries a name through one more join.
const ROUNDS: usize = 4;

pub(super) fn of_values<'s>(graph: &Graph, source: Option<&'s Source>) -> SecondaryMap<Value, Option<&'s str>> {
    let mut names = SecondaryMap::new();
    let Some(source) = source.filter(|it| !it.values.is_empty()) else { return names };
    // A constant may serve several variables.
    let defines =
        |it: &&Instruction| it.results.len() == 1 && !matches!(it.operation, Operation::Pure(Op::Constant(_)));
    let mut defined: Vec<(u32, Value)> =
        graph.instructions().filter(defines).map(|it| (it.line, it.results[0])).collect();
    defined.sort_unstable();
    for named in &source.values {
        let before = &defined[..defined.partition_point(|(line, _)| line <= named.lines.end())];
        if let Some(&(_, value)) = before.last().filter(|(line, _)| named.lines.contains(line)) {
            names[value].get_or_insert(&named.name[..]);
        }
    }
    // A join is the variable that its arguments are.
    for _ in 0..ROUNDS {
        let mut arriving: SecondaryMap<Value, Vec<&str>> = SecondaryMap::new();
        for edge in graph.blocks.values().flat_map(|it| it.terminator.edges()) {
            let pairs = graph.blocks[edge.target].parameters.iter().zip(&edge.arguments);
            pairs.for_each(|(&parameter, &argument)| arriving[parameter].extend(names[argument]));
        }
        for (parameter, all) in arriving.iter().filter(|(_, all)| !all.is_empty()) {
            // A counter may start from another variable, and its step comes last.
            names[parameter] = all.last().copied();
        }
    }
    names
}
