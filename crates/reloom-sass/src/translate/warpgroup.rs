//! What the four warps of a warpgroup do together on Hopper.

use reloom_flow::Dag;
use reloom_ir::{Format, Fragment, GroupProduct, Intrinsic, MatrixOp, Type};

use super::intrinsic::arrange;
use super::{Opcodes, Translated, Translator, matrix};

pub const OPCODES: Opcodes = &[
    ("HGMMA", |t| matrix::half_formats(t).and_then(|it| multiply(t, it))),
    ("QGMMA", |t| matrix::quarter_formats(t).and_then(|it| multiply(t, it))),
    ("IGMMA", |t| matrix::integer_formats(t).and_then(|it| multiply(t, it))),
    ("WARPGROUP", synchronise),
    ("USETMAXREG", set_registers),
];

/// The scoreboard that counts the groups of products.
const GROUPS: &str = "gsb0";

fn small_number<T: TryFrom<u64>>(t: &mut Translator) -> Translated<T> {
    t.number()?.try_into().map_err(|_| t.unsupported())
}

fn at_groups(t: &mut Translator) -> bool {
    t.peek().is_some_and(|it| it.text == GROUPS) && t.operand().is_ok()
}

fn synchronise(t: &mut Translator) -> Translated {
    // An arrival only orders accesses to registers, as the graph does by itself.
    if t.flag("ARRIVE") {
        return Ok(());
    }
    let is_wait = t.flag("DEPBAR") && t.flag("LE") && at_groups(t);
    let pending = t.require(is_wait).and_then(|()| small_number(t))?;
    t.signal(Intrinsic::GroupWait(pending))
}

/// PTX's form waits until it has the registers, so a try never fails.
fn set_registers(t: &mut Translator) -> Translated {
    let (grows, ()) = (t.required(&[("TRY_ALLOC", true), ("DEALLOC", false)])?, t.required(&[("CTAPOOL", ())])?);
    if grows {
        t.predicate_register().map(|flag| t.write(flag, Dag::TRUE))?;
    }
    let count = small_number(t)?;
    t.signal(Intrinsic::SetRegisters { count, grows })
}

/// `d, [a,] gdesc[UR], c, [metadata, selector,] [accumulates,] [gsb0]`. The descriptors of `a` and `b` are neighbours.
fn multiply(t: &mut Translator, (factors, sum): ([Format; 2], Type)) -> Translated {
    let shape =
        |it: &str| it.strip_prefix("64x")?.split_once('x').and_then(|(n, k)| n.parse().ok().zip(k.parse().ok()));
    let (name, (n, k)) = t.modifiers.iter().find_map(|&it| Some((it, shape(it)?))).ok_or_else(|| t.unsupported())?;
    let (_, is_sparse, saturates, destination) = (t.flag(name), t.flag("SP"), t.flag("SAT"), t.register()?);
    let a = (!t.is_at("gdesc")).then(|| t.operand()).transpose()?;
    let ((descriptors, operand), start) = (t.indexed("gdesc")?, t.register()?);
    let mut named = vec![("a", t.read_as(descriptors, Type::I64)), ("b", t.read_as(descriptors.plus(2), Type::I64))];
    let mut sparsity = None;
    if is_sparse {
        named.push(("metadata", t.word()?));
        sparsity = Some(small_number(t)?);
    }
    let flag = t.predicate_or(Dag::TRUE)?;
    named.push(("accumulates", flag));
    let suffixes: Vec<&str> = operand.suffix.split('.').filter(|it| !it.is_empty()).collect();
    let [negates_a, negates_b, transposed @ ..] = ["negA", "negB", "tnspA", "tnspB"].map(|it| suffixes.contains(&it));
    let is_understood = suffixes.len() == [negates_a, negates_b].iter().chain(&transposed).filter(|it| **it).count();
    let negated = [negates_a || a.is_some_and(|it| it.negated), negates_b];
    let (a_in_registers, accumulates) = (a.is_some(), t.dag().constant_of(flag).map(|it| it != 0));
    let product =
        GroupProduct { n, k, factors, sum, saturates, a_in_registers, negated, transposed, accumulates, sparsity };
    t.require(is_understood && product.exists())?;
    // A product with nowhere to go only commits.
    if !destination.is_fixed() {
        let op = MatrixOp::MultiplyInGroup(product);
        let mut operands = arrange(&op.scalars(), &named);
        let first = a.map(|it| {
            it.register()
                .filter(|_| it.suffix.is_empty() && !it.absolute && !it.inverted)
                .ok_or_else(|| t.unexpected(it))
        });
        for (first, Fragment { length, .. }) in first.transpose()?.into_iter().chain([start]).zip(op.inputs()) {
            operands.extend((0..length as u16).map(|at| t.read(first.plus(at))));
        }
        matrix::deliver(t, op, destination, &operands)?;
    }
    if at_groups(t) { t.signal(Intrinsic::GroupCommit) } else { Ok(()) }
}
