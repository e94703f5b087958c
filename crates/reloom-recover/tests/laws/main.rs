//! Z3 proves the rewrites that need ranges, and so are code and not rows of the table of rules.
//!
//! Each line of `laws.txt` is a pass and an expression. The pass must change it, into something that is equal at every
//! value of its leaves.

#[path = "../../../reloom-rules/tests/proofs/smt.rs"]
mod smt;

use reloom_ir::tree::{self, Expr, Tree};
use reloom_ir::{Axis, Builtin, Op};

const LEAVES: [(&str, &str); 7] = [
    ("x", "Parameter(0)"),
    ("y", "Parameter(1)"),
    ("s", "Parameter(2):I16"),
    ("l", "Parameter(3):I64"),
    ("m", "Parameter(4):I64"),
    ("t", "Builtin(ThreadIndex(X))"),
    ("b", "Builtin(ThreadIndex(Z))"),
];

/// A function that hands the expression to an effect, which takes an `int`.
fn function(expression: &str) -> String {
    let spell = |piece: &str| {
        let word = piece.trim_end_matches(|it: char| !it.is_alphanumeric());
        let leaf = LEAVES.iter().find(|(name, _)| *name == word);
        leaf.map_or(piece.into(), |(_, text)| format!("{text}{}", &piece[word.len()..]))
    };
    let value: String = expression.split_inclusive(|it: char| !it.is_alphanumeric()).map(spell).collect();
    format!("kernel k(Scalar(I32), Scalar(I32), Scalar(I16), Scalar(I64), Scalar(I64))\n  Sleep[{value}]\n")
}

fn formula(tree: &Tree, expr: Expr) -> String {
    let (node, op) = (&tree.expressions[expr], tree.expressions.op(expr).unwrap());
    let operands: Vec<String> = node.operands.iter().map(|&it| formula(tree, it)).collect();
    match op {
        Op::Parameter(index) => format!("p{index}"),
        Op::Builtin(Builtin::ThreadIndex(Axis::X)) => "(concat (_ bv0 22) t)".into(),
        Op::Builtin(Builtin::ThreadIndex(Axis::Z)) => "(concat (_ bv0 26) b)".into(),
        _ => {
            smt::translate(op, node.ty, node.operands.first().map_or(node.ty, |&it| tree.expressions[it].ty), &operands)
        }
    }
}

#[test]
fn each_law_holds_for_every_value() {
    let widths = [("p0", 32), ("p1", 32), ("p2", 16), ("p3", 64), ("p4", 64), ("t", 10), ("b", 6)];
    let declarations = widths.map(|(name, bits)| format!("(declare-const {name} (_ BitVec {bits}))")).concat();
    let laws: Vec<&str> =
        include_str!("laws.txt").lines().filter(|it| !it.is_empty() && !it.starts_with('#')).collect();
    let mut idle = Vec::new();
    let query = |&law: &&str| {
        let (pass, expression) = law.split_once(' ').unwrap();
        let (interface, before) = tree::parse(&function(expression)).unwrap_or_else(|why| panic!("{law}: {why}"));
        let after = reloom_recover::run_passes(&interface, before.clone(), &[pass])
            .unwrap_or_else(|why| panic!("{law}: {why}"));
        let [before, after] = [before, after].map(|tree| formula(&tree, tree.statements[0].expressions()[0]));
        idle.extend((before == after).then(|| law.to_owned()));
        format!("{declarations}(assert (distinct {before} {after}))")
    };
    let queries: Vec<String> = laws.iter().map(query).collect();
    assert_eq!(idle, [""; 0], "the pass does nothing to these");
    for (law, answer) in laws.iter().zip(smt::solve(&queries)) {
        assert_eq!(answer, "unsat", "{law}");
    }
}
