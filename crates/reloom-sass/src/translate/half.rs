//! Arithmetic on pairs of 16-bit floats.

use reloom_ir::{FloatMode, NanRule, Op, Rounding, Type};

use super::compare::{COMBINATIONS, FloatTest};
use super::float::{extreme_of, nan_rule};
use super::{Opcodes, Translated, Translator};
use crate::listing::Form;
use reloom_flow::Id;

pub const OPCODES: Opcodes = &[
    ("HADD2", |t| arithmetic(t, Op::FAdd)),
    ("HMUL2", |t| arithmetic(t, Op::FMul)),
    ("HFMA2", |t| arithmetic(t, Op::Fma)),
    ("HMNMX2", |t| extreme(t, 2)),
    ("VHMNMX", |t| extreme(t, 3)),
    ("HSETP2", compare_to_predicates),
    ("HSET2", compare_to_register),
];

const NEGATIVE_ZERO: u64 = 0x8000;

fn element_type(t: &mut Translator) -> Type {
    // The tensor core's pipeline computes the same.
    t.ignore(&["MMA"]);
    if t.flag("BF16_V2") { Type::BF16 } else { Type::F16 }
}

/// The next operand's two lanes, lowest first. A literal pair is two operands, highest first.
fn lanes(t: &mut Translator, ty: Type) -> Translated<[Id; 2]> {
    let operand = t.operand()?;
    if let Form::Number(text) = operand.form {
        let second = t.operand()?;
        let is_nan = text.ends_with("NAN") || second.text.ends_with("NAN");
        let whole = match t.instruction.encoding {
            Some(encoding) if is_nan => t.dag().word((encoding >> 32) as u32),
            None if is_nan && t.instruction.operands[1].text == "-RZ" => {
                let error = t.instruction.error("the listing does not say which NaN this moves");
                return Err(error.with_help("`nvdisasm -hex` or the cubin would say"));
            }
            _ => {
                let halves = [t.bits_of(second, ty)?, t.bits_of(operand, ty)?].map(|word| t.dag().low(word));
                t.dag().pack(halves[0], halves[1])
            }
        };
        return Ok([t.dag().low(whole), t.dag().high(whole)]);
    }
    let whole = t.bits_of(operand, Type::I32)?;
    let (low, high) = (t.dag().low(whole), t.dag().high(whole));
    let [first, second] = match operand.suffix {
        "" | "H1_H0" => [low, high],
        "H0_H0" => [low, low],
        "H1_H1" => [high, high],
        "H0_H1" => [high, low],
        "F32" => [t.dag().convert(Op::FloatToFloat(Rounding::Zero), ty, Type::F32, &[whole]); 2],
        _ => return Err(t.unexpected(operand)),
    };
    Ok([t.with_float_signs(operand, first, ty)?, t.with_float_signs(operand, second, ty)?])
}

fn arithmetic(t: &mut Translator, operation: fn(FloatMode) -> Op) -> Translated {
    t.assign(|t| {
        let (ty, flush) = (element_type(t), t.flag("FTZ"));
        let op = operation(FloatMode { flush, ..FloatMode::STRICT });
        let operands = (0..op.arity()).map(|_| lanes(t, ty)).collect::<Translated<Vec<_>>>()?;
        if matches!(op, Op::FAdd(_)) && t.flag("F32") {
            let other = (0..2).find(|&index| t.flow.dag.is(operands[1 - index][0], NEGATIVE_ZERO) && !flush);
            let value = operands[other.ok_or_else(|| t.unsupported())?][0];
            return Ok(t.dag().convert(Op::FloatToFloat(Rounding::Nearest), Type::F32, ty, &[value]));
        }
        let (saturates, rectifies) = (t.flag("SAT"), t.flag("RELU"));
        let dag = t.dag();
        let [low, high] = [0, 1].map(|lane| {
            let values: Vec<Id> = operands.iter().map(|operand| operand[lane]).collect();
            let mut result = match values[..] {
                // `-0 * 0 + c` is how ptxas moves a constant through this pipeline.
                [a, b, c] if dag.is(a, NEGATIVE_ZERO) && dag.is(b, 0) && !flush => c,
                _ => dag.op(op, ty, &values),
            };
            if rectifies {
                let zero = dag.constant(ty, 0);
                result = dag.op(Op::FMax(NanRule::Propagate), ty, &[result, zero]);
            }
            if saturates { dag.op(Op::Saturate, ty, &[result]) } else { result }
        });
        Ok(dag.pack(low, high))
    })
}

fn extreme(t: &mut Translator, count: usize) -> Translated {
    t.assign(|t| {
        let (ty, rule) = (element_type(t), nan_rule(t));
        let operands = (0..count).map(|_| lanes(t, ty)).collect::<Translated<Vec<_>>>()?;
        let is_minimum = t.predicate()?;
        let [low, high] = [0, 1].map(|lane| {
            let values: Vec<Id> = operands.iter().map(|operand| operand[lane]).collect();
            extreme_of(t.dag(), ty, rule, is_minimum, &values)
        });
        Ok(t.dag().pack(low, high))
    })
}

fn outcomes(t: &mut Translator, ty: Type) -> Translated<[Id; 2]> {
    let (test, flush, combine) = (FloatTest::take(t)?, t.flag("FTZ"), t.required(COMBINATIONS)?);
    let (a, b, other) = (lanes(t, ty)?, lanes(t, ty)?, t.predicate()?);
    Ok([0, 1].map(|lane| {
        let holds = test.apply(t.dag(), ty, flush, [a[lane], b[lane]]);
        t.dag().apply(combine, &[holds, other])
    }))
}

fn compare_to_predicates(t: &mut Translator) -> Translated {
    let (ty, destinations) = (element_type(t), [t.predicate_register()?, t.predicate_register()?]);
    for (destination, outcome) in destinations.into_iter().zip(outcomes(t, ty)?) {
        t.write(destination, outcome);
    }
    Ok(())
}

fn compare_to_register(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let ty = element_type(t);
        let one = if ty == Type::F16 { 0x3c00 } else { 0x3f80 };
        let [truth, zero] = [if t.flag("BF") { one } else { u64::MAX }, 0].map(|bits| t.dag().constant(ty, bits));
        let [low, high] = outcomes(t, ty)?.map(|outcome| t.dag().select(outcome, truth, zero));
        Ok(t.dag().pack(low, high))
    })
}
