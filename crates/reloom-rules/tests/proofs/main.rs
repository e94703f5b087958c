//! Z3 proves every rule at every type, by a translation to SMT-LIB that is itself held against `eval`.

mod smt;

use std::collections::{BTreeMap, HashSet};

use reloom_ir::{Op, Type, eval};
use reloom_rules::{Form, Rule, Term, rules};

use crate::smt::{bits, solve, translate};

fn formula(term: Term, variables: &mut BTreeMap<usize, Type>) -> String {
    match term.form {
        Form::Any(slot) | Form::Constant(slot) => {
            assert_eq!(*variables.entry(slot).or_insert(term.ty), term.ty, "a variable has two types");
            format!("v{slot}")
        }
        // Any mask that covers the value's bits.
        Form::PossibleBits(slot) => format!("(bvor v{slot} m{slot})"),
        Form::Apply(op, operands) => {
            let types: Vec<Type> = operands.iter().map(|it| it.ty).collect();
            assert!(op == Op::Bitcast || op.accepts(term.ty, &types), "{term:?} is ill-typed");
            let operands: Vec<String> = operands.iter().map(|&it| formula(it, variables)).collect();
            translate(op, term.ty, *types.first().unwrap_or(&term.ty), &operands)
        }
    }
}

/// Satisfiable if the rule is wrong.
fn counterexample(rule: &Rule) -> String {
    let mut variables = BTreeMap::new();
    let pattern = formula(rule.pattern, &mut variables);
    let bound = variables.clone();
    let mut of = |term| formula(term, &mut variables);
    let mut claims = vec![format!("(assert (distinct {pattern} {}))", of(rule.result))];
    claims.extend(rule.condition.map(|it| format!("(assert (= {} #b1))", of(it))));
    claims.extend(rule.equal.map(|[a, b]| format!("(assert (= {} {}))", of(a), of(b))));
    assert_eq!(variables, bound, "`{}` uses a variable that its pattern lacks", rule.name);
    let declare = |(slot, ty): (&usize, &Type)| {
        ['v', 'm'].map(|it| format!("(declare-const {it}{slot} (_ BitVec {}))", ty.bits()))
    };
    let declarations = variables.iter().flat_map(declare);
    declarations.chain(claims).collect()
}

#[test]
fn every_rule_holds_at_every_type() {
    let rules = rules();
    let queries: Vec<String> = rules.iter().map(counterexample).collect();
    for ((rule, query), answer) in rules.iter().zip(&queries).zip(solve(&queries)) {
        assert_eq!(answer, "unsat", "`{}` is not proved: {query}", rule.name);
    }
}

#[test]
fn every_condition_is_needed() {
    let unguarded = |rule: Rule| counterexample(&Rule { condition: None, equal: None, ..rule });
    // With a longer shift both sides are zero, but the second would be the harder to read.
    let is_guarded = |it: &Rule| (it.condition.is_some() || it.equal.is_some()) && it.name != "scale after masking";
    let queries: Vec<String> = rules().into_iter().filter(is_guarded).map(unguarded).collect();
    assert!(queries.len() > 20);
    for (query, answer) in queries.iter().zip(solve(&queries)) {
        assert_eq!(answer, "sat", "{query}");
    }
}

#[test]
fn the_translation_agrees_with_eval() {
    let mut pending: Vec<Term> = rules().iter().flat_map(|it| [it.pattern, it.result]).collect();
    let (mut seen, mut queries) = (HashSet::new(), Vec::new());
    while let Some(term) = pending.pop() {
        pending.extend(term.operands());
        let Form::Apply(op, operands @ [first, ..]) = term.form else { continue };
        if !seen.insert((op, term.ty, first.ty)) {
            continue;
        }
        // As floats these are zeros, subnormals, normal numbers and NaNs.
        let edges =
            |ty: Type| [0, 1, 7, ty.mask() / 3, ty.mask() / 2, ty.mask() / 2 + 1, ty.mask()].map(|it| it & ty.mask());
        let differences = (0..7usize.pow(operands.len().min(2) as u32)).map(|case| {
            let mut values = [0; 3];
            for ((value, operand), pick) in values.iter_mut().zip(operands).zip([case % 7, case / 7, case % 5]) {
                *value = edges(operand.ty)[pick];
            }
            let constants: Vec<String> = operands.iter().zip(values).map(|(it, value)| bits(it.ty, value)).collect();
            let expected = bits(term.ty, eval::eval(op, term.ty, first.ty, values).unwrap());
            format!("(distinct {} {expected})", translate(op, term.ty, first.ty, &constants))
        });
        queries.push(format!("(assert (or {}))", differences.collect::<String>()));
    }
    for (query, answer) in queries.iter().zip(solve(&queries)) {
        assert_eq!(answer, "unsat", "{query}");
    }
}
