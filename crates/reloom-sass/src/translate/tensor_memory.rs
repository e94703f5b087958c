//! Blackwell's tensor memory and its products.

use reloom_flow::{Dag, Id};
use reloom_ir::{
    CopyShape, Effect, Intrinsic, MatrixOp, Op, ProductKind, TensorAction, TensorOp, TensorProduct, Tile, TileShape,
    Type,
};

use super::{Opcodes, Translated, Translator, matrix};
use crate::listing::{File, Form, Register};

pub const OPCODES: Opcodes = &[
    ("LDTM", load),
    ("STTM", store),
    ("UTCHMMA", |t| multiply(t, [Some(ProductKind::Half), None])),
    ("UTCIMMA", |t| multiply(t, [Some(ProductKind::Integer), None])),
    ("UTCQMMA", |t| multiply(t, [Some(ProductKind::Narrow), Some(ProductKind::ScaledNarrow)])),
    ("UTCOMMA", multiply_nibbles),
    ("UTCCP", copy),
    ("UTCBAR", commit),
    ("UTCATOMSWS", manage),
    ("UVIRTCOUNT", relinquish),
];

/// The address that the first half of a warp has moved its part of a tile at.
const FIRST_HALF: Register = Register { file: File::Hidden, index: 2 };
/// The allocator counts columns in units of this power of two.
pub const COLUMN_BITS: u64 = 5;

pub fn alone(action: TensorAction) -> Intrinsic {
    Intrinsic::Tensor(TensorOp { action, for_pair: false })
}

fn perform(t: &mut Translator, action: TensorAction, named: &[(&str, Id)]) -> Translated {
    let for_pair = t.flag("2CTA");
    t.intrinsic(Intrinsic::Tensor(TensorOp { action, for_pair }), named);
    Ok(())
}

fn address(t: &mut Translator) -> Translated<Id> {
    let operand = t.operand()?;
    match &operand.form {
        Form::Indexed("tmem", address) if operand.suffix.is_empty() => t.offset_in(address),
        _ => Err(t.unexpected(operand)),
    }
}

/// The tile and its address, or nothing for the first of the two instructions that move a half each.
fn tile(t: &mut Translator, packing: &str) -> Translated<Option<(Tile, Id)>> {
    let count = t.choice(&[("x2", 2), ("x4", 4), ("x8", 8), ("x16", 16), ("x32", 32), ("x64", 64), ("x128", 128)]);
    let (is_packed, mut start) = (t.flag(packing), address(t)?);
    let shapes =
        [("16dp64bit", TileShape::L16x64), ("16dp128bit", TileShape::L16x128), ("16dp256bit", TileShape::L16x256)];
    let shape = if t.flag("16dp32bit_t0_t15") {
        t.write(FIRST_HALF, start);
        let next = t.upcoming().find(|(opcode, _)| matches!(*opcode, "LDTM" | "STTM"));
        let is_followed = next.is_some_and(|it| it.0 == t.instruction.opcode && it.1.contains(&"16dp32bit_t16_t31"));
        return t.require(is_followed).map(|()| None);
    } else if t.flag("16dp32bit_t16_t31") {
        let second = std::mem::replace(&mut start, t.read(FIRST_HALF));
        let distance = t.dag().distance(start, second).and_then(|it| it.try_into().ok());
        TileShape::Halves(distance.ok_or_else(|| t.unsupported())?)
    } else {
        t.choice(&shapes).unwrap_or(TileShape::L32x32)
    };
    let tile = Tile { shape, count: count.unwrap_or(1), is_packed };
    t.require(tile.exists()).map(|()| Some((tile, start)))
}

/// Its wait shows only in the scheduling bits, so it is taken to come at once.
fn load(t: &mut Translator) -> Translated {
    let destination = t.register()?;
    let Some((tile, start)) = tile(t, "PACK16BIT")? else { return Ok(()) };
    matrix::deliver(t, MatrixOp::LoadTile(tile), destination, &[start])?;
    t.signal(alone(TensorAction::WaitForLoads))
}

fn store(t: &mut Translator) -> Translated {
    let (tile, first) = (tile(t, "EXPAND16BIT")?, t.register()?);
    let Some((tile, start)) = tile else { return Ok(()) };
    let registers: Vec<Id> = (0..tile.fragment().length as u16).map(|at| t.read(first.plus(at))).collect();
    t.effect(Effect::Matrix(MatrixOp::StoreTile(tile)), &[], &[&[start], &registers[..]].concat());
    Ok(())
}

fn multiply_nibbles(t: &mut Translator) -> Translated {
    let is_fine = t.flag("4X") || t.flag("BLOCK16");
    multiply(t, [None, Some(if is_fine { ProductKind::FinelyScaledNibbles } else { ProductKind::ScaledNibbles })])
}

/// `a, b, sum, metadata, shape, [scales | mask,] accumulates`. `kinds` are those without scales and with. The shape tells
/// TF32 from halves, and a dense product from a sparse one, which the metadata's being zero shows later.
fn multiply(t: &mut Translator, kinds: [Option<ProductKind>; 2]) -> Translated {
    let a_in_tensor_memory = t.is_at("tmem");
    let (a, collector) = if a_in_tensor_memory {
        (address(t)?, [false; 2])
    } else {
        let (first, operand) = t.indexed("gdesc")?;
        let uses =
            [("", [false; 2]), ("A_KEEP", [true, false]), ("A_REUSE.A_KEEP", [true; 2]), ("A_REUSE", [false, true])];
        let (_, collector) = uses.into_iter().find(|it| it.0 == operand.suffix).ok_or_else(|| t.unexpected(operand))?;
        (t.read_as(first, Type::I64), collector)
    };
    let mut named = vec![("a", a), ("b", t.indexed_value("gdesc", Type::I64)?), ("sum", address(t)?)];
    named.extend([("metadata", address(t)?), ("shape", t.indexed_value("idesc", Type::I32)?)]);
    let (is_scaled, is_masked) = (t.is_at("tmem"), !t.is_at("tmem") && !t.at_predicate());
    if is_scaled {
        let (first, _) = t.indexed("tmem")?;
        named.extend([("scale_a", t.read(first)), ("scale_b", t.read(first.plus(1)))]);
    } else if is_masked {
        let first = t.register()?;
        named.extend(TensorProduct::MASK.into_iter().zip(0..).map(|(name, at)| (name, t.read(first.plus(at)))));
    }
    named.push(("accumulates", t.predicate()?));
    let (kind, keeps_weights) = (kinds[usize::from(is_scaled)].ok_or_else(|| t.unsupported())?, t.flag("WS"));
    t.require(!(keeps_weights && is_masked))?;
    let product = TensorProduct { kind, a_in_tensor_memory, is_sparse: true, keeps_weights, is_masked, collector };
    perform(t, TensorAction::Multiply(product), &named)
}

fn copy(t: &mut Translator) -> Translated {
    t.required(&[("T", ())]).and(t.required(&[("S", ())]))?;
    let shapes = [
        ("128dp128bit", CopyShape::All128),
        ("4dp256bit", CopyShape::Four256),
        ("4x32dp128bit", CopyShape::EachQuarter128),
        ("2x64dp128bit_lw02_lw13", CopyShape::EvenAndOddQuarters128),
        ("2x64dp128bit_lw01_lw23", CopyShape::EachHalf128),
    ];
    let shape = t.choice(&shapes).unwrap_or(CopyShape::All256);
    let named = [("address", address(t)?), ("matrix", t.indexed_value("gdesc", Type::I64)?)];
    perform(t, TensorAction::Copy(shape), &named)
}

fn commit(t: &mut Translator) -> Translated {
    let (multicasts, barrier, unused) = (t.flag("MULTICAST"), t.shared_address()?, t.register()?);
    t.require(unused.is_fixed())?;
    let blocks = if multicasts { t.source(Type::I16)? } else { Dag::ZERO };
    perform(t, TensorAction::Commit { multicasts }, &[("barrier", barrier), ("blocks", blocks)])
}

/// The heart of an allocation or of its end. `restore::tensor_memory` finds their operands and removes the rest. Until then
/// the first takes a number of units and gives the first of them, and the second takes the mask of those that stay.
fn manage(t: &mut Translator) -> Translated {
    if t.flag("AND") {
        let (old, kept) = (t.register()?, t.word()?);
        t.effect(Effect::Intrinsic(alone(TensorAction::Free)), &[], &[kept]);
        return t.require(old.is_fixed());
    }
    t.required(&[("FIND_AND_SET", ())]).and(t.required(&[("ALIGN", ())]))?;
    let (for_pair, found, first, units) = (t.flag("2CTA"), t.predicate_register()?, t.register()?, t.word()?);
    let op = Intrinsic::Tensor(TensorOp { action: TensorAction::Allocate, for_pair });
    let columns = t.dag().with(Op::Shl, units, COLUMN_BITS);
    let unit = t.effect(Effect::Intrinsic(op), &[Type::I32], &[columns])[0];
    t.write(found, Dag::TRUE);
    t.write(first, unit);
    Ok(())
}

fn relinquish(t: &mut Translator) -> Translated {
    let is_known = t.flag("DEALLOC") && t.flag("SMPOOL") && t.number()? == 0x80;
    t.require(is_known).and_then(|()| t.signal(alone(TensorAction::Relinquish)))
}
