//! Runs a graph symbolically: given terms for a few values, finds the terms of the values that follow from them.
//!
//! It works backwards from what is asked, and gives `None` for a value that depends on anything else.

mod control;
mod memory;

use cranelift_entity::EntityRef;
use reloom_ir::graph::{Block, Instruction, Operation, Terminator, Value};
use reloom_ir::{Effect, FloatMode, FloatRelation, Op, Relation, Symbol, Type, eval};
use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, Root, Slot};
use crate::context::{Callee, Context};
use crate::term::{Kind, Term, Terms};

/// About four times the longest chain of dependences in any function.
const DEEPEST: u32 = 600;
/// About eight times the values and blocks of the largest function.
const MOST_STEPS: u32 = 8192;

/// A value that is taken as given.
#[derive(Clone, Copy)]
pub struct Binding {
    pub value: Value,
    pub term: Term,
}

pub struct Symbolic<'a> {
    pub terms: &'a mut Terms,
    /// What the values so far have gone through.
    pub trace: Trace,
    context: &'a Context<'a>,
    function: &'a Analysis<'a>,
    bindings: Vec<Binding>,
    /// For a callee.
    frame: Option<Frame>,
    values: FxHashMap<Value, Option<Term>>,
    loops: FxHashMap<Block, control::Loop>,
    memories: FxHashMap<(Root, Block), Term>,
    /// The memories that an earlier body has used for its scratch space.
    spent: Vec<Term>,
    calls: FxHashMap<(Block, usize), Option<Returned>>,
    depth: u32,
    steps: u32,
}

#[derive(Default)]
pub struct Trace {
    /// The headers of loops whose trip counts follow from the bindings.
    pub loops: Vec<Block>,
    /// Whether a store to local memory could not be followed, so that a term may say less than is known.
    pub has_forgotten: bool,
}

/// What a caller passes.
struct Frame {
    arguments: Vec<Option<Term>>,
    /// What the callee's pointer points into.
    memory: Option<Term>,
}

#[derive(Clone)]
struct Returned {
    results: Vec<Option<Term>>,
    memory: Option<Term>,
}

impl<'a> Symbolic<'a> {
    pub fn new(terms: &'a mut Terms, context: &'a Context, function: &'a Analysis, bindings: &[Binding]) -> Self {
        Self {
            terms,
            trace: Trace::default(),
            context,
            function,
            bindings: bindings.to_vec(),
            frame: None,
            values: bindings.iter().map(|it| (it.value, Some(it.term))).collect(),
            loops: FxHashMap::default(),
            memories: FxHashMap::default(),
            spent: Vec::new(),
            calls: FxHashMap::default(),
            depth: 0,
            steps: 0,
        }
    }

    /// The term of `value` where it is defined.
    pub fn term(&mut self, value: Value) -> Option<Term> {
        if let Some(&known) = self.values.get(&value) {
            return known;
        }
        let term = self.step(|this| this.define(value));
        self.values.insert(value, term);
        term
    }

    /// The term of `value` as a use in `block` sees it, which may be after a loop.
    pub fn term_in(&mut self, value: Value, block: Block) -> Option<Term> {
        let Some(term) = self.term(value) else {
            // ptxas mixes the condition that a body is under into the body's own.
            return self.function.outcome(value, block).map(|holds| self.terms.truth(holds));
        };
        self.after_loops(term, self.function.place(value).block, block)
    }

    /// The product in an `fma`, by itself.
    pub fn product(&mut self, fma: Value) -> Option<Term> {
        let Some((Op::Fma(mode), &[a, b, _])) = self.function.pure(fma) else { return None };
        let (ty, block) = (self.function.graph.values[fma], self.function.place(fma).block);
        let factors = [self.term_in(a, block)?, self.term_in(b, block)?];
        Some(self.terms.op(Op::FMul(mode), ty, ty, &factors))
    }

    /// The values that have been given terms, besides the bindings.
    pub fn computed(&self) -> impl Iterator<Item = Value> {
        let known = self.values.iter().filter(|(_, term)| term.is_some()).map(|(&value, _)| value);
        known.filter(|&value| self.bindings.iter().all(|it| it.value != value))
    }

    fn step<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == DEEPEST || self.steps == MOST_STEPS {
            return None;
        }
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn define(&mut self, value: Value) -> Option<Term> {
        let (graph, place) = (self.function.graph, self.function.place(value));
        // nvcc computes a cheap argument again rather than keep it in a register.
        if let Some(binding) = self.bindings.iter().find(|it| self.function.is_same(it.value, value)) {
            return Some(binding.term);
        }
        let at = match place.slot {
            Slot::Parameter(at) => return self.parameter(place.block, at),
            Slot::Instruction(at) => at,
        };
        let instruction = &graph.blocks[place.block].instructions[at];
        let lane = instruction.results.iter().position(|&it| it == value)?;
        match instruction.operation {
            Operation::Pure(op) => self.pure(op, graph.values[value], &instruction.operands, place.block),
            Operation::Effect(Effect::Load(access)) => self.load(access, lane, place.block, at),
            Operation::Effect(Effect::Call(_)) => self.call(place.block, at)?.results[lane],
            Operation::Effect(_) => None,
        }
    }

    fn pure(&mut self, op: Op, ty: Type, operands: &[Value], block: Block) -> Option<Term> {
        match op {
            Op::Parameter(index) => self.frame.as_ref()?.arguments[index as usize],
            Op::Address(Symbol::Local(id)) => {
                Some(self.terms.leaf(Kind::Frame { depth: self.frame.is_some().into(), local: id.index() as u32 }, ty))
            }
            Op::Address(Symbol::Global(id)) => self.table(id),
            Op::Address(_) | Op::Builtin(_) => None,
            Op::Select => {
                let condition = self.term_in(operands[0], block);
                let sides = [1, 2].map(|at| self.term_in(operands[at], block));
                self.choose(condition, sides, ty)
            }
            Op::Fma(mode) if let Some(product) = self.bound_product(operands[0], operands[1], mode) => {
                let addend = self.term_in(operands[2], block)?;
                Some(self.terms.op(Op::FAdd(mode), ty, ty, &[product, addend]))
            }
            Op::FCompare(test) if let Some(difference) = self.bound_difference(test, operands[0], operands[1]) => {
                let from = self.function.graph.values[operands[0]];
                let zero = self.terms.constant(from, 0);
                Some(self.terms.op(op, ty, from, &[difference, zero]))
            }
            _ => {
                let terms: Vec<Term> = operands.iter().map(|&it| self.term_in(it, block)).collect::<Option<_>>()?;
                let from = operands.first().map_or(ty, |&it| self.function.graph.values[it]);
                Some(self.terms.op(op, ty, from, &terms))
            }
        }
    }

    fn choose(&mut self, condition: Option<Term>, sides: [Option<Term>; 2], ty: Type) -> Option<Term> {
        if sides[0] == sides[1] {
            return sides[0];
        }
        let condition = condition?;
        let mut or_unknown = |side: Option<Term>| match side {
            None if self.terms.may_be_decided(condition) => Some(self.terms.unknown(ty)),
            _ => side,
        };
        let (then, otherwise) = (or_unknown(sides[0])?, or_unknown(sides[1])?);
        Some(self.terms.select(condition, then, otherwise))
    }

    /// The term of `a * b` if that is an argument, which a compiler has contracted into an addition of the body's.
    fn bound_product(&mut self, a: Value, b: Value, mode: FloatMode) -> Option<Term> {
        let function = self.function;
        let signed = |mut value: Value| {
            let mut is_negated = false;
            while let Some((op @ (Op::Bitcast | Op::FNeg), &[operand])) = function.pure(value) {
                (value, is_negated) = (operand, is_negated != (op == Op::FNeg));
            }
            (value, is_negated)
        };
        let is_same = |a: Value, b: Value| function.is_same(a, b);
        let ((a, negates_a), (b, negates_b)) = (signed(a), signed(b));
        for binding in &self.bindings {
            let Some((Op::FMul(own), &[c, d])) = function.pure(binding.value) else { continue };
            let ((c, negates_c), (d, negates_d)) = (signed(c), signed(d));
            let is_alike = (own.rounding, own.flush) == (mode.rounding, mode.flush);
            if is_alike && ((is_same(a, c) && is_same(b, d)) || (is_same(a, d) && is_same(b, c))) {
                let is_negated = negates_a ^ negates_b ^ negates_c ^ negates_d;
                return Some(if is_negated { self.terms.negated(binding.term) } else { binding.term });
            }
        }
        None
    }

    /// The term of `a - b` if that is an argument, whose test against zero ptxas has made a comparison of the two.
    ///
    /// With subnormals, a difference is zero only between equal numbers. Equal infinities are the one exception.
    fn bound_difference(&self, test: FloatRelation, a: Value, b: Value) -> Option<Term> {
        let function = self.function;
        let ty = function.graph.values[a];
        let number = |value: Value| match function.pure(function.bits_of(value))? {
            (Op::Constant(bits), _) => Some(eval::to_f64(ty, bits)).filter(|it| it.is_finite()),
            _ => None,
        };
        let ordered = if test.unordered { test.negated() } else { test };
        if !matches!(ordered.relation, Relation::Lt | Relation::Gt) && number(b).is_none() {
            return None;
        }
        let is_same = |a: Value, b: Value| function.is_same(function.bits_of(a), function.bits_of(b));
        let is_opposite = |a: Value, b: Value| number(a).is_some_and(|it| number(b) == Some(-it));
        let is_exact = |mode: FloatMode| FloatMode { contract: false, ..mode } == FloatMode::STRICT;
        let is_difference = |binding: &&Binding| match function.pure(binding.value) {
            _ if function.graph.values[binding.value] != ty => false,
            Some((Op::FSub(mode), &[c, d])) => is_exact(mode) && is_same(a, c) && is_same(b, d),
            Some((Op::FAdd(mode), &[c, d])) => is_exact(mode) && is_same(a, c) && is_opposite(b, d),
            _ => false,
        };
        self.bindings.iter().find(is_difference).map(|it| it.term)
    }

    fn call(&mut self, block: Block, at: usize) -> Option<Returned> {
        if let Some(known) = self.calls.get(&(block, at)) {
            return known.clone();
        }
        let instruction = &self.function.graph.blocks[block].instructions[at];
        let returned = self.context.callee(instruction).and_then(|callee| self.run(callee, instruction, block, at));
        self.calls.insert((block, at), returned.clone());
        returned
    }

    fn run(&mut self, callee: &Callee, call: &Instruction, block: Block, at: usize) -> Option<Returned> {
        let mut arguments = Vec::new();
        for &operand in &call.operands {
            // The callee's loops would capture the variables of the caller's.
            arguments.push(Some(self.term_in(operand, block).filter(|&it| self.terms[it].free == 0)?));
        }
        let memory = match callee.pointer {
            Some(index) => Some(self.local_memory(call.operands[index as usize], block, at)?),
            None => None,
        };
        if memory.is_some_and(|it| self.terms[it].free != 0) {
            return None;
        }
        let mut exits = callee.analysis.graph.blocks.iter().filter(|(_, it)| it.terminator.edges().is_empty());
        let (Some((exit, data)), None) = (exits.next(), exits.next()) else { return None };
        let Terminator::Return(values) = &data.terminator else { return None };
        let mut inner = Symbolic::new(self.terms, self.context, &callee.analysis, &[]);
        inner.frame = Some(Frame { arguments, memory });
        let results = values.iter().map(|&it| inner.term_in(it, exit)).collect();
        let memory = callee.pointer.map(|it| inner.memory(Root::Parameter(it), exit, data.instructions.len()));
        self.trace.has_forgotten |= inner.trace.has_forgotten;
        Some(Returned { results, memory })
    }
}
