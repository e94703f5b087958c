//! Tries to prove two kernels the same.

use reloom_exec::check::Suspicion;
use reloom_ir::FunctionId;
use reloom_library::Rewritten;
use reloom_prove::{Model, Options, Subject, Unproved};

use super::verdict::{Agreement, Evidence};
use crate::{Form, Kernel};

pub(crate) struct Proved {
    pub agreement: Agreement,
    /// It holds only for launches in which no `int` index of the first kernel overflows.
    pub needs_small_indices: bool,
}

pub(crate) fn prove(kernels: [&Kernel; 2], is_exact: bool) -> Result<Proved, Unproved> {
    let named = kernels.map(|kernel| match is_exact {
        true => Rewritten::unchanged(kernel.module()),
        false => reloom_library::recognise(kernel.module(), &[kernel.id.into()]),
    });
    let bodies = named.each_ref().map(|it| move |id: FunctionId| it.graph(id));
    let [first, second] = [0, 1].map(|side| Subject {
        bodies: Some(&bodies[side]),
        ..Subject::new(named[side].declarations(), kernels[side].id)
    });
    let attempt = |small_indices: bool| {
        let proof =
            reloom_prove::prove(first, second, Options { exact: is_exact, small_indices, is_impatient: false })?;
        if is_exact {
            // That reads a plain product and sum as unfused. An assembler may fuse them, where the first kernel forbids it.
            reloom_prove::prove(first, second, Options { exact: false, small_indices, is_impatient: false })?;
        }
        let agreement = Agreement {
            evidence: Evidence::Proof,
            tolerance: 0.0,
            excused: 0,
            contraction: proof.contraction,
            library: named[0].count(&named[0].reachable(&[kernels[0].id.into()])).recognised > 0,
            launches: 0,
            coverage: [1.0; 2],
        };
        Ok(Proved { agreement, needs_small_indices: small_indices })
    };
    attempt(false).or_else(|unproved| if is_exact { Err(unproved) } else { attempt(true) })
}

/// Where the proof failed, for the executor to try.
pub(crate) fn suspicion(unproved: &Unproved) -> Suspicion {
    let Model { parameters, builtins, loaded } = unproved.model.clone().unwrap_or_default();
    Suspicion { parameters, builtins, loaded }
}

pub(super) fn reason(unproved: &Unproved) -> String {
    let place = match unproved.line {
        0 => String::new(),
        line => format!(", at line {line} of the {} kernel", ["first", "second"][unproved.side]),
    };
    format!("there is no proof: {}{place}", unproved.obligation)
}

/// Why agreement in tests is not enough, if the proof has met two formulas that can differ only seldom. Two makers'
/// compilers expand the same operation in ways that the prover does not know for one.
pub(super) fn open_formula(kernels: [&Kernel; 2], unproved: &Unproved) -> Option<String> {
    let [first, second] = kernels.map(|it| it.form() == Form::Amdgpu);
    let place = unproved.open_formula.filter(|_| first == second)?;
    Some(format!(
        "the kernels have different formulas for a value at line {} of the {} kernel; no test told them apart, and no proof shows them equal",
        place.line,
        ["first", "second"][place.side]
    ))
}
