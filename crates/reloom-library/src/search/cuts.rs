//! The values that may be a body's arguments: those through which everything flows that a later value depends on.

use std::collections::BTreeSet;

use reloom_ir::graph::{Operation, Value};
use reloom_ir::{Effect, Op, Type};

use crate::analysis::{Analysis, Place};

/// No body has more values than this between its arguments and its tell-tale constant.
const FARTHEST: usize = 96;
/// Nor more than this live at once.
const WIDEST: usize = 12;

/// Values that everything before some point flows through. Stepping back replaces the latest by its sources.
#[derive(Clone)]
struct Frontier<'a> {
    function: &'a Analysis<'a>,
    values: BTreeSet<(Place, Value)>,
}

impl<'a> Frontier<'a> {
    fn new(function: &'a Analysis<'a>, values: Vec<Value>) -> Self {
        let mut this = Self { function, values: BTreeSet::new() };
        this.add(values);
        this
    }

    fn add(&mut self, values: Vec<Value>) {
        let values = values.into_iter().filter(|&it| !self.function.is_fixed(it)).map(|it| self.function.unsigned(it));
        self.values.extend(values.map(|it| (self.function.place(it), it)));
    }

    fn pop(&mut self) -> Option<Value> {
        self.values.pop_last().map(|(_, value)| value)
    }

    /// Says whether it could.
    fn step_over(&mut self, value: Value) -> bool {
        let function = self.function;
        let is_computed = match function.instruction(value) {
            Some(it) => {
                matches!(it.operation, Operation::Pure(_) | Operation::Effect(Effect::Call(_)))
                    && !it.operands.is_empty()
            }
            None => !function.loops.is_header(function.place(value).block),
        };
        let Some(sources) = function.sources(value).filter(|_| is_computed) else { return false };
        self.add(sources);
        self.values.len() <= WIDEST
    }

    fn singles(mut self, ty: Type) -> Vec<Value> {
        let mut found = Vec::new();
        for _ in 0..FARTHEST {
            let Some(latest) = self.pop() else { break };
            let is_converted = found.last().is_some_and(|&it| converted(self.function, it) == Some(latest));
            if self.values.is_empty() && (is_converted || self.function.graph.values[latest].bits() == ty.bits()) {
                found.push(latest);
            }
            if !self.step_over(latest) {
                break;
            }
        }
        found
    }
}

/// The `int` or the `float` that a value is converted from.
fn converted(function: &Analysis, value: Value) -> Option<Value> {
    let (Op::IntToFloat(..) | Op::FloatToFloat(_), &[operand]) = function.pure(value)? else { return None };
    Some(function.unsigned(operand)).filter(|&it| function.graph.values[it].bits() == 32)
}

/// Each value as wide as `ty`, or converted to it, that all of `values` follow from, nearest first.
pub fn singles(function: &Analysis, values: Vec<Value>, ty: Type) -> Vec<Value> {
    Frontier::new(function, values).singles(ty)
}

/// Each two that they follow from, and not from one alone.
pub fn pairs(function: &Analysis, values: Vec<Value>, ty: Type) -> Vec<[Value; 2]> {
    /// A value, its magnitude, and that scaled.
    const PARTNERS: usize = 3;
    let (mut frontier, mut found) = (Frontier::new(function, values), Vec::new());
    for _ in 0..FARTHEST {
        let Some(latest) = frontier.pop() else { break };
        if function.graph.values[latest].bits() == ty.bits() {
            let partners = frontier.clone().singles(ty).into_iter().take(PARTNERS);
            found.extend(
                partners
                    .flat_map(|it| [latest].into_iter().chain(converted(function, latest)).map(move |own| [it, own])),
            );
        }
        if !frontier.step_over(latest) {
            break;
        }
    }
    found
}
