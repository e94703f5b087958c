//! Restores correctly rounded division and square root from the sequences that refine the hardware's estimates.

use reloom_flow::{Dag, Id, Kind, Node};
use reloom_ir::{Approximation, FloatMode, Op, Relation, Rounding, Type, eval};

use super::pattern::Match;
use crate::values::{Build, Own};

const SINGLE_QUOTIENT: &str = "d = scale b b a; n = scale a b a; f = flag a b a; r = rcp d; e = fma -d r 1.0; \
    r1 = fma e r r; m = fmul n r1; e1 = fma -d m n; m1 = fma e1 r1 m; e2 = fma -d m1 n; q = fmas e2 r1 m1 f";
const DOUBLE_QUOTIENT: &str = "d = scale b b a; n = scale a b a; f = flag a b a; r = fdiv 1.0 d; e = fma -d r 1.0; \
    r1 = fma r e r; e1 = fma -d r1 1.0; r2 = fma r1 e1 r1; m = fmul n r2; e2 = fma -d m n; q = fmas e2 r2 m f";
const SINGLE_ROOT: &str = "small = lt x 0x0f800000; raised = fmul x 0x4f800000; y = select small raised x; s = sqrt y; \
    down = add s -1; up = add s 1; under = fma -down s y; over = fma -up s y; high = le under 0; low = gt over 0; \
    s1 = select high down s; s2 = select low up s1; lowered = fmul s2 0x37800000; s3 = select small lowered s2; \
    special = class y 0x260; root = select special y s3";
const DOUBLE_ROOT: &str = "up = select small 256 0; y = ldexp x up; s = fsqrt y; \
    r = fdiv 1.0 s; g = fmul y r; h = fmul r 0.5; e = fma -h g 0.5; g1 = fma g e g; h1 = fma h e h; e1 = fma -g1 g1 y; g2 = fma e1 h1 g1; \
    e2 = fma -g2 g2 y; g3 = fma e2 h1 g2; down = select small -128 0; g4 = ldexp g3 down; special = class y 0x260; \
    root = select special y g4";

pub fn significand_bits(ty: Type) -> u32 {
    match ty {
        Type::F16 => 10,
        Type::F32 => 23,
        _ => 52,
    }
}

/// The steps that only a division has, if this is the last of them.
pub fn division_steps(dag: &Dag, ty: Type, estimate: Id) -> Vec<Id> {
    let found = Match::of(dag, if ty == Type::F32 { SINGLE_QUOTIENT } else { DOUBLE_QUOTIENT }, &dag[estimate]);
    found
        .map(|it| ["d", "n"].into_iter().filter_map(|name| it.get(name)).chain([estimate]).collect())
        .unwrap_or_default()
}

/// What `v_div_fixup` gives, if its first operand is the quotient of the other two. It takes the sign from those.
pub fn quotient(dag: &mut Dag, ty: Type, mode: FloatMode, [estimate, denominator, numerator]: [Id; 3]) -> Option<Id> {
    if ty == Type::F16 {
        return Some(half_quotient(dag, mode, [estimate, denominator, numerator]));
    }
    let found = Match::of(dag, if ty == Type::F32 { SINGLE_QUOTIENT } else { DOUBLE_QUOTIENT }, &dag[estimate])?;
    let [a, b, n, d] = [found.get("a")?, found.get("b")?, numerator, denominator].map(|it| unsigned(dag, it));
    ((a, b) == (n, d)).then(|| dag.op(Op::FDiv(mode), ty, &[numerator, denominator]))
}

/// With any estimate but LLVM's, only zeros, infinities and NaNs are divided, and the rest get the quotient's sign.
fn half_quotient(dag: &mut Dag, mode: FloatMode, [estimate, denominator, numerator]: [Id; 3]) -> Id {
    let quotient = dag.op(Op::FDiv(mode), Type::F16, &[numerator, denominator]);
    if estimates_half(dag, estimate, numerator, denominator) == Some(true) {
        return quotient;
    }
    let [first, second] = [numerator, denominator].map(|it| {
        let (magnitude, infinity) = (dag.op(Op::FAbs, Type::F16, &[it]), dag.number(Type::F16, f64::INFINITY));
        let magnitude = if mode.flush { dag.op(Op::Flush, Type::F16, &[magnitude]) } else { magnitude };
        let zero = dag.number(Type::F16, 0.0);
        let bounds = [[zero, magnitude], [magnitude, infinity]].map(|[a, b]| dag.test(Type::F16, Relation::Lt, a, b));
        dag.apply(Op::And, &bounds)
    });
    let (are_ordinary, signed) = (dag.and(first, second), dag.op(Op::CopySign, Type::F16, &[estimate, quotient]));
    dag.select(are_ordinary, signed, quotient)
}

/// Whether it is `half(float(numerator) * rcp(float(denominator)))`, but for signs.
fn estimates_half(dag: &mut Dag, estimate: Id, numerator: Id, denominator: Id) -> Option<bool> {
    const CONVERT: Op = Op::FloatToFloat(Rounding::Nearest);
    const INVERT: Op = Op::Approximate { function: Approximation::Reciprocal, flush: true };
    let [product] = dag.as_op(estimate, CONVERT)?;
    let Node { kind, ty: Type::F32, slots: [a, b, addend, ..], .. } = dag[product] else { return None };
    let addend = unsigned(dag, addend);
    if !(matches!(kind, Kind::Op(Op::FMul(_))) || matches!(kind, Kind::Op(Op::Fma(_))) && dag.is(addend, 0)) {
        return None;
    }
    // LLVM folds both steps on a constant.
    let widened = |dag: &Dag, half| eval::eval(CONVERT, Type::F32, Type::F16, [dag.constant_of(half)?, 0, 0]);
    let is_widened = |dag: &mut Dag, float: Id, half: Id| {
        let (float, half) = (unsigned(dag, float), unsigned(dag, half));
        widened(dag, half).is_some_and(|bits| dag.is(float, bits))
            || dag.as_op(float, CONVERT).is_some_and(|[it]| unsigned(dag, it) == half)
    };
    let is_inverse = |dag: &mut Dag, float: Id| {
        let (float, half) = (unsigned(dag, float), unsigned(dag, denominator));
        let folded = widened(dag, half).and_then(|bits| eval::eval(INVERT, Type::F32, Type::F32, [bits, 0, 0]));
        folded.is_some_and(|bits| dag.is(float, bits))
            || dag.as_op(float, INVERT).is_some_and(|[it]| is_widened(dag, it, half))
    };
    Some([(a, b), (b, a)].into_iter().any(|(a, b)| is_widened(dag, a, numerator) && is_inverse(dag, b)))
}

/// A float without the operations that only change its sign, whether on it or on its upper word.
fn unsigned(dag: &mut Dag, value: Id) -> Id {
    let node = dag[value];
    let sign = 1 << (node.ty.bits() - 1);
    let [first, second, ..] = node.slots;
    match (node.kind, node.ty.bits()) {
        (Kind::Op(Op::FNeg | Op::FAbs), _) => unsigned(dag, first),
        (Kind::Op(Op::Constant(bits)), _) => dag.constant(node.ty, bits & !sign),
        (Kind::Op(Op::And), _) if dag.is(second, sign - 1) => unsigned(dag, first),
        (Kind::Op(Op::Xor | Op::Or), _) if dag.is(second, sign) => unsigned(dag, first),
        (Kind::Op(Op::Pack), 64) => {
            let high = unsigned(dag, second);
            let whole = dag.pack(first, high);
            if whole == value { value } else { unsigned(dag, whole) }
        }
        _ => value,
    }
}

/// Whether the condition is `x < 2^-767`, with a negation of `x` on either side.
fn is_small(dag: &mut Dag, condition: Id, x: Id) -> bool {
    let [bound, negated] = [1.0, -1.0].map(|sign| dag.number(Type::F64, sign * 2f64.powi(-767)));
    let opposite = dag.op(Op::FNeg, Type::F64, &[x]);
    condition == dag.test(Type::F64, Relation::Lt, x, bound)
        || condition == dag.test(Type::F64, Relation::Gt, opposite, negated)
}

pub fn restore_root(dag: &mut Dag, node: Node) -> Option<Id> {
    if node.kind != Kind::Op(Op::Select) || dag[node.slots[0]].kind != Own::Class.kind() {
        return None;
    }
    let (ty, sequence) = if node.ty == Type::I64 { (Type::F64, DOUBLE_ROOT) } else { (Type::F32, SINGLE_ROOT) };
    let found = Match::of(dag, sequence, &node)?;
    if ty == Type::F64 && !is_small(dag, found.get("small")?, found.get("x")?) {
        return None;
    }
    let flush =
        matches!(found.get("raised").map(|it| dag[it].kind), Some(Kind::Op(Op::FMul(FloatMode { flush: true, .. }))));
    Some(dag.op(Op::FSqrt(FloatMode { flush, ..FloatMode::STRICT }), ty, &[found.get("x")?]))
}
