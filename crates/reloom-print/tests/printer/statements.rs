//! Control flow, scopes and layout.

use cranelift_entity::EntityRef;
use reloom_ir::tree::{Case, Label, Loop, Statement, StatementKind, Unroll};
use reloom_ir::{FloatMode, Lines, Op, Type};

use crate::{FLOAT, Kernel, assign, branch, signed, store};

#[test]
fn sibling_loops_share_a_name_and_nests_need_no_braces() {
    let k = Kernel::default();
    let (out, i @ (_, index), j) = (k.floats("out"), k.variable("i", Type::I32), k.variable("i", Type::I32));
    let at = k.element(out, 4, index);
    let doubled = store(FLOAT, at, k.apply(Op::FMul(FloatMode::PLAIN), &[k.load(FLOAT, at), k.float(2.0)]));
    let lines = k.body(vec![k.count(i, vec![k.count(j, vec![doubled.clone()])]), k.count(i, vec![doubled])]);
    let expected = [
        "for (int i = 0; i < 4; ++i)",
        "  for (int i1 = 0; i1 < 4; ++i1)",
        "    out[i] *= 2.0f;",
        "for (int i = 0; i < 4; ++i)",
        "  out[i] *= 2.0f;",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_value_that_lives_round_a_loop_is_declared_outside_it() {
    let k = Kernel::default();
    let (out, i @ (_, index)) = (k.floats("out"), k.variable("i", Type::I32));
    let ((last, last_value), (fresh, fresh_value)) = (k.variable("last", Type::F32), k.variable("fresh", Type::F32));
    let body = vec![
        assign(fresh, k.load(FLOAT, out)),
        branch(k.less(k.int(0), index), vec![store(FLOAT, out, last_value)], vec![]),
        assign(last, fresh_value),
    ];
    let expected = [
        "float last;",
        "for (int i = 0; i < 4; ++i) {",
        "  float fresh = *out;",
        "  if (0 < i)",
        "    *out = last;",
        "  last = fresh;",
        "}",
    ];
    assert_eq!(k.body(vec![k.count(i, body)]), expected);
}

#[test]
fn an_else_never_dangles() {
    let k = Kernel::default();
    let (n, (x, x_value)) = (k.parameter("n", signed(Type::I32)), k.variable("x", Type::I32));
    let (below, set) = (|bound| k.less(n, k.int(bound)), |value| vec![assign(x, k.int(value))]);
    let inner = vec![branch(below(0), set(1), vec![])];
    let lines = k.body(vec![
        assign(x, k.op(Op::Undefined, Type::I32, &[])),
        branch(below(1), inner, vec![branch(below(2), set(2), set(3))]),
        assign(x, k.index(Op::Add, &[x_value, k.int(-2)])),
    ]);
    let expected = [
        "int x = 0;",
        "if (n < 1) {",
        "  if (n < 0)",
        "    x = 1;",
        "} else if (n < 2) {",
        "  x = 2;",
        "} else {",
        "  x = 3;",
        "}",
        "x -= 2;",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn no_jump_passes_an_initialisation() {
    let k = Kernel::default();
    let (n, (x, x_value), (y, _)) =
        (k.parameter("n", signed(Type::I32)), k.variable("x", Type::I32), k.variable("y", Type::I32));
    let cases = vec![Case { values: vec![1, 0xffff_ffff], body: vec![assign(x, n)] }];
    let switch = StatementKind::Switch { value: n, cases, default: vec![StatementKind::Return(vec![]).into()] };
    let again = Loop { condition: Some(k.less(n, n)), tests_last: true, unroll: Unroll::By(1), ..Loop::default() };
    let expected = [
        "switch (n) {",
        "  case 1:",
        "  case -1: {",
        "    int x = n;",
        "    break;",
        "  }",
        "  default:",
        "    return;",
        "}",
        "#pragma unroll 1",
        "do {",
        "} while (n < n);",
    ];
    assert_eq!(k.body(vec![switch.into(), StatementKind::Loop(Box::new(again)).into()]), expected);
    let swap = StatementKind::Assign(vec![(x, n), (y, x_value)]).into();
    let [goto, label] = [StatementKind::Goto, StatementKind::Label].map(|kind| Statement::from(kind(Label::new(0))));
    let expected = [
        "int x;",
        "int y;",
        "goto label0;",
        "{",
        "  int next = n;",
        "  int next1 = x;",
        "  x = next;",
        "  y = next1;",
        "}",
        "label0:;",
    ];
    assert_eq!(k.body(vec![goto, swap, label]), expected);
}

#[test]
fn long_lines_wrap_and_keep_their_origin() {
    let k = Kernel::default();
    let out = k.floats("coefficients");
    let term = |at| k.apply(Op::FMul(FloatMode::PLAIN), &[k.load(FLOAT, k.element(out, 4, k.int(at))), k.float(0.5)]);
    let sum = (1..9).fold(term(0), |sum, at| k.apply(Op::FAdd(FloatMode::PLAIN), &[sum, term(at)]));
    k.tree.borrow_mut().expressions.add_lines(sum, &Lines::of(7));
    let (program, id) = k.finish(vec![Statement { lines: Lines::of(9), ..store(FLOAT, out, sum) }]);
    let printed = reloom_print::cuda(&program, &[id.into()]);
    let lines: Vec<&str> = printed.text.lines().collect();
    assert!(lines.iter().all(|line| line.len() <= 120));
    assert!(lines[1].ends_with("coefficients[3] * 0.5f +") && lines[2].starts_with("      coefficients[4]"));
    assert_eq!(printed.lines[2].as_slice(), [7, 9]);
}
