//! Finds, around each tell-tale constant, the arguments and the result of the function that it belongs to.

use reloom_ir::tree::{Expr, Statement, StatementKind};
use reloom_ir::{Effect, LibraryFunction, Op, Type, eval};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::catalogue::{self, FIRST_TRIAL};
use super::context::Contexts;
use super::machine::{self, Machine, Regions};
use crate::code::{Code, expressions_in};
use crate::expr_map::{ExprMap, ExprSet};

/// No body has more nodes than this after its tell-tale constant.
const LARGEST_BODY: usize = 480;
const MOST_ARGUMENTS_TRIED: usize = 14;
const FEWEST_TRIALS: usize = 24;
/// In units in the last place. The library's own documented errors are smaller.
const TOLERANCE: u64 = 10;

/// What a node computes.
#[derive(Clone)]
pub(super) struct Call {
    pub function: LibraryFunction,
    pub arguments: SmallVec<[Expr; 2]>,
    pub negates_argument: bool,
    pub negates_result: bool,
    /// The node is an `Fma` whose product is the function.
    pub is_fused: bool,
    /// How many trials it did not have to pass, since they cannot occur or its value is not needed there.
    excused: usize,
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
        let search = Search { code, regions, dependences, contexts: Contexts::new(code, statements) };
        for (at, &(anchor, functions)) in anchors.iter().enumerate() {
            let sibling = anchors[..at].iter().rev().find(|it| it.1 == functions).map(|it| it.0);
            search.around(anchor, sibling, functions, &mut calls);
        }
    }
    calls
}

/// What each node is computed from, through variables and the conditions under which they are assigned.
#[derive(Default)]
struct Dependences {
    sources: Edges,
    users: Edges,
}

type Edges = ExprMap<SmallVec<[Expr; 4]>>;

impl Dependences {
    fn new(code: &mut Code, statements: &[Statement]) -> Self {
        let mut this = Self::default();
        for node in code.reachable(expressions_in(statements)) {
            code[node].operands.iter().filter(|&&it| code.as_bits(it).is_none()).for_each(|&it| this.link(it, node));
        }
        this.link_variables(code, statements, &[]);
        this
    }

    fn link(&mut self, source: Expr, user: Expr) {
        self.sources.get_or_insert(user, SmallVec::new()).push(source);
        self.users.get_or_insert(source, SmallVec::new()).push(user);
    }

    fn link_variables(&mut self, code: &mut Code, statements: &[Statement], conditions: &[Expr]) {
        for statement in statements {
            match &statement.kind {
                StatementKind::Assign(pairs) => {
                    for &(variable, value) in pairs.iter().filter(|it| !code.summary(it.1).has_load).collect::<Vec<_>>()
                    {
                        let read = code.read(variable);
                        conditions.iter().rev().take(6).chain([&value]).for_each(|&source| self.link(source, read));
                    }
                }
                StatementKind::Effect { effect: Effect::Call(_), operands, results } => {
                    for result in results.iter().map(|&it| code.read(it)) {
                        operands.iter().for_each(|&operand| self.link(operand, result));
                    }
                }
                _ => {
                    let own = [conditions, &statement.expressions()].concat();
                    statement.bodies().into_iter().for_each(|body| self.link_variables(code, body, &own));
                }
            }
        }
    }
}

/// The nodes reached from `start`, nearest first.
fn spread(edges: &Edges, start: &[Expr], most: usize, mut passes: impl FnMut(Expr) -> bool) -> Vec<Expr> {
    let (mut seen, mut found): (ExprSet, Vec<Expr>) = (start.iter().map(|&it| (it, ())).collect(), start.to_vec());
    for at in 0..most {
        let Some(&node) = found.get(at) else { break };
        if passes(node) {
            found.extend(edges.get(node).into_iter().flatten().filter(|&&it| seen.add(it)));
        }
    }
    found.truncate(most);
    found
}

struct Search<'a, 'm> {
    code: &'a Code<'m>,
    regions: Regions<'a>,
    dependences: Dependences,
    contexts: Contexts,
}

impl Search<'_, '_> {
    /// `sibling` is the last constant of the same kind, which may be this body's for its other argument.
    fn around(
        &self,
        anchor: Expr,
        sibling: Option<Expr>,
        functions: &[LibraryFunction],
        calls: &mut FxHashMap<Expr, Call>,
    ) {
        let code = self.code;
        let types = code[anchor].operands.iter().map(|&it| code.ty(it));
        let ty = types.into_iter().find(|it| it.is_float()).unwrap_or(Type::F64);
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
                .flat_map(|&it| self.dependences.sources.get(it))
                .flatten()
                .copied()
                .filter(|it| !inside.contains(it))
                .collect();
            seconds.extend(upstream(&joining, 24).into_iter().filter(is_candidate).take(MOST_ARGUMENTS_TRIED / 2));
            seconds.extend(upstream(sibling.as_slice(), 24).into_iter().filter(is_candidate).take(3));
            seconds.extend(firsts.iter().take(MOST_ARGUMENTS_TRIED));
            let scales = body
                .iter()
                .filter(|&&it| matches!(code.op_of(it), Some(Op::FMul(mode)) if !mode.contract))
                .flat_map(|&it| &code[it].operands);
            let constants = scales.chain(self.dependences.sources.get(anchor).into_iter().flatten());
            seconds
                .extend(constants.filter(|&&it| code.as_bits(it).is_some() && code.ty(it).bits() == ty.bits()).take(4));
        }
        for arity in [1, 2] {
            let functions: Vec<LibraryFunction> = functions.iter().copied().filter(|it| it.arity() == arity).collect();
            let with_second = |&first: &Expr| {
                seconds
                    .iter()
                    .filter(move |&&it| it != first)
                    .flat_map(move |&second| [vec![first, second], vec![second, first]])
            };
            let choices: Vec<Vec<Expr>> = if arity == 1 {
                firsts.iter().map(|&it| vec![it]).collect()
            } else {
                firsts.iter().flat_map(with_second).collect()
            };
            let excused = |found: &[(Expr, Call)]| found.iter().map(|it| it.1.excused).min().unwrap_or(usize::MAX);
            let mut best = Vec::new();
            for arguments in choices.iter().filter(|it| !functions.is_empty() && code.as_bits(it[0]).is_none()) {
                let found = self.results(anchor, ty, &functions, arguments);
                if excused(&found) < excused(&best) {
                    best = found;
                }
                if excused(&best) == 0 {
                    break;
                }
            }
            calls.extend(best);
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
            let is_small = || self.code.summary(it).depth < 8 && self.code.reachable([it]).len() < 8;
            self.code.as_variable(it).is_some() || is_small() || machine.scalar(it).is_some()
        };
        let mut body = spread(&self.dependences.users, &[anchor], LARGEST_BODY, is_followed);
        body.retain(|&it| self.code.ty(it).bits() == ty.bits() && self.code.lanes(it) == 1);
        let mut guesses: Vec<(Call, u64)> = Vec::new();
        for (is_fused, negates_argument, negates_result) in (0..8).map(|it| (it & 4 != 0, it & 2 != 0, it & 1 != 0)) {
            for &function in functions.iter().filter(|_| !body.is_empty()) {
                let arguments = arguments.into();
                let call = Call { function, arguments, negates_argument, negates_result, is_fused, excused: 0 };
                let value = expected(&call, ty, bits);
                guesses.push((call, value));
            }
        }
        let mut found: Vec<(Expr, Call)> = Vec::new();
        for node in body {
            let values = [false, true].map(|is_fused| self.value(&mut machine, node, is_fused));
            found.extend(guesses.iter().filter(|_| values != [None; 2]).find_map(|(call, wanted)| {
                values[usize::from(call.is_fused)].filter(|&value| agrees(ty, value, *wanted))?;
                Some((node, Call { excused: self.run_trials(node, call, ty)?, ..call.clone() }))
            }));
        }
        // What is computed from the function may agree with it on every trial and still differ elsewhere. But a node
        // that also reaches the constant another way is still the library's, choosing among its own results.
        let builds_on = |later: &(Expr, Call), earlier: &(Expr, Call)| {
            let downstream = |from: Expr, avoided: Option<Expr>| {
                spread(&self.dependences.users, &[from], LARGEST_BODY, |it| {
                    Some(it) != avoided && !arguments.contains(&it)
                })
            };
            earlier.0 != later.0
                && earlier.1.excused <= later.1.excused
                && earlier.1.function == later.1.function
                && downstream(earlier.0, None).contains(&later.0)
                && !downstream(anchor, Some(earlier.0)).contains(&later.0)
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

    /// Gives the number of trials that were excused, if none failed.
    fn run_trials(&self, node: Expr, call: &Call, ty: Type) -> Option<usize> {
        // Only the last argument may be a constant.
        let varying = call.arguments.iter().filter(|&&it| self.code.as_bits(it).is_none());
        let floors: Vec<Option<f64>> = varying.map(|&it| super::context::floor_of(self.code, it, 8)).collect();
        let can_occur = |trial: &[f64; 2]| {
            floors.iter().zip(trial).all(|(floor, value)| {
                floor.is_none_or(|floor| value.is_sign_positive() && value.total_cmp(&floor).is_ge())
            })
        };
        let trials = catalogue::trials(floors.len());
        let (mut passed, total) = (0, trials.len());
        let agrees_throughout = trials.iter().copied().filter(can_occur).all(|trial| {
            let bits = self.bits(&call.arguments, trial);
            let mut machine = self.machine(&call.arguments, bits);
            let value = self.value(&mut machine, node, call.is_fused);
            let is_right = value.is_some_and(|value| agrees(ty, value, expected(call, ty, bits)));
            passed += usize::from(is_right);
            is_right
                || self.contexts.of(node).any(|(condition, holds)| machine.scalar(condition) == Some((!holds).into()))
        });
        (agrees_throughout && passed >= FEWEST_TRIALS).then_some(total - passed)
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
