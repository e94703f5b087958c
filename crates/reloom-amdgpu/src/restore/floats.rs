//! Restores correctly rounded division and square root from the sequences that refine the hardware's estimates.

use reloom_flow::{Dag, Id, Kind, Node};
use reloom_ir::{Approximation, FloatMode, Op, Type};

use super::pattern::Match;
use crate::values::Own;

const SINGLE_QUOTIENT: &str = "d = scale b b a; n = scale a b a; f = flag a b a; r = rcp d; e = fma -d r 1.0; \
    r1 = fma e r r; m = fmul n r1; e1 = fma -d m n; m1 = fma e1 r1 m; e2 = fma -d m1 n; q = fmas e2 r1 m1 f";
const DOUBLE_QUOTIENT: &str = "d = scale b b a; n = scale a b a; f = flag a b a; r = fdiv 1.0 d; e = fma -d r 1.0; \
    r1 = fma r e r; e1 = fma -d r1 1.0; r2 = fma r1 e1 r1; m = fmul n r2; e2 = fma -d m n; q = fmas e2 r2 m f";
const SINGLE_ROOT: &str = "small = lt x 0x0f800000; raised = fmul x 0x4f800000; y = select small raised x; s = sqrt y; \
    down = add s -1; up = add s 1; under = fma -down s y; over = fma -up s y; high = le under 0; low = gt over 0; \
    s1 = select high down s; s2 = select low up s1; lowered = fmul s2 0x37800000; s3 = select small lowered s2; \
    special = class y 0x260; root = select special y s3";
const DOUBLE_ROOT: &str = "up = select small 256 0; y = ldexp x up; s = fsqrt y; r = fdiv 1.0 s; g = fmul y r; \
    h = fmul r 0.5; e = fma -h g 0.5; g1 = fma g e g; h1 = fma h e h; e1 = fma -g1 g1 y; g2 = fma e1 h1 g1; \
    e2 = fma -g2 g2 y; g3 = fma e2 h1 g2; down = select small -128 0; g4 = ldexp g3 down; special = class y 0x260; \
    root = select special y g4";
/// How many operations lie between a half's reciprocal and the quotient, at most.
const HALF_DEPTH: u32 = 10;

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
    let is_quotient = match ty {
        Type::F16 => has_reciprocal(dag, estimate, HALF_DEPTH) || dag.constant_of(denominator).is_some(),
        _ => {
            let found =
                Match::of(dag, if ty == Type::F32 { SINGLE_QUOTIENT } else { DOUBLE_QUOTIENT }, &dag[estimate])?;
            let [a, b, n, d] = [found.get("a")?, found.get("b")?, numerator, denominator].map(|it| unsigned(dag, it));
            (a, b) == (n, d)
        }
    };
    is_quotient.then(|| dag.op(Op::FDiv(mode), ty, &[numerator, denominator]))
}

/// A float without the operations that only change its sign, whether on it or on its upper word.
fn unsigned(dag: &mut Dag, value: Id) -> Id {
    const SIGN: u64 = 1 << 31;
    let node = dag[value];
    let [first, second, ..] = node.slots;
    match (node.kind, node.ty.bits()) {
        (Kind::Op(Op::FNeg | Op::FAbs), _) => unsigned(dag, first),
        (Kind::Op(Op::And), 32) if dag.is(second, SIGN - 1) => unsigned(dag, first),
        (Kind::Op(Op::Xor | Op::Or), 32) if dag.is(second, SIGN) => unsigned(dag, first),
        (Kind::Op(Op::Pack), 64) => {
            let high = unsigned(dag, second);
            let whole = dag.pack(first, high);
            if whole == value { value } else { unsigned(dag, whole) }
        }
        _ => value,
    }
}

fn has_reciprocal(dag: &Dag, value: Id, depth: u32) -> bool {
    matches!(dag[value].kind, Kind::Op(Op::Approximate { function: Approximation::Reciprocal, .. }))
        || depth > 0 && dag[value].operands().iter().any(|&it| has_reciprocal(dag, it, depth - 1))
}

pub fn restore_root(dag: &mut Dag, node: Node) -> Option<Id> {
    if node.kind != Kind::Op(Op::Select) || dag[node.slots[0]].kind != Own::Class.kind() {
        return None;
    }
    let (ty, sequence) = if node.ty == Type::I64 { (Type::F64, DOUBLE_ROOT) } else { (Type::F32, SINGLE_ROOT) };
    let found = Match::of(dag, sequence, &node)?;
    let flush =
        matches!(found.get("raised").map(|it| dag[it].kind), Some(Kind::Op(Op::FMul(FloatMode { flush: true, .. }))));
    Some(dag.op(Op::FSqrt(FloatMode { flush, ..FloatMode::STRICT }), ty, &[found.get("x")?]))
}
