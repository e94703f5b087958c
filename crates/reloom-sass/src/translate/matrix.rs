//! Tensor-core instructions.

use reloom_flow::Id;
use reloom_ir::{
    Blocks, CompressedProduct, Effect, Format, Fragment, MatrixOp, Op, Product, Scaling, Sign, Sparsity, Type,
};

use super::intrinsic::arrange;
use super::{Opcodes, Translated, Translator, memory};
use crate::listing::Register;

pub const OPCODES: Opcodes = &[
    ("HMMA", |t| half_formats(t).and_then(|it| multiply(t, it))),
    ("IMMA", |t| integer_formats(t).and_then(|it| multiply(t, it))),
    ("DMMA", |t| multiply(t, ([Format::F64; 2], Type::F64))),
    ("QMMA", |t| quarter_formats(t).and_then(|it| multiply(t, it))),
    ("OMMA", |t| nibble_formats(t).and_then(|it| multiply(t, it))),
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
    ("168128", (16, 128)),
];

/// Of the factors and of the sum.
type Formats = ([Format; 2], Type);

pub fn half_formats(t: &mut Translator) -> Translated<Formats> {
    let format = t.choice(&[("BF16", Format::BF16), ("TF32", Format::TF32)]).unwrap_or(Format::F16);
    Ok(([format; 2], t.required(FLOAT_SUMS)?))
}

pub fn quarter_formats(t: &mut Translator) -> Translated<Formats> {
    use Format::*;
    let formats = [("E4M3", E4M3), ("E5M2", E5M2), ("E3M2", E3M2), ("E2M3", E2M3), ("E2M1", E2M1)];
    Ok(([t.required(&formats)?, t.required(&formats)?], t.required(FLOAT_SUMS)?))
}

fn nibble_formats(t: &mut Translator) -> Translated<Formats> {
    let formats = [("E2M1", Format::PackedE2M1)];
    Ok(([t.required(&formats)?, t.required(&formats)?], t.required(FLOAT_SUMS)?))
}

pub fn integer_formats(t: &mut Translator) -> Translated<Formats> {
    let formats = [
        ("S8", Format::Byte(Sign::Signed)),
        ("U8", Format::Byte(Sign::Unsigned)),
        ("S4", Format::Nibble(Sign::Signed)),
        ("U4", Format::Nibble(Sign::Unsigned)),
    ];
    Ok(([t.required(&formats)?, t.required(&formats)?], Type::I32))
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

pub fn deliver(t: &mut Translator, op: MatrixOp, destination: Register, operands: &[Id]) -> Translated {
    let types = op.result_types();
    let results = t.effect(Effect::Matrix(op), &types, operands);
    registers(destination, types[0]).zip(results).for_each(|(register, value)| t.write(register, value));
    Ok(())
}

fn multiply(t: &mut Translator, (factors, sum): Formats) -> Translated {
    let (m, k) = t.required(SHAPES)?;
    let product = Product { m, k, factors, sum, saturates: t.flag("SAT") };
    let scaling =
        t.flag("SF").then(|| t.required(&[("E8", false), ("UE4M3", true)])).transpose()?.map(|has_fraction| {
            let blocks = if t.flag("4X") { 4 } else { 8 / factors[0].bits() as u8 };
            Scaling { blocks, has_fraction }
        });
    let sparsity = t.flag("SP").then_some(Sparsity { selector: 0, is_ordered: true });
    let mut compressed = CompressedProduct { product, sparsity, scaling };
    let is_plain = product.exists() && scaling.is_none() && sparsity.is_none();
    t.require(is_plain || compressed.exists() && !(scaling.is_some() && sparsity.is_some()))?;
    let (destination, mut registers, mut named) = (t.register()?, Vec::new(), Vec::new());
    for (part, suffix) in compressed.fragments().into_iter().zip(["ROW", "COL", ""]) {
        registers.extend(fragment(t, part, suffix)?);
    }
    if let Some(sparsity) = &mut compressed.sparsity {
        named.push(("metadata", t.word()?));
        sparsity.selector = t.number()?.try_into().map_err(|_| t.unsupported())?;
    }
    if scaling.is_some() {
        let [a, b, selectors] = t.sources(Type::I32)?;
        named.extend([("scales_a", a), ("scales_b", b)]);
        for (name, start, mask) in [("byte_a", 0, 3), ("lane_a", 2, 1), ("byte_b", 3, 3), ("lane_b", 5, 3)] {
            let (dag, field) = (&mut t.flow.dag, Op::Shr(Sign::Unsigned));
            let shifted = dag.with(field, selectors, start);
            let masked = dag.with(Op::And, shifted, mask);
            named.push((name, dag.low(masked)));
        }
    }
    let op = if is_plain { MatrixOp::Multiply(product) } else { MatrixOp::MultiplyCompressed(compressed) };
    deliver(t, op, destination, &[arrange(&op.scalars(), &named), registers].concat())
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
