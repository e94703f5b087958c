//! Z3 proves every rule at every type, by a translation to SMT-LIB that is itself held against `eval`.

use std::collections::{BTreeMap, HashSet};
use std::process::Command;

use reloom_ir::{Op, Relation, Rounding, Sign, Type, eval};
use reloom_rules::{Form, Rule, Term, rules};

fn bits(ty: Type, value: u64) -> String {
    format!("(_ bv{} {})", value & ty.mask(), ty.bits())
}

fn resize(value: &str, from: u32, to: u32, sign: Sign) -> String {
    match (to.checked_sub(from), sign) {
        (None, _) => format!("((_ extract {} 0) {value})", to - 1),
        (Some(more), Sign::Signed) => format!("((_ sign_extend {more}) {value})"),
        (Some(more), Sign::Unsigned) => format!("((_ zero_extend {more}) {value})"),
    }
}

/// The widths of the exponent and the significand.
fn float_format(ty: Type) -> &'static str {
    match ty {
        Type::F16 => "5 11",
        Type::BF16 => "8 8",
        Type::F32 => "8 24",
        _ => "11 53",
    }
}

/// Every value is a bit vector, floats and truths too.
fn translate(op: Op, ty: Type, from: Type, operands: &[String]) -> String {
    let [a, b, c] = [0, 1, 2].map(|at| operands.get(at).map_or("", String::as_str));
    let call = |name: &str| format!("({name} {})", operands.join(" "));
    let letter = |sign: Sign| if sign == Sign::Signed { 's' } else { 'u' };
    let truth = |formula: String| format!("(ite {formula} #b1 #b0)");
    let float = |value: &str| format!("((_ to_fp {}) {value})", float_format(from));
    let (width, top) = (from.bits(), 1 << (from.bits() - 1));
    let shift = |name: &str, sign: Sign| {
        let [value, count] = [resize(a, width, 64, sign), resize(b, 32, 64, Sign::Unsigned)];
        resize(&format!("({name} {value} {count})"), 64, width, sign)
    };
    let unless_by_zero = |value: String| format!("(ite (= {b} {}) {} {value})", bits(ty, 0), bits(ty, u64::MAX));
    let word = |relation: Relation| format!("{relation:?}").to_lowercase();
    match op {
        Op::Constant(value) => bits(ty, value),
        Op::Undefined => bits(ty, 0),
        Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::And | Op::Or | Op::Xor | Op::Not => {
            call(&format!("bv{op:?}").to_lowercase())
        }
        Op::MulHigh(sign) => {
            let [a, b] = [a, b].map(|it| resize(it, width, 2 * width, sign));
            format!("((_ extract {} {width}) (bvmul {a} {b}))", 2 * width - 1)
        }
        Op::Div(sign) => unless_by_zero(call(&format!("bv{}div", letter(sign)))),
        Op::Rem(sign) => unless_by_zero(call(&format!("bv{}rem", letter(sign)))),
        Op::Min(sign) => format!("(ite (bv{}lt {a} {b}) {a} {b})", letter(sign)),
        Op::Max(sign) => format!("(ite (bv{}lt {a} {b}) {b} {a})", letter(sign)),
        Op::Shl => shift("bvshl", Sign::Unsigned),
        Op::Shr(sign) => shift(if sign == Sign::Signed { "bvashr" } else { "bvlshr" }, sign),
        Op::Compare(Relation::Eq, _) => truth(call("=")),
        Op::Compare(Relation::Ne, _) => truth(call("distinct")),
        Op::Compare(relation, sign) => truth(call(&format!("bv{}{}", letter(sign), word(relation)))),
        Op::Select => format!("(ite (= {a} #b1) {b} {c})"),
        Op::Extend(sign) => resize(a, width, ty.bits(), sign),
        Op::Truncate | Op::Bitcast => resize(a, width, ty.bits(), Sign::Unsigned),
        Op::FunnelLeft | Op::FunnelRight => {
            let (name, top) = if op == Op::FunnelLeft { ("bvshl", 63) } else { ("bvlshr", 31) };
            let count = resize(&resize(c, 32, 5, Sign::Unsigned), 5, 64, Sign::Unsigned);
            format!("((_ extract {top} {}) ({name} (concat {b} {a}) {count}))", top - 31)
        }
        Op::Pack => format!("(concat {b} {a})"),
        Op::FNeg => format!("(bvxor {a} {})", bits(ty, top)),
        Op::FAbs => format!("(bvand {a} {})", bits(ty, top - 1)),
        Op::Flush => format!("(ite (fp.isSubnormal {}) (bvand {a} {}) {a})", float(a), bits(ty, top)),
        Op::FCompare(test) => {
            let [a, b] = [a, b].map(float);
            let ordered = match test.relation {
                Relation::Ne => format!("(not (fp.eq {a} {b}))"),
                Relation::Le | Relation::Ge => format!("(fp.{}q {a} {b})", word(test.relation)),
                relation => format!("(fp.{} {a} {b})", word(relation)),
            };
            truth(format!("(ite (or (fp.isNaN {a}) (fp.isNaN {b})) {} {ordered})", test.unordered))
        }
        Op::IntToFloat(sign, rounding) => {
            let mode = match rounding {
                Rounding::Nearest => "RNE",
                Rounding::Zero => "RTZ",
                Rounding::Down => "RTN",
                Rounding::Up => "RTP",
            };
            // A signed number of 65 bits holds either kind.
            format!("(fp.to_ieee_bv ((_ to_fp {}) {mode} {}))", float_format(ty), resize(a, width, 65, sign))
        }
        _ => panic!("{op:?} has no translation"),
    }
}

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

/// Z3's answer to each query.
fn solve(queries: &[String]) -> Vec<String> {
    let script = tempfile::NamedTempFile::new().unwrap();
    let check = "(check-sat-using (then simplify fpa2bv simplify smt))";
    let lines: Vec<String> = queries.iter().map(|it| format!("(push){it}{check}(pop)")).collect();
    std::fs::write(&script, lines.join("\n")).unwrap();
    let output = Command::new("z3").arg("-smt2").arg(script.path()).output().expect("scripts/tools.sh installs z3");
    let answers: Vec<String> = String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect();
    assert_eq!(answers.len(), queries.len(), "{:?}", answers.iter().find(|it| !it.ends_with("sat")));
    answers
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
