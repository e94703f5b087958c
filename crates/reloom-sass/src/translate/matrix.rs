//! Tensor-core instructions.

use reloom_flow::Id;
use reloom_ir::{Blocks, Effect, Format, Fragment, MatrixOp, Product, Sign, Type};

use super::{Opcodes, Translated, Translator, memory};
use crate::listing::Register;

pub const OPCODES: Opcodes = &[
    ("HMMA", half_product),
    ("IMMA", integer_product),
    ("DMMA", |t| multiply(t, [Format::F64; 2], Type::F64)),
    ("QMMA", quarter_product),
    ("LDSM", load),
    ("STSM", store),
    ("MOVM", transpose),
];

const FLOAT_SUMS: &[(&str, Type)] = &[("F16", Type::F16), ("F32", Type::F32)];
/// `(m, k)`; `n` is always 8.
const SHAPES: &[(&str, (u8, u8))] = &[
    ("884", (8, 4)),
    ("8x8x4", (8, 4)),
    ("8816", (8, 16)),
    ("8832", (8, 32)),
    ("1684", (16, 4)),
    ("16x8x4", (16, 4)),
    ("1688", (16, 8)),
    ("16x8x8", (16, 8)),
    ("16816", (16, 16)),
    ("16x8x16", (16, 16)),
    ("16832", (16, 32)),
    ("16864", (16, 64)),
];

fn half_product(t: &mut Translator) -> Translated {
    let format = t.choice(&[("BF16", Format::BF16), ("TF32", Format::TF32)]).unwrap_or(Format::F16);
    let sum = t.required(FLOAT_SUMS)?;
    multiply(t, [format; 2], sum)
}

fn quarter_product(t: &mut Translator) -> Translated {
    let (formats, sum) = ([("E4M3", Format::E4M3), ("E5M2", Format::E5M2)], t.required(FLOAT_SUMS)?);
    let factors = [t.required(&formats)?, t.required(&formats)?];
    multiply(t, factors, sum)
}

fn integer_product(t: &mut Translator) -> Translated {
    let formats = [
        ("S8", Format::Byte(Sign::Signed)),
        ("U8", Format::Byte(Sign::Unsigned)),
        ("S4", Format::Nibble(Sign::Signed)),
        ("U4", Format::Nibble(Sign::Unsigned)),
    ];
    let factors = [t.required(&formats)?, t.required(&formats)?];
    multiply(t, factors, Type::I32)
}

/// The registers from the next operand on, which may have this suffix.
fn fragment(t: &mut Translator, Fragment { ty, length }: Fragment, suffix: &str) -> Translated<Vec<Id>> {
    let operand = t.operand()?;
    let is_plain = ["", suffix].contains(&operand.suffix) && (ty == Type::F64 || !operand.negated && !operand.absolute);
    let first = operand.register().filter(|it| is_plain && !it.is_predicate()).ok_or_else(|| t.unexpected(operand))?;
    let each = |register: Register| {
        let bits = t.read_as(register, ty);
        t.with_float_signs(operand, bits, ty)
    };
    registers(first, ty).take(length).map(each).collect()
}

fn registers(first: Register, ty: Type) -> impl Iterator<Item = Register> {
    (0..).map(move |index| first.plus(index * ty.bytes() as u16 / 4))
}

fn deliver(t: &mut Translator, op: MatrixOp, destination: Register, operands: &[Id]) -> Translated {
    let types = op.result_types();
    let results = t.effect(Effect::Matrix(op), &types, operands);
    registers(destination, types[0]).zip(results).for_each(|(register, value)| t.write(register, value));
    Ok(())
}

fn multiply(t: &mut Translator, factors: [Format; 2], sum: Type) -> Translated {
    let (m, k) = t.required(SHAPES)?;
    let product = Product { m, k, factors, sum, saturates: t.flag("SAT") };
    t.require(product.exists())?;
    let (destination, mut operands) = (t.register()?, Vec::new());
    for (part, suffix) in product.fragments().into_iter().zip(["ROW", "COL", ""]) {
        operands.extend(fragment(t, part, suffix)?);
    }
    deliver(t, MatrixOp::Multiply(product), destination, &operands)
}

fn blocks(t: &mut Translator) -> Translated<Blocks> {
    t.required(&[("16", ())])?;
    let transposed = t.required(&[("M88", false), ("MT88", true)])?;
    Ok(Blocks { count: t.choice(&[("2", 2), ("4", 4)]).unwrap_or(1), transposed })
}

fn load(t: &mut Translator) -> Translated {
    let (op, destination, address) = (MatrixOp::Load(blocks(t)?), t.register()?, memory::brackets(t)?);
    let address = t.offset_in(address)?;
    deliver(t, op, destination, &[address])
}

fn store(t: &mut Translator) -> Translated {
    let (op, address) = (MatrixOp::Store(blocks(t)?), memory::brackets(t)?);
    let mut operands = vec![t.offset_in(address)?];
    operands.extend(fragment(t, op.inputs()[0], "")?);
    t.effect(Effect::Matrix(op), &[], &operands);
    Ok(())
}

fn transpose(t: &mut Translator) -> Translated {
    let is_known = blocks(t)? == Blocks { count: 1, transposed: true };
    t.require(is_known)?;
    let (destination, block) = (t.register()?, t.word()?);
    deliver(t, MatrixOp::Transpose, destination, &[block])
}
