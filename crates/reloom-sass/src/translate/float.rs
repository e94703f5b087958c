//! Arithmetic on floats and doubles.

use reloom_ir::{Approximation, Diagnostic, FloatMode, NanRule, Op, Rounding, Topic, Type};

use super::{Opcodes, Translated, Translator};
use crate::listing::Instruction;
use reloom_flow::{Dag, Flow, Id, Kind};

pub const OPCODES: Opcodes = &[
    ("FADD UFADD", |t| arithmetic(t, Type::F32, Op::FAdd)),
    ("FMUL UFMUL", |t| arithmetic(t, Type::F32, Op::FMul)),
    ("FFMA UFFMA", |t| arithmetic(t, Type::F32, Op::Fma)),
    ("FADD2", |t| paired_arithmetic(t, Op::FAdd)),
    ("FMUL2", |t| paired_arithmetic(t, Op::FMul)),
    ("FFMA2", |t| paired_arithmetic(t, Op::Fma)),
    ("FHADD", |t| mixed_arithmetic(t, Op::FAdd)),
    ("FHFMA", |t| mixed_arithmetic(t, Op::Fma)),
    ("DADD", |t| arithmetic(t, Type::F64, Op::FAdd)),
    ("DMUL", |t| arithmetic(t, Type::F64, Op::FMul)),
    ("DFMA", |t| arithmetic(t, Type::F64, Op::Fma)),
    ("FMNMX UFMNMX", |t| extreme(t, 2)),
    ("FMNMX3", |t| extreme(t, 3)),
    ("FSEL UFSEL", select),
    ("FCHK", check_division),
    ("MUFU", special_function),
];

pub const ROUNDINGS: &[(&str, Rounding)] =
    &[("RN", Rounding::Nearest), ("RZ", Rounding::Zero), ("RM", Rounding::Down), ("RP", Rounding::Up)];
const SCALES: &[(&str, f32)] = &[("D2", 0.5), ("D4", 0.25), ("D8", 0.125), ("M2", 2.0), ("M4", 4.0), ("M8", 8.0)];

fn arithmetic(t: &mut Translator, ty: Type, operation: fn(FloatMode) -> Op) -> Translated {
    t.assign(|t| {
        let is_single = ty == Type::F32;
        let (rounding, flush) = (t.choice(ROUNDINGS).unwrap_or_default(), is_single && t.flag("FTZ"));
        let op = operation(FloatMode { rounding, flush, contract: false });
        let operands = (0..op.arity()).map(|_| t.source(ty)).collect::<Translated<Vec<_>>>()?;
        let scale = (is_single && matches!(op, Op::FMul(_))).then(|| t.choice(SCALES)).flatten();
        let result = match scale {
            Some(scale) => scaled_product(t.dag(), op, operands[0], operands[1], scale),
            None => t.dag().op(op, ty, &operands),
        };
        Ok(if is_single && t.flag("SAT") { t.dag().op(Op::Saturate, ty, &[result]) } else { result })
    })
}

/// All operands but the last have 16 bits.
fn mixed_arithmetic(t: &mut Translator, operation: fn(FloatMode) -> Op) -> Translated {
    t.assign(|t| {
        let (narrow, rounding) =
            (if t.flag("BF16") { Type::BF16 } else { Type::F16 }, t.choice(ROUNDINGS).unwrap_or_default());
        let (op, mut operands) = (operation(FloatMode { rounding, ..FloatMode::STRICT }), Vec::new());
        for _ in 1..op.arity() {
            let value = t.source(narrow)?;
            operands.push(t.dag().convert(Op::FloatToFloat(Rounding::Nearest), Type::F32, narrow, &[value]));
        }
        operands.push(t.source(Type::F32)?);
        let result = t.dag().op(op, Type::F32, &operands);
        Ok(if t.flag("SAT") { t.dag().op(Op::Saturate, Type::F32, &[result]) } else { result })
    })
}

/// On two floats at once, in neighbouring registers.
fn paired_arithmetic(t: &mut Translator, operation: fn(FloatMode) -> Op) -> Translated {
    let (rounding, flush) = (t.choice(ROUNDINGS).unwrap_or_default(), t.flag("FTZ"));
    let (op, destination, mut lanes) =
        (operation(FloatMode { rounding, flush, contract: false }), t.register()?, [vec![], vec![]]);
    for _ in 0..op.arity() {
        let operand = t.operand()?;
        let words = match (operand.register().filter(|it| !it.is_predicate()), operand.suffix) {
            (Some(first), "F32x2.HI_LO") => [0, 1].map(|at| t.read(first.plus(at))),
            (Some(first), "F32x2.LO_HI") => [1, 0].map(|at| t.read(first.plus(at))),
            (Some(_), "F32") | (None, "") => [t.bits_of(operand, Type::F32)?; 2],
            _ => return Err(t.unexpected(operand)),
        };
        for (lane, word) in lanes.iter_mut().zip(words) {
            lane.push(t.with_float_signs(operand, word, Type::F32)?);
        }
    }
    for (at, operands) in (0..).zip(lanes) {
        let result = t.dag().op(op, Type::F32, &operands);
        t.write(destination.plus(at), result);
    }
    Ok(())
}

/// The hardware rounds once, which scaling a constant factor does too.
fn scaled_product(dag: &mut Dag, multiply: Op, a: Id, b: Id, scale: f32) -> Id {
    let folded = dag.constant_of(b).map(|bits| f32::from_bits(bits as u32) * scale).filter(|it| it.is_normal());
    let operands = match folded {
        Some(factor) => [a, dag.word(factor.to_bits())],
        None => [dag.op(multiply, Type::F32, &[a, b]), dag.word(scale.to_bits())],
    };
    dag.op(multiply, Type::F32, &operands)
}

/// A minimum if the predicate holds, and otherwise a maximum.
pub fn extreme_of(dag: &mut Dag, ty: Type, rule: NanRule, is_minimum: Id, values: &[Id]) -> Id {
    let [least, most] = [Op::FMin(rule), Op::FMax(rule)]
        .map(|op| values[1..].iter().fold(values[0], |so_far, &value| dag.op(op, ty, &[so_far, value])));
    dag.select(is_minimum, least, most)
}

pub fn nan_rule(t: &mut Translator) -> NanRule {
    if t.flag("NAN") { NanRule::Propagate } else { NanRule::Ignore }
}

fn flushed_source(t: &mut Translator, flush: bool) -> Translated<Id> {
    t.source(Type::F32).map(|value| if flush { t.dag().op(Op::Flush, Type::F32, &[value]) } else { value })
}

fn extreme(t: &mut Translator, count: usize) -> Translated {
    t.assign(|t| {
        let (rule, flush) = (nan_rule(t), t.flag("FTZ"));
        let values = (0..count).map(|_| flushed_source(t, flush)).collect::<Translated<Vec<_>>>()?;
        let is_minimum = t.predicate()?;
        Ok(extreme_of(t.dag(), Type::F32, rule, is_minimum, &values))
    })
}

/// A word that the listing only shows to be a NaN as a float. As the upper word of a double it may be an infinity, a
/// NaN or a large number.
const UNKNOWN_NAN: Kind = Kind::Own(0);

pub fn has_doubles(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, "DADD" | "DMUL" | "DFMA" | "DSETP") || instruction.modifiers.contains(&"F64")
}

pub fn may_store_double(instruction: &Instruction) -> bool {
    instruction.opcode.starts_with("ST") && instruction.modifiers.iter().any(|it| matches!(*it, "64" | "128"))
}

/// `FSEL` also picks the words of doubles.
fn select(t: &mut Translator) -> Translated {
    let (flush, destination) = (t.flag("FTZ"), t.register()?);
    let may_be_upper_word = t.survey.has_doubles || t.survey.has_wide_stores && destination.index % 2 == 1;
    let is_unknown = may_be_upper_word && !flush && t.instruction.encoding.is_none();
    let mut choice = || match t.peek() {
        Some(operand) if is_unknown && operand.text.ends_with("NAN") => {
            t.operand().map(|_| t.dag().make(UNKNOWN_NAN, Type::I32, &[]))
        }
        _ => flushed_source(t, flush),
    };
    let (then, otherwise, condition) = (choice()?, choice()?, t.predicate()?);
    let chosen = t.dag().select(condition, then, otherwise);
    t.write(destination, chosen);
    Ok(())
}

/// Most of them go with the slow paths that they are in.
pub fn refuse_unknown_nans(flow: &Flow) -> Translated {
    let Some(id) = flow.live().into_iter().find(|&id| flow.dag[id].kind == UNKNOWN_NAN) else { return Ok(()) };
    let error = Diagnostic::at_line(flow.dag.line_of(id), "the listing does not say which word this NaN stands for");
    Err(error
        .about(Topic::Omission)
        .with_help("it may be part of a double; `nvdisasm -hex`, `cuobjdump -sass` or the cubin would say"))
}

fn check_division(t: &mut Translator) -> Translated {
    let (destination, operands) = (t.predicate_register()?, t.sources::<2>(Type::F32)?);
    let is_slow = t.dag().make(Kind::DividesSlowly, Type::Bool, &operands);
    t.write(destination, is_slow);
    Ok(())
}

fn special_function(t: &mut Translator) -> Translated {
    use Approximation::*;
    let flushing = |function| Kind::Op(Op::Approximate { function, flush: true });
    let kind = t.required(&[
        ("EX2", flushing(Exp2)),
        ("LG2", flushing(Log2)),
        ("RCP", flushing(Reciprocal)),
        ("RSQ", flushing(ReciprocalSqrt)),
        ("SQRT", flushing(Sqrt)),
        ("TANH", Kind::Op(Op::Approximate { function: Tanh, flush: false })),
        ("SIN", Kind::OfTurns(Sin)),
        ("COS", Kind::OfTurns(Cos)),
        ("RCP64H", Kind::OfUpperWord(Reciprocal)),
        ("RSQ64H", Kind::OfUpperWord(ReciprocalSqrt)),
    ])?;
    t.assign(|t| match kind {
        Kind::OfUpperWord(_) => {
            let operand = t.operand()?;
            let word = match operand.form {
                crate::listing::Form::Number(_) => t.bits_of(operand, Type::F64).map(|whole| t.dag().high(whole))?,
                _ => t.bits_of(operand, Type::F32)?,
            };
            let word = t.with_float_signs(operand, word, Type::F32)?;
            Ok(t.dag().make(kind, Type::I32, &[word]))
        }
        Kind::Op(Op::Approximate { function: function @ (Exp2 | Tanh), .. }) if t.flag("F16") => {
            let value = t.source(Type::F16)?;
            Ok(t.dag().op(Op::Approximate { function, flush: false }, Type::F16, &[value]))
        }
        _ => t.source(Type::F32).map(|value| t.dag().make(kind, Type::F32, &[value])),
    })
}
