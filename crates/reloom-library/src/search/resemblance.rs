//! Outlines a body that is not in the catalogue but gives about the values of a function.
//!
//! Samples choose only where the helper ends and what it is called. It computes what the body did.

use reloom_ir::LibraryFunction::{Cos, Cospi, Fmod, Pow, Sin, Sinpi};
use reloom_ir::graph::{self, Graph, Operation};
use reloom_ir::{LibraryFunction, Op, Type, eval};

use super::{Guess, Search};
use crate::analysis::Analysis;
use crate::call::{Call, Operand};
use crate::edit;
use crate::finding::{Finding, Helper, Site, Substitute};
use crate::samples::{ORDINARY, Sample, is_near, points};
use crate::symbolic::{Binding, Symbolic};
use crate::telltales::Anchor;
use crate::term::{Digest, Kind, Term};

/// The leading bits of a fraction that must be right.
const AGREEING_BITS: u32 = 10;
/// The first sites that resemble a function are compared at every kind of argument. Later ones are the user's code.
const MOST_RIVALS: usize = 24;

/// `fmod` takes an iteration for each bit of the quotient, and has no special case for a long one.
const LARGEST_QUOTIENT: f64 = 64.0;

struct Candidate<'g> {
    guess: &'g Guess,
    site: Site,
    is_negated: bool,
    /// With the negation.
    term: Term,
    call: Call,
}

fn tolerance(ty: Type) -> u64 {
    let digits = if ty == Type::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
    1 << (digits - AGREEING_BITS)
}

impl Search<'_> {
    pub(super) fn outline(&mut self, anchor: Anchor, guesses: &[Guess]) {
        let ty = anchor.suspects.ty;
        let mut candidates = self.candidates(anchor, guesses);
        // The body ends at the first site that has all of the special cases which any has.
        let mut scores = vec![0; candidates.len()];
        let arity = candidates.iter().map(|it| it.guess.arguments.len()).max().unwrap_or(0);
        for point in if candidates.len() > 1 { points(arity) } else { Vec::new() } {
            let [dividend, divisor] = point.map(f64::abs);
            if anchor.suspects.functions.contains(&Fmod)
                && dividend.is_finite()
                && divisor > 0.0
                && dividend > divisor * LARGEST_QUOTIENT
            {
                continue;
            }
            let mut sample = Sample::new(ty, point);
            for (score, it) in scores.iter_mut().zip(&candidates) {
                *score += usize::from(sample.agrees(&self.terms, it.term, &it.call, tolerance(ty)));
            }
        }
        let mut ranked: Vec<(usize, Candidate)> = scores.into_iter().zip(candidates.drain(..)).collect();
        ranked.sort_by_key(|&(score, _)| std::cmp::Reverse(score));
        let mut taken: Vec<LibraryFunction> = Vec::new();
        for (_, candidate) in ranked {
            // A sine and a cosine may share an anchor. Any other second function is a part of the first, or made of it.
            let function = candidate.call.function;
            let is_twin = |&it: &LibraryFunction| {
                matches!([it, function], [Sin, Cos] | [Cos, Sin] | [Sinpi, Cospi] | [Cospi, Sinpi])
            };
            if !taken.iter().all(is_twin) {
                continue;
            }
            taken.push(function);
            let Some(helper) = self.helper(&candidate) else { continue };
            let Candidate { guess: Guess { arguments, exploration }, site, is_negated, .. } = candidate;
            let (arguments, loops) = (arguments.clone(), exploration.loops.clone());
            self.add(
                Finding {
                    site,
                    arguments,
                    is_negated,
                    substitute: Substitute::Helper { helper, anchor: anchor.value },
                    loops,
                },
                exploration,
            );
        }
    }

    fn candidates<'g>(&mut self, anchor: Anchor, guesses: &'g [Guess]) -> Vec<Candidate<'g>> {
        let ty = anchor.suspects.ty;
        let mut samples = ORDINARY.map(|it| Sample::new(ty, it));
        let mut found = Vec::new();
        let values = &self.function.graph.values;
        let is_plain = |guess: &&Guess| {
            !guess.arguments.is_empty() && guess.arguments.iter().all(|it| values[it.value].bits() == ty.bits())
        };
        for guess in guesses.iter().filter(is_plain) {
            for &(site, term) in &guess.exploration.sites {
                // A NaN would resemble any function outside its domain.
                let first = samples[0].value(&self.terms, term).filter(|&it| !eval::to_f64(ty, it).is_nan());
                let Some(first) = first else { continue };
                for call in self.calls(anchor, guess.arguments.len(), term) {
                    let Some(expected) = call.value(samples[0].arguments) else { continue };
                    let sign = 1 << (ty.bits() - 1);
                    if found.len() == MOST_RIVALS || !is_near(ty, first & !sign, expected & !sign, tolerance(ty)) {
                        continue;
                    }
                    let is_negated = (first ^ expected) & sign != 0;
                    let term = if is_negated { self.terms.negated(term) } else { term };
                    if samples.iter_mut().all(|it| it.agrees(&self.terms, term, &call, tolerance(ty))) {
                        found.push(Candidate { guess, site, is_negated, term, call });
                    }
                }
            }
        }
        found
    }

    /// The calls that a term with this many arguments may be.
    fn calls(&self, anchor: Anchor, arity: usize, term: Term) -> Vec<Call> {
        let ty = anchor.suspects.ty;
        let at = |x: f64| Sample::new(ty, [x, 0.0]).value(&self.terms, term).map(|it| eval::to_f64(ty, it).abs());
        let mut calls = Vec::new();
        for &function in anchor.suspects.functions {
            let mut add = |operands: Vec<Operand>| calls.push(Call { function, ty, operands });
            let variable = Operand::Argument(0);
            if function.arity() == arity {
                add((0..arity).map(Operand::Argument).collect());
            } else if function == Pow {
                // x^0 and 1^x would be any constant, and x^1 any copy.
                let is_telling = |it: &f64| it.is_finite() && *it != 0.0 && *it != 1.0;
                if let Some(exponent) = at(2.0).map(f64::log2).filter(is_telling) {
                    add(vec![variable, Operand::Constant(exponent)]);
                }
                if let Some(base) = at(1.0).filter(is_telling) {
                    add(vec![Operand::Constant(base), variable]);
                }
            }
        }
        calls
    }

    /// The candidate as a function, if that can be made and has the same term.
    fn helper(&mut self, candidate: &Candidate) -> Option<Box<Helper>> {
        let Candidate { guess, site, is_negated, term, call } = candidate;
        let graph = edit::extract(self.function, &guess.arguments, *site, *is_negated, call.ty)?;
        let interface = edit::interface(format!("{}_variant", call.name()), call.ty, guess.arguments.len());
        graph::verify(self.context.module, &interface, &graph).ok()?;
        let identity = self.identity(&graph, *term, call.ty)?;
        Some(Box::new(Helper { interface, graph, identity }))
    }

    /// The digest of the result, and those of the operations that a compiler may contract.
    fn identity(&mut self, graph: &Graph, expected: Term, ty: Type) -> Option<Vec<Digest>> {
        let (function, mut bindings, mut contractible) = (Analysis::new(graph), Vec::new(), Vec::new());
        for instruction in graph.instructions() {
            match instruction.operation {
                Operation::Pure(Op::Parameter(index)) => {
                    let term = self.terms.leaf(Kind::Argument(index as usize), ty);
                    bindings.push(Binding { value: instruction.results[0], term });
                }
                Operation::Pure(Op::FAdd(mode) | Op::FSub(mode) | Op::FMul(mode)) if mode.contract => {
                    contractible.push(instruction.results[0]);
                }
                _ => {}
            }
        }
        self.terms.assume(Default::default());
        let mut symbolic = Symbolic::new(&mut self.terms, self.context, &function, &bindings);
        let (exit, data) = graph.blocks.iter().find(|(_, it)| it.terminator.edges().is_empty())?;
        if symbolic.term_in(data.terminator.operands()[0], exit)? != expected || symbolic.trace.has_forgotten {
            return None;
        }
        let terms: Vec<Term> = contractible.into_iter().map(|it| symbolic.term(it)).collect::<Option<_>>()?;
        let mut digests: Vec<Digest> = terms.into_iter().map(|it| self.terms[it].digest).collect();
        digests.sort_unstable();
        digests.dedup();
        digests.push(self.terms[expected].digest);
        Some(digests)
    }
}
