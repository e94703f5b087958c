//! Finds, around each tell-tale constant, the arguments and the result of the function that it belongs to.

use std::collections::VecDeque;

use reloom_ir::tree::{Expr, Statement, StatementKind};
use reloom_ir::{Effect, LibraryFunction, Op, Type, eval};
use rustc_hash::{FxHashMap, FxHashSet};

use super::catalogue::{self, FIRST_TRIAL};
use super::machine::{self, Machine, Regions};
use crate::code::{Code, expressions_in};

/// No body has more nodes than this after its tell-tale constant.
const LARGEST_BODY: usize = 320;
const MOST_ARGUMENTS_TRIED: usize = 14;
/// In units in the last place. The library's own documented errors are smaller.
const TOLERANCE: u64 = 10;

/// What a node computes.
#[derive(Clone)]
pub(super) struct Call {
    pub function: LibraryFunction,
    pub arguments: Vec<Expr>,
    pub negates_argument: bool,
    pub negates_result: bool,
    /// The node is an `Fma` whose product is the function.
    pub is_fused: bool,
}

pub(super) fn find(code: &mut Code, statements: &[Statement]) -> FxHashMap<Expr, Call> {
    let mut anchors: Vec<(Expr, &[LibraryFunction])> = Vec::new();
    for node in code.reachable(expressions_in(statements)) {
        let constants =
            code[node].operands.iter().filter_map(|&it| Some(catalogue::suspects(code.ty(it), code.as_bits(it)?)));
        anchors.extend(constants.filter(|it| !it.is_empty()).map(|functions| (node, functions)));
    }
    Statement::walk(statements, &mut |statement| {
        if let StatementKind::Effect { effect: Effect::Call(callee), results, .. } = &statement.kind
            && code.module.functions[*callee].interface.name == "__internal_accurate_pow"
        {
            anchors.extend(results.first().map(|&it| (code.read(it), &[LibraryFunction::Pow][..])));
        }
    });
    let mut calls = FxHashMap::default();
    if !anchors.is_empty() {
        let dependences = Dependences::new(code, statements);
        let mut regions = Regions::default();
        machine::regions(statements, &mut regions);
        let search = Search { code, regions, dependences };
        anchors.into_iter().for_each(|(anchor, functions)| search.around(anchor, functions, &mut calls));
    }
    calls
}

/// What each node is computed from, through variables and the conditions under which they are assigned.
#[derive(Default)]
struct Dependences {
    sources: FxHashMap<Expr, Vec<Expr>>,
    users: FxHashMap<Expr, Vec<Expr>>,
}

impl Dependences {
    fn new(code: &mut Code, statements: &[Statement]) -> Self {
        let mut this = Self::default();
        for node in code.reachable(expressions_in(statements)) {
            code[node].operands.iter().filter(|&&it| code.as_bits(it).is_none()).for_each(|&it| this.link(it, node));
        }
        this.link_variables(code, statements, None);
        this
    }

    fn link(&mut self, source: Expr, user: Expr) {
        self.sources.entry(user).or_default().push(source);
        self.users.entry(source).or_default().push(user);
    }

    fn link_variables(&mut self, code: &mut Code, statements: &[Statement], condition: Option<Expr>) {
        for statement in statements {
            match &statement.kind {
                StatementKind::Assign(pairs) => {
                    for &(variable, value) in pairs.iter().filter(|it| !code.summary(it.1).has_load).collect::<Vec<_>>()
                    {
                        let read = code.read(variable);
                        [Some(value), condition].into_iter().flatten().for_each(|source| self.link(source, read));
                    }
                }
                StatementKind::Effect { effect: Effect::Call(_), operands, results } => {
                    for result in results.iter().map(|&it| code.read(it)) {
                        operands.iter().for_each(|&operand| self.link(operand, result));
                    }
                }
                _ => {
                    let own = statement.expressions().first().copied();
                    statement.bodies().into_iter().for_each(|body| self.link_variables(code, body, own));
                }
            }
        }
    }
}

/// The nodes reached from `start`, nearest first.
fn spread(
    edges: &FxHashMap<Expr, Vec<Expr>>,
    start: &[Expr],
    most: usize,
    mut passes: impl FnMut(Expr) -> bool,
) -> Vec<Expr> {
    let (mut seen, mut pending): (FxHashSet<Expr>, VecDeque<Expr>) =
        (start.iter().copied().collect(), start.iter().copied().collect());
    let mut found = Vec::new();
    while let Some(node) = pending.pop_front().filter(|_| found.len() < most) {
        found.push(node);
        if passes(node) {
            pending.extend(edges.get(&node).into_iter().flatten().filter(|&&it| seen.insert(it)));
        }
    }
    found
}

struct Search<'a, 'm> {
    code: &'a Code<'m>,
    regions: Regions<'a>,
    dependences: Dependences,
}

impl Search<'_, '_> {
    fn around(&self, anchor: Expr, functions: &[LibraryFunction], calls: &mut FxHashMap<Expr, Call>) {
        let code = self.code;
        let Some(ty) = code[anchor].operands.iter().chain([&anchor]).map(|&it| code.ty(it)).find(|it| it.is_float())
        else {
            return;
        };
        let is_candidate =
            |it: &Expr| *it != anchor && code.ty(*it) == ty && code.lanes(*it) == 1 && code.as_bits(*it).is_none();
        let upstream =
            |from: &[Expr], most| spread(&self.dependences.sources, from, most, |it| !calls.contains_key(&it));
        let firsts: Vec<Expr> =
            upstream(&[anchor], 96).into_iter().filter(is_candidate).take(2 * MOST_ARGUMENTS_TRIED).collect();
        let mut seconds = Vec::new();
        if functions.iter().any(|it| it.arity() == 2) {
            // The second argument may join the computation after the constant does, and may itself be a constant.
            let body = spread(&self.dependences.users, &[anchor], 96, |_| true);
            let inside: FxHashSet<Expr> =
                spread(&self.dependences.users, &firsts, 4 * LARGEST_BODY, |_| true).into_iter().collect();
            let joining: Vec<Expr> = body
                .iter()
                .flat_map(|it| self.dependences.sources.get(it))
                .flatten()
                .copied()
                .filter(|it| !inside.contains(it))
                .collect();
            seconds.extend(upstream(&joining, 24).into_iter().filter(is_candidate).take(MOST_ARGUMENTS_TRIED / 2));
            seconds.extend(firsts.iter().take(MOST_ARGUMENTS_TRIED));
            let scales = body
                .iter()
                .filter(|&&it| matches!(code.op_of(it), Some(Op::FMul(mode)) if !mode.contract))
                .flat_map(|&it| &code[it].operands);
            let constants = scales.chain(self.dependences.sources.get(&anchor).into_iter().flatten());
            seconds.extend(constants.filter(|&&it| code.as_bits(it).is_some() && code.ty(it) == ty).take(4));
        }
        for arity in [1, 2] {
            let functions: Vec<LibraryFunction> = functions.iter().copied().filter(|it| it.arity() == arity).collect();
            let with_second =
                |&first: &Expr| seconds.iter().filter(move |&&it| it != first).map(move |&second| vec![first, second]);
            let choices: Vec<Vec<Expr>> = if arity == 1 {
                firsts.iter().map(|&it| vec![it]).collect()
            } else {
                firsts.iter().flat_map(with_second).collect()
            };
            let mut results = choices
                .iter()
                .filter(|_| !functions.is_empty())
                .map(|arguments| self.results(anchor, ty, &functions, arguments));
            calls.extend(results.find(|it| !it.is_empty()).unwrap_or_default());
        }
    }

    /// A constant argument keeps its value.
    fn bits(&self, arguments: &[Expr], trial: [f64; 2]) -> [u64; 3] {
        let bits = |at: usize| {
            arguments
                .get(at)
                .map_or(0, |&it| self.code.as_bits(it).unwrap_or(eval::from_f64(self.code.ty(it), trial[at])))
        };
        [bits(0), bits(1), 0]
    }

    fn machine(&self, arguments: &[Expr], bits: [u64; 3]) -> Machine<'_, '_> {
        Machine::new(self.code, &self.regions, arguments.iter().copied().zip(bits))
    }

    /// The first nodes after the anchor that are one of the functions of these arguments.
    fn results(&self, anchor: Expr, ty: Type, functions: &[LibraryFunction], arguments: &[Expr]) -> Vec<(Expr, Call)> {
        let bits = self.bits(arguments, FIRST_TRIAL);
        let mut machine = self.machine(arguments, bits);
        if machine.scalar(anchor).is_none() && arguments.len() == 1 {
            return Vec::new();
        }
        // The trial may take another branch than the one that a node is in, so a variable's value is not asked for early.
        let is_followed = |it: Expr| {
            self.code.as_variable(it).is_some() || self.code.reachable([it]).len() < 8 || machine.scalar(it).is_some()
        };
        let mut body = spread(&self.dependences.users, &[anchor], LARGEST_BODY, is_followed);
        body.retain(|&it| self.code.ty(it) == ty && self.code.lanes(it) == 1);
        let mut found: Vec<(Expr, Call)> = Vec::new();
        for node in body {
            for (is_fused, negates_argument, negates_result) in (0..8).map(|it| (it & 4 != 0, it & 2 != 0, it & 1 != 0))
            {
                let Some(value) = self.value(&mut machine, node, is_fused) else { continue };
                for &function in functions {
                    let call =
                        Call { function, arguments: arguments.to_vec(), negates_argument, negates_result, is_fused };
                    let is_new = !found.iter().any(|it| it.0 == node);
                    if is_new && agrees(ty, value, expected(&call, ty, bits)) && self.passes_trials(node, &call, ty) {
                        found.push((node, call));
                    }
                }
            }
        }
        // What is computed from the function may agree with it on every trial and still differ elsewhere.
        let builds_on = |later: &(Expr, Call), earlier: &(Expr, Call)| {
            let is_same_function = earlier.0 != later.0 && earlier.1.function == later.1.function;
            is_same_function
                && spread(&self.dependences.users, &[earlier.0], LARGEST_BODY, |it| !arguments.contains(&it))
                    .contains(&later.0)
        };
        found.iter().filter(|later| !found.iter().any(|earlier| builds_on(later, earlier))).cloned().collect()
    }

    fn value(&self, machine: &mut Machine, node: Expr, is_fused: bool) -> Option<u64> {
        if !is_fused {
            return machine.scalar(node);
        }
        let Op::Fma(mode) = self.code.op_of(node)? else { return None };
        let (ty, operands) = (self.code.ty(node), &self.code[node].operands);
        eval::eval(Op::FMul(mode), ty, ty, [machine.scalar(operands[0])?, machine.scalar(operands[1])?, 0])
    }

    fn passes_trials(&self, node: Expr, call: &Call, ty: Type) -> bool {
        let varying = call.arguments.iter().filter(|&&it| self.code.as_bits(it).is_none()).count();
        catalogue::trials(varying).into_iter().all(|trial| {
            let bits = self.bits(&call.arguments, trial);
            let value = self.value(&mut self.machine(&call.arguments, bits), node, call.is_fused);
            value.is_some_and(|value| agrees(ty, value, expected(call, ty, bits)))
        })
    }
}

fn expected(call: &Call, ty: Type, mut arguments: [u64; 3]) -> u64 {
    let sign_if = |negates: bool| u64::from(negates) << (ty.bits() - 1);
    arguments[0] ^= sign_if(call.negates_argument);
    eval::eval(Op::Library(call.function), ty, ty, arguments).unwrap_or_default() ^ sign_if(call.negates_result)
}

fn agrees(ty: Type, a: u64, b: u64) -> bool {
    let (x, y) = (eval::to_f64(ty, a), eval::to_f64(ty, b));
    if x.is_finite() && y.is_finite() {
        x == y || a.abs_diff(b) <= TOLERANCE
    } else {
        x == y || x.is_nan() && y.is_nan()
    }
}
