//! Finds, around each tell-tale constant, the arguments and the result of the body that it belongs to.

mod cuts;
mod explore;
mod resemblance;

use explore::{Exploration, Users};
use reloom_ir::graph::Value;
use reloom_ir::{LibraryFunction, Op, Type, eval};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{Analysis, Floor};
use crate::call::{Call, Operand};
use crate::catalogue::{Catalogue, key};
use crate::context::Context;
use crate::finding::{Argument, Finding, Substitute};
use crate::samples::Sample;
use crate::telltales::{Anchor, WRAPPERS};
use crate::term::{Term, Terms};

/// Even `expf` has this many, and a guess that reaches fewer is not tried in its other orientations.
const FEWEST_SITES: usize = 6;
/// How many values that a body is combined with are tried as its other argument.
const MOST_STRANGERS: usize = 4;

/// Some values that an anchor follows from, and what else does.
struct Guess {
    arguments: Vec<Argument>,
    exploration: Exploration,
}

struct Search<'a> {
    context: &'a Context<'a>,
    function: &'a Analysis<'a>,
    catalogue: &'a Catalogue,
    users: Users,
    terms: Terms,
    findings: Vec<Finding>,
    /// The index of the finding at each value.
    found: FxHashMap<Value, usize>,
    /// The values inside the bodies that have been recognised.
    covered: FxHashSet<Value>,
}

pub fn find(context: &Context, function: &Analysis, catalogue: &Catalogue, anchors: &[Anchor]) -> Vec<Finding> {
    let (users, (terms, findings, found, covered)) = (explore::users(function.graph), Default::default());
    let mut search = Search { context, function, catalogue, users, terms, findings, found, covered };
    // The constant of `fmod` is in logarithms too, and costs more to rule out.
    let mut anchors = anchors.to_vec();
    anchors.sort_by_key(|it| (is_binary(it), function.place(it.value)));
    let unexplained: Vec<_> = anchors.into_iter().filter_map(|it| Some((it, search.recognise(it)?))).collect();
    for (anchor, guesses) in unexplained {
        if !search.covered.contains(&anchor.value) {
            search.outline(anchor, &guesses);
        }
    }
    search.findings
}

fn is_binary(anchor: &Anchor) -> bool {
    anchor.suspects.functions.iter().any(|it| it.arity() == 2)
}

impl Search<'_> {
    /// If nothing around the anchor is in the catalogue, gives all that was tried.
    fn recognise(&mut self, anchor: Anchor) -> Option<Vec<Guess>> {
        let may_be_wrapped = anchor.suspects.functions.iter().any(|it| WRAPPERS.contains(it));
        if self.covered.contains(&anchor.value) && !may_be_wrapped {
            return None;
        }
        let (function, ty) = (self.function, anchor.suspects.ty);
        let (sources, mut guesses) = (function.sources(anchor.value)?, Vec::new());
        let mut starts: Vec<Vec<Value>> =
            cuts::singles(function, sources.clone(), ty).into_iter().map(|it| vec![it]).collect();
        if is_binary(&anchor) && sources.iter().all(|&it| function.is_fixed(it)) {
            starts.push(Vec::new());
        }
        // The search goes on past a magnitude, since `cosh(x)` holds `exp(|x|)` and `fmod(x, y)` holds `fmod(|x|, y)`.
        let is_magnitude = |value: Value| matches!(function.pure(value), Some((Op::FAbs, _)));
        for start in starts {
            let first = guesses.len();
            let mut is_found = self.try_arguments(anchor, &start, &mut guesses);
            // The other argument may join after the constant, and powers of one base share their first half.
            let strangers =
                guesses.get(first).filter(|_| is_binary(&anchor)).map(|it| it.exploration.strangers.clone());
            for others in self.other_arguments(strangers.unwrap_or_default(), anchor) {
                for other in others.into_iter().filter(|it| !start.contains(it)) {
                    let is_pair = self.try_arguments(anchor, &[&start[..], &[other]].concat(), &mut guesses);
                    is_found |= is_pair;
                    if is_pair && !is_magnitude(other) {
                        break;
                    }
                }
            }
            if is_found && !may_be_wrapped && !start.iter().any(|&it| is_magnitude(it)) {
                return None;
            }
        }
        if self.covered.contains(&anchor.value) {
            return None;
        }
        let pairs = if is_binary(&anchor) { cuts::pairs(function, sources, ty) } else { Vec::new() };
        let Some(pair) = pairs.into_iter().find(|pair| self.try_arguments(anchor, pair, &mut guesses)) else {
            return Some(guesses);
        };
        // `hypot(x, y)` starts by taking both magnitudes.
        let signed = pair.map(|it| match function.pure(it) {
            Some((Op::FAbs, &[operand])) => function.unsigned(operand),
            _ => it,
        });
        if signed != pair {
            self.try_arguments(anchor, &signed, &mut guesses);
        }
        None
    }

    /// For each stranger, the values that it may have been made from.
    fn other_arguments(&self, strangers: Vec<Value>, anchor: Anchor) -> Vec<Vec<Value>> {
        /// A value, its magnitude, and that scaled.
        const NEAREST: usize = 3;
        let mut seen = FxHashSet::default();
        let each = strangers.into_iter().map(|stranger| {
            let values = cuts::singles(self.function, vec![stranger], anchor.suspects.ty);
            values.into_iter().take(NEAREST).filter(|&it| seen.insert(it)).collect::<Vec<_>>()
        });
        each.filter(|it| !it.is_empty()).take(MOST_STRANGERS).collect()
    }

    /// Says whether these values, in some order and with some signs, are the arguments of a body in the catalogue.
    fn try_arguments(&mut self, anchor: Anchor, values: &[Value], guesses: &mut Vec<Guess>) -> bool {
        for arguments in orientations(values) {
            let exploration = self.explore(anchor, &arguments, false);
            let mut is_found = self.look_up(anchor, &arguments, &exploration);
            let is_promising = exploration.sites.len() >= FEWEST_SITES && !values.is_empty();
            if !is_found && is_promising && arguments.iter().any(|it| it.floor(self.function) > Floor::None) {
                let simplified = self.explore(anchor, &arguments, true);
                is_found = self.look_up(anchor, &arguments, &simplified);
            }
            guesses.push(Guess { arguments, exploration });
            if is_found || !is_promising {
                return is_found;
            }
        }
        false
    }

    fn look_up(&mut self, anchor: Anchor, arguments: &[Argument], exploration: &Exploration) -> bool {
        let mut is_found = false;
        let ty = anchor.suspects.ty;
        let may_be_power = anchor.suspects.functions.contains(&LibraryFunction::Pow)
            && matches!(arguments, [base] if self.function.graph.values[base.value].bits() == ty.bits());
        let mut at_two = Sample::new(ty, [2.0, 0.0]);
        for &(site, term) in exploration.sites.iter().chain(&exploration.completed) {
            let mut listed = self.listed(term, arguments);
            if listed.is_none() && may_be_power && self.terms.is_choice(term) {
                listed = self.listed_power(term, ty, arguments, &mut at_two);
            }
            let Some((call, is_negated)) = listed else { continue };
            is_found = true;
            let (arguments, loops) = (arguments.to_vec(), exploration.loops.clone());
            self.add(
                Finding { site, arguments, is_negated, substitute: Substitute::Library(call), loops },
                exploration,
            );
        }
        is_found
    }

    /// The call that the term is, and whether it is its negative.
    fn listed(&mut self, term: Term, arguments: &[Argument]) -> Option<(Call, bool)> {
        let negated = self.terms.negated(term);
        let applies = |operand: &Operand| match *operand {
            Operand::Normal(index) => arguments[index].floor(self.function) == Floor::Normal,
            _ => true,
        };
        [(term, false), (negated, true)].into_iter().find_map(|(term, is_negated)| {
            let call = self.catalogue.get(key(&self.terms[term].digest))?;
            call.operands.iter().all(applies).then(|| (call.clone(), is_negated))
        })
    }

    /// The same for a constant exponent that has no entry of its own. The value at 2 only says which constant to try.
    fn listed_power(
        &mut self,
        term: Term,
        ty: Type,
        arguments: &[Argument],
        at_two: &mut Sample,
    ) -> Option<(Call, bool)> {
        let estimate = eval::to_f64(ty, at_two.value(&self.terms, term)?).abs().log2();
        let exponent = self.terms.exponent_near(term, ty, estimate)?;
        let general = self.terms.without_exponent(term, ty, exponent)?;
        let (call, is_negated) = self.listed(general, arguments)?;
        Some((call.with_exponent(Operand::Constant(exponent)), is_negated))
    }

    fn add(&mut self, finding: Finding, exploration: &Exploration) {
        if let Some(&earlier) = self.found.get(&finding.site.value) {
            // Later arguments are further back, and `cosh(x)` reads better than `cosh(fabs(x))`.
            if matches!(finding.substitute, Substitute::Library(_)) {
                self.findings[earlier] = finding;
            }
            return;
        }
        self.found.insert(finding.site.value, self.findings.len());
        let mut pending = finding.site.sources(self.function).unwrap_or_default();
        while let Some(value) = pending.pop() {
            if exploration.computed.contains(&value) && self.covered.insert(value) {
                pending.extend(self.function.sources(value).unwrap_or_default());
            }
        }
        self.findings.push(finding);
    }
}

/// Each order and each choice of signs, the plain ones first.
fn orientations(values: &[Value]) -> Vec<Vec<Argument>> {
    let mut all = Vec::new();
    for signs in 0..1 << values.len() {
        let signed = values.iter().enumerate().map(|(at, &value)| Argument { value, is_negated: signs >> at & 1 == 1 });
        all.push(signed.clone().collect());
        if values.len() == 2 {
            all.push(signed.rev().collect());
        }
    }
    all
}
