//! Puts a value that is assigned once back where it is used, unless something in between could change it.
//!
//! `x = a[i]; b[i] = x + 1;` becomes `b[i] = a[i] + 1;`. Temporaries that help a reader are chosen afresh at the end.

use reloom_ir::tree::{Expr, Kind, Operands, Statement, StatementKind, Variable};
use reloom_ir::{Op, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use super::alias::Clobber;
use crate::code::{Code, MAX_DEPTH, Substitution, contains, for_each_list, is_too_shared};
use crate::expr_map::ExprMap;

/// A load is not followed past more stores than this.
const MOST_CLOBBERS: usize = 600;
/// This many loads from one object before a loop were hoisted from it by the compiler, not by the programmer.
const HOISTED_FAMILY: usize = 2;
const LONGEST_CHOICE: u32 = 600;

pub fn inline_except(code: &mut Code, statements: &mut Vec<Statement>, kept: &FxHashSet<Variable>) {
    let mut layout = Layout::default();
    layout.number(code, statements, None, false);
    let chosen = layout.choose(code, kept);
    let readers = code.readers(statements);
    let mut inliner = Inliner { chosen, readers, substitution: Substitution::default(), new_pointers: Vec::new() };
    inliner.list(code, statements);
    let new_pointers = inliner.new_pointers;
    if let Some(oldest) = new_pointers.into_iter().min() {
        code.algebra.forget_since(oldest);
    }
    for_each_list(statements, &mut |list| list.retain(|it| it.kind != StatementKind::Assign(Vec::new())));
}

struct Inliner {
    chosen: FxHashSet<Variable>,
    readers: FxHashMap<Variable, usize>,
    substitution: Substitution,
    new_pointers: Vec<Expr>,
}

impl Inliner {
    /// Visits expressions in the order of [`Layout`], where a loop's step and test come after its body.
    fn list(&mut self, code: &mut Code, statements: &mut [Statement]) {
        for statement in statements {
            if let StatementKind::Loop(it) = &mut statement.kind {
                self.substitute(code, it.start.as_mut().map(|start| &mut start.1));
                self.list(code, &mut it.body);
                self.substitute(code, it.step.as_mut().map(|step| &mut step.1).into_iter().chain(&mut it.condition));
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
        let is_shared = is_too_shared(code.size(value), count) || count > 2 && is_gather(code, value);
        if !self.chosen.contains(&variable) || !is_printable(code, value) || is_shared {
            return false;
        }
        let (read, value) = (code.read(variable), unguarded(code, variable, value));
        self.substitution.insert(read, value);
        let is_pointer = code.pointers.contains(&read) && matches!(code[value].kind, Kind::Load(_));
        self.new_pointers.extend((is_pointer && code.pointers.insert(value)).then_some(value));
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
    match code.operands_of(value, Op::Select).filter(|_| code.guarded.contains(&variable)) {
        Some([_, load, unused] | [_, unused, load]) if code.op_of(unused) == Some(Op::Undefined) => load,
        _ => value,
    }
}

/// The statements in the order of the text, each with a position.
#[derive(Default)]
struct Layout {
    entries: Vec<Entry>,
    /// `(position of the loop, position after it, the loop around it)`.
    loops: Vec<(usize, usize, Option<usize>)>,
    writes: FxHashMap<Variable, Vec<usize>>,
    clobbers: Vec<(usize, Clobber)>,
    labels: Vec<usize>,
}

#[derive(Default)]
struct Entry {
    reads: Operands,
    pairs: Vec<(Variable, Expr)>,
    inside: Option<usize>,
    /// It stands in an `if` that holds a loop, where a compiler puts what it hoists from that loop.
    is_preheader: bool,
}

impl Layout {
    fn push(&mut self, entry: Entry, targets: &[Variable]) {
        targets.iter().for_each(|&it| self.writes.entry(it).or_default().push(self.entries.len()));
        self.entries.push(entry);
    }

    fn number(&mut self, code: &mut Code, statements: &[Statement], inside: Option<usize>, is_arm: bool) {
        let first_effect = statements.iter().position(|it| !matches!(it.kind, StatementKind::Assign(_)));
        let guards_loop = is_arm
            && first_effect.is_some_and(|at| {
                contains(&statements[at..=at], &|kind| matches!(kind, StatementKind::Loop(_)))
                    && statements.len() <= at + 3
            });
        for (index, statement) in statements.iter().enumerate() {
            let position = self.entries.len();
            self.clobbers.extend(code.clobber(statement).map(|it| (position, it)));
            let mut entry =
                Entry { inside, is_preheader: guards_loop && Some(index) < first_effect, ..Entry::default() };
            match &statement.kind {
                StatementKind::Loop(it) => {
                    let (start, value): (Vec<_>, _) = it.start.into_iter().unzip();
                    self.push(Entry { reads: value, ..entry }, &start);
                    let (number, own) = (self.loops.len(), Some(self.loops.len()));
                    self.loops.push((position, 0, inside));
                    let test = || Entry { reads: it.condition.into_iter().collect(), inside: own, ..Entry::default() };
                    if !it.tests_last {
                        self.push(test(), &[]);
                    }
                    self.number(code, &it.body, own, false);
                    let (step, reads): (Vec<_>, Operands) = it.step.into_iter().unzip();
                    self.push(Entry { reads, inside: own, ..Entry::default() }, &step);
                    self.push(test(), &[]);
                    self.loops[number].1 = self.entries.len();
                    continue;
                }
                StatementKind::Assign(pairs) => entry.pairs = pairs.clone(),
                StatementKind::Label(_) => self.labels.push(position),
                _ => entry.reads = statement.expressions(),
            }
            self.push(entry, &statement.targets());
            statement.bodies().into_iter().for_each(|body| self.number(code, body, inside, true));
        }
    }

    /// From the last statement back, so that a value's uses are known once those of its users are.
    fn choose(&self, code: &mut Code, kept: &FxHashSet<Variable>) -> FxHashSet<Variable> {
        let mut uses = ExprMap::default();
        let mut chosen = FxHashSet::default();
        let mut families: FxHashMap<(Option<Expr>, Option<usize>), usize> = FxHashMap::default();
        for entry in &self.entries {
            entry
                .pairs
                .iter()
                .for_each(|pair| *families.entry((loaded_object(code, pair.1), entry.inside)).or_default() += 1);
        }
        for (position, entry) in self.entries.iter().enumerate().rev() {
            entry.reads.iter().for_each(|&read| mark(code, &mut uses, read, (position, position)));
            for &(variable, value) in &entry.pairs {
                let object = loaded_object(code, value);
                let may_enter_loop =
                    entry.is_preheader || object.is_some() && families[&(object, entry.inside)] >= HOISTED_FAMILY;
                let span = uses.get(code.read(variable)).copied().filter(|&span| {
                    let starts_counter = code.algebra.starts.contains(&variable) && code.summary(value).has_load;
                    !kept.contains(&variable)
                        && !starts_counter
                        && self.writes[&variable].len() == 1
                        && self.may_move(code, value, position, span, may_enter_loop)
                });
                chosen.extend(span.map(|_| variable));
                mark(code, &mut uses, value, span.unwrap_or((position, position)));
            }
        }
        // A read that comes before the assignment, round a loop, is seen only after the choice was made.
        chosen.retain(|variable| uses[code.read(*variable)].0 > self.writes[variable][0]);
        chosen
    }

    fn may_move(
        &self,
        code: &mut Code,
        value: Expr,
        from: usize,
        (_, last): (usize, usize),
        may_enter_loop: bool,
    ) -> bool {
        let around = std::iter::successors(self.entries[last].inside, |&it| self.loops[it].2);
        let entered = around.map(|it| self.loops[it]).take_while(|it| it.0 > from).last();
        let end = entered.map_or(last, |it| it.1);
        let leaves_loop = self.entries[from].inside.is_some_and(|it| last >= self.loops[it].1);
        let between =
            |positions: &[usize]| positions.get(positions.partition_point(|&it| it < from)).is_some_and(|&it| it < end);
        if last <= from
            || leaves_loop
            || between(&self.labels)
            || code.summary(value).has_load && !may_enter_loop && entered.is_some()
        {
            return false;
        }
        let clobbers = &self.clobbers
            [self.clobbers.partition_point(|it| it.0 < from)..self.clobbers.partition_point(|it| it.0 < end)];
        let may_change = |it: Expr| code.summary(it).has_variable || code.summary(it).has_load;
        code.tree.expressions.search_where([value], may_change).into_iter().all(|node| match code[node].kind {
            Kind::Variable(variable) => !self.writes.get(&variable).is_some_and(|it| between(it)),
            Kind::Load(access) if !clobbers.is_empty() && access.space != Space::Parameter => {
                let place = code.place(access, code[node].operands[0]);
                !code.changes(&Clobber::Everything, &place)
                    || clobbers.len() <= MOST_CLOBBERS && !clobbers.iter().any(|it| code.changes(&it.1, &place))
            }
            _ => true,
        })
    }
}

fn loaded_object(code: &Code, value: Expr) -> Option<Expr> {
    matches!(code[value].kind, Kind::Load(_)).then(|| code.pointer_under(code[value].operands[0]))?
}

/// Widens the span of positions at which each node under `root` is evaluated.
fn mark(code: &Code, uses: &mut ExprMap<(usize, usize)>, root: Expr, (first, last): (usize, usize)) {
    let span = uses.get_or_insert(root, (usize::MAX, 0));
    if first < span.0 || last > span.1 {
        *span = (span.0.min(first), span.1.max(last));
        code[root].operands.iter().for_each(|&it| mark(code, uses, it, (first, last)));
    }
}
