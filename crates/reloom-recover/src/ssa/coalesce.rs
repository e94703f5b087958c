//! Undoes SSA's renaming: variables that hold one quantity in turn become one variable.
//!
//! `a = 0; b = a + x; c = b + y;` becomes `a = 0; a += x; a += y;`.

use std::collections::{BTreeMap, BTreeSet};

use reloom_analysis::{Code, definitions, has_label};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Effect, Op};
use rustc_hash::{FxHashMap, FxHashSet};

/// A long sum of variables is an update of one of its first few, if of any.
const MOST_SOURCES: usize = 3;

/// Each variable after its group, so that a group's are together.
type Live = BTreeSet<(Variable, Variable)>;

pub fn coalesce(code: &mut Code, statements: &mut [Statement]) {
    let successors = std::mem::take(&mut code.hints.successors);
    if has_label(statements) {
        return;
    }
    let wishes = wishes(code, statements, successors);
    let groups = groups(&wishes);
    let (conflicts, heads, reads, jumps) = Default::default();
    let mut liveness = Liveness { code, groups, conflicts, heads, reads, jumps, next_loop: 0, changed: true };
    while std::mem::take(&mut liveness.changed) {
        liveness.next_loop = 0;
        liveness.list(statements, Live::new());
    }
    let mut conflicts = liveness.conflicts;
    let mut names: FxHashMap<Variable, Variable> = FxHashMap::default();
    let root = |names: &FxHashMap<Variable, Variable>, it| {
        std::iter::successors(Some(it), |it| names.get(it).copied()).last().unwrap_or(it)
    };
    for (a, b) in wishes {
        let (a, b) = (root(&names, a), root(&names, b));
        let (kept, gone) = (a.min(b), a.max(b));
        let is_named = [kept, gone].map(|it| code.hints.named.contains(it));
        let name = code.tree.variables[gone].name.clone();
        if is_named == [true; 2] && code.tree.variables[kept].name != name {
            continue;
        }
        if kept != gone && !conflicts.get(&gone).is_some_and(|it| it.iter().any(|&it| root(&names, it) == kept)) {
            names.insert(gone, kept);
            if is_named[1] {
                code.name(kept, &name);
            }
            let inherited = conflicts.remove(&gone).unwrap_or_default();
            conflicts.entry(kept).or_default().extend(inherited);
            if code.range_of_variable(kept) != code.range_of_variable(gone) {
                code.set_range(kept, None);
            }
            code.hints.guarded.remove(kept);
            code.hints.starts.remove(kept);
            if code.hints.totals.contains(gone) {
                code.hints.totals.insert(kept);
            }
        }
    }
    let names = names.keys().map(|&it| (it, root(&names, it))).collect();
    code.rename(statements, &names);
}

/// The least variable that a chain of wishes joins to each. Only those of one group can conflict to any effect.
fn groups(wishes: &[(Variable, Variable)]) -> FxHashMap<Variable, Variable> {
    let mut neighbours: BTreeMap<Variable, Vec<Variable>> = BTreeMap::new();
    for (from, to) in wishes.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
        neighbours.entry(from).or_default().push(to);
    }
    let mut groups = FxHashMap::default();
    while let Some((least, mut pending)) = neighbours.pop_first() {
        groups.insert(least, least);
        while let Some(next) = pending.pop() {
            groups.insert(next, least);
            pending.extend(neighbours.remove(&next).unwrap_or_default());
        }
    }
    groups
}

/// The pairs that would read better as one variable: the states of a recurrence first, then copies, then updates.
fn wishes(
    code: &Code,
    statements: &[Statement],
    mut successors: Vec<(Variable, Variable)>,
) -> Vec<(Variable, Variable)> {
    let definitions = definitions(statements);
    let sole = |it: Variable| if let Some(&[value]) = definitions.get(&it).map(|it| &it[..]) { value } else { None };
    let is_thread_id = |it: Variable| sole(it).is_some_and(|value| matches!(code.op_of(value), Some(Op::Builtin(_))));
    let (mut copies, mut updates) = (Vec::new(), Vec::new());
    for (&variable, values) in &definitions {
        for &value in values.iter().flatten() {
            match code.as_variable(value) {
                Some(source) if !is_thread_id(source) => copies.push((variable, source)),
                None if code.ty(value).is_float() || values.len() > 1 || !code.is_counter(variable) => {
                    let continues = |it: Expr| {
                        values.len() > 1
                            || code.as_bits(it).is_some()
                            || code.op_of(it) == code.op_of(value)
                            || code.hints.totals.contains(variable)
                    };
                    let is_state = |it: &Variable| {
                        definitions.get(it).is_some_and(|it| it.iter().all(Option::is_some))
                            && sole(*it).is_none_or(|first| {
                                code.hints.totals.contains(*it)
                                    || continues(first) && !matches!(code[first].kind, reloom_ir::tree::Kind::Load(_))
                            })
                    };
                    updates.extend(updated(code, value).into_iter().filter(is_state).map(|source| (variable, source)));
                }
                _ => {}
            }
        }
    }
    Statement::walk(statements, &mut |it| {
        if let StatementKind::Effect { effect: Effect::Matrix(op), operands, results } = &it.kind
            && op.is_product()
            && op.updates()
        {
            let sums = results.iter().rev().zip(operands.iter().rev());
            copies.extend(sums.filter_map(|(&result, &start)| Some((result, code.as_variable(start)?))));
        }
    });
    let data = |it: Variable| &code.tree.variables[it];
    let is_counter = |it: Variable| code.range_of_variable(it).is_some_and(|range| range.high < i32::MAX.into());
    successors.retain(|(a, b)| definitions.contains_key(a) && definitions.contains_key(b));
    copies.splice(..0, successors);
    updates.retain(|&(a, b)| !code.hints.named.contains(a) && !code.hints.named.contains(b));
    copies.append(&mut updates);
    let mut namesakes: BTreeMap<&str, Variable> = BTreeMap::new();
    for variable in code.hints.named.iter().filter(|it| definitions.contains_key(it)) {
        copies.extend(namesakes.insert(&data(variable).name, variable).map(|earlier| (earlier, variable)));
    }
    copies.retain(|&(a, b)| {
        (data(a).ty, data(a).lanes, &data(a).pointee) == (data(b).ty, data(b).lanes, &data(b).pointee)
            && !is_counter(a)
            && !is_counter(b)
    });
    copies
}

/// The variables of which `value` is an update: what it adds to, or keeps on one side of a choice.
fn updated(code: &Code, value: Expr) -> Vec<Variable> {
    let (mut pending, mut found) = (vec![value], Vec::new());
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop() {
        let operands = &code[value].operands;
        match code.op_of(value) {
            _ if !seen.insert(value) => {}
            Some(Op::Fma(_)) => pending.push(operands[2]),
            Some(Op::Select) => pending.extend(operands[1..].iter().rev()),
            Some(Op::FSub(_) | Op::Sub) => pending.push(operands[0]),
            Some(Op::FAdd(_) | Op::FMax(_) | Op::FMin(_) | Op::Add | Op::Xor | Op::Max(_) | Op::Min(_)) => {
                pending.extend(operands.iter().rev())
            }
            Some(Op::Dot4(..)) => pending.push(operands[2]),
            _ => found.extend(code.as_variable(value)),
        }
    }
    found.truncate(MOST_SOURCES);
    found
}

struct Liveness<'a, 'm> {
    code: &'a Code<'m>,
    groups: FxHashMap<Variable, Variable>,
    conflicts: FxHashMap<Variable, FxHashSet<Variable>>,
    /// What is live at the head of each loop, as far as is known.
    heads: Vec<Live>,
    reads: FxHashMap<Expr, Vec<(Variable, Variable)>>,
    /// What is live where `continue` and `break` go.
    jumps: Vec<[Live; 2]>,
    next_loop: usize,
    changed: bool,
}

impl Liveness<'_, '_> {
    fn read(&mut self, expressions: impl IntoIterator<Item = Expr>, live: &mut Live) {
        for expr in expressions {
            let grouped = |it: Variable| Some((*self.groups.get(&it)?, it));
            let candidates = || self.code.variables_in([expr]).into_iter().filter_map(grouped).collect();
            live.extend(&*self.reads.entry(expr).or_insert_with(candidates));
        }
    }

    /// Each target is given with the variable that it copies, if any.
    fn write(&mut self, targets: &[(Variable, Option<Variable>)], live: &mut Live) {
        let own: Live = targets.iter().filter_map(|&(it, _)| Some((*self.groups.get(&it)?, it))).collect();
        for &(target, source) in targets {
            let Some(&group) = self.groups.get(&target) else { continue };
            let [living, written] = [&*live, &own]
                .map(|set| set.range((group, group)..).map_while(move |&(own, it)| (own == group).then_some(it)));
            for other in living.filter(|&it| Some(it) != source).chain(written).filter(|&it| it != target) {
                self.conflicts.entry(target).or_default().insert(other);
                self.conflicts.entry(other).or_default().insert(target);
            }
        }
        own.iter().for_each(|it| _ = live.remove(it));
    }

    fn assign(&mut self, pairs: &[(Variable, Expr)], live: &mut Live) {
        self.write(
            &pairs.iter().map(|&(target, value)| (target, self.code.as_variable(value))).collect::<Vec<_>>(),
            live,
        );
        self.read(pairs.iter().map(|&(_, value)| value), live);
    }

    /// What is live before the statements, given what is after them.
    fn list(&mut self, statements: &[Statement], mut live: Live) -> Live {
        for statement in statements.iter().rev() {
            match &statement.kind {
                StatementKind::Assign(pairs) => {
                    self.assign(pairs, &mut live);
                    continue;
                }
                StatementKind::Loop(it) => {
                    live = self.repeat(it, live);
                    continue;
                }
                StatementKind::Break => live = self.jumps.last().map(|it| it[1].clone()).unwrap_or_default(),
                StatementKind::Continue => live = self.jumps.last().map(|it| it[0].clone()).unwrap_or_default(),
                StatementKind::Return(_) => live.clear(),
                StatementKind::If { .. } | StatementKind::Switch { .. } => {
                    live = statement.bodies().into_iter().flat_map(|arm| self.list(arm, live.clone())).collect();
                }
                kind => {
                    // Inline assembly may write a result before it has read every operand.
                    if matches!(kind, StatementKind::Effect { effect: Effect::Assembly(_), .. }) {
                        self.read(statement.expressions(), &mut live);
                    }
                    self.write(&statement.targets().into_iter().map(|it| (it, None)).collect::<Vec<_>>(), &mut live);
                }
            }
            self.read(statement.expressions(), &mut live);
        }
        live
    }

    fn repeat(&mut self, it: &reloom_ir::tree::Loop, after: Live) -> Live {
        let number = self.next_loop;
        self.next_loop += 1;
        if number == self.heads.len() {
            self.heads.push(Live::new());
        }
        let mut at_test = self.heads[number].clone();
        at_test.extend(after.iter().filter(|_| it.condition.is_some()));
        self.read(it.condition, &mut at_test);
        let mut at_step = at_test.clone();
        self.assign(it.step.as_slice(), &mut at_step);
        self.jumps.push([at_step.clone(), after]);
        let at_body = self.list(&it.body, at_step);
        self.jumps.pop();
        self.changed |= at_body != self.heads[number];
        self.heads[number] = at_body.clone();
        let mut live = if it.tests_last { at_body } else { &at_test | &at_body };
        self.assign(it.start.as_slice(), &mut live);
        live
    }
}
