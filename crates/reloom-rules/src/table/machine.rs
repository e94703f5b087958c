//! The rules that only machine code needs, for the zeros and ones that fill an instruction's unused operands.

use reloom_ir::Op::*;
use reloom_ir::Relation::Eq;
use reloom_ir::Sign::{Signed, Unsigned};
use reloom_ir::Type::{self, Bool, I32};

use super::{INTEGERS, Table};
use crate::term::{Level, Rule, apply, conditions, constants, literal, values};

pub(super) fn rules() -> impl Iterator<Item = Rule> {
    let mut table = Table(Vec::new());
    INTEGERS.into_iter().for_each(|ty| words(&mut table, ty));
    funnels(&mut table);
    let ([x, ..], [p, _]) = (values(Bool), conditions());
    table.rule("choice as or", p.select(p, x), p | x);
    table.rule("choice as and", p.select(x, p), p & x);
    table.0.into_iter().map(|rule| Rule { levels: &[Level::Machine], ..rule })
}

fn words(table: &mut Table, ty: Type) {
    let ([x, y, _], [a, ..], zero) = (values(ty), constants(ty), literal(ty, 0u8));
    table.rule("product with minus one", x.with(Mul, literal(ty, u64::MAX)), x.unary(Neg));
    table
        .rule("addition to a negation", x.unary(Neg).with(Add, y), y.with(Sub, x))
        .pays_if(|[_, y, ..]| !matches!(y.op, Some(Constant(_))));
    table.rule("constant that covers all", x | a, a).when(x.lacks(!a));
    table.rule("mask that clears all", x & a, zero).when(x.lacks(a));
    // This is how one predicate comes back out of a register that holds several.
    table.rule("mask that clears one side", (x | y) & a, x & a).when(y.lacks(a));
    table.rule("mask that clears one side", (x | y) & a, y & a).when(x.lacks(a));
    for op in [Shl, Shr(Signed), Shr(Unsigned)] {
        table.rule("shift of zero", zero.with(op, values(I32)[1]), zero);
    }
}

fn funnels(table: &mut Table) {
    let ([low, high, _], [count, ..], zero) = (values(I32), constants(I32), literal(I32, 0u8));
    let distance = count & literal(I32, 31u8);
    let rest = literal(I32, 32u8).with(Sub, distance);
    for (op, unmoved, raised, lowered) in [(FunnelLeft, high, distance, rest), (FunnelRight, low, rest, distance)] {
        let funnel = |low, high| apply(op, I32, &[low, high, count]);
        table.rule("funnel by nothing", funnel(low, high), unmoved).when(distance.is(Eq, 0u8));
        table.rule("funnel from zero", funnel(zero, high), high.with(Shl, raised));
        table.rule("funnel from zero", funnel(low, zero), low.with(Shr(Unsigned), lowered));
    }
}
