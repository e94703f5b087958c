//! Names the values that are worth a name: those used more than once, and the parts of an overlong expression.
//!
//! Each list of statements is handled before those inside it. A value that could fault is computed early only if it was
//! going to be computed anyway.

use reloom_analysis::{Code, ExprMap, Substitution, Versions, assign, branch, for_each_expression, has_jump};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Axis, Builtin, Op, Space, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::memory::arrays::is_fixed_element;

/// In names, numbers and operators.
const LONGEST_EXPRESSION: u32 = 44;
/// A choice whose arms repeat themselves by more than this becomes an `if`, which can have temporaries.
const MOST_REPEATED: u32 = 14;
/// What declaring a temporary costs. A shared value that is longer will get one.
const DECLARATION: u32 = 3;
/// How many values of each arm of a choice are compared, to find those that both compute.
const MOST_COMPARED: usize = 256;
const NESTED_CHOICES: u32 = 2;
/// An invariant of this size leaves its loop. Float arithmetic is real work, and so leaves sooner.
const HOISTED_SIZE: u32 = 16;
const HOISTED_FLOAT_SIZE: u32 = 5;
/// Costly work that two branches share is computed ahead of both only from this size.
const SPECULATED_SIZE: u32 = 12;
/// `threadIdx.x` becomes `tid` from this many uses.
const FEWEST_ID_USES: u32 = 4;
/// Neighbours read best as `a[i]` and `a[i + 1]`, unless one is used this often.
const FEWEST_OFFSET_USES: u32 = 5;

pub fn introduce(code: &mut Code, statements: &mut Vec<Statement>) {
    let mut planner = Planner::new(statements.len());
    for (position, statement) in statements.iter().enumerate() {
        planner.survey(code, statement, position);
    }
    planner.choose(code, statements);
    planner.apply(code, statements);
    for mut statement in std::mem::take(statements) {
        open_choices(code, &mut statement, statements);
        statements.push(statement);
    }
    statements.iter_mut().flat_map(Statement::bodies_mut).for_each(|body| introduce(code, body));
}

/// An expression during one stretch of statements over which its value does not change.
struct Value {
    expr: Expr,
    /// The first position at which it could be computed; `None` if it changes within the statement that uses it.
    since: Option<usize>,
    operands: SmallVec<[usize; 3]>,
    /// How many other values and statements name it.
    users: u32,
    /// How often it would be printed, and where.
    uses: Uses,
    /// How long it prints, if the shared values in it have names.
    size: u32,
    /// It is all that some statement computes, so a name would not shorten anything.
    is_whole_statement: bool,
    /// The first position at which a branch, or a choice that is certain, evaluates it either way.
    in_both_arms: Option<usize>,
    /// The first position at which evaluating it cannot fault.
    safe_from: usize,
    is_costly: bool,
    name: Option<Variable>,
}

#[derive(Clone, Copy, Default)]
struct Uses {
    count: u32,
    first: usize,
    /// The one body, of the statement at `first`, that holds all the uses.
    only_in: Option<usize>,
    /// The first position at which it is certain to be evaluated.
    certain: Option<usize>,
    in_loop: bool,
}

impl Uses {
    fn merge(&mut self, other: Uses) {
        *self = if self.count == 0 {
            other
        } else {
            Uses {
                count: self.count.saturating_add(other.count),
                first: self.first.min(other.first),
                only_in: self.only_in.filter(|_| (self.first, self.only_in) == (other.first, other.only_in)),
                certain: self.certain.into_iter().chain(other.certain).min(),
                in_loop: self.in_loop || other.in_loop,
            }
        };
    }
}

#[derive(Default)]
struct Planner {
    values: Vec<Value>,
    /// By the position from which the value holds, or else by the statement within which it changes.
    known: FxHashMap<(Expr, Result<usize, usize>), usize>,
    /// The values of the expressions met since anything was last written.
    current: ExprMap<usize>,
    versions: Versions,
    /// The position after the last label, where control may arrive from anywhere.
    barrier: usize,
    /// The value of each expression of each statement, in the order of a walk.
    roots: Vec<Vec<usize>>,
}

impl Planner {
    fn new(count: usize) -> Self {
        Self { roots: vec![Vec::new(); count], ..Self::default() }
    }

    fn survey(&mut self, code: &mut Code, statement: &Statement, position: usize) {
        let own = statement.expressions();
        let evaluated_first = match &statement.kind {
            StatementKind::Loop(it) => usize::from(it.start.is_some()),
            _ => own.len(),
        };
        let here = Uses { count: 1, first: position, ..Uses::default() };
        for (expr, count) in printed(code, statement).into_iter().take(evaluated_first) {
            self.root(code, expr, Uses { count, certain: Some(position), ..here });
        }

        self.versions.record(code, statement, position);
        if matches!(statement.kind, StatementKind::Label(_)) {
            self.barrier = position + 1;
        }
        self.current.clear();
        let in_loop = matches!(statement.kind, StatementKind::Loop(_));
        for &test in &own[evaluated_first..] {
            let is_first =
                matches!(&statement.kind, StatementKind::Loop(it) if it.condition == Some(test) && !it.tests_last);
            self.root(code, test, Uses { in_loop, certain: is_first.then_some(position), ..here });
        }
        for (number, body) in statement.bodies().into_iter().enumerate() {
            let uses = Uses { only_in: Some(number), in_loop, ..here };
            let mut roots = Vec::new();
            Statement::walk(body, &mut |it| roots.extend(printed(code, it)));
            roots.into_iter().for_each(|(expr, count)| self.root(code, expr, Uses { count, ..uses }));
        }
        if let StatementKind::If { then, otherwise, .. } = &statement.kind
            && !otherwise.is_empty()
        {
            let [first, second] = [then, otherwise].map(|arm| {
                let reached =
                    arm.iter().position(|it| has_jump(std::slice::from_ref(it))).map_or(arm.len(), |at| at + 1);
                let plain = arm[..reached].iter().filter(|it| !matches!(it.kind, StatementKind::Loop(_)));
                code.certain_nodes(plain.flat_map(Statement::expressions))
            });
            for node in first.keys().filter(|&it| second.contains(it)) {
                self.values[self.current[node]].in_both_arms.get_or_insert(position);
            }
        }
        self.current.clear();
    }

    fn root(&mut self, code: &mut Code, expr: Expr, uses: Uses) {
        let value = self.value(code, expr, uses.first);
        self.values[value].users += 1;
        self.values[value].is_whole_statement = true;
        self.values[value].uses.merge(uses);
        self.roots[uses.first].push(value);
    }

    fn value(&mut self, code: &mut Code, expr: Expr, position: usize) -> usize {
        if let Some(&value) = self.current.get(expr) {
            return value;
        }
        let operands: SmallVec<[usize; 3]> =
            code[expr].operands.clone().into_iter().map(|it| self.value(code, it, position)).collect();
        let own = self.versions.latest(code, expr);
        let since =
            operands.iter().try_fold(own.max(self.barrier), |since, &it| Some(since.max(self.values[it].since?)));
        let since = since.filter(|&it| it <= position);
        let value = *self.known.entry((expr, since.ok_or(position))).or_insert_with(|| {
            operands.iter().skip(code.is_rotation(expr).into()).for_each(|&it| self.values[it].users += 1);
            self.values.push(Value {
                expr,
                since,
                operands,
                users: 0,
                uses: Uses::default(),
                size: 0,
                is_whole_statement: false,
                in_both_arms: None,
                safe_from: 0,
                is_costly: false,
                name: None,
            });
            self.values.len() - 1
        });
        self.current.insert(expr, value);
        value
    }

    fn choose(&mut self, code: &mut Code, statements: &[Statement]) {
        for at in 0..self.values.len() {
            let Value { expr, ref operands, .. } = self.values[at];
            let operands = &operands[code.is_rotation(expr).into()..];
            let inner = operands.iter().fold(0u32, |sum, &it| sum.saturating_add(code.size(self.values[it].expr)));
            let own = code.size(expr).saturating_sub(inner);
            let printed = |it: &Value| {
                if can_be_named(code, it.expr)
                    && (it.users > 1 && it.size > DECLARATION + 1 || it.size > LONGEST_EXPRESSION)
                {
                    1
                } else {
                    it.size
                }
            };
            let own = if code.size(expr) == u32::MAX { 1 } else { own };
            self.values[at].size = operands.iter().fold(own, |sum, &it| sum.saturating_add(printed(&self.values[it])));
        }
        self.find_safety(code);
        let mut jumps = vec![0];
        statements
            .iter()
            .for_each(|it| jumps.push(jumps[jumps.len() - 1] + usize::from(has_jump(std::slice::from_ref(it)))));
        for at in (0..self.values.len()).rev() {
            let Value { expr, mut uses, in_both_arms, .. } = self.values[at];
            uses.certain = uses.certain.into_iter().chain(in_both_arms).min();
            let is_certain = uses.certain.is_some_and(|it| jumps[it] == jumps[uses.first]);
            if self.values[at].since.is_some() && is_worth_a_name(code, &self.values[at], is_certain) {
                self.values[at].name = Some(code.variable_for(expr));
                uses = Uses { count: 1, first: uses.first, certain: Some(uses.first), ..Uses::default() };
            }
            let is_lazy = code.is_lazy(expr);
            if uses.certain.is_some() {
                for both in self.in_both_arms(code, at, NESTED_CHOICES) {
                    self.values[both].in_both_arms =
                        self.values[both].in_both_arms.into_iter().chain(uses.certain).min();
                }
            }
            let operands = self.values[at].operands.clone().into_iter().enumerate();
            for (number, operand) in operands.skip(code.is_rotation(expr).into()) {
                self.values[operand]
                    .uses
                    .merge(Uses { certain: uses.certain.filter(|_| !is_lazy || number == 0), ..uses });
            }
        }
    }

    /// What the statements are certain to compute at one position cannot fault from there on.
    fn find_safety(&mut self, code: &mut Code) {
        let mut certain: Vec<usize> = self.values.iter().map(|it| it.uses.certain.unwrap_or(usize::MAX)).collect();
        for (at, value) in self.values.iter().enumerate().rev() {
            let count = if code.is_lazy(value.expr) { 1 } else { usize::MAX };
            value.operands.iter().take(count).for_each(|&it| certain[it] = certain[it].min(certain[at]));
        }
        for (at, certain) in certain.into_iter().enumerate() {
            let Value { expr, ref operands, .. } = self.values[at];
            let operands = || operands.iter().map(|&it| &self.values[it]);
            let (may_fault, is_costly) = match code[expr].kind {
                Kind::Load(access) if access.space == Space::Local => (!is_fixed_element(code, expr), false),
                _ => code.own_risks(expr),
            };
            let may_fault = may_fault && !is_always_divided(code, expr);
            let safe_from = if may_fault { usize::MAX } else { operands().map(|it| it.safe_from).max().unwrap_or(0) };
            (self.values[at].safe_from, self.values[at].is_costly) =
                (safe_from.min(certain), is_costly || operands().any(|it| it.is_costly));
        }
    }

    /// The values that are evaluated whenever this one is.
    fn certain_under(&self, code: &Code, value: usize, choices: u32) -> FxHashSet<usize> {
        let (mut pending, mut found) = (vec![value], FxHashSet::default());
        while let Some(value) = pending.pop().filter(|_| found.len() < MOST_COMPARED) {
            let Value { expr, operands, .. } = &self.values[value];
            if found.insert(value) {
                pending.extend(operands.iter().take(if code.is_lazy(*expr) { 1 } else { usize::MAX }));
                pending.extend(self.in_both_arms(code, value, choices));
            }
        }
        found
    }

    /// Those that a choice evaluates either way, looking through this many choices.
    fn in_both_arms(&self, code: &Code, value: usize, choices: u32) -> Vec<usize> {
        if choices == 0 || code.op_of(self.values[value].expr) != Some(Op::Select) {
            return Vec::new();
        }
        let [then, otherwise] = [1, 2].map(|arm| self.values[value].operands[arm]);
        if [then, otherwise].iter().any(|&it| self.values[it].operands.is_empty()) {
            return Vec::new();
        }
        let [then, otherwise] = [then, otherwise].map(|arm| self.certain_under(code, arm, choices - 1));
        let mut both: Vec<usize> = then.intersection(&otherwise).copied().collect();
        both.sort_unstable();
        both
    }

    fn apply(self, code: &mut Code, statements: &mut Vec<Statement>) {
        let mut definitions: Vec<Vec<Statement>> = vec![Vec::new(); statements.len()];
        let mut written: Vec<Expr> = Vec::new();
        for value in &self.values {
            let mut operands = value.operands.iter();
            let new = code.map_operands(value.expr, |_, old| operands.next().map_or(old, |&it| written[it]));
            written.push(value.name.map_or(new, |name| {
                let lines = code.tree.expressions.lines(new).clone();
                definitions[value.uses.first].push(Statement { lines, ..assign(name, new) });
                code.read(name)
            }));
        }
        for ((mut statement, mut before), roots) in
            std::mem::take(statements).into_iter().zip(definitions).zip(self.roots)
        {
            let mut roots = roots.into_iter();
            for_each_expression(std::slice::from_mut(&mut statement), |it| {
                *it = roots.next().map_or(*it, |root| written[root])
            });
            statements.append(&mut before);
            statements.push(statement);
        }
    }
}

/// The statement's expressions, and how often each is printed as such: `a[i] += x` has its address only in the load.
fn printed(code: &Code, statement: &Statement) -> Vec<(Expr, u32)> {
    let mut roots: Vec<(Expr, u32)> = statement.expressions().into_iter().map(|it| (it, 1)).collect();
    if let StatementKind::Effect { effect: reloom_ir::Effect::Store(access), operands, .. } = &statement.kind
        && matches!(
            code.op_of(operands[1]),
            Some(Op::FAdd(_) | Op::FSub(_) | Op::FMul(_) | Op::FDiv(_) | Op::Add | Op::Sub | Op::Xor | Op::Or)
        )
        && let updated = &code[code[operands[1]].operands[0]]
        && updated.kind == Kind::Load(*access)
        && updated.operands[0] == operands[0]
    {
        roots[0].1 = 0;
    }
    roots
}

/// Whether the input does this division whatever happens, so that it may stand anywhere.
fn is_always_divided(code: &mut Code, division: Expr) -> bool {
    if code.summary(division).has_variable || !matches!(code.op_of(division), Some(Op::Div(_) | Op::Rem(_))) {
        return false;
    }
    let own = [0, 1].map(|at| code.sum(code[division].operands[at]));
    (0..code.hints.divisions.len()).any(|at| code.hints.divisions[at].map(|it| code.sum(it)) == own)
}

fn can_be_named(code: &Code, expr: Expr) -> bool {
    match code[expr].kind {
        Kind::Element(_) | Kind::Member(_) | Kind::Vector | Kind::Lane(_) | Kind::Variable(_) => false,
        // C widens a word by itself, so the word gets the name.
        _ if code.as_wrapped(expr).is_some() => false,
        Kind::Op(Op::Builtin(builtin)) => builtin == Builtin::ThreadIndex(Axis::X),
        Kind::Load(access) if access.space == Space::Parameter => code.size(expr) > DECLARATION + 1,
        _ => !code[expr].operands.is_empty() && code.pointer_under(expr).is_none(),
    }
}

fn is_worth_a_name(code: &Code, value: &Value, is_certain: bool) -> bool {
    let &Value { expr, uses, size, is_costly, .. } = value;
    let may_fault = value.safe_from > uses.first && !is_certain;
    let is_hoisted = uses.in_loop
        && !may_fault
        && (size >= HOISTED_SIZE || is_costly || code.ty(expr).is_float() && size >= HOISTED_FLOAT_SIZE);
    let is_wasted =
        is_costly && !is_certain && !is_hoisted && (uses.count < 2 || uses.count < 3 && size < SPECULATED_SIZE);
    if !can_be_named(code, expr) || may_fault || is_wasted {
        return false;
    } else if code[expr].operands.is_empty() {
        return uses.count >= FEWEST_ID_USES && uses.only_in.is_none();
    } else if code.with_constant(expr, Op::Add).is_some() && size <= DECLARATION && uses.count < FEWEST_OFFSET_USES {
        return false;
    }
    let price = if is_costly { uses.count } else { uses.count.saturating_add(DECLARATION) };
    let saves = uses.count.saturating_sub(1).saturating_mul(size) >= price && size > 1
        || code.lanes(expr) > 1 && uses.count > 1;
    let is_part = size > LONGEST_EXPRESSION && !value.is_whole_statement;
    is_hoisted || uses.only_in.is_none() && (saves || is_part)
}

/// Turns each choice that needs temporaries of its own into an `if` before the statement.
fn open_choices(code: &mut Code, statement: &mut Statement, before: &mut Vec<Statement>) {
    if matches!(statement.kind, StatementKind::Loop(_)) {
        return;
    }
    let mut done = Substitution::default();
    statement.expressions_mut().into_iter().for_each(|it| *it = open(code, *it, &mut done, before));
}

fn open(code: &mut Code, expr: Expr, done: &mut Substitution, before: &mut Vec<Statement>) -> Expr {
    if code.size(expr) <= MOST_REPEATED {
        return expr;
    } else if let Some(&known) = done.get(expr) {
        return known;
    }
    let [no, yes] = [false, true].map(|it| code.truth(it));
    let choice = match (code.op_of(expr), &code[expr].operands[..]) {
        (Some(Op::Select), &[condition, then, otherwise]) => Some([condition, then, otherwise]),
        (Some(Op::And), &[a, b]) if code.ty(expr) == Type::Bool => Some([a, b, no]),
        (Some(Op::Or), &[a, b]) if code.ty(expr) == Type::Bool => Some([a, yes, b]),
        _ => None,
    };
    let new = match choice {
        Some([condition, then, otherwise]) if [then, otherwise].iter().any(|&arm| repeats_itself(code, arm)) => {
            let (condition, variable) = (open(code, condition, done, before), code.variable_for(expr));
            let lines = code.tree.expressions.lines(expr).clone();
            before.push(branch(condition, vec![assign(variable, then)], vec![assign(variable, otherwise)], lines));
            code.read(variable)
        }
        Some([condition, ..]) => {
            code.map_operands(expr, |code, it| if it == condition { open(code, it, done, before) } else { it })
        }
        None => code.map_operands(expr, |code, it| open(code, it, done, before)),
    };
    done.insert(expr, new);
    new
}

fn repeats_itself(code: &Code, expr: Expr) -> bool {
    let distinct: usize = code.reachable([expr]).iter().map(|&it| code[it].operands.len()).sum();
    code.size(expr) > distinct as u32 + MOST_REPEATED || code.size(expr) > 2 * LONGEST_EXPRESSION
}
