//! Copies what one value is computed from into a function of its own.

use std::collections::BTreeSet;

use reloom_ir::graph::{Block, BlockData, Edge, Graph, Instruction, Operation, Terminator, Value};
use reloom_ir::{FloatMode, Interface, Op, Parameter, Symbol, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Writer;
use crate::analysis::Analysis;
use crate::finding::{Argument, Site};

/// Twice the values of the largest function.
const LARGEST_SLICE: usize = 2048;

pub fn interface(name: String, ty: Type, arity: usize) -> Interface {
    Interface { name, parameters: vec![Parameter::Scalar(ty); arity], results: vec![ty], ..Interface::default() }
}

#[derive(Default)]
struct Slice {
    values: FxHashSet<Value>,
    /// The blocks whose terminators matter.
    branching: BTreeSet<Block>,
}

impl Slice {
    fn new(function: &Analysis, arguments: &[Argument], site: Site) -> Option<Self> {
        let mut this = Self::default();
        let mut pending = if site.is_product { site.sources(function)? } else { vec![site.value] };
        while let Some(value) = pending.pop() {
            if arguments.iter().any(|it| it.value == value) || !this.values.insert(value) {
                continue;
            }
            // A helper would have local memory of its own, and nothing shows that the body reads only what it wrote.
            let is_the_callers = matches!(
                function.pure(value),
                Some((Op::Parameter(_) | Op::Builtin(_) | Op::Address(Symbol::Local(_) | Symbol::Parameter(_)), _))
            );
            if is_the_callers || this.values.len() > LARGEST_SLICE {
                return None;
            }
            if function.instruction(value).is_none() {
                this.branching.extend(function.region(function.place(value).block)?);
            }
            pending.extend(function.sources(value)?);
        }
        Some(this)
    }
}

/// The caller checks that the result is well formed and computes the site's term.
pub fn extract(function: &Analysis, arguments: &[Argument], site: Site, is_negated: bool, ty: Type) -> Option<Graph> {
    let (source, dominators) = (function.graph, &function.dominators);
    let (slice, end) = (Slice::new(function, arguments, site)?, function.place(site.value).block);
    let homes = slice.values.iter().filter(|&&it| !function.is_fixed(it)).map(|&it| function.place(it).block);
    let mut order: Vec<Block> = homes.chain(slice.branching.iter().copied()).chain([end]).collect();
    // Where a loop is left, control comes back to a block that it must pass.
    let exits = slice.branching.iter().flat_map(|&it| source.successors(it));
    order.extend(exits.filter(|&it| dominators.dominates(it, end)));
    order.sort_by_key(|&it| dominators.rank(it));
    order.dedup();
    if slice.branching.contains(&end) {
        return None;
    }

    let mut graph = Graph::default();
    let entry = graph.blocks.push(BlockData::default());
    let blocks: FxHashMap<Block, Block> =
        order.iter().map(|&it| (it, graph.blocks.push(BlockData::default()))).collect();
    let mut writer = Writer { graph: &mut graph, instructions: Vec::new(), line: 0 };
    let mut copier = Copier { source, slice: &slice, values: FxHashMap::default() };
    for (index, argument) in (0..).zip(arguments) {
        let parameter = writer.op(Op::Parameter(index), ty, &[]);
        let signed = writer.signed(parameter, ty, argument.is_negated);
        copier.values.insert(argument.value, writer.cast(signed, source.values[argument.value]));
    }
    let mut fixed: Vec<Value> = slice.values.iter().copied().filter(|&it| function.is_fixed(it)).collect();
    fixed.sort_by_key(|&it| function.place(it));
    for value in fixed {
        copier.instruction(&mut writer, function.instruction(value)?)?;
    }
    let (instructions, terminator) =
        (std::mem::take(&mut writer.instructions), Terminator::Jump(blocks[&order[0]].into()));
    writer.graph.blocks[entry] = BlockData { instructions, terminator, ..BlockData::default() };

    for (at, &block) in order.iter().enumerate() {
        let data = &source.blocks[block];
        let parameters = data.parameters.iter().filter(|it| slice.values.contains(it));
        let parameters = parameters.map(|&it| copier.define(writer.graph, it)).collect();
        let is_wanted = |&value: &Value| slice.values.contains(&value) && !function.is_fixed(value);
        for instruction in data.instructions.iter().filter(|it| it.results.iter().any(is_wanted)) {
            copier.instruction(&mut writer, instruction)?;
        }
        let terminator = if block == end {
            let result = copier.result(&mut writer, function, site, ty)?;
            Terminator::Return(vec![writer.signed(result, ty, is_negated)])
        } else if slice.branching.contains(&block) {
            copier.terminator(&data.terminator, &blocks)?
        } else {
            Terminator::Jump(blocks[order.get(at + 1)?].into())
        };
        let instructions = std::mem::take(&mut writer.instructions);
        writer.graph.blocks[blocks[&block]] =
            BlockData { parameters, instructions, terminator, line: data.line, no_unroll: data.no_unroll };
    }
    Some(graph)
}

struct Copier<'a> {
    source: &'a Graph,
    slice: &'a Slice,
    /// The copy of each.
    values: FxHashMap<Value, Value>,
}

impl Copier<'_> {
    fn define(&mut self, graph: &mut Graph, value: Value) -> Value {
        *self.values.entry(value).or_insert_with(|| graph.values.push(self.source.values[value]))
    }

    fn get(&self, value: Value) -> Option<Value> {
        self.values.get(&value).copied()
    }

    fn instruction(&mut self, writer: &mut Writer, instruction: &Instruction) -> Option<()> {
        let operands = instruction.operands.iter().map(|&it| self.get(it)).collect::<Option<_>>()?;
        let results = instruction.results.iter().map(|&it| self.define(writer.graph, it)).collect();
        writer.instructions.push(Instruction { operands, results, ..instruction.clone() });
        Some(())
    }

    fn terminator(&self, terminator: &Terminator, blocks: &FxHashMap<Block, Block>) -> Option<Terminator> {
        let edge = |edge: &Edge| {
            let pairs = edge.arguments.iter().zip(&self.source.blocks[edge.target].parameters);
            let wanted = pairs.filter(|(_, parameter)| self.slice.values.contains(parameter));
            let arguments = wanted.map(|(&argument, _)| self.get(argument)).collect::<Option<_>>()?;
            Some(Edge { target: *blocks.get(&edge.target)?, arguments })
        };
        match terminator {
            Terminator::Jump(only) => Some(Terminator::Jump(edge(only)?)),
            Terminator::Branch(condition, [yes, no]) => {
                Some(Terminator::Branch(self.get(*condition)?, [edge(yes)?, edge(no)?]))
            }
            Terminator::Table(..) | Terminator::Return(_) => None,
        }
    }

    fn result(&self, writer: &mut Writer, function: &Analysis, site: Site, ty: Type) -> Option<Value> {
        match function.instruction(site.value) {
            Some(&Instruction { operation: Operation::Pure(Op::Fma(mode)), ref operands, line, .. })
                if site.is_product =>
            {
                writer.line = line;
                let factors = [self.get(operands[0])?, self.get(operands[1])?];
                Some(writer.op(Op::FMul(FloatMode { contract: true, ..mode }), ty, &factors))
            }
            _ => self.get(site.value),
        }
    }
}
