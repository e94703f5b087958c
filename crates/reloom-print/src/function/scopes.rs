//! Decides where each variable is declared: as deep and as late as its values allow.
//!
//! A variable moves into the statements that mention it when none of them reads a value from outside itself. That
//! keeps a value which lives round a loop outside the loop, and gives sibling loops a counter each.

use reloom_ir::tree::{Expr, Statement, StatementKind, Tree, Variable};
use reloom_ir::{LocalId, Op, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

type Set = FxHashSet<Variable>;

/// For each statement of a block.
#[derive(Default)]
pub struct Plan(pub Vec<Step>);

#[derive(Default)]
pub struct Step {
    /// The variables whose scope starts here and lasts to the end of the block, in order.
    pub declares: Vec<Variable>,
    /// The statement is a loop that declares its own counter.
    pub owns_counter: bool,
    /// In the order of [`Statement::bodies`].
    pub bodies: Vec<Plan>,
    pub flow: Flow,
    /// What each body may read before it assigns it.
    body_reads: Vec<Set>,
    /// What the statement's own expressions and targets mention.
    head: Set,
}

/// What a statement or a block does with variables.
#[derive(Default)]
pub struct Flow {
    mentions: Set,
    /// What it may read before it assigns it.
    pub reads: Set,
    /// What it has surely assigned when it ends in each way: falling through, `break` and `continue`. `None` means that
    /// it never ends so.
    exits: [Option<Set>; 3],
}

const FALLS: usize = 0;
const BREAKS: usize = 1;
const CONTINUES: usize = 2;

/// What holds on both of two paths.
fn meet(a: Option<Set>, b: Option<Set>) -> Option<Set> {
    match (a, b) {
        (Some(a), Some(b)) => Some(&a & &b),
        (a, b) => a.or(b),
    }
}

fn variables_in(tree: &Tree, roots: impl IntoIterator<Item = Expr>) -> Set {
    tree.expressions.reachable(roots).into_iter().filter_map(|expr| tree.expressions.as_variable(expr)).collect()
}

pub fn named_locals(tree: &Tree, statements: &[Statement]) -> Vec<LocalId> {
    let mut roots = Vec::new();
    Statement::walk(statements, &mut |statement| roots.extend(statement.expressions()));
    let local =
        |expr| if let Some(Op::Address(Symbol::Local(id))) = tree.expressions.op(expr) { Some(id) } else { None };
    let mut locals: Vec<LocalId> = tree.expressions.reachable(roots).into_iter().filter_map(local).collect();
    locals.sort_unstable();
    locals
}

impl Plan {
    /// The plan of a function's body, and whether it has labels. Its head declares some variables.
    pub fn of(tree: &Tree, statements: &[Statement], declared: &[Variable]) -> (Self, bool) {
        let mut has_labels = false;
        Statement::walk(statements, &mut |it| has_labels |= matches!(it.kind, StatementKind::Label(_)));
        let (mut plan, mut flow) = Self::analyse(tree, statements);
        flow.mentions.retain(|it| !declared.contains(it));
        match plan.0.first_mut() {
            Some(first) if has_labels => {
                first.declares.extend(flow.mentions);
                first.declares.sort_unstable();
            }
            _ => plan.place(statements, &flow.mentions),
        }
        (plan, has_labels)
    }

    fn analyse(tree: &Tree, statements: &[Statement]) -> (Self, Flow) {
        let steps: Vec<Step> = statements.iter().map(|statement| Step::analyse(tree, statement)).collect();
        let (mut flow, mut assigned, mut falls) = (Flow::default(), Set::default(), true);
        for step in &steps {
            flow.mentions.extend(&step.flow.mentions);
            flow.reads.extend(step.flow.reads.difference(&assigned));
            for exit in [BREAKS, CONTINUES] {
                let here = step.flow.exits[exit].as_ref().map(|inside| inside | &assigned);
                flow.exits[exit] = meet(flow.exits[exit].take(), here);
            }
            assigned.extend(step.flow.exits[FALLS].iter().flatten());
            falls &= step.flow.exits[FALLS].is_some();
        }
        flow.exits[FALLS] = falls.then_some(assigned);
        (Self(steps), flow)
    }

    /// Places the variables that no block around this one declares.
    fn place(&mut self, statements: &[Statement], undeclared: &Set) {
        // The first statement that mentions each, and whether all that do can keep it to themselves.
        let mut found: FxHashMap<Variable, (usize, bool)> = FxHashMap::default();
        for (at, (step, statement)) in self.0.iter().zip(statements).enumerate() {
            for &variable in step.flow.mentions.iter().filter(|it| undeclared.contains(it)) {
                let (_, is_private) = found.entry(variable).or_insert((at, true));
                *is_private &= step.can_own(statement, variable);
            }
        }
        for (&variable, &(first, _)) in found.iter().filter(|(_, (_, is_private))| !is_private) {
            self.0[first].declares.push(variable);
        }
        for (step, statement) in self.0.iter_mut().zip(statements) {
            step.declares.sort_unstable();
            let mut inside: Set = step
                .flow
                .mentions
                .iter()
                .copied()
                .filter(|it| found.get(it).is_some_and(|&(_, is_private)| is_private))
                .collect();
            step.owns_counter = counter(statement).is_some_and(|counter| inside.remove(&counter));
            step.bodies.iter_mut().zip(statement.bodies()).for_each(|(plan, body)| plan.place(body, &inside));
        }
    }

    /// Whether the statements after this one may read the variable before they assign it.
    pub fn is_read_after(&self, at: usize, variable: Variable) -> bool {
        let assigns = |flow: &Flow| flow.exits[FALLS].as_ref().is_some_and(|it| it.contains(&variable));
        let mut flows = self.0[at + 1..].iter().map(|step| &step.flow);
        flows.find(|it| it.reads.contains(&variable) || assigns(it)).is_some_and(|it| it.reads.contains(&variable))
    }
}

fn counter(statement: &Statement) -> Option<Variable> {
    if let StatementKind::Loop(it) = &statement.kind { it.start.map(|(counter, _)| counter) } else { None }
}

impl Step {
    fn analyse(tree: &Tree, statement: &Statement) -> Self {
        let (bodies, flows): (Vec<Plan>, Vec<Flow>) =
            statement.bodies().into_iter().map(|body| Plan::analyse(tree, body)).unzip();
        let reads = variables_in(tree, statement.expressions());
        let head: Set = reads.iter().copied().chain(statement.targets()).collect();
        let mut flow = Flow { mentions: head.clone(), reads, exits: Default::default() };
        let mut body_reads = Vec::new();
        for body in flows {
            flow.mentions.extend(body.mentions);
            flow.reads.extend(&body.reads);
            flow.exits.iter_mut().zip(body.exits).for_each(|(exit, other)| *exit = meet(exit.take(), other));
            body_reads.push(body.reads);
        }
        match &statement.kind {
            StatementKind::Loop(it) => {
                let [falls, breaks, continues] = std::mem::take(&mut flow.exits);
                let after_body = meet(falls, continues);
                let is_stale = |variable: &Variable| after_body.as_ref().is_none_or(|it| !it.contains(variable));
                let (first_test, last_test) = if it.tests_last { (None, it.condition) } else { (it.condition, None) };
                flow.reads = variables_in(tree, last_test.into_iter().chain(it.step.map(|(_, next)| next)));
                flow.reads.retain(is_stale);
                flow.reads.extend(variables_in(tree, first_test).iter().chain(&body_reads[0]));
                flow.reads.retain(|&variable| Some(variable) != counter(statement));
                flow.reads.extend(variables_in(tree, it.start.map(|(_, initial)| initial)));
                let by_test = if first_test.is_some() { Some(Set::default()) } else { last_test.and(after_body) };
                flow.exits[FALLS] = meet(by_test, breaks);
                flow.exits[FALLS].iter_mut().for_each(|assigned| assigned.extend(counter(statement)));
            }
            StatementKind::Break => flow.exits[BREAKS] = Some(Set::default()),
            StatementKind::Continue => flow.exits[CONTINUES] = Some(Set::default()),
            StatementKind::If { .. } | StatementKind::Switch { .. } | StatementKind::Return(_) => {}
            _ => flow.exits[FALLS] = Some(statement.targets().into_iter().collect()),
        }
        Self { declares: Vec::new(), owns_counter: false, bodies, flow, body_reads, head }
    }

    fn can_own(&self, statement: &Statement, variable: Variable) -> bool {
        let stays_in_bodies =
            !self.head.contains(&variable) && self.body_reads.iter().all(|it| !it.contains(&variable));
        !self.flow.reads.contains(&variable) && (stays_in_bodies || counter(statement) == Some(variable))
    }
}
