//! Turns a graph's values into expressions, with variables for block parameters, loads and the results of effects.

use cranelift_entity::SecondaryMap;
use reloom_analysis::{Code, MAX_DEPTH};
use reloom_ir::graph::{self, Block, Graph, Instruction, Operation, Terminator, Value};
use reloom_ir::tree::{Array, Declaration, Expr, Kind, SourceType, Statement, StatementKind, Variable, VariableData};
use reloom_ir::{Access, Effect, Lines, Op, Space};

use super::{Edge, Exit, Flow, FlowBlock, names};

pub(super) fn import(code: &mut Code, graph: &Graph) -> Flow {
    for &layout in graph.locals.values() {
        let declaration = Declaration { name: "local".into(), ty: SourceType::Void };
        code.tree.locals.push(Array { layout, declaration, zeroed: false });
    }
    let (dominators, names) = (graph.dominators(), names::of_values(graph, code.source()));
    let mut importer = Importer { code, graph, names, values: SecondaryMap::new(), uses: SecondaryMap::new() };
    graph.instructions().flat_map(|it| &it.operands).for_each(|&it| importer.uses[it] += 1);
    for &parameter in graph.blocks.values().flat_map(|block| &block.parameters) {
        importer.define_variable(parameter);
    }
    let mut flow = Flow { blocks: graph.blocks.keys().map(|_| FlowBlock::default()).collect() };
    let ends: Vec<Block> = graph.blocks.keys().filter(|&it| graph.successors(it).next().is_none()).collect();
    for &block in &dominators.order {
        flow.blocks[block] = importer.block(&graph.blocks[block]);
        let divisions = graph.blocks[block].instructions.iter();
        for division in divisions.filter(|it| matches!(it.operation, Operation::Pure(Op::Div(_) | Op::Rem(_)))) {
            let operands = [0, 1].map(|at| importer.value(division.operands[at]));
            if operands.iter().all(|&it| !importer.code.summary(it).has_variable)
                && ends.iter().all(|&end| dominators.dominates(block, end))
            {
                importer.code.hints.divisions.push(operands);
            }
        }
    }
    flow
}

struct Importer<'a, 'm> {
    code: &'a mut Code<'m>,
    graph: &'a Graph,
    /// What the source calls each value.
    names: SecondaryMap<Value, Option<&'m str>>,
    values: SecondaryMap<Value, Option<Expr>>,
    uses: SecondaryMap<Value, usize>,
}

impl Importer<'_, '_> {
    fn value(&self, value: Value) -> Expr {
        self.values[value].expect("a verified graph defines each value before its uses")
    }

    fn define_variable(&mut self, value: Value) -> Variable {
        let variable = self.code.variable(self.graph.values[value]);
        self.values[value] = Some(self.code.read(variable));
        self.names[value].into_iter().for_each(|name| self.code.name(variable, name));
        variable
    }

    /// One variable for all that an access gives.
    fn define_lanes(&mut self, access: Access, results: &[Value]) -> Variable {
        let data = VariableData { lanes: access.lanes, ..VariableData::new(access.ty) };
        let variable = self.code.tree.variables.push(data);
        let whole = self.code.read(variable);
        results.first().and_then(|&it| self.names[it]).into_iter().for_each(|name| self.code.name(variable, name));
        for (lane, &result) in (0..).zip(results) {
            let value = if access.lanes == 1 { whole } else { self.code.make(Kind::Lane(lane), access.ty, &[whole]) };
            self.values[result] = Some(value);
        }
        variable
    }

    fn block(&mut self, block: &graph::BlockData) -> FlowBlock {
        let statements = block.instructions.iter().filter_map(|instruction| {
            Some(Statement { kind: self.instruction(instruction)?, lines: Lines::of(instruction.line) })
        });
        let statements = statements.collect();
        let mut edges: Vec<Edge> = block.terminator.edges().iter().map(|edge| self.edge(edge)).collect();
        let exit = match &block.terminator {
            Terminator::Jump(_) => Exit::Jump,
            Terminator::Branch(condition, _) => Exit::Branch(self.value(*condition)),
            Terminator::Return(values) => Exit::Return(values.iter().map(|&value| self.value(value)).collect()),
            Terminator::Table(index, _) => {
                let default = edges.pop().expect("a table has an edge");
                let cases = (0..).zip(edges).collect();
                let exit;
                (exit, edges) = super::simplify::switch(self.value(*index), cases, default);
                exit
            }
        };
        FlowBlock { statements, exit, edges, lines: Lines::of(block.line) }
    }

    fn edge(&self, edge: &graph::Edge) -> Edge {
        let pairs = self.graph.blocks[edge.target].parameters.iter().zip(&edge.arguments);
        let assigns = pairs.filter_map(|(&to, &from)| Some((self.code.as_variable(self.value(to))?, self.value(from))));
        Edge { target: edge.target, assigns: assigns.collect() }
    }

    fn instruction(&mut self, instruction: &Instruction) -> Option<StatementKind> {
        let mut operands: Vec<Expr> = instruction.operands.iter().map(|&value| self.value(value)).collect();
        let effect = match &instruction.operation {
            Operation::Pure(op) => return self.pure(*op, instruction, &operands),
            Operation::Effect(effect) => effect.clone(),
        };
        let results = match effect {
            Effect::Load(access) => {
                let load = Kind::Load(access);
                if access.space == Space::Parameter && access.lanes == 1 {
                    self.values[instruction.results[0]] = Some(self.code.make(load, access.ty, &operands));
                    return None;
                }
                let variable = self.define_lanes(access, &instruction.results);
                if access.is_plain() {
                    let value = self.code.make(load, access.ty, &operands);
                    self.code.tree.expressions.add_lines(value, &Lines::of(instruction.line));
                    return Some(StatementKind::Assign(vec![(variable, value)]));
                }
                vec![variable]
            }
            Effect::Store(access) | Effect::Atomic(_, access) if access.lanes > 1 => {
                let lanes = 1..=usize::from(access.lanes);
                let vector = self.code.make(Kind::Vector, access.ty, &operands[lanes.clone()]);
                operands.splice(lanes, [vector]);
                let has_result = !instruction.results.is_empty();
                has_result.then(|| self.define_lanes(access, &instruction.results)).into_iter().collect()
            }
            _ => instruction.results.iter().map(|&result| self.define_variable(result)).collect(),
        };
        Some(StatementKind::Effect { effect, operands, results })
    }

    fn pure(&mut self, op: Op, instruction: &Instruction, operands: &[Expr]) -> Option<StatementKind> {
        let result = instruction.results[0];
        let value = self.code.op(op, self.graph.values[result], operands);
        self.code.tree.expressions.add_lines(value, &Lines::of(instruction.line));
        let summary = self.code.summary(value);
        // A value that only goes to a join is assigned there.
        let is_named = self.names[result].is_some() && self.uses[result] > 0 && self.code.as_bits(value).is_none();
        if is_named || summary.depth >= MAX_DEPTH || summary.is_too_shared(self.uses[result]) {
            return Some(StatementKind::Assign(vec![(self.define_variable(result), value)]));
        }
        self.values[result] = Some(value);
        None
    }
}
