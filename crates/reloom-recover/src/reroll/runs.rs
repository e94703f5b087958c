//! Finds runs of statements that repeat, and replaces each by a loop nest.

use reloom_analysis::{
    Code, Linear, Subject, Substitution, assigned_in, count_statements, expressions_in, into_statement, leaves_loop,
};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Op, Sign, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::column::{Copies, Nest, radices};
use super::fit::{Fitter, atoms, column, is_steady};
use super::packs::{Pack, overlap};
use super::shape::Shapes;
use super::size::{awkwardness, has_unproven_period, printed_size};
use super::template::{Hole, Template, generalise};
use crate::origins::first_line;

/// In statements. Every period up to this is tried.
const LONGEST_BODY: usize = 48;
/// How many statements may be generalised in all, for each one in a list. A long list gets less for each past
/// the first few hundred, since one that repeats itself needs little and one that does not would waste it all.
const EFFORT: usize = 160;
const EFFORT_WHEN_LONG: usize = 24;
const LONG_LIST: usize = 400;
const LEAST_BUDGET: usize = 2000;
/// Each tail of a run that has failed is tried too, and a long one only if this many of its copies have a formula.
const PROBED_COPIES: usize = 16;
const NO_SHORTER: &str = "a loop would be no shorter";
/// A longer period is tried only if it is no multiple of a shorter one.
const SHORT_PERIOD: usize = 4;
/// So few copies may be too short to pay for a loop, and so their failure says nothing of more.
const FEW_COPIES: usize = 4;

/// Two constants that differ by more, but for a power of two, have nothing to do with each other.
const LARGEST_ODD_STEP: u128 = 1 << 16;

/// What declaring an array costs, in names, numbers and operators.
const ARRAY: u32 = 3;

/// Whether a run may be rolled on condition that some variables become arrays.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Packing {
    Proposed,
    Forbidden,
}

/// Gives the packs that it has counted on. If there are any, the statements that it leaves mean nothing.
#[must_use]
pub(super) fn roll(code: &mut Code, statements: &mut Vec<Statement>, packing: Packing) -> Vec<Pack> {
    let mentions = mentions(code, statements);
    let mut roller = Roller { code, shapes: Shapes::default(), mentions, budget: 0, packing, packs: Vec::new() };
    roller.list(statements);
    roller.packs
}

/// How the loop is to end.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    End,
    /// Early too, so it cannot be a nest.
    Break,
}

struct Rolled {
    nest: Statement,
    /// How many statements it replaces.
    length: usize,
    packs: Vec<Pack>,
}

/// How many statements mention each variable.
fn mentions(code: &Code, statements: &[Statement]) -> FxHashMap<Variable, usize> {
    let mut counts = FxHashMap::default();
    Statement::walk(statements, &mut |it| {
        code.variables_in(it.expressions())
            .into_iter()
            .chain(it.targets())
            .for_each(|variable| *counts.entry(variable).or_default() += 1);
    });
    counts
}

/// Constants that step evenly modulo 2^32, such as a cipher's round keys, are made to do so as numbers.
fn unwrap_steps(sums: &mut Copies<Linear>) {
    let Some(constants) = sums.iter().map(|it| Some(it.as_ref()?.constant)).collect::<Option<Vec<i128>>>() else {
        return;
    };
    let steps: Vec<i32> = constants.windows(2).map(|it| (it[1] - it[0]) as i32).collect();
    if steps.len() > 1 && steps.iter().all(|&it| it == steps[0]) {
        (0..)
            .zip(sums.iter_mut().flatten())
            .for_each(|(copy, sum)| sum.constant = constants[0] + copy * i128::from(steps[0]));
    }
}

/// Any two values are a formula of a counter: one that swaps a variable for another, or steps between two hash constants.
fn is_unrelated(code: &Code, hole: &Hole, Column { sums, .. }: &Column) -> bool {
    let (Some(Some(first)), Some(Some(last))) = (sums.first(), sums.last()) else { return false };
    let has_own =
        |one: &Linear, other: &Linear| one.atoms().any(|it| code.as_variable(it).is_some() && other.factor_of(it) == 0);
    let step = (last.constant - first.constant).unsigned_abs();
    has_own(first, last) && has_own(last, first)
        || sums.len() == 2 && !hole.is_index && step >> step.trailing_zeros().min(64) > LARGEST_ODD_STEP
}

/// The values of one hole.
struct Column {
    /// Modulo the type's width.
    sums: Copies<Linear>,
    ty: Type,
    /// How a formula for them is then made a `long`.
    extension: Option<Sign>,
}

struct Roller<'a, 'm> {
    code: &'a mut Code<'m>,
    shapes: Shapes,
    mentions: FxHashMap<Variable, usize>,
    budget: usize,
    packing: Packing,
    packs: Vec<Pack>,
}

impl Roller<'_, '_> {
    fn list(&mut self, statements: &mut Vec<Statement>) {
        self.flatten_guards(statements);
        for statement in statements.iter_mut() {
            if self.ladder(statement).is_some() {
                continue;
            }
            statement.bodies_mut().into_iter().for_each(|body| self.list(body));
            super::nest::fuse(self.code, statement);
        }
        let count = statements.len();
        self.budget = LEAST_BUDGET + count.min(LONG_LIST) * EFFORT + count.saturating_sub(LONG_LIST) * EFFORT_WHEN_LONG;
        let mut shapes: Vec<u64> = statements.iter().map(|it| self.shapes.of_statement(self.code, it)).collect();
        let mut period = 1;
        while period <= LONGEST_BODY.min(statements.len() / 2) {
            let before = statements.len();
            // How many statements follow the last run that was tried.
            let (mut start, mut alike, mut untried) = (0, 0, statements.len());
            while start + 2 * period <= statements.len() {
                alike = match alike {
                    0 => (start + period..shapes.len()).take_while(|&it| shapes[it] == shapes[it - period]).count(),
                    more => more - 1,
                };
                let is_primitive = period <= SHORT_PERIOD
                    || (1..period).all(|it| {
                        !period.is_multiple_of(it)
                            || shapes[start..start + period - it] != shapes[start + it..start + period]
                    });
                let (end, is_tail) = (start + (alike / period + 1) * period, statements.len() - start > untried);
                let is_run = alike >= period && is_primitive;
                let rolled = is_run.then(|| self.longest(&statements[start..end], period, is_tail)).flatten();
                untried = if is_run { untried.min(statements.len() - end) } else { untried };
                if let Some(Rolled { nest, length, packs }) = rolled {
                    self.packs.extend(packs);
                    self.note_replacement(&statements[start..start + length], &nest);
                    shapes.splice(start..start + length, [self.shapes.of_statement(self.code, &nest)]);
                    statements.splice(start..start + length, [nest]);
                    alike = 0;
                }
                start += 1;
            }
            period = if statements.len() < before { 1 } else { period + 1 };
        }
        super::nest::absorb_peeled(self.code, &mut self.shapes, statements);
    }

    fn ladder(&mut self, statement: &mut Statement) -> Option<()> {
        let rungs = super::ladders::flatten(self.code, statement)
            .filter(|all| all.iter().all(|it| it.len() == all[0].len()))?;
        self.budget = LEAST_BUDGET;
        let Rolled { mut nest, packs: own, .. } =
            self.attempt_with(&rungs.concat(), rungs[0].len(), Exit::Break).ok()?;
        self.note_replacement(std::slice::from_ref(statement), &nest);
        self.packs.extend(own);
        nest.bodies_mut().into_iter().for_each(|body| self.list(body));
        *statement = nest;
        Some(())
    }

    /// Undoes jump threading: `if (a) { x; if (b) y; }` becomes `if (a) x; if (b) y;` when `b` implies `a`.
    fn flatten_guards(&mut self, statements: &mut Vec<Statement>) {
        let mut pending: Vec<Statement> = std::mem::take(statements).into_iter().rev().collect();
        while let Some(mut statement) = pending.pop() {
            if let StatementKind::If { condition, then, otherwise } = &mut statement.kind
                && let [work @ .., Statement { kind: StatementKind::If { condition: inner, otherwise: none, .. }, .. }] =
                    &then[..]
                && otherwise.is_empty()
                && none.is_empty()
                && !work.is_empty()
                && self.code.is_index_like(*condition)
                && [*condition, *inner].iter().all(|&it| !self.code.mentions(it, &assigned_in(work)))
                && self.code.implies(*inner, *condition)
            {
                pending.extend(then.pop());
            }
            statements.push(statement);
        }
    }

    /// Rolls as many of the copies at the start of `run` as it can.
    ///
    /// The tail of a run that has failed needs no remark of its own.
    fn longest(&mut self, run: &[Statement], period: usize, is_tail: bool) -> Option<Rolled> {
        let most = run.len() / period;
        let is_hopeless = is_tail
            && most > 2 * PROBED_COPIES
            && self.attempt(&run[..PROBED_COPIES * period], period).is_err_and(|reason| reason != NO_SHORTER);
        match (!is_hopeless).then(|| self.attempt(run, period)) {
            Some(Ok(rolled)) => return Some(rolled),
            Some(Err(reason)) if most > 2 && !is_tail => {
                self.code.log.remarks.add(first_line(self.code, run), Subject::Repeated, reason)
            }
            _ => {}
        }
        // Two loops side by side may have one shape. A formula for some copies also fits fewer, so search by halves.
        let (mut fits, mut fails, mut best) = (1, most, None);
        while fails - fits > 1 {
            let count = if best.is_none() && fits < FEW_COPIES { fits + 1 } else { (2 * fits).min((fits + fails) / 2) };
            match self.attempt(&run[..count * period], period) {
                Ok(nest) => (fits, best) = (count, Some(nest)),
                Err(_) if best.is_none() && count < FEW_COPIES => fits = count,
                Err(_) => fails = count,
            }
        }
        // The whole of an inner loop, or of several, is better than the start of the next outer iteration too.
        let whole = (2..=fits)
            .rev()
            .find(|&count| most.is_multiple_of(count))
            .filter(|&count| best.is_some() && count < fits && 2 * count > fits && most - fits >= count / 2);
        whole.and_then(|count| self.attempt(&run[..count * period], period).ok()).or(best)
    }

    fn attempt(&mut self, run: &[Statement], period: usize) -> Result<Rolled, &'static str> {
        if [StatementKind::Break, StatementKind::Continue].iter().any(|jump| leaves_loop(run, jump)) {
            return Err("a copy jumps out");
        }
        self.attempt_with(run, period, Exit::End)
    }

    fn attempt_with(&mut self, run: &[Statement], period: usize, exit: Exit) -> Result<Rolled, &'static str> {
        if self.budget == 0 {
            return Err("the budget for rerolling is spent");
        }
        self.budget = self.budget.saturating_sub(count_statements(run));
        let copies = self.renamed_copies(run, period).ok_or("a copy sets a variable that other code reads")?;
        let mut template = generalise(self.code, &mut self.shapes, &copies)
            .ok_or("the copies differ in more than indices and guards")?;
        if self.packing == Packing::Forbidden && !template.packs.is_empty() {
            return Err("the copies have variables of their own");
        }
        // Two steps of a recurrence are no walk along an array.
        if copies.len() == 2 && overlap(&template.packs) {
            return Err(NO_SHORTER);
        }
        let holes: Vec<Column> = template.holes.iter().map(|hole| self.column(hole)).collect();
        if copies.len() <= FEW_COPIES
            && template.holes.iter().zip(&holes).any(|(hole, it)| is_unrelated(self.code, hole, it))
        {
            return Err("the copies have values that no counter explains");
        }
        let mut columns: Vec<Vec<i128>> = Vec::new();
        for sums in holes.iter().map(|it| &it.sums).filter(|it| it.iter().all(Option::is_some)) {
            let varying: Vec<Expr> = atoms(sums).into_iter().filter(|&it| !is_steady(sums, it)).collect();
            if varying
                .iter()
                .all(|&it| matches!(self.code.op_of(it), None | Some(Op::Parameter(_) | Op::Builtin(_) | Op::Mul)))
            {
                columns.push(column(sums, |it| it.constant).into_iter().flatten().collect());
                columns.extend(
                    varying
                        .into_iter()
                        .map(|atom| column(sums, |it| it.factor_of(atom)).into_iter().flatten().collect()),
                );
            }
        }
        // Copies in falling order are the compiler's order, and the arrays are to rise with the addresses.
        let rises = |column: &Vec<i128>| column[0] < column[column.len() - 1];
        let falls = |column: &Vec<i128>| column[0] > column[column.len() - 1];
        if !columns.iter().any(rises) && columns.iter().any(falls) {
            template.packs.iter_mut().for_each(Pack::reverse);
        }
        // Any two values are a formula of a counter, so the indices must at least move together, and the terms of a sum rise.
        let is_chance = columns.iter().any(rises) || matches!(run[0].kind, StatementKind::Assign(_));
        if copies.len() == 2 && template.packs.is_empty() && columns.iter().any(falls) && is_chance {
            return Err(NO_SHORTER);
        }
        let mut choices = vec![radices(&columns, copies.len()), vec![copies.len()]];
        choices.dedup();
        choices.retain(|radices| exit == Exit::End || radices.len() == 1);
        let mut nests: Vec<Statement> =
            choices.into_iter().filter_map(|radices| self.fill(&template, &holes, &radices)).collect();
        nests.retain(|it| !has_unproven_period(self.code, it));
        let nest = nests.into_iter().min_by_key(|it| awkwardness(self.code, it));
        let nest = nest.ok_or("an index or a guard is no formula of a counter")?;
        let whole = std::slice::from_ref(&nest);
        let is_tile = copies.len() > 2
            || self
                .code
                .reachable(expressions_in(whole))
                .iter()
                .any(|&it| matches!(self.code.op_of(it), Some(Op::Address(reloom_ir::Symbol::Local(_)))));
        let unrolled = if is_tile { printed_size(self.code, run) } else { self.code.cost(run) as u32 };
        let arrays = self.price_of(&template.packs, run);
        let is_shorter = printed_size(self.code, whole) + arrays < unrolled
            || !is_tile && self.code.cost(whole) + (arrays as usize) < unrolled as usize;
        if is_shorter { Ok(Rolled { nest, length: run.len(), packs: template.packs }) } else { Err(NO_SHORTER) }
    }

    /// The declarations, and a subscript at each mention that stays outside the loop.
    fn price_of(&self, packs: &[Pack], run: &[Statement]) -> u32 {
        let inside = if packs.is_empty() { Default::default() } else { mentions(self.code, run) };
        let count = |counts: &FxHashMap<Variable, usize>, it: &Variable| counts.get(it).copied().unwrap_or(0);
        let outside = |it| count(&self.mentions, &it).saturating_sub(count(&inside, &it) + 1) as u32;
        let price = |pack: &Pack| match pack {
            Pack::Variables(members) => ARRAY + members.iter().map(|&it| outside(it)).sum::<u32>(),
            Pack::Arrays(_) => 0,
        };
        packs.iter().map(price).sum()
    }

    fn note_replacement(&mut self, run: &[Statement], nest: &Statement) {
        self.code.count("reroll");
        for statement in run.chunks(1) {
            self.code.log.remarks.withdraw(first_line(self.code, statement), Subject::Repeated);
        }
        for (variable, count) in mentions(self.code, run) {
            self.mentions.entry(variable).and_modify(|it| *it = it.saturating_sub(count));
        }
        for (variable, count) in mentions(self.code, std::slice::from_ref(nest)) {
            *self.mentions.entry(variable).or_default() += count;
        }
    }

    /// The copies, with the variables that are private to each named as in the first.
    fn renamed_copies(&mut self, run: &[Statement], period: usize) -> Option<Vec<Vec<Statement>>> {
        let targets = |copy: &[Statement]| {
            let mut found = Vec::new();
            Statement::walk(copy, &mut |it| found.extend(it.targets()));
            found
        };
        let first = targets(&run[..period]);
        let mut copies = Vec::new();
        for copy in run.chunks(period) {
            let own = Some(targets(copy)).filter(|it| it.len() == first.len())?;
            let mut names: FxHashMap<Variable, Variable> =
                own.into_iter().zip(first.iter().copied()).filter(|&(old, new)| old != new).collect();
            let mut renamed = copy.to_vec();
            if !names.is_empty() {
                let (here, there) = (mentions(self.code, copy), mentions(self.code, &run[..period]));
                let is_private = |variable: &Variable, counts: &FxHashMap<Variable, usize>| {
                    self.code.range_of_variable(*variable).is_some_and(|it| it.high < i32::MAX.into())
                        || self.mentions.get(variable) == counts.get(variable)
                };
                let kind = |it: &Variable| {
                    (
                        self.code.tree.variables[*it].ty,
                        self.code.tree.variables[*it].lanes,
                        self.code.range_of_variable(*it),
                    )
                };
                let distinct = names.values().collect::<FxHashSet<_>>().len() == names.len();
                names.retain(|old, new| is_private(old, &here) && is_private(new, &there) && kind(old) == kind(new));
                if !distinct {
                    return None;
                }
                self.code.rename(&mut renamed, &names);
                self.code.normalize_all(&mut renamed);
            }
            copies.push(renamed);
        }
        Some(copies)
    }

    /// The copies' values as sums, at the narrowest width at which they have the same atoms for what wraps.
    fn column(&mut self, hole: &Hole) -> Column {
        let code = &mut *self.code;
        let own = code.ty(hole.placeholder);
        let ty = if hole.is_index && !hole.is_shared { Type::I64 } else { own };
        let mut sum = |it: Expr| match code.ty(it) {
            Type::Bool => code.as_bounds(it).filter(|it| it.len() == 1)?.pop(),
            _ => {
                let value = code.resize(it, ty, Sign::Signed);
                Some(code.sum(value))
            }
        };
        let mut sums: Copies<Linear> = hole.values.iter().map(|it| it.and_then(&mut sum)).collect();
        if own == Type::I32 && !hole.is_index {
            unwrap_steps(&mut sums);
        }
        let each = |code: &mut Code, change: &dyn Fn(&mut Code, &Linear) -> Linear| -> Copies<Linear> {
            sums.iter().map(|sum| sum.as_ref().map(|sum| change(code, sum))).collect()
        };
        let words: Vec<Expr> = atoms(&sums).into_iter().filter(|&it| code.as_wrapped(it).is_some()).collect();
        if words.iter().all(|&it| is_steady(&sums, it)) {
            return Column { sums, ty, extension: None };
        }
        let is_word = |code: &mut Code, sign: Sign| {
            let mut all = sums.iter().flatten();
            all.all(|sum| if hole.is_index { code.is_word_index(sum, sign) } else { code.fits(sum, Type::I32, sign) })
        };
        match [Sign::Signed, Sign::Unsigned].into_iter().find(|&sign| ty == Type::I64 && is_word(code, sign)) {
            None if hole.is_index => {
                // The first copy's words are known to fit in the others too, unless it may be skipped.
                let first = sums.first().cloned().flatten().filter(|_| hole.guards.is_empty()).unwrap_or_default();
                let kept = first.only(|atom, _| code.as_wrapped(atom).is_some());
                let excess = kept.clone().minus(&code.with_true_values(&kept));
                Column {
                    sums: each(code, &|code, sum| code.with_true_values(sum).plus(&excess, 1)),
                    ty,
                    extension: None,
                }
            }
            None if ty == Type::I64 => Column { sums, ty, extension: None },
            extension => {
                Column { sums: each(code, &|code, sum| code.modulo(sum, Type::I32)), ty: ty.min(Type::I32), extension }
            }
        }
    }

    /// The loop nest with these radices, if every hole has a formula in their counters.
    fn fill(&mut self, template: &Template, columns: &[Column], radices: &[usize]) -> Option<Statement> {
        let (nest, count) = (Nest::new(self.code, radices), radices.iter().product());
        let mut fitter = Fitter {
            code: self.code,
            nest: &nest,
            spans: Vec::new(),
            given: Vec::new(),
            divisors: Vec::new(),
            indices: Vec::new(),
            unwrapped: None,
            unwrapped_anywhere: false,
        };
        columns.iter().for_each(|it| fitter.note_spans(&it.sums));
        let mut formulas = Substitution::default();
        // Indices come first, since their divisors suggest the moduli of the guards.
        let is_condition = |fitter: &Fitter, at: usize| fitter.code.ty(template.holes[at].placeholder) == Type::Bool;
        let mut order: Vec<usize> = (0..columns.len()).collect();
        order.sort_by_key(|&at| is_condition(&fitter, at));
        for at in order {
            let hole = &template.holes[at];
            fitter.given = vec![Vec::new(); count];
            for &(guard, holds) in &hole.guards {
                for (copy, condition) in
                    template.holes[guard].values.iter().enumerate().filter_map(|(copy, value)| Some((copy, (*value)?)))
                {
                    let condition = if holds { condition } else { fitter.code.not(condition) };
                    fitter.given[copy].extend(fitter.code.conjuncts(condition));
                }
            }
            let formula = if is_condition(&fitter, at) {
                fitter.condition(&hole.values)?
            } else {
                let Column { ref sums, ty, extension } = columns[at];
                let sum = fitter.sum(sums, &mut |fitter, it| fitter.reproduces(it, sums, ty))?;
                let (word, value) = (fitter.code.narrowed(&sum), fitter.code.spell(&sum, ty));
                fitter.indices.push(word);
                extension.map_or(value, |sign| fitter.code.resize(value, Type::I64, sign))
            };
            formulas.insert(hole.placeholder, formula);
        }
        let mut body = template.body.clone();
        self.code.substitute_all(&mut body, &mut formulas);
        self.code.normalize_all(&mut body);
        for digit in &nest.digits {
            let (end, lines) = (self.code.int(digit.radix as i128), body[0].lines.clone());
            let it = self.code.counted_loop(digit.counter, end, 1, body);
            self.code.hints.rolled.insert(digit.counter);
            body = vec![Statement { lines, ..into_statement(it) }];
        }
        body.pop()
    }
}
