//! Names variables for their roles: `i`, `j` and `k` count, `sum` adds up, `index0` goes into an address.

use reloom_analysis::{Code, Definitions, definitions, expressions_in};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Effect, Op, Symbol, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::roles::Roles;
use crate::outline::for_each_helper;

const COUNTERS: [&str; 8] = ["i", "j", "k", "m", "p", "q", "r", "s"];

pub fn choose(code: &mut Code, statements: &[Statement]) {
    name_variables(code, statements);
    for_each_helper(code, |code, body| name_variables(code, body));
}

fn name_variables(code: &mut Code, statements: &[Statement]) {
    name_counters(code, statements, 0);
    let definitions = definitions(statements);
    let nodes = code.reachable(expressions_in(statements));
    let indices = nodes.iter().filter(|&&it| matches!(code[it].kind, Kind::Element(_))).map(|&it| code[it].operands[1]);
    let in_addresses: FxHashSet<Variable> = code.variables_in(indices).into_iter().collect();
    let mut roles: Vec<(Variable, &str)> = Vec::new();
    let mut seen = FxHashSet::default();
    Statement::walk(statements, &mut |statement| {
        for variable in statement.targets() {
            if seen.insert(variable)
                && code.tree.variables[variable].name.is_empty()
                && !code.tree.variables[variable].is_embedded
            {
                roles.push((
                    variable,
                    role(code, variable, &statement.kind, &definitions, in_addresses.contains(&variable)),
                ));
            }
        }
    });
    let (mut totals, mut numbers): (FxHashMap<&str, u32>, FxHashMap<&str, u32>) = Default::default();
    roles.iter().for_each(|&(_, role)| *totals.entry(role).or_default() += 1);
    // Flags go on from the parameters' numbers.
    let flags = code.tree.signature.parameters.iter().filter(|it| it.name.starts_with("flag")).count() as u32;
    numbers.insert("flag", flags);
    *totals.entry("flag").or_default() += flags;
    // Arrays are numbered among the variables of their role.
    let used: Vec<_> = nodes
        .iter()
        .filter_map(|&it| if let Some(Op::Address(Symbol::Local(id))) = code.op_of(it) { Some(id) } else { None })
        .collect();
    let mut arrays: Vec<_> = used.into_iter().map(|id| (id, code.tree.locals[id].declaration.name.clone())).collect();
    let is_in_source = |name: &str| code.source().is_some_and(|it| it.frame.iter().any(|slot| slot.name == name));
    arrays.retain(|(_, name)| !is_in_source(name));
    arrays.sort_unstable();
    arrays.iter().for_each(|(_, role)| *totals.entry(role).or_default() += 1);
    for (id, role) in arrays.iter().filter(|(_, role)| totals[&role[..]] > 1 && !role.is_empty()) {
        let number = numbers.entry(role).or_default();
        code.tree.locals[*id].declaration.name = format!("{role}{number}");
        *number += 1;
    }
    for (variable, role) in roles {
        let number = numbers.entry(role).or_default();
        code.tree.variables[variable].name = if totals[role] > 1 { format!("{role}{number}") } else { role.into() };
        *number += 1;
    }
    name_parameters(code, statements);
}

/// A helper's parameter is called what its first argument is, without the number.
fn name_parameters(code: &mut Code, statements: &[Statement]) {
    Statement::walk(statements, &mut |statement| {
        let StatementKind::Effect { effect: Effect::Helper(index), operands, .. } = &statement.kind else { return };
        for (parameter, &operand) in code.tree.helpers[*index as usize].parameters.clone().into_iter().zip(operands) {
            let name = match code[operand].kind {
                Kind::Variable(variable) => &code.tree.variables[variable].name,
                Kind::Op(Op::Parameter(index)) => &code.tree.signature.parameters[index as usize].name,
                Kind::Op(Op::Address(Symbol::Local(id))) => &code.tree.locals[id].declaration.name,
                _ if code.ty(operand).is_integer() => "n",
                _ => "scalar",
            };
            if code.tree.variables[parameter].name.is_empty() {
                code.tree.variables[parameter].name = name.trim_end_matches(|it: char| it.is_ascii_digit()).into();
            }
        }
    });
}

fn name_counters(code: &mut Code, statements: &[Statement], depth: usize) {
    for statement in statements {
        let mut inner = depth;
        if let StatementKind::Loop(it) = &statement.kind
            && let (Some(_), Some((counter, step))) = (it.start, it.step)
        {
            let counts = matches!(code.op_of(step), Some(Op::Add | Op::Sub));
            if !code.hints.named.contains(counter) {
                let name = if counts { COUNTERS[depth % COUNTERS.len()] } else { "stride" };
                code.tree.variables[counter].name = name.into();
            }
            inner += usize::from(counts);
        }
        statement.bodies().into_iter().for_each(|body| name_counters(code, body, inner));
    }
}

fn role(
    code: &mut Code,
    variable: Variable,
    first: &StatementKind,
    definitions: &Definitions,
    is_in_address: bool,
) -> &'static str {
    let own = code.read(variable);
    let values: Vec<Expr> = definitions[&variable].iter().flatten().copied().collect();
    let roles = Roles { code, definitions };
    let update = values.iter().find(|&&it| code[it].operands.contains(&own));
    let data = &code.tree.variables[variable];
    match (first, update.and_then(|&it| code.op_of(it))) {
        _ if data.points_into.is_some() => "row",
        _ if data.pointee.is_some() => "pointer",
        _ if data.ty == Type::Bool => match values[..] {
            [value] => roles.of_condition(value).unwrap_or("flag"),
            _ => "flag",
        },
        (StatementKind::Effect { effect: Effect::ActiveMask | Effect::Vote(_) | Effect::MatchAny, .. }, _) => "mask",
        (StatementKind::Effect { effect: Effect::Shuffle(_), .. }, None) => "other",
        (StatementKind::Effect { effect: Effect::Atomic(..), .. }, None) => "old",
        (_, Some(Op::Add | Op::Sub)) if is_in_address => "index",
        (_, Some(Op::Add)) if update.is_some_and(|&it| code.with_constant(it, Op::Add).is_some()) => "count",
        (_, Some(Op::FAdd(_) | Op::FSub(_) | Op::Fma(_) | Op::Add | Op::Dot4(..))) => "sum",
        (_, Some(Op::FMul(_))) => "product",
        (_, Some(Op::FMax(_) | Op::Max(_))) => "largest",
        (_, Some(Op::FMin(_) | Op::Min(_))) => "smallest",
        _ => match values[..] {
            [value] if let Some(name) = roles.thread_id(value) => name,
            [value] if data.ty.is_integer() && code.is_counter(variable) => roles.of_index(value).unwrap_or("index"),
            _ if data.ty.is_integer() && (is_in_address || code.is_counter(variable)) => "index",
            [value] => roles.of_data(value).unwrap_or("value"),
            _ => "value",
        },
    }
}
