//! Proves that one function does what another does, on every sound launch. See `docs/prover.md`.
//!
//! One thread of each is run on symbols. The first leads, and records what it does to memory and to other threads. The
//! second follows, and each of its effects must match one of those. Loops run side by side, by induction.

mod code;
mod outcome;
mod pairing;
mod product;
mod solve;
mod subject;
mod term;

use reloom_ir::FunctionId;
use reloom_ir::graph::Graph;

use crate::code::{Code, Origins, Shape, Summary};
pub use crate::outcome::{Model, Obligation, Place, Unproved};
use crate::pairing::{Pairing, interfaces_agree};
use crate::subject::{FIRST, SECOND};
pub use crate::subject::{Options, Subject};
use crate::term::Contraction;

/// The budget of work for a pair of functions is this, and so much for each value of the two. A unit is about 0.4 µs.
const LEAST_WORK: u64 = 1_500_000;
const WORK_PER_VALUE: u64 = 300;
/// An impatient proof of a long function takes about as long as recovering it did.
const IMPATIENT_WORK_PER_VALUE: u64 = 12;

/// What a proof rests on, beyond what every proof does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Proof {
    /// A multiplication and an addition are fused in one function, and may not be in the other.
    pub contraction: bool,
}

/// Proves that the second function does what the first does, and that so do the functions which they call.
///
/// It recurses over expressions, so its thread needs a large stack. The outcome is the same on every run.
pub fn prove<'a>(first: Subject<'a>, second: Subject<'a>, options: Options) -> Result<Proof, Unproved> {
    let pairing = Pairing::new([first, second])?;
    let (mut pairs, mut proof) = (pairing.roots(), Proof::default());
    let mut next = 0;
    // A recursive call is taken to be proved, which is induction on the depth of calls.
    while let Some(&pair) = pairs.get(next) {
        next += 1;
        let findings = prove_pair(&pairing, pair, options)?;
        proof.contraction |= findings.contraction;
        for call in findings.calls {
            if !pairs.contains(&call) {
                pairs.push(call);
            }
        }
    }
    Ok(proof)
}

fn prove_pair(pairing: &Pairing, ids: [FunctionId; 2], options: Options) -> Result<product::Findings, Unproved> {
    let interfaces = [FIRST, SECOND].map(|side| pairing.interface(side, ids[side]));
    let unproved = |obligation| Unproved::new(obligation, FIRST, interfaces[FIRST].line);
    if !interfaces_agree(interfaces[FIRST], interfaces[SECOND]) {
        return Err(unproved(Obligation::Interface));
    }
    let is_external =
        |side: usize| matches!(pairing.subjects[side].module.functions[ids[side]].body, reloom_ir::Body::External);
    let graphs: [&Graph; 2] = match [FIRST, SECOND].map(|side| pairing.subjects[side].graph(ids[side])) {
        [Some(first), Some(second)] => [first, second],
        [None, None]
            if is_external(FIRST)
                && is_external(SECOND)
                && interfaces[FIRST].name == interfaces[SECOND].name
                && !interfaces[FIRST].is_kernel =>
        {
            return Ok(product::Findings::default());
        }
        _ => return Err(unproved(Obligation::Body)),
    };
    let [first, second] = [FIRST, SECOND].map(|side| {
        Shape::new(graphs[side])
            .map_err(|block| Unproved::new(Obligation::Reducible, side, graphs[side].blocks[block].line))
    });
    let shapes = [first?, second?];
    let origins = shapes.each_ref().map(Origins::new);
    let mut objects = pairing.objects(graphs);
    objects.add_parameters(interfaces[FIRST]);
    objects.add_locals(shapes.each_ref(), origins.each_ref());
    let [first, second] = shapes;
    let sides = [(FIRST, first), (SECOND, second)].map(|(side, shape)| {
        let claims = pairing.subjects[side].claims.filter(|_| side == SECOND).map(|it| &it[ids[side]]);
        let contraction = match (options.exact, claims) {
            (false, _) => Contraction::Free,
            (true, Some(_)) => Contraction::Possible,
            (true, None) => Contraction::Never,
        };
        let summaries = shape.loops.keys().map(|id| Summary::new(side, &shape, &origins[side], &objects, id)).collect();
        Code { interface: interfaces[side], shape, summaries, claims, contraction }
    });
    let values: usize = graphs.iter().map(|it| it.values.len()).sum();
    let each = if options.is_impatient { IMPATIENT_WORK_PER_VALUE } else { WORK_PER_VALUE };
    product::run(&sides, &objects, options, LEAST_WORK + each * values as u64)
}
