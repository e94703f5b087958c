//! The rules. They put constants on the right and negations inside, and leave no comparison narrower than an `int`.
//!
//! The tree evaluates `&&`, `||` and `?:` lazily, so no rule moves an operand of one to where more paths evaluate it.

mod machine;

use reloom_ir::Op::*;
use reloom_ir::Relation::{Eq, Ge, Gt, Le, Lt, Ne};
use reloom_ir::Sign::{Signed, Unsigned};
use reloom_ir::Type::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64};
use reloom_ir::{FloatRelation, Op, Relation, Rounding, Sign, Type};

use crate::term::{Level, Rule, Term, apply, conditions, constants, literal, values};

const INTEGERS: [Type; 4] = [I8, I16, I32, I64];
const FLOATS: [Type; 4] = [F16, BF16, F32, F64];
const SIGNS: [Sign; 2] = [Signed, Unsigned];
const RELATIONS: [Relation; 6] = [Eq, Ne, Lt, Le, Gt, Ge];

/// Negating or regrouping `&&` and `||` copies them, so only those of fewer tokens are.
const LARGEST_COPIED: u32 = 400;

pub fn rules() -> Vec<Rule> {
    let mut table = Table(Vec::new());
    table.logic();
    for ty in INTEGERS {
        table.arithmetic(ty);
        table.shifts(ty);
        table.widths(ty);
        table.comparisons(ty);
    }
    table.halves();
    FLOATS.into_iter().for_each(|ty| table.floats(ty));
    for ty in [Bool].into_iter().chain(INTEGERS).chain(FLOATS) {
        table.bitcasts(ty);
        table.selects(ty);
    }
    table.0.extend(machine::rules());
    table.0
}

struct Table(Vec<Rule>);

fn narrower(ty: Type) -> impl Iterator<Item = Type> {
    [Bool].into_iter().chain(INTEGERS).filter(move |it| it.bits() < ty.bits())
}

fn as_wide(ty: Type) -> impl Iterator<Item = Type> {
    [Bool].into_iter().chain(INTEGERS).chain(FLOATS).filter(move |it| it.bits() == ty.bits())
}

fn undefined(ty: Type) -> Term {
    apply(Undefined, ty, &[])
}

impl Table {
    fn rule(&mut self, name: &'static str, pattern: Term, result: Term) -> &mut Rule {
        self.0.push_mut(Rule {
            name,
            levels: &[Level::Source],
            pattern,
            result,
            condition: None,
            equal: None,
            pays: None,
        })
    }

    fn logic(&mut self) {
        let ([x, y, z], [a, ..], [no, yes]) =
            (values(Bool), constants(Bool), [false, true].map(|it| literal(Bool, it)));
        self.rule("double negation", !!x, x).everywhere();
        self.rule("negated xor", !(x ^ y), x ^ !y);
        self.rule("constant to the right", a ^ x, x ^ a).everywhere();
        self.rule("identity", x ^ no, x).everywhere();
        self.rule("xor with ones", x ^ yes, !x).everywhere();
        for (op, dual, identity, absorber) in [(And, Or, yes, no), (Or, And, no, yes)] {
            self.rule("De Morgan", !x.with(op, y), (!x).with(dual, !y))
                .pays_if(|[x, y, ..]| x.size.saturating_add(y.size) < LARGEST_COPIED - 1);
            self.rule("constant to the right", a.with(op, x), x.with(op, a)).everywhere();
            self.rule("identity", x.with(op, identity), x).everywhere();
            self.rule("absorbing constant", x.with(op, absorber), absorber).everywhere();
            self.rule("idempotence", x.with(op, x), x).everywhere();
            self.rule("repeated operand", x.with(op, y).with(op, x), x.with(op, y));
            self.rule("repeated operand", x.with(op, y).with(op, y), x.with(op, y));
            self.rule("group to the left", x.with(op, y.with(op, z)), x.with(op, y).with(op, z))
                .pays_if(|[_, y, z, ..]| y.size.saturating_add(z.size) < LARGEST_COPIED - 1);
        }
    }

    fn arithmetic(&mut self, ty: Type) {
        let ([x, y, _], [a, b, _]) = (values(ty), constants(ty));
        let [zero, one, ones] = [0, 1, u64::MAX].map(|it| literal(ty, it));
        self.rule("double negation", !!x, x).everywhere();
        self.rule("double negation", x.unary(Neg).unary(Neg), x).everywhere();
        let [p, q] = conditions();
        let flag = |it: Term| it.resize(ty, Unsigned);
        self.rule("lowest bit of a mask", p.select(ones, zero) & one, flag(p));
        let [_, _, r] = values(Bool);
        let masks = p.select(q.select(ones, zero), r.select(ones, zero));
        self.rule("choice of masks", masks, p.select(q, r).select(ones, zero));
        let extrema = SIGNS.map(Min).into_iter().chain(SIGNS.map(Max));
        for op in [Add, Mul, And, Or, Xor].into_iter().chain(extrema.clone()).chain(SIGNS.map(MulHigh)) {
            self.rule("constant to the right", a.with(op, x), x.with(op, a)).everywhere();
        }
        for op in [And, Or].into_iter().chain(extrema) {
            self.rule("idempotence", x.with(op, x), x).everywhere();
        }
        for op in [Sub, Xor] {
            self.rule("cancellation", x.with(op, x), zero);
        }
        for (op, identity) in [(Add, zero), (Sub, zero), (Or, zero), (Xor, zero), (Mul, one), (And, ones)] {
            self.rule("identity", x.with(op, identity), x).everywhere();
        }
        for op in [Mul, And] {
            self.rule("absorbing constant", x.with(op, zero), zero).everywhere();
        }
        for sign in SIGNS {
            self.rule("division by one", x.with(Div(sign), one), x);
            self.rule("division by one", x.with(Rem(sign), one), zero);
        }
        self.rule("subtraction from zero", zero.with(Sub, x), x.unary(Neg)).everywhere();
        self.rule("subtraction of a constant", x.with(Sub, a), x.with(Add, a.unary(Neg))).everywhere();
        self.rule("addition of a negation", x.with(Add, y.unary(Neg)), x.with(Sub, y)).everywhere();
        self.rule("xor with ones", x ^ ones, !x).everywhere();
        self.rule("mask that clears nothing", x & a, x).everywhere().when(x.lacks(!a));
        if ty.bits() > 16 {
            // This indexes a table by a field of a loaded byte.
            let ([short, ..], [_, count, _]) = (values(I16), constants(I32));
            let field = short & a.resize(I16, Unsigned).with(Shr(Unsigned), count);
            let scaled = field.resize(ty, Unsigned).with(Shl, count);
            self.rule("scale after masking", short.with(Shl, count).resize(ty, Unsigned) & a, scaled)
                .when(count.is(Lt, 16u8));
        }
        let fold = |op: Op| (x.with(op, a).with(op, b), x.with(op, a.with(op, b)));
        for (pattern, result) in [Add, And].map(fold) {
            self.rule("two constants", pattern, result).everywhere();
        }
        for (pattern, result) in [Mul, Or, Xor].map(fold) {
            self.rule("two constants", pattern, result);
        }
    }

    fn shifts(&mut self, ty: Type) {
        let ([x, ..], [count, ..]) = (values(ty), constants(I32));
        for op in [Shl, Shr(Signed), Shr(Unsigned)] {
            let gone = if op == Shr(Signed) { x.with(op, literal(I32, ty.bits() - 1)) } else { literal(ty, 0u8) };
            self.rule("identity", x.with(op, literal(I32, 0u8)), x).everywhere();
            self.rule("shift past the width", x.with(op, count), gone).when(count.is(Ge, ty.bits()));
        }
        let [_, mask, _] = constants(ty);
        let is_kept = mask.with(Shl, count).with(Shr(Unsigned), count).compare(Eq, Signed, mask);
        self.rule("masked sign extension", x.with(Shl, count).with(Shr(Signed), count) & mask, x & mask).when(is_kept);
    }

    /// Conversions to `ty`.
    fn widths(&mut self, ty: Type) {
        for middle in narrower(ty).filter(|&it| it != Bool) {
            for [x, ..] in narrower(middle).map(values) {
                for (inner, outer) in [(Unsigned, Unsigned), (Unsigned, Signed), (Signed, Signed)] {
                    self.rule("two extensions", x.resize(middle, inner).resize(ty, outer), x.resize(ty, inner))
                        .everywhere();
                }
            }
        }
        for middle in INTEGERS.into_iter().filter(|it| it.bits() > ty.bits()) {
            self.rule("undefined operand", undefined(middle).resize(ty, Unsigned), undefined(ty));
            for [x, ..] in [Bool].into_iter().chain(INTEGERS).filter(|&it| it != middle).map(values) {
                let signs = if x.ty.bits() < middle.bits() { &SIGNS[..] } else { &[Unsigned] };
                for &sign in signs {
                    self.rule("truncated conversion", x.resize(middle, sign).resize(ty, sign), x.resize(ty, sign))
                        .everywhere();
                }
            }
        }
    }

    fn halves(&mut self) {
        let [count, ..] = constants(I32);
        for (half, whole) in [(I8, I16), (I16, I32), (I32, I64)] {
            let ([low, high, _], [x, ..], width) = (values(half), values(whole), literal(I32, half.bits()));
            let pack = |low: Term, high: Term| apply(Pack, whole, &[low, high]);
            let [lower, upper] = [x, x.with(Shr(Unsigned), width)].map(|it| it.resize(half, Unsigned));
            self.rule("empty upper half", pack(low, literal(half, 0u8)), low.resize(whole, Unsigned));
            if half == I16 {
                self.rule("empty upper half", pack(low, undefined(half)), low.resize(whole, Unsigned));
            }
            self.rule("halves put together", pack(lower, upper), x);
            for ty in narrower(whole).filter(|&it| it != Bool) {
                self.rule("lower half", pack(low, high).resize(ty, Unsigned), low.resize(ty, Unsigned)).everywhere();
            }
            for sign in SIGNS {
                let shifted = high.with(Shr(sign), count.with(Sub, width)).resize(whole, sign);
                self.rule("upper half", pack(low, high).with(Shr(sign), count), shifted)
                    .when(count.is(Ge, half.bits()));
            }
        }
    }

    fn comparisons(&mut self, ty: Type) {
        let ([x, y, _], [p, _], [a, b, c]) = (values(ty), conditions(), constants(ty));
        let [zero, one] = [0u8, 1].map(|it| literal(ty, it));
        for (relation, sign) in RELATIONS.into_iter().flat_map(|relation| SIGNS.map(|sign| (relation, sign))) {
            let (test, is_equality) = (|x: Term, y: Term| x.compare(relation, sign, y), matches!(relation, Eq | Ne));
            self.rule("negated comparison", !test(x, y), x.compare(relation.negated(), sign, y));
            self.rule("comparison with itself", test(x, x), literal(Bool, relation.holds(0, 0)));
            self.rule("constant to the right", test(a, x), x.compare(relation.swapped(), sign, a));
            if ty.bits() < 32 {
                let promoted = |sign: Sign| x.resize(I32, sign).compare(relation, Signed, y.resize(I32, sign));
                if is_equality {
                    self.rule("promotion", test(x, y), promoted(Signed))
                        .pays_if(|[x, ..]| x.op == Some(Extend(Signed)));
                }
                self.rule("promotion", test(x, y), promoted(if is_equality { Unsigned } else { sign }));
                continue;
            } else if is_equality && sign == Unsigned {
                self.rule("equality has no sign", test(x, y), x.compare(relation, Signed, y));
                continue;
            } else if matches!(relation, Lt | Ge) && sign == Signed {
                self.rule("sign of a shift", test(x.with(Shr(Signed), constants(I32)[0]), zero), test(x, zero));
                let join = if relation == Lt { Or } else { And };
                self.rule("test of two signs", test(x | y, zero), test(x, zero).with(join, test(y, zero)));
            }
            if is_equality {
                self.rule("test of a reversal", test(x.unary(BitReverse), zero), test(x, zero));
            }
            if sign == Signed && relation == Gt {
                let is_natural = |it: Term| it.compare(Ge, Signed, zero);
                self.rule("test of two signs", test(x | y, literal(ty, u64::MAX)), is_natural(x) & is_natural(y));
            }
            self.rule("comparison of a flag", test(p.resize(ty, Unsigned), c), p.select(test(one, c), test(zero, c)));
            if is_equality {
                let [first, second] = conditions();
                let (flags, differ) = (test(first.resize(ty, Unsigned), second.resize(ty, Unsigned)), first ^ second);
                self.rule("comparison of flags", flags, if relation == Ne { differ } else { !differ });
            }
            self.rule("comparison of a choice", test(p.select(a, b), c), p.select(test(a, c), test(b, c)));
            for [a, b, _] in as_wide(ty).filter(|&it| it != ty).map(constants) {
                let of_bits = |it: Term| test(it.convert(Bitcast, ty), c);
                self.rule("comparison of a choice", of_bits(p.select(a, b)), p.select(of_bits(a), of_bits(b)));
            }
        }
    }

    fn floats(&mut self, ty: Type) {
        let [x, y, _] = values(ty);
        self.rule("double negation", x.unary(FNeg).unary(FNeg), x);
        for op in [FAbs, Flush] {
            self.rule("idempotence", x.unary(op).unary(op), x.unary(op));
        }
        for (relation, unordered) in RELATIONS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let (relation, test) = (FloatRelation { relation, unordered }, |it| apply(FCompare(it), Bool, &[x, y]));
            self.rule("negated comparison", !test(relation), test(relation.negated()));
        }
        for rounding in [Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up] {
            for (sign, [word, ..]) in SIGNS.map(|sign| (sign, values(I32))) {
                let by_long = word.resize(I64, sign).convert(IntToFloat(Signed, rounding), ty);
                self.rule("conversion of an extension", by_long, word.convert(IntToFloat(sign, rounding), ty));
            }
        }
    }

    /// Bitcasts to `ty`.
    fn bitcasts(&mut self, ty: Type) {
        let [x, ..] = values(ty);
        self.rule("identity", x.convert(Bitcast, ty), x);
        for middle in as_wide(ty).filter(|&it| it != ty) {
            self.rule("undefined operand", undefined(middle).convert(Bitcast, ty), undefined(ty));
            for [x, ..] in as_wide(ty).filter(|&it| it != middle).map(values) {
                self.rule("two bitcasts", x.convert(Bitcast, middle).convert(Bitcast, ty), x.convert(Bitcast, ty));
            }
        }
    }

    fn selects(&mut self, ty: Type) {
        let ([x, y, z], [p, q], [a, ..]) = (values(ty), conditions(), constants(ty));
        let [zero, one] = [false, true].map(|it| literal(ty, it));
        self.rule("constant condition", literal(Bool, true).select(x, y), x).everywhere();
        self.rule("constant condition", literal(Bool, false).select(x, y), y).everywhere();
        self.rule("equal arms", p.select(x, x), x).everywhere();
        let negated = self.rule("negated condition", (!p).select(x, y), p.select(y, x)).everywhere();
        if ty == Bool {
            // In source, the rules below make `&&` and `||` of more.
            negated.levels = &[Level::Machine];
        }
        if ty == Bool {
            self.rule("choice as or", p.select(one, y), p | y).everywhere();
            self.rule("choice as and", p.select(x, zero), p & x).everywhere();
            self.rule("choice as and", p.select(zero, y), !p & y).everywhere();
            self.rule("choice as or", p.select(x, one), !p | x).everywhere();
            self.rule("choice as xor", p.select(x, y), y ^ p)
                .given_equal(x, !y)
                .pays_if(|[_, y, ..]| y.size < LARGEST_COPIED);
        } else {
            if ty.is_integer() {
                self.rule("choice as flag", p.select(one, zero), p.resize(ty, Unsigned));
                self.rule("choice as flag", p.select(zero, one), (!p).resize(ty, Unsigned));
                let flag = |it: Term| it.resize(ty, Unsigned);
                self.rule("choice of flags", p.select(one, flag(q)), flag(p | q));
                self.rule("choice of flags", p.select(flag(q), one), flag(!p | q));
                self.rule("choice of flags", p.select(zero, flag(q)), flag(!p & q));
                self.rule("choice of flags", p.select(flag(q), zero), flag(p & q));
            }

            // C has no operator for these.
            self.rule("unordered condition", p.select(x, y), (!p).select(y, x)).pays_if(|[_, _, _, p, ..]| {
                matches!(p.op, Some(FCompare(FloatRelation { relation: Lt | Le | Gt | Ge, unordered: true })))
            });
        }
        if ty.is_float() {
            // So a guarded load reads `inside ? x[i] : 0`.
            self.rule("default to the right", (p | q).select(a, y), (!p & !q).select(y, a)).pays_if(
                |[_, y, _, p, q, ..]| {
                    !matches!(y.op, Some(Constant(_))) && p.size.saturating_add(q.size) < LARGEST_COPIED - 1
                },
            );
        }
        self.rule("repeated condition", p.select(p.select(x, y), z), p.select(x, z));
        self.rule("shared arm", p.select(q.select(x, y), y), (p & q).select(x, y));
        self.rule("repeated condition", p.select(x, p.select(y, z)), p.select(x, z));
        self.rule("shared arm", p.select(x, q.select(x, y)), (p | q).select(x, y));
    }
}
