//! The reader, through its public interface.

mod arithmetic;
mod effects;
mod text;

use std::collections::HashMap;

use reloom_ir::graph::{self, Graph, Module, Operation, Terminator};
use reloom_ir::{Body, Diagnostic, Effect, FunctionId, Op, eval};

const REGISTERS: &str = ".reg .pred p, q; .reg .b16 h, k; .reg .b32 a, b, c, d; .reg .b64 x, y, z;";

/// The one module in the text, with every graph verified.
fn module(text: &str) -> Module {
    let [module] = <[Module; 1]>::try_from(reloom_ptx::read(text).unwrap()).unwrap();
    for function in module.functions.values() {
        if let Body::Defined(body) = &function.body {
            graph::verify(&module, &function.interface, body).unwrap();
        }
    }
    module
}

/// A kernel of these statements, with `REGISTERS` declared.
fn kernel(body: &str) -> Module {
    module(&format!(".entry k() {{ {REGISTERS}\n{body} }}"))
}

fn last_graph(module: &Module) -> &Graph {
    let (_, function) = module.functions.last().unwrap();
    match &function.body {
        Body::Defined(graph) => graph,
        other => panic!("{other:?}"),
    }
}

fn refusal(module: &Module) -> &Diagnostic {
    let (_, kernel) = module.kernels().next().unwrap();
    match &kernel.body {
        Body::Refused(why) => why,
        other => panic!("{other:?}"),
    }
}

fn effects(module: &Module) -> Vec<Effect> {
    let effect = |instruction: &graph::Instruction| match &instruction.operation {
        Operation::Effect(effect) => Some(effect.clone()),
        Operation::Pure(_) => None,
    };
    last_graph(module).instructions().filter_map(effect).collect()
}

/// Runs a function whose only effects are calls, as lane 5.
fn run(module: &Module, function: FunctionId, arguments: &[u64]) -> Vec<u64> {
    let Body::Defined(graph) = &module.functions[function].body else { panic!("{:?}", module.functions[function]) };
    let (mut values, mut block) = (HashMap::new(), Graph::ENTRY);
    loop {
        for instruction in &graph.blocks[block].instructions {
            let operands: Vec<u64> = instruction.operands.iter().map(|it| values[it]).collect();
            let results = match &instruction.operation {
                Operation::Pure(Op::Parameter(index)) => vec![arguments[*index as usize]],
                Operation::Pure(Op::Builtin(_)) => vec![5],
                Operation::Pure(op) => {
                    let ty = graph.values[instruction.results[0]];
                    let from = instruction.operands.first().map_or(ty, |&it| graph.values[it]);
                    let operands = std::array::from_fn(|at| operands.get(at).copied().unwrap_or(0));
                    vec![eval::eval(*op, ty, from, operands).unwrap()]
                }
                Operation::Effect(Effect::Call(callee)) => run(module, *callee, &operands),
                Operation::Effect(other) => panic!("{other:?}"),
            };
            values.extend(instruction.results.iter().copied().zip(results));
        }
        let edge = match &graph.blocks[block].terminator {
            Terminator::Return(results) => return results.iter().map(|it| values[it]).collect(),
            Terminator::Jump(edge) => edge,
            Terminator::Branch(condition, edges) => &edges[usize::from(values[condition] == 0)],
            Terminator::Table(index, edges) => &edges[values[index] as usize],
        };
        let passed: Vec<u64> = edge.arguments.iter().map(|it| values[it]).collect();
        values.extend(graph.blocks[edge.target].parameters.iter().copied().zip(passed));
        block = edge.target;
    }
}

/// Checks what the statements leave in `d`, both when `a`, `b` and `c` are parameters and when they are constants.
#[track_caller]
fn check_with(prelude: &str, body: &str, [a, b, c]: [u32; 3], expected: u32) {
    for setup in [String::new(), format!("mov.b32 a, {a}; mov.b32 b, {b}; mov.b32 c, {c};")] {
        let module = module(&format!(
            "{prelude} .func (.reg .b32 d) f(.reg .b32 a, .reg .b32 b, .reg .b32 c) {{
               .reg .pred p, q; .reg .b16 h, k; .reg .b64 x, y, z; {setup} {body} ret; }}"
        ));
        let (function, _) = module.functions.last().unwrap();
        let found = run(&module, function, &[a, b, c].map(u64::from));
        assert_eq!(found, [u64::from(expected)], "{body} on {a:#x}, {b:#x}, {c:#x} gives {:#x}", found[0]);
    }
}

#[track_caller]
fn check(body: &str, inputs: [u32; 3], expected: u32) {
    check_with("", body, inputs, expected);
}
