//! Puts a value that is assigned once back where it is used, unless something in between could change it.
//!
//! `x = a[i]; b[i] = x + 1;` becomes `b[i] = a[i] + 1;`. Temporaries that help a reader are chosen afresh at the end.

use reloom_analysis::{Code, ExprMap, MAX_DEPTH, Substitution, Versions, contains, for_each_list};
use reloom_ir::Op;
use reloom_ir::tree::{Expr, Kind, Loop, Operands, Statement, StatementKind, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

/// This many loads from one object before a loop were hoisted from it by the compiler, not by the programmer.
const HOISTED_FAMILY: usize = 2;
/// Fewer loads would make no loop.
const SMALLEST_GROUP: usize = 4;
/// In names, numbers and operators.
const LONGEST_CHOICE: u32 = 600;

pub fn inline_except(code: &mut Code, statements: &mut Vec<Statement>, kept: &FxHashSet<Variable>) {
    let mut layout = Layout::default();
    layout.number(code, statements, None, false);
    let chosen = layout.choose(code, kept);
    let readers = code.readers(statements);
    let mut inliner = Inliner { chosen, readers, substitution: Substitution::default() };
    inliner.list(code, statements);
    for_each_list(statements, &mut |list| list.retain(|it| it.kind != StatementKind::Assign(Vec::new())));
}

/// Only the vectors, which are copied whole once their lanes are in an array.
pub fn inline_vectors(code: &mut Code, statements: &mut Vec<Statement>) {
    let scalars = code.tree.variables.iter().filter(|(_, it)| it.lanes == 1).map(|(variable, _)| variable).collect();
    inline_except(code, statements, &scalars);
}

struct Inliner {
    chosen: FxHashSet<Variable>,
    readers: FxHashMap<Variable, usize>,
    substitution: Substitution,
}

impl Inliner {
    /// Visits expressions in the order of [`Layout`], where a loop's step and test come after its body.
    fn list(&mut self, code: &mut Code, statements: &mut [Statement]) {
        for statement in statements {
            if let StatementKind::Loop(it) = &mut statement.kind {
                self.substitute(code, it.start.as_mut().map(|(_, value)| value));
                self.list(code, &mut it.body);
                self.substitute(code, it.step.as_mut().map(|(_, value)| value).into_iter().chain(&mut it.condition));
                continue;
            }
            self.substitute(code, statement.expressions_mut());
            if let StatementKind::Assign(pairs) = &mut statement.kind {
                pairs.retain(|&(variable, value)| !self.take(code, variable, value));
            }
            statement.bodies_mut().into_iter().for_each(|body| self.list(code, body));
        }
    }

    fn substitute<'e>(&mut self, code: &mut Code, expressions: impl IntoIterator<Item = &'e mut Expr>) {
        expressions.into_iter().for_each(|it| *it = code.substitute(*it, &mut self.substitution));
    }

    /// Whether the assignment goes, and its value stands for the variable from here on.
    fn take(&mut self, code: &mut Code, variable: Variable, value: Expr) -> bool {
        let count = self.readers.get(&variable).copied().unwrap_or(0);
        // One statement may read it several times.
        let is_shared = code.summary(value).is_too_shared(count.max(2)) || count > 2 && is_gather(code, value);
        if !self.chosen.contains(&variable) || !is_printable(code, value) || is_shared {
            return false;
        }
        let (read, value) = (code.read(variable), unguarded(code, variable, value));
        self.substitution.insert(read, value);
        if code.holds_pointer(read) && matches!(code[value].kind, Kind::Load(_)) {
            code.mark_pointer(value);
        }
        true
    }
}

/// A load under a choice cannot always be given a temporary, so it would be printed as often as it is shared.
fn is_printable(code: &Code, value: Expr) -> bool {
    let summary = code.summary(value);
    summary.depth < MAX_DEPTH && !(summary.may_fault && code.is_lazy(value) && summary.size > LONGEST_CHOICE)
}

/// A load whose address is chosen from loaded data, which is too much to repeat in every branch that needs it.
fn is_gather(code: &Code, value: Expr) -> bool {
    let is_choice = |it: &Expr| code.op_of(*it) == Some(Op::Select) && code.summary(*it).has_load;
    matches!(code[value].kind, Kind::Load(_)) && code.reachable([value]).iter().any(is_choice)
}

fn unguarded(code: &Code, variable: Variable, value: Expr) -> Expr {
    match code.operands_of(value, Op::Select).filter(|_| code.hints.guarded.contains(variable)) {
        Some([_, load, unused] | [_, unused, load]) if code.op_of(unused) == Some(Op::Undefined) => load,
        _ => value,
    }
}

/// The statements in the order of the text, each with a position.
#[derive(Default)]
struct Layout {
    entries: Vec<Entry>,
    /// The pairs of all the assignments, in order.
    pairs: Vec<Pair>,
    loops: Vec<Extent>,
    /// Of each `if`, each case of a switch and each loop's body.
    arms: Vec<Extent>,
    /// The innermost arm around the statements that are being numbered.
    arm: Option<usize>,
    /// How many statements so far may write memory.
    stores: usize,
    versions: Versions,
    labels: Vec<usize>,
}

struct Entry {
    reads: Operands,
    /// The innermost loop around it.
    inside: Option<usize>,
    arm: Option<usize>,
}

struct Pair {
    variable: Variable,
    value: Expr,
    position: usize,
    /// How many statements before it may write memory.
    stores: usize,
    /// It stands in an `if` that holds a loop, where a compiler puts what it hoists from that loop.
    is_preheader: bool,
}

/// The positions of a loop or an arm.
#[derive(Clone, Copy)]
struct Extent {
    start: usize,
    end: usize,
    outer: Option<usize>,
}

/// The positions at which a node is evaluated.
#[derive(Clone, Copy, PartialEq)]
struct Span {
    first: usize,
    last: usize,
    /// The earliest of the arms that hold them directly, if all are in one.
    outermost: Option<usize>,
    laziness: Laziness,
}

/// Under which operands of `?:`, `&&` and `||` a node is evaluated.
#[derive(Clone, Copy, PartialEq)]
enum Laziness {
    /// Somewhere under none.
    Eager,
    /// Always under this one, as the innermost.
    Under(Expr, usize),
    Several,
}

impl Span {
    fn union(self, other: Self) -> Self {
        let laziness = match (self.laziness, other.laziness) {
            (own, other) if own == other => own,
            (Laziness::Eager, _) | (_, Laziness::Eager) => Laziness::Eager,
            _ => Laziness::Several,
        };
        let (first, last) = (self.first.min(other.first), self.last.max(other.last));
        Self { first, last, outermost: self.outermost.min(other.outermost), laziness }
    }
}

impl Layout {
    fn push(&mut self, reads: impl IntoIterator<Item = Expr>, inside: Option<usize>, targets: &[Variable]) {
        self.versions.record_writes(targets, None, self.entries.len());
        self.entries.push(Entry { reads: reads.into_iter().collect(), inside, arm: self.arm });
    }

    fn number(&mut self, code: &mut Code, statements: &[Statement], inside: Option<usize>, is_arm: bool) {
        let first_effect = statements.iter().position(|it| !matches!(it.kind, StatementKind::Assign(_)));
        let guards_loop = is_arm
            && first_effect.is_some_and(|at| {
                statements.len() <= at + 3
                    && contains(&statements[at..=at], &|kind| matches!(kind, StatementKind::Loop(_)))
            });
        for (index, statement) in statements.iter().enumerate() {
            let position = self.entries.len();
            match &statement.kind {
                StatementKind::Loop(it) => self.number_loop(code, it, inside),
                StatementKind::Assign(pairs) => {
                    let is_preheader = guards_loop && Some(index) < first_effect;
                    self.pairs.extend(pairs.iter().map(|&(variable, value)| Pair {
                        variable,
                        value,
                        position,
                        stores: self.stores,
                        is_preheader,
                    }));
                    self.push([], inside, &statement.targets());
                }
                kind => {
                    self.labels.extend(matches!(kind, StatementKind::Label(_)).then_some(position));
                    let clobber = code.clobber(statement);
                    self.stores += usize::from(clobber.is_some());
                    self.versions.record_writes(&[], clobber, position);
                    self.push(statement.expressions(), inside, &statement.targets());
                    let bodies = statement.bodies();
                    // To load in both arms of an `if` is no longer than to load ahead of it.
                    for arms in bodies.chunks(if matches!(kind, StatementKind::If { .. }) { 2 } else { 1 }) {
                        let (number, outer) = (self.arms.len(), self.arm.replace(self.arms.len()));
                        self.arms.push(Extent { start: self.entries.len(), end: 0, outer });
                        arms.iter().for_each(|body| self.number(code, body, inside, true));
                        (self.arms[number].end, self.arm) = (self.entries.len(), outer);
                    }
                }
            }
        }
    }

    fn number_loop(&mut self, code: &mut Code, it: &Loop, outer: Option<usize>) {
        let (number, (started, start), (stepped, step)) = (self.loops.len(), it.start.unzip(), it.step.unzip());
        self.loops.push(Extent { start: self.entries.len(), end: 0, outer });
        self.push(start, outer, started.as_slice());
        if !it.tests_last {
            self.push(it.condition, Some(number), &[]);
        }
        let (arm, around) = (self.arms.len(), self.arm.replace(self.arms.len()));
        self.arms.push(Extent { start: self.entries.len(), end: 0, outer: around });
        self.number(code, &it.body, Some(number), false);
        (self.arms[arm].end, self.arm) = (self.entries.len(), around);
        self.push(step, Some(number), stepped.as_slice());
        self.push(it.condition, Some(number), &[]);
        self.loops[number].end = self.entries.len();
    }

    /// From the last statement back, so that a value's uses are known once those of its users are.
    fn choose(&self, code: &mut Code, kept: &FxHashSet<Variable>) -> FxHashSet<Variable> {
        let (mut uses, mut chosen) = (ExprMap::default(), FxHashSet::default());
        let family_of =
            |code: &Code, it: &Pair| Some((loaded_object(code, it.value)?, self.entries[it.position].inside));
        let mut families: FxHashMap<_, usize> = FxHashMap::default();
        self.pairs.iter().filter_map(|it| family_of(code, it)).for_each(|it| *families.entry(it).or_default() += 1);
        let worked_on: FxHashSet<_> =
            self.worked_on(code).into_iter().map(|it| family_of(code, it)).filter(Option::is_some).collect();
        let mut pending = &self.pairs[..];
        for (position, entry) in self.entries.iter().enumerate().rev() {
            let (here, own) = (
                Span { first: position, last: position, outermost: entry.arm, laziness: Laziness::Eager },
                pending.partition_point(|it| it.position < position),
            );
            entry.reads.iter().for_each(|&read| mark(code, &mut uses, read, here));
            for pair @ &Pair { variable, value, .. } in pending.split_off(own..).unwrap_or_default() {
                let was_hoisted = (pair.is_preheader
                    || family_of(code, pair).is_some_and(|it| families[&it] >= HOISTED_FAMILY))
                    && !worked_on.contains(&family_of(code, pair))
                    && !is_real_work(code, value);
                let is_tile = family_of(code, pair).is_some_and(|it| families[&it] >= SMALLEST_GROUP);
                let starts_counter = code.hints.starts.contains(variable) && code.summary(value).has_load;
                let span = uses.get(code.read(variable)).copied().filter(|span| {
                    !kept.contains(&variable)
                        && !code.hints.named.contains(variable)
                        && !starts_counter
                        && self.versions.of_variable(variable).len() == 1
                        && (is_tile || !self.is_scattered(code, value, position, span))
                        && !is_loaded_again(code, variable, value, span)
                        && self.may_move(code, value, position, span.last, was_hoisted)
                });
                chosen.extend(span.map(|_| variable));
                mark(code, &mut uses, value, span.unwrap_or(here));
            }
        }
        // A read that comes before the assignment, round a loop, is seen only after the choice was made.
        chosen.retain(|&variable| uses[code.read(variable)].first >= self.versions.of_variable(variable)[0]);
        self.keep_groups(code, &mut chosen);
        chosen
    }

    /// The loads that arithmetic is done on before anything else comes in. In a loop, that would be done again and again.
    fn worked_on(&self, code: &Code) -> Vec<&Pair> {
        if self.loops.is_empty() {
            return Vec::new();
        }
        let is_load = |it: &&Pair| matches!(code[it.value].kind, Kind::Load(_));
        let loads: FxHashMap<Variable, &Pair> = self.pairs.iter().filter(is_load).map(|it| (it.variable, it)).collect();
        let source = |operand: Expr| {
            let converted = std::iter::successors(Some(operand), |&it| {
                if let [only] = code[it].operands[..] { Some(only) } else { None }
            });
            loads.get(&code.as_variable(converted.last()?)?).copied()
        };
        let roots = self.entries.iter().filter(|it| it.inside.is_some()).flat_map(|it| it.reads.iter().copied());
        let values = self.pairs.iter().filter(|it| self.entries[it.position].inside.is_some()).map(|it| it.value);
        let mut found = Vec::new();
        for node in code.tree.expressions.search_where(roots.chain(values), |it| code.summary(it).has_variable) {
            let varying = code[node].operands.iter().filter(|&&it| code.summary(it).has_variable);
            let is_invariant = |it: &&Pair| self.entries[it.position].inside.is_none();
            if code.ty(node).is_float()
                && code[node].operands.len() > 1
                && let Some(sources) = varying.map(|&it| source(it)).collect::<Option<Vec<_>>>()
                && (sources.len() == 1 || sources.iter().all(is_invariant))
            {
                found.extend(sources);
            }
        }
        found
    }

    /// Whether a value that could fault is used only under conditions, and not all under one, so that each would load it.
    fn is_scattered(&self, code: &Code, value: Expr, position: usize, span: &Span) -> bool {
        let around = std::iter::successors(self.entries[span.first].arm, |&it| self.arms[it].outer);
        let entered = around.map(|it| self.arms[it]).take_while(|it| it.start > position).last();
        code.summary(value).may_fault
            && span.outermost > self.entries[position].arm
            && entered.is_some_and(|it| it.end <= span.last)
    }

    /// Where all but one of a row of loads from one object must stay variables, that one does too, so that they can become one array.
    fn keep_groups(&self, code: &Code, chosen: &mut FxHashSet<Variable>) {
        let mut groups: FxHashMap<_, Vec<Variable>> = FxHashMap::default();
        for pair in &self.pairs {
            let load = code.operands_of(pair.value, Op::Select).map_or(pair.value, |[_, load, _]| load);
            let Entry { inside, arm, .. } = self.entries[pair.position];
            if let Some(object) = loaded_object(code, load) {
                groups.entry((object, pair.stores, inside, arm)).or_default().push(pair.variable);
            }
        }
        for group in groups.values() {
            if group.len() >= SMALLEST_GROUP && group.iter().filter(|it| chosen.contains(it)).count() == 1 {
                group.iter().for_each(|it| _ = chosen.remove(it));
            }
        }
    }

    fn may_move(&self, code: &mut Code, value: Expr, from: usize, last: usize, may_enter_loop: bool) -> bool {
        let around = std::iter::successors(self.entries[last].inside, |&it| self.loops[it].outer);
        let entered = around.map(|it| self.loops[it]).take_while(|it| it.start > from).last();
        let end = entered.map_or(last, |it| it.end);
        let leaves_loop = self.entries[from].inside.is_some_and(|it| last >= self.loops[it].end);
        let passes_label = self.labels.get(self.labels.partition_point(|&it| it < from)).is_some_and(|&it| it < end);
        if last <= from
            || leaves_loop
            || passes_label
            || code.summary(value).has_load && !may_enter_loop && entered.is_some()
        {
            return false;
        }
        let may_change = |it: Expr| code.summary(it).has_variable || code.summary(it).has_unsteady_load;
        let nodes = code.tree.expressions.search_where([value], may_change);
        nodes.into_iter().all(|node| self.versions.between(code, node, from, end).is_none())
    }
}

/// Whether a choice that loads would be evaluated under several others, and never outside them. No temporary could then
/// stand for it, and a chain of such choices would double at each step.
fn is_loaded_again(code: &Code, variable: Variable, value: Expr, span: &Span) -> bool {
    span.laziness == Laziness::Several && code.summary(value).may_fault && !code.hints.guarded.contains(variable)
}

/// Whether it is more than a load with its index, or a conversion of one.
fn is_real_work(code: &Code, value: Expr) -> bool {
    match &code[value].operands[..] {
        _ if matches!(code[value].kind, Kind::Load(_)) => false,
        &[only] => is_real_work(code, only),
        _ => code.ty(value).is_float() || code.is_lazy(value),
    }
}

fn loaded_object(code: &Code, value: Expr) -> Option<Expr> {
    matches!(code[value].kind, Kind::Load(_)).then(|| code.pointer_under(code[value].operands[0]))?
}

/// Widens the span of positions at which each node under `root` is evaluated.
fn mark(code: &Code, uses: &mut ExprMap<Span>, root: Expr, more: Span) {
    if !code.summary(root).has_variable {
        return;
    }
    let known = uses.get(root).copied();
    let span = known.map_or(more, |it| it.union(more));
    if known != Some(span) {
        uses.insert(root, span);
        for (at, &operand) in code[root].operands.iter().enumerate() {
            let laziness = if at > 0 && code.is_lazy(root) { Laziness::Under(root, at) } else { span.laziness };
            mark(code, uses, operand, Span { laziness, ..span });
        }
    }
}
