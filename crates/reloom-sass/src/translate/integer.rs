//! Integer arithmetic.

use reloom_ir::{Op, Relation, Sign, Type};

use super::operand::Addend;
use super::{Opcodes, Translated, Translator};
use crate::listing::Register;
use reloom_flow::{Dag, Id, Kind};

pub const OPCODES: Opcodes = &[
    ("IADD3 UIADD3", |t| add(t, 3)),
    ("IADD VIADD UVIADD", |t| add(t, 2)),
    ("IMAD UIMAD", multiply_add),
    ("IMUL", multiply),
    ("LEA ULEA", shift_add),
    ("IABS UIABS", |t| t.assign(|t| t.word().map(|value| t.dag().apply(Op::Abs, &[value])))),
    ("IMNMX UIMNMX VIMNMX UVIMNMX", |t| extreme(t, 2, false)),
    ("VIMNMX3", |t| extreme(t, 3, false)),
    ("VIADDMNMX", |t| extreme(t, 3, true)),
    ("VABSDIFF", absolute_difference),
    ("VABSDIFF4", byte_differences),
    ("IDP", dot_product),
];

struct Destinations {
    sum: Register,
    carries: [Option<Register>; 2],
}

fn destinations(t: &mut Translator) -> Translated<Destinations> {
    let sum = t.register()?;
    let carries = [t.optional_predicate_register()?, t.optional_predicate_register()?];
    Ok(Destinations { sum, carries: carries.map(|carry| carry.filter(|it| !it.is_fixed())) })
}

/// Adds up to three values, and with `.X` the carries that remain among the operands.
fn finish_sum(t: &mut Translator, to: Destinations, addends: &[Addend]) -> Translated {
    if t.dag().width(addends[0].value) == Type::I64 {
        return finish_wide_sum(t, to, addends);
    }
    let padded = [0, 1, 2].map(|index| addends.get(index).copied().unwrap_or(Addend::plain(Dag::ZERO)));
    let is_extended = t.flag("X");
    let [a, b, c] = padded.map(|addend| addend.signed(t.dag()));
    if !is_extended {
        let sum = t.dag().sum(&[a, b, c][..addends.len()]);
        t.write(to.sum, sum);
        for (least, register) in (1..).zip(to.carries) {
            let Some(register) = register else { continue };
            let kind = Kind::Carry(padded.map(|it| it.negated), least);
            let carry = t.dag().make(kind, Type::Bool, &padded.map(|it| it.value));
            t.write(register, carry);
        }
        return Ok(());
    }
    t.require(!addends.iter().any(|addend| addend.negated))?;
    let operands = [a, b, c, t.predicate()?, t.predicate_or(Dag::FALSE)?];
    let sum = t.dag().make(Kind::AddCarries, Type::I32, &operands);
    t.write(to.sum, sum);
    for (least, register) in (1..).zip(to.carries) {
        let Some(register) = register else { continue };
        let terms = operands.map(|operand| t.dag().resize(operand, Type::I64, Sign::Unsigned));
        let total = t.dag().sum(&terms);
        let carry = t.dag().compare_with(Relation::Ge, Sign::Unsigned, total, least << 32);
        t.write(register, carry);
    }
    Ok(())
}

/// As [`finish_sum`], for pairs. A negated one is added as `~x + 1`, so that a subtraction carries unless it borrows.
fn finish_wide_sum(t: &mut Translator, to: Destinations, addends: &[Addend]) -> Translated {
    let mut terms: Vec<Id> = addends.iter().map(|addend| addend.signed(t.dag())).collect();
    let mut carried: Vec<Id> = addends.iter().filter(|it| it.negated).map(|_| Dag::TRUE).collect();
    if t.flag("X") {
        t.require(carried.is_empty())?;
        carried = vec![t.predicate()?, t.predicate_or(Dag::FALSE)?];
        terms.extend(carried.iter().map(|&it| t.dag().resize(it, Type::I64, Sign::Unsigned)));
    }
    let sum = t.dag().sum(&terms);
    t.write(to.sum, sum);
    for (least, register) in (1..).zip(to.carries) {
        let Some(register) = register else { continue };
        let dag = t.dag();
        let mut parts: Vec<Id> =
            addends.iter().map(|it| if it.negated { dag.not(it.value) } else { it.value }).collect();
        parts.extend(carried.iter().map(|&it| dag.resize(it, Type::I64, Sign::Unsigned)));
        let (mut total, mut wraps) = (parts[0], Dag::ZERO);
        for &part in &parts[1..] {
            let before = total;
            total = dag.sum(&[before, part]);
            let wrapped = dag.compare(Relation::Lt, Sign::Unsigned, total, before);
            let count = dag.resize(wrapped, Type::I32, Sign::Unsigned);
            wraps = dag.sum(&[wraps, count]);
        }
        let carry = dag.compare_with(Relation::Ge, Sign::Unsigned, wraps, least);
        t.write(register, carry);
    }
    Ok(())
}

/// The type and the sign of the lanes of a word, if it has several.
fn packed_type(t: &mut Translator) -> Option<(Type, Sign)> {
    let types =
        [("16x2", Type::I16), ("U16x2", Type::I16), ("U8x4", Type::I8)].map(|(name, ty)| (name, (ty, Sign::Unsigned)));
    t.choice(&types).or_else(|| t.choice(&[("S16x2", (Type::I16, Sign::Signed)), ("S8x4", (Type::I8, Sign::Signed))]))
}

/// The word whose lanes `lane` computes, given the bit at which each starts.
fn lanewise(dag: &mut Dag, ty: Type, lane: impl Fn(&mut Dag, u32) -> Id) -> Id {
    let mut parts: Vec<Id> = (0..32).step_by(ty.bits() as usize).map(|start| lane(dag, start)).collect();
    while parts.len() > 1 {
        parts = parts.chunks(2).map(|pair| dag.pack(pair[0], pair[1])).collect();
    }
    parts[0]
}

fn add_lanes(t: &mut Translator, ty: Type) -> Translated<Id> {
    let addends = [t.addend(Type::I32)?, t.addend(Type::I32)?];
    Ok(lanewise(t.dag(), ty, |dag, start| {
        let terms = addends.map(|it| Addend { value: dag.part(it.value, start, ty), ..it }.signed(dag));
        dag.sum(&terms)
    }))
}

/// With `.ACC` their sum, and otherwise each in its place.
fn byte_differences(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let sign = if t.flag("U8") { Sign::Unsigned } else { Sign::Signed };
        let (accumulates, [a, b, addend]) = (t.flag("ACC"), t.sources(Type::I32)?);
        t.require(accumulates || addend == Dag::ZERO)?;
        let distance = |dag: &mut Dag, start: u32| {
            let bytes = [a, b].map(|it| dag.part(it, start, Type::I8));
            let ends = [Op::Max(sign), Op::Min(sign)].map(|op| dag.apply(op, &bytes));
            dag.apply(Op::Sub, &ends)
        };
        let (distances, dag) = (lanewise(t.dag(), Type::I8, distance), t.dag());
        let ones = dag.word(0x0101_0101);
        Ok(if accumulates {
            dag.apply(Op::Dot4(Sign::Unsigned, Sign::Unsigned), &[distances, ones, addend])
        } else {
            distances
        })
    })
}

/// A negated operand is subtracted exactly, even if it is the least integer.
fn saturating_sum(t: &mut Translator) -> Translated<Id> {
    t.required(&[("S32", ())])?;
    let (addends, dag) = ([t.addend(Type::I32)?, t.addend(Type::I32)?], t.dag());
    let terms = addends.map(|it| Addend { value: dag.resize(it.value, Type::I64, Sign::Signed), ..it }.signed(dag));
    let sum = dag.sum(&terms);
    let raised = dag.with(Op::Max(Sign::Signed), sum, i64::from(i32::MIN) as u64);
    let clamped = dag.with(Op::Min(Sign::Signed), raised, i32::MAX as u64);
    Ok(dag.low(clamped))
}

fn add(t: &mut Translator, count: usize) -> Translated {
    if let Some((ty, _)) = packed_type(t) {
        return t.assign(|t| add_lanes(t, ty));
    }
    if count == 2 && t.flag("ISAT") {
        return t.assign(saturating_sum);
    }
    let (ty, to) = (t.word_or_pair(), destinations(t)?);
    let addends = (0..count).map(|_| t.addend(ty)).collect::<Translated<Vec<_>>>()?;
    finish_sum(t, to, &addends)
}

fn wide_product(t: &mut Translator, factors: [Id; 2], sign: Sign) -> Id {
    let factors = factors.map(|factor| t.dag().resize(factor, Type::I64, sign));
    t.dag().apply(Op::Mul, &factors)
}

fn multiply(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (sign, factors) = (t.sign(), t.sources(Type::I32)?);
        Ok(if t.flag("WIDE") { wide_product(t, factors, sign) } else { t.dag().apply(Op::Mul, &factors) })
    })
}

fn multiply_add(t: &mut Translator) -> Translated {
    // These only say what the multiplication stands in for.
    t.ignore(&["MOV", "SHL", "IADD"]);
    let (sign, to, factors) = (t.sign(), destinations(t)?, t.sources(Type::I32)?);
    let Some(keeps_both_words) = t.choice(&[("WIDE", true), ("HI", false)]) else {
        let addends = [Addend::plain(t.dag().apply(Op::Mul, &factors)), t.addend(Type::I32)?];
        return finish_sum(t, to, &addends);
    };
    let (product, addend) = (wide_product(t, factors, sign), t.addend(Type::I64)?);
    let carry_in = if t.flag("X") { t.predicate()? } else { Dag::FALSE };
    let dag = t.dag();
    let terms = [product, addend.signed(dag), dag.resize(carry_in, Type::I64, Sign::Unsigned)];
    let (partial, sum) = (dag.sum(&terms[..2]), dag.sum(&terms));
    if let Some(register) = to.carries[0] {
        let wraps = [(partial, product), (sum, partial)].map(|(after, before)| match after == before {
            true => Dag::FALSE,
            false => dag.compare(Relation::Lt, Sign::Unsigned, after, before),
        });
        let carry = dag.apply(Op::Or, &wraps);
        t.require(!addend.negated)?;
        t.write(register, carry);
    }
    let result = if keeps_both_words { sum } else { t.dag().high(sum) };
    t.write(to.sum, result);
    t.require(to.carries[1].is_none())
}

/// `LEA`: one word of a shifted value, plus another. A sign on the first operand applies after the shift.
fn shift_add(t: &mut Translator) -> Translated {
    let to = destinations(t)?;
    let first = t.operand()?;
    t.require(!first.absolute && first.suffix.is_empty())?;
    let (low, addend) = (t.bits_of(first, Type::I32)?, t.addend(Type::I32)?);
    let whole = match (t.flag("HI"), t.flag("SX32")) {
        (false, false) => low,
        (true, false) => t.word().map(|high| t.dag().pack(low, high))?,
        (true, true) => t.dag().resize(low, Type::I64, Sign::Signed),
        (false, true) => return Err(t.unsupported()),
    };
    let count = t.number()?;
    let dag = t.dag();
    let mut value = dag.with(Op::Shl, whole, count);
    if whole != low {
        value = dag.high(value);
    }
    if first.inverted {
        value = dag.not(value);
    }
    finish_sum(t, to, &[Addend { value, negated: first.negated }, addend])
}

/// A minimum if the predicate holds and otherwise a maximum, perhaps after adding the first two operands.
fn extreme(t: &mut Translator, count: usize, adds: bool) -> Translated {
    let packed = packed_type(t);
    let (ty, sign) = packed.map_or_else(|| t.integer_type(), |(_, sign)| (Type::I32, sign));
    t.require(ty.bits() >= 32)?;
    t.unused_predicates()?;
    t.assign(|t| {
        // With two lanes, each may say whether the result is the first operand's.
        let has_flags = count == 2 && matches!(packed, Some((Type::I16, _)));
        let flags =
            if has_flags { [t.optional_predicate_register()?, t.optional_predicate_register()?] } else { [None; 2] };
        t.unused_predicates()?;
        let values = (0..count).map(|_| t.source(ty)).collect::<Translated<Vec<_>>>()?;
        let (is_minimum, extra) = (t.predicate()?, t.predicate_or(Dag::FALSE)?);
        t.require(extra == Dag::FALSE)?;
        let is_rectified = t.flag("RELU");
        let dag = t.dag();
        let lane = |dag: &mut Dag, start: u32, ty: Type| {
            let parts: Vec<Id> = values.iter().map(|&value| dag.part(value, start, ty)).collect();
            let (summed, rest) = parts.split_at(1 + usize::from(adds));
            let first = dag.sum(summed);
            let [least, most] = [Op::Min(sign), Op::Max(sign)]
                .map(|op| rest.iter().fold(first, |best, &it| dag.apply(op, &[best, it])));
            let result = dag.select(is_minimum, least, most);
            if is_rectified { dag.with(Op::Max(Sign::Signed), result, 0) } else { result }
        };
        let result = match packed {
            Some((ty, _)) => lanewise(dag, ty, |dag, start| lane(dag, start, ty)),
            None => lane(dag, 0, ty),
        };
        for (start, flag) in [0, 16].into_iter().zip(flags) {
            let Some(flag) = flag.filter(|it| !it.is_fixed()) else { continue };
            t.require(!is_rectified)?;
            let [chosen, first] = [result, values[0]].map(|it| t.dag().part(it, start, Type::I16));
            let is_first = t.dag().compare(Relation::Eq, sign, chosen, first);
            t.write(flag, is_first);
        }
        Ok(result)
    })
}

fn absolute_difference(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (sign, [a, b, addend]) = (t.sign(), t.sources(Type::I32)?);
        let dag = t.dag();
        let ends = [Op::Max(sign), Op::Min(sign)].map(|op| dag.apply(op, &[a, b]));
        let distance = dag.apply(Op::Sub, &ends);
        Ok(dag.sum(&[distance, addend]))
    })
}

fn dot_product(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let has_four = t.required(&[("4A", true), ("2A", false)])?;
        let ((left, left_sign), (right, right_sign)) = (t.integer_type(), t.integer_type());
        t.require(right == Type::I8 && left == if has_four { Type::I8 } else { Type::I16 })?;
        let [a, b, mut sum] = t.sources(Type::I32)?;
        if has_four {
            return Ok(t.dag().apply(Op::Dot4(left_sign, right_sign), &[a, b, sum]));
        }
        let first_byte = t.required(&[("LO", 0), ("HI", 2)])?;
        let dag = t.dag();
        for lane in 0..2 {
            let (half, byte) = (dag.part(a, 16 * lane, left), dag.part(b, 8 * (first_byte + lane), right));
            let factors = [dag.resize(half, Type::I32, left_sign), dag.resize(byte, Type::I32, right_sign)];
            let product = dag.apply(Op::Mul, &factors);
            sum = dag.sum(&[sum, product]);
        }
        Ok(sum)
    })
}
