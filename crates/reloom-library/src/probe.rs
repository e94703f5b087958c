//! Takes the catalogue's entries from probes: kernels whose source is known to be one call.

use std::collections::BTreeSet;

use reloom_ir::graph::{Instruction, Module, Operation, Value};
use reloom_ir::{Effect, FunctionId, LibraryFunction, Op, Space, Type};

use crate::analysis::{Analysis, Root};
use crate::call::{Call, Operand};
use crate::catalogue::{self, Catalogue, Key};
use crate::context::Context;
use crate::edit::unfold_special_cases;
use crate::samples::{Sample, points};
use crate::symbolic::{Binding, Symbolic};
use crate::term::{Kind, Term, Terms};

/// In units in the last place. The library's own documented errors are smaller.
const TOLERANCE: u64 = 10;

/// Why a probe gives no entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unusable {
    /// It was refused, or does not load its arguments and store one result.
    Misshapen,
    /// The result could not be followed back to the arguments alone.
    Opaque,
    /// It is not the function that a default build has, as when it flushes subnormals.
    Inaccurate,
}

/// The entries for a kernel that stores `call` to global memory. Each argument is the parameter with its index, or is
/// loaded through that parameter, or is that divided by an `int`.
///
/// Besides the body as it stands, they are what it simplifies to where an argument has a clear sign, or is normal too.
/// A power with a constant exponent also gives each without that exponent.
/// A body that is not `known` is compared with libm.
pub fn entries(
    module: &Module,
    kernel: FunctionId,
    call: &Call,
    known: &Catalogue,
) -> Result<Vec<(Key, Call)>, Unusable> {
    let graph =
        unfold_special_cases(&Analysis::new(module.functions[kernel].body.defined().ok_or(Unusable::Misshapen)?));
    let function = Analysis::new(&graph);
    let needed: BTreeSet<_> = module.reachable(kernel).into_iter().collect();
    let (context, mut terms) = (Context::new(module, &needed), Terms::default());
    let mut stores =
        function.graph.blocks.iter().flat_map(|(block, data)| data.instructions.iter().map(move |it| (block, it)));
    let is_output =
        |operation: &Operation| matches!(operation, Operation::Effect(Effect::Store(it)) if it.space == Space::Global);
    let (block, store) = stores.find(|(_, it)| is_output(&it.operation)).ok_or(Unusable::Misshapen)?;
    if stores.any(|(_, it)| is_output(&it.operation)) {
        return Err(Unusable::Misshapen);
    }
    let mut entries = Vec::new();
    for variant in variants(call) {
        terms.assume([0, 1].map(|index| variant.operands.contains(&Operand::Normal(index))));
        let mut bindings = Vec::new();
        for index in call.operands.iter().filter_map(|it| it.argument()) {
            let mut term = terms.leaf(Kind::Argument(index), call.argument_type(index));
            if !variant.operands.contains(&Operand::Argument(index))
                && call.operands.contains(&Operand::Argument(index))
            {
                term = terms.magnitude(term);
            }
            bindings.extend(argument(&function, index as u32).map(|value| Binding { value, term }));
        }
        let mut symbolic = Symbolic::new(&mut terms, &context, &function, &bindings);
        let lanes: Option<Vec<Term>> = store.operands[1..].iter().map(|&it| symbolic.term_in(it, block)).collect();
        let result = match &lanes.filter(|_| !symbolic.trace.has_forgotten).ok_or(Unusable::Opaque)?[..] {
            &[whole] => whole,
            words @ [_, _] => terms.op(Op::Pack, Type::I64, Type::I32, words),
            _ => return Err(Unusable::Misshapen),
        };
        if !terms.is_closed(result) {
            return Err(Unusable::Opaque);
        }
        let arity = call.operands.iter().filter_map(|it| it.argument()).count();
        let agrees = |point| {
            Sample::of_types([0, 1].map(|it| call.argument_type(it)), point).agrees(&terms, result, &variant, TOLERANCE)
        };
        let key = catalogue::key(&terms[result].digest);
        if entries.is_empty() && known.get(key) != Some(call) && !points(arity).into_iter().all(agrees) {
            return Err(Unusable::Inaccurate);
        }
        entries.push((key, variant.clone()));
        if let (LibraryFunction::Pow, &[_, Operand::Constant(exponent)]) = (call.function, &call.operands[..])
            && let Some(general) = terms.without_exponent(result, call.ty, exponent)
        {
            entries.push((catalogue::key(&terms[general].digest), variant.with_exponent(Operand::Literal)));
        }
    }
    Ok(entries)
}

/// The call itself comes first.
fn variants(call: &Call) -> Vec<Call> {
    let mut calls = vec![call.clone()];
    for (at, &operand) in call.operands.iter().enumerate() {
        let Operand::Argument(index) = operand else { continue };
        for mut variant in calls.clone() {
            for narrower in [Operand::Magnitude(index), Operand::Normal(index)] {
                variant.operands[at] = narrower;
                calls.push(variant.clone());
            }
        }
    }
    calls
}

/// Each value that is the argument with this index.
fn argument(function: &Analysis, index: u32) -> impl Iterator<Item = Value> {
    let is_loaded = move |operation: &Operation, operands: &[Value]| {
        matches!(operation, Operation::Effect(Effect::Load(_)))
            && function.pointers.root(operands[0]) == Some(Root::Parameter(index))
    };
    let is_pointer = function.graph.instructions().any(|it| is_loaded(&it.operation, &it.operands));
    let instructions = function.graph.instructions().filter(move |it| {
        is_loaded(&it.operation, &it.operands) || (!is_pointer && it.operation == Operation::Pure(Op::Parameter(index)))
    });
    instructions.map(|it| quotient(function, it.results[0]).unwrap_or(it.results[0]))
}

/// The value divided by an `int`, if the kernel does that.
fn quotient(function: &Analysis, dividend: Value) -> Option<Value> {
    let is_quotient = |it: &&Instruction| {
        matches!(it.operation, Operation::Pure(Op::FDiv(_)))
            && function.unsigned(it.operands[0]) == dividend
            && matches!(function.pure(function.unsigned(it.operands[1])), Some((Op::IntToFloat(..), _)))
    };
    function.graph.instructions().find(is_quotient).map(|it| it.results[0])
}
