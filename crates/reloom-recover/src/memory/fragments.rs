//! Undoes the scalar replacement and the scheduling of tensor-core code: fragments go back into arrays.
//!
//! `(e, f) = mma(a, b, c, d)` becomes `mma(&sum[0], &left[0], &right[0])`, so that copies differ only in their indices.

use reloom_analysis::{Code, assigned_in, contains, for_each_list};
use reloom_ir::tree::{Expr, Statement, StatementKind, Variable};
use reloom_ir::{Effect, GroupProduct, MatrixOp, Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::arrays::Arrays;

fn as_matrix(statement: &Statement) -> Option<(MatrixOp, &[Expr], &[Variable])> {
    match &statement.kind {
        StatementKind::Effect { effect: Effect::Matrix(op), operands, results } => Some((*op, operands, results)),
        _ => None,
    }
}

/// Loads and products, which may pass each other.
fn is_movable(statement: &Statement) -> bool {
    matches!(as_matrix(statement), Some((MatrixOp::Load(_) | MatrixOp::Multiply(_), ..)))
}

/// Whether two neighbours take their factors from the same arrays.
fn are_one_run(a: &Statement, b: &Statement) -> bool {
    let is_product = |it: &Statement| as_matrix(it).is_some_and(|(op, _, _)| op.is_product());
    [a, b].into_iter().all(|it| is_movable(it) || is_product(it))
}

/// The registers of each fragment that it takes.
fn inputs(op: MatrixOp, operands: &[Expr]) -> Vec<&[Expr]> {
    let mut rest = &operands[op.scalars().len()..];
    op.inputs().iter().filter_map(|it| rest.split_off(..it.length)).collect()
}

pub fn restore(code: &mut Code, statements: &mut Vec<Statement>) {
    if !contains(statements, &|kind| matches!(kind, StatementKind::Effect { effect: Effect::Matrix(_), .. })) {
        return;
    }
    let mut rounds = FxHashMap::default();
    for_each_list(statements, &mut |list| {
        for statement in list.iter_mut() {
            if let StatementKind::Effect { effect: Effect::Matrix(op), results, .. } = &mut statement.kind
                && results.is_empty()
            {
                results.extend(op.result_types().into_iter().map(|ty| code.variable(ty)));
            }
        }
        list.chunk_by_mut(|a, b| is_movable(a) && is_movable(b)).for_each(|run| order(code, run, &mut rounds));
    });
    crate::ssa::coalesce::coalesce(code, statements);
    let mut placer = Placer { arrays: Arrays::new(statements), sums: FxHashMap::default(), code };
    placer.list(statements);
    let Placer { code, arrays, .. } = placer;
    arrays.apply(code, statements);
    super::in_flight::mark(statements);
    code.count("fragments");
}

/// Puts a run in rounds, each of which loads its factors and then adds to each sum once, in the order of addresses.
fn order(code: &mut Code, run: &mut [Statement], ranks: &mut FxHashMap<Expr, usize>) {
    let targets: Vec<Variable> = run.iter().flat_map(Statement::targets).collect();
    let mut makers: FxHashMap<Variable, usize> = FxHashMap::default();
    let mut needs: Vec<Vec<usize>> = Vec::new();
    for (at, statement) in run.iter().enumerate() {
        let reads = code.variables_in(statement.expressions());
        let (made, outside): (Vec<_>, Vec<_>) = reads.into_iter().partition(|it| makers.contains_key(it));
        let is_load = matches!(as_matrix(statement), Some((MatrixOp::Load(_), ..)));
        let is_reassigned = statement.targets().into_iter().any(|it| makers.insert(it, at).is_some());
        if !is_movable(statement)
            || is_reassigned
            || outside.iter().any(|it| targets.contains(it))
            || is_load && !made.is_empty()
        {
            return;
        }
        needs.push(made.iter().map(|it| makers[it]).collect());
    }
    let is_product = |at: usize| matches!(as_matrix(&run[at]), Some((MatrixOp::Multiply(_), ..)));
    let mut rounds = vec![usize::MAX; run.len()];
    for at in (0..run.len()).filter(|&at| is_product(at)) {
        rounds[at] = needs[at].iter().filter(|&&it| is_product(it)).map(|&it| rounds[it] + 1).max().unwrap_or(0);
        needs[at].iter().for_each(|&it| rounds[it] = rounds[it].min(rounds[at]));
    }
    let mut rows = Vec::new();
    let mut loads: Vec<_> = (0..run.len())
        .filter(|&at| !is_product(at))
        .map(|at| {
            let (op, operands, _) = as_matrix(&run[at]).expect("the run has only matrix operations");
            let (base, offset) = code.split_address(operands[0]).unwrap_or((operands[0], 0.into()));
            let row = (op, base, offset.without_constant());
            let rank = rows.iter().position(|it| *it == row).unwrap_or(rows.len());
            rows.push(row);
            (rounds[at], rank, offset.constant, at)
        })
        .collect();
    loads.sort_unstable();
    let mut keys = vec![(0, false, [0; 2]); run.len()];
    for (rank, &(round, .., at)) in loads.iter().enumerate() {
        keys[at] = (round, false, [rank, 0]);
        for result in run[at].targets() {
            let next = ranks.len();
            ranks.insert(code.read(result), next);
        }
    }
    for at in (0..run.len()).filter(|&at| is_product(at)) {
        let (op, operands, _) = as_matrix(&run[at]).expect("the run has only matrix operations");
        let factors = [0, 1].map(|side| {
            let next = ranks.len();
            *ranks.entry(inputs(op, operands)[side][0]).or_insert(next)
        });
        keys[at] = (rounds[at], true, factors);
    }
    let mut sorted: Vec<_> = keys.into_iter().zip(run.to_vec()).collect();
    sorted.sort_by_key(|&(key, _)| key);
    run.iter_mut().zip(sorted).for_each(|(slot, (_, statement))| *slot = statement);
}

struct Placer<'a, 'm> {
    code: &'a mut Code<'m>,
    arrays: Arrays,
    /// The array that holds the sums of each type.
    sums: FxHashMap<Type, usize>,
}

/// The arrays of one run, by name and type, and the fragments that have been gathered into them.
#[derive(Default)]
struct Run {
    arrays: FxHashMap<(&'static str, Type), usize>,
    gathered: Vec<(Vec<Expr>, Expr)>,
}

impl Placer<'_, '_> {
    fn list(&mut self, statements: &mut Vec<Statement>) {
        let mut old = std::mem::take(statements);
        old.iter_mut().flat_map(Statement::bodies_mut).for_each(|body| self.list(body));
        for stretch in old.chunk_by(are_one_run) {
            if as_matrix(&stretch[0]).is_none() {
                statements.extend_from_slice(stretch);
                continue;
            }
            let mut run = Run::default();
            let kind = |it: &Statement| match as_matrix(it)?.0 {
                MatrixOp::MultiplyInGroup(product) => {
                    Some(MatrixOp::MultiplyInGroup(GroupProduct { accumulates: None, ..product }))
                }
                op => Some(op),
            };
            for alike in stretch.chunk_by(|a, b| kind(a) == kind(b)) {
                self.group(alike, &old, &mut run, statements);
            }
        }
    }

    /// Statements of one operation. What has to be gathered for them comes first, if it can.
    fn group(&mut self, alike: &[Statement], around: &[Statement], run: &mut Run, out: &mut Vec<Statement>) {
        let (changed, mut early, mut own) = (assigned_in(alike), [Vec::new(), Vec::new(), Vec::new()], Vec::new());
        let mut used = FxHashSet::default();
        run.gathered.retain(|it| it.0.iter().all(|&it| !self.code.mentions(it, &changed)));
        for (statement, (op, operands, results)) in alike.iter().filter_map(|it| Some((it, as_matrix(it)?))) {
            let assign = |pairs: Vec<(Variable, Expr)>| {
                (!pairs.is_empty())
                    .then(|| Statement { kind: StatementKind::Assign(pairs), lines: statement.lines.clone() })
            };
            let mut inputs = inputs(op, operands);
            let start = inputs.pop_if(|_| op.updates());
            let mut addresses = Vec::new();
            let (mut factors, mut late) = (Vec::new(), Vec::new());
            for (side, registers) in inputs.into_iter().enumerate() {
                let is_steady = registers.iter().all(|&it| !self.code.mentions(it, &changed));
                let name = if op.is_product() { ["left", "right"][side] } else { "fragment" };
                let (address, pairs) = self.gather(registers, results, is_steady, name, run);
                if is_steady { &mut early[side] } else { &mut late }.extend(assign(pairs));
                factors.push(address);
            }
            own.append(&mut late);
            let mut copies = Vec::new();
            used.extend(self.code.variables_in(operands.iter().copied()));
            if !results.is_empty() {
                let array = match op {
                    _ if op.is_product() => self.sum_array(results[0]),
                    _ => self.array(run, self.role(results, around), Type::I32),
                };
                let (address, homes) = self.home(array, results);
                let pairs: Vec<_> = homes.iter().copied().zip(start.into_iter().flatten().copied()).collect();
                let pairs: Vec<_> =
                    pairs.into_iter().filter(|&(target, value)| self.code.as_variable(value) != Some(target)).collect();
                let is_fresh =
                    |&(target, value): &(Variable, Expr)| self.code.as_bits(value).is_some() && !used.contains(&target);
                if pairs.iter().all(is_fresh) { &mut early[2] } else { &mut own }.extend(assign(pairs));
                copies.extend(
                    results
                        .iter()
                        .zip(homes)
                        .filter(|&(result, home)| *result != home)
                        .map(|(result, home)| (*result, self.code.read(home))),
                );
                addresses.push(address);
            }
            used.extend(results);
            addresses.extend(factors.iter().chain(&operands[..op.scalars().len()]));
            let kind =
                StatementKind::Effect { effect: Effect::Fragments(op), operands: addresses, results: Vec::new() };
            own.push(Statement { kind, lines: statement.lines.clone() });
            own.extend(assign(copies));
        }
        out.extend(early.into_iter().flatten().chain(own));
    }

    /// What the array of a loaded fragment is called, going by which factor it is.
    fn role(&self, results: &[Variable], around: &[Statement]) -> &'static str {
        let products = around.iter().filter_map(as_matrix).filter(|&(op, _, _)| op.is_product());
        let is_loaded = |registers: &&[Expr]| registers.iter().any(|&it| self.code.as_variable(it) == Some(results[0]));
        match products.into_iter().find_map(|(op, operands, _)| inputs(op, operands).iter().position(is_loaded)) {
            Some(0) => "left",
            Some(1) => "right",
            _ => "fragment",
        }
    }

    fn array(&mut self, run: &mut Run, name: &'static str, ty: Type) -> usize {
        *run.arrays.entry((name, ty)).or_insert_with(|| self.arrays.declare(self.code, name, ty))
    }

    fn sum_array(&mut self, member: Variable) -> usize {
        let ty = self.code.tree.variables[member].ty;
        *self.sums.entry(ty).or_insert_with(|| self.arrays.declare(self.code, "sum", ty))
    }

    /// Where results are delivered: in their own variables, unless those lie scattered already.
    fn home(&mut self, array: usize, results: &[Variable]) -> (Expr, Vec<Variable>) {
        if let Some(address) = self.arrays.row(results) {
            return (address, results.to_vec());
        }
        let homes: Vec<Variable> = match results.iter().all(|&it| self.arrays.is_free(it)) {
            true => results.to_vec(),
            false => results.iter().map(|&it| self.code.variable(self.code.tree.variables[it].ty)).collect(),
        };
        (self.arrays.append(self.code, array, &homes), homes)
    }

    /// The address of a fragment that holds these values, and the assignments that make it so.
    fn gather(
        &mut self,
        registers: &[Expr],
        results: &[Variable],
        is_steady: bool,
        name: &'static str,
        run: &mut Run,
    ) -> (Expr, Vec<(Variable, Expr)>) {
        let variables: Option<Vec<Variable>> = registers.iter().map(|&it| self.code.as_variable(it)).collect();
        let variables = variables.filter(|it| it.iter().all(|it| !results.contains(it)));
        let known = variables.as_ref().and_then(|it| self.arrays.row(it));
        if let Some(address) =
            known.or(run.gathered.iter().find(|(values, _)| values == registers).map(|&(_, address)| address))
        {
            return (address, Vec::new());
        }
        let array = self.array(run, name, self.code.ty(registers[0]));
        let is_own = |it: &Vec<Variable>| {
            it.iter().all(|&it| self.arrays.is_free(it)) && it.iter().collect::<FxHashSet<_>>().len() == it.len()
        };
        if let Some(variables) = variables.filter(is_own) {
            return (self.arrays.append(self.code, array, &variables), Vec::new());
        }
        let homes: Vec<Variable> = registers.iter().map(|&it| self.code.variable_for(it)).collect();
        let address = self.arrays.append(self.code, array, &homes);
        run.gathered.extend(is_steady.then(|| (registers.to_vec(), address)));
        let is_written = |&(_, value): &(Variable, Expr)| self.code.op_of(value) != Some(Op::Undefined);
        (address, homes.into_iter().zip(registers.iter().copied()).filter(is_written).collect())
    }
}
