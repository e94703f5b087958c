//! Computes one value of a function from chosen inputs, running whichever branches and loops define it.
//!
//! It gives up on anything that a library function's body would not do.

use reloom_ir::graph::{Graph, Operation, Terminator, Value};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Access, Effect, FunctionId, Op, Symbol, Type, eval};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::code::Code;
use crate::expr_map::ExprMap;

type Lanes = SmallVec<[u64; 4]>;

const FUEL: u32 = 400_000;
const DEEPEST_CALL: u32 = 4;

/// For each variable, the shortest run of statements that holds all of its assignments.
pub(super) type Regions<'a> = FxHashMap<Variable, &'a [Statement]>;

pub(super) fn regions<'a>(statements: &'a [Statement], found: &mut Regions<'a>) -> Vec<Variable> {
    let mut spans: FxHashMap<Variable, (usize, usize, u32)> = FxHashMap::default();
    for (at, statement) in statements.iter().enumerate() {
        let inner = statement.bodies().into_iter().flat_map(|body| regions(body, found)).map(|it| (it, 1));
        for (variable, weight) in
            inner.collect::<Vec<_>>().into_iter().chain(statement.targets().into_iter().map(|it| (it, 2)))
        {
            let span = spans.entry(variable).or_insert((at, at, 0));
            (span.1, span.2) = (at, span.2 + weight);
        }
    }
    found.extend(
        spans
            .iter()
            .filter(|it| it.1.2 > 1)
            .map(|(&variable, &(first, last, _))| (variable, &statements[first..=last])),
    );
    spans.into_keys().collect()
}

enum Flow {
    Next,
    Break,
    Continue,
}

pub(super) struct Machine<'a, 'm> {
    code: &'a Code<'m>,
    regions: &'a Regions<'a>,
    inputs: SmallVec<[(Expr, u64); 4]>,
    variables: FxHashMap<Variable, Lanes>,
    /// The scalars, with `None` for what cannot be computed.
    known: ExprMap<Option<u64>>,
    /// The variables whose regions have been started.
    started: Vec<Variable>,
    memory: FxHashMap<u64, u8>,
    fuel: u32,
}

impl<'a, 'm> Machine<'a, 'm> {
    pub fn new(code: &'a Code<'m>, regions: &'a Regions<'a>, given: impl IntoIterator<Item = (Expr, u64)>) -> Self {
        let mut inputs = SmallVec::new();
        for (expr, bits) in given {
            inputs.push((expr, bits));
            inputs.extend(code.operands_of(expr, Op::Bitcast).map(|[same]| (same, bits)));
        }
        let (variables, known, started, memory) = Default::default();
        Self { code, regions, inputs, variables, known, started, memory, fuel: FUEL }
    }

    /// The first lane of a vector.
    #[inline]
    pub fn scalar(&mut self, expr: Expr) -> Option<u64> {
        if let Some(bits) = self.code.as_bits(expr) {
            return Some(bits);
        }
        self.known.get(expr).copied().unwrap_or_else(|| self.first_scalar(expr))
    }

    fn first_scalar(&mut self, expr: Expr) -> Option<u64> {
        self.fuel = self.fuel.checked_sub(1)?;
        let value = self.inputs.iter().rfind(|it| it.0 == expr).map(|it| it.1).or_else(|| self.compute(expr));
        self.known.insert(expr, value);
        value
    }

    fn lanes(&mut self, expr: Expr) -> Option<Lanes> {
        if self.code.lanes(expr) == 1 { Some([self.scalar(expr)?][..].into()) } else { self.gather(expr) }
    }

    /// For the kinds of node that may be vectors.
    fn gather(&mut self, expr: Expr) -> Option<Lanes> {
        let node = &self.code[expr];
        match node.kind {
            Kind::Variable(variable) => self.variable(variable),
            Kind::Load(access) => self.scalar(node.operands[0]).and_then(|address| self.load(access, address)),
            _ => node.operands.iter().map(|&it| self.scalar(it)).collect(),
        }
    }

    fn compute(&mut self, expr: Expr) -> Option<u64> {
        let node = &self.code[expr];
        match node.kind {
            Kind::Variable(_) | Kind::Load(_) | Kind::Vector => Some(self.gather(expr)?[0]),
            Kind::Lane(lane) => Some(self.lanes(node.operands[0])?[usize::from(lane)]),
            Kind::Op(Op::Address(symbol)) => address_of(symbol, 0),
            // The other side may be what a register held from some other computation.
            Kind::Op(Op::Select) => {
                self.scalar(node.operands[0]).and_then(|it| self.scalar(node.operands[2 - it as usize]))
            }
            Kind::Op(op) => {
                let mut operands = [0; 3];
                for (slot, &operand) in operands.iter_mut().zip(&node.operands) {
                    *slot = self.scalar(operand)?;
                }
                eval::eval(op, node.ty, node.operands.first().map_or(node.ty, |&it| self.code.ty(it)), operands)
            }
            Kind::Element(_) | Kind::Member(_) => None,
        }
    }

    fn variable(&mut self, variable: Variable) -> Option<Lanes> {
        if !self.variables.contains_key(&variable) && !self.started.contains(&variable) {
            self.started.push(variable);
            let region = self.regions.get(&variable)?;
            let before = (region.len() > 1 || region[0].is_compound())
                .then(|| (self.variables.clone(), self.known.clone(), self.started.clone(), self.fuel));
            if !matches!(self.run(region), Some(Flow::Next)) {
                // It was the user's code, and what it touched may yet be computed on its own.
                (self.variables, self.known, self.started, self.fuel) = before?;
            }
        }
        self.variables.get(&variable).cloned()
    }

    fn set(&mut self, variable: Variable, value: Lanes) {
        if self.variables.insert(variable, value).is_some() {
            self.known.clear();
        }
    }

    fn run(&mut self, statements: &[Statement]) -> Option<Flow> {
        for statement in statements {
            self.fuel = self.fuel.checked_sub(1)?;
            match &statement.kind {
                // What a region assigns besides the value that is wanted may have other inputs.
                StatementKind::Assign(pairs) => {
                    let values: Vec<Option<Lanes>> = pairs.iter().map(|it| self.lanes(it.1)).collect();
                    for (pair, value) in pairs.iter().zip(values) {
                        match value {
                            Some(value) => self.set(pair.0, value),
                            None if self.variables.contains_key(&pair.0) => return None,
                            None => self.started.push(pair.0),
                        }
                    }
                }
                StatementKind::Effect { effect, operands, results } => {
                    let operands: Vec<Lanes> = operands.iter().map(|&it| self.lanes(it)).collect::<Option<_>>()?;
                    let values = self.effect(effect, &operands.concat(), 0)?;
                    results.iter().zip(values).for_each(|(&result, value)| self.set(result, [value][..].into()));
                    self.known.retain(|expr| !self.code.summary(expr).has_load);
                }
                StatementKind::If { condition, then, otherwise } => {
                    let arm = if self.scalar(*condition)? == 1 { then } else { otherwise };
                    if let flow @ (Flow::Break | Flow::Continue) = self.run(arm)? {
                        return Some(flow);
                    }
                }
                StatementKind::Loop(it) => {
                    while !matches!(self.run(&it.body)?, Flow::Break) {
                        self.fuel = self.fuel.checked_sub(1)?;
                    }
                }
                StatementKind::Break => return Some(Flow::Break),
                StatementKind::Continue => return Some(Flow::Continue),
                _ => return None,
            }
        }
        Some(Flow::Next)
    }

    fn effect(&mut self, effect: &Effect, operands: &[u64], depth: u32) -> Option<Lanes> {
        match effect {
            Effect::Load(access) if depth > 0 => self.load(*access, operands[0]),
            Effect::Store(access) if operands[0] >> LOCAL_SHIFT != 0 => {
                let bytes =
                    operands[1..].iter().flat_map(|it| it.to_le_bytes().into_iter().take(access.ty.bytes() as usize));
                self.memory.extend(bytes.enumerate().map(|(at, byte)| (operands[0].wrapping_add(at as u64), byte)));
                Some(Lanes::new())
            }
            Effect::Call(callee) => self.call(*callee, operands, depth + 1),
            _ => None,
        }
    }

    /// From what was stored, or from one of the library's own tables.
    fn load(&self, access: Access, address: u64) -> Option<Lanes> {
        let byte = |at: u64| {
            let table =
                || self.code.module.globals.values().nth(usize::try_from(at >> SYMBOL_SHIFT).ok()?.checked_sub(1)?);
            let from_table = || {
                table()
                    .filter(|it| it.name.starts_with("__cudart_"))
                    .map(|it| it.data.get(at as u32 as usize).copied().unwrap_or(0))
            };
            self.memory.get(&at).copied().or_else(from_table)
        };
        let size = u64::from(access.ty.bytes());
        let lane = |lane: u64| {
            (0..size).map(|at| Some(u64::from(byte(address.wrapping_add(lane * size + at))?) << (8 * at))).sum()
        };
        (0..access.lanes.into()).map(lane).collect()
    }

    fn call(&mut self, callee: FunctionId, arguments: &[u64], depth: u32) -> Option<Lanes> {
        let function = &self.code.module.functions[callee];
        let graph =
            function.body.defined().filter(|_| super::is_helper(&function.interface) && depth < DEEPEST_CALL)?;
        let mut values = vec![0; graph.values.len()];
        let read =
            |values: &[u64], from: &[Value]| from.iter().map(|it| values[it.as_u32() as usize]).collect::<Lanes>();
        let mut block = &graph.blocks[Graph::ENTRY];
        loop {
            self.fuel = self.fuel.checked_sub(block.instructions.len() as u32 + 1)?;
            for instruction in &block.instructions {
                let operands = read(&values, &instruction.operands);
                let ty = |of: &[Value]| of.first().map_or(Type::I64, |&it| graph.values[it]);
                let results = match &instruction.operation {
                    Operation::Pure(Op::Parameter(index)) => [arguments[*index as usize]][..].into(),
                    Operation::Pure(Op::Address(symbol)) => [address_of(*symbol, depth)?][..].into(),
                    Operation::Pure(op) => {
                        let operands = std::array::from_fn(|it| operands.get(it).copied().unwrap_or(0));
                        [eval::eval(*op, ty(&instruction.results), ty(&instruction.operands), operands)?][..].into()
                    }
                    Operation::Effect(effect) => self.effect(effect, &operands, depth)?,
                };
                instruction.results.iter().zip(results).for_each(|(to, value)| values[to.as_u32() as usize] = value);
            }
            let operands = read(&values, block.terminator.operands());
            let edge = match &block.terminator {
                Terminator::Jump(edge) => edge,
                Terminator::Branch(_, edges) => &edges[usize::from(operands[0] == 0)],
                Terminator::Table(..) => return None,
                Terminator::Return(_) => return Some(operands),
            };
            block = &graph.blocks[edge.target];
            block
                .parameters
                .iter()
                .zip(read(&values, &edge.arguments))
                .for_each(|(to, value)| values[to.as_u32() as usize] = value);
        }
    }
}

/// An address is a symbol's number above an offset, and above that, for local memory, the depth of the call.
const SYMBOL_SHIFT: u32 = 32;
const LOCAL_SHIFT: u32 = 60;

fn address_of(symbol: Symbol, depth: u32) -> Option<u64> {
    match symbol {
        Symbol::Global(id) => Some(u64::from(id.as_u32() + 1) << SYMBOL_SHIFT),
        Symbol::Local(id) => Some(u64::from(depth + 1) << LOCAL_SHIFT | u64::from(id.as_u32()) << SYMBOL_SHIFT),
        _ => None,
    }
}
