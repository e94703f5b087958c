//! Textures and surfaces, which stay as the inline PTX that ptxas makes each form from.
//!
//! What a texel holds is up to its descriptor, so PTX's result types all give the same code.

use reloom_flow::{Action, Dag, Flow, Id};
use reloom_ir::{Approximation, Diagnostic, Effect, FloatMode, NanRule, Op, Sign, Type};

use super::memory::brackets;
use super::{Opcodes, Translated, Translator};
use crate::listing::{Address, File, Register};

pub const OPCODES: Opcodes = &[
    ("TEX", |t| texture(t, Fetch::Filtered)),
    ("TLD", |t| texture(t, Fetch::Indexed)),
    ("TLD4", |t| texture(t, Fetch::Gather)),
    ("TXD", |t| texture(t, Fetch::Gradient)),
    ("SULD", |t| surface(t, false)),
    ("SUST", |t| surface(t, true)),
];

/// PTX's name for it, its dimensions, and whether it has layers.
type Geometry = (&'static str, u16, bool);

/// By its name in a texture instruction and in a surface instruction.
const GEOMETRIES: [([&str; 2], Geometry); 5] = [
    (["1D", "1D"], ("1d", 1, false)),
    (["2D", "2D"], ("2d", 2, false)),
    (["3D", "3D"], ("3d", 3, false)),
    (["ARRAY_1D", "1D_ARRAY"], ("a1d", 1, true)),
    (["ARRAY_2D", "2D_ARRAY"], ("a2d", 2, true)),
];

const CUBES: [(&str, Geometry); 2] = [("CUBE", ("cube", 3, false)), ("ARRAY_CUBE", ("acube", 3, true))];

#[derive(Clone, Copy, PartialEq)]
enum Fetch {
    Filtered,
    /// At whole coordinates.
    Indexed,
    /// One channel of four texels.
    Gather,
    Gradient,
}

/// The level of detail with which ptxas spells a fetch that has none, before sm_120.
const BASE_LEVEL: f32 = -32.0;

fn words(t: &mut Translator, first: Register, count: u16) -> Vec<Id> {
    (0..count).map(|word| t.read(first.plus(word))).collect()
}

/// `{%4, %5}`. PTX has no vectors of three, so the last is repeated.
fn vector(first: usize, count: usize) -> String {
    let numbers = (0..count.next_power_of_two()).map(|at| format!("%{}", first + at.min(count - 1)));
    format!("{{{}}}", numbers.collect::<Vec<_>>().join(", "))
}

fn at_general_register(t: &Translator) -> bool {
    t.peek().and_then(|it| it.register()).is_some_and(|it| it.file == File::General)
}

/// A handle that the whole warp shares: a word of a constant bank, or from sm_90 a uniform register. A texture's has its
/// sampler's in the next register, which becomes the upper word.
fn uniform_handle(t: &mut Translator, has_sampler: bool) -> Translated<Id> {
    let at_number = |t: &Translator| t.peek().is_some_and(|it| it.number().is_some());
    if at_number(t) {
        let (bank, word) = (t.number()?, t.number()?);
        t.require(bank < 32 && word < 1 << 14)?;
        let address = Address { offset: word as i64 * 4, ..Address::default() };
        return Ok(t.read_bank(bank as u8, &address, Type::I32, 1)?[0]);
    }
    let register = t.register()?;
    let offset = if at_number(t) { t.number()? } else { 0 };
    t.require(register.file == File::Uniform && offset == 0)?;
    Ok(t.read_as(register, if has_sampler { Type::I64 } else { Type::I32 }))
}

/// CUDA has no samplers apart from their textures. This can only be told once values from other blocks are known.
pub fn refuse_samplers(flow: &Flow) -> Translated {
    let has_sampler = flow.placed_steps().into_iter().map(|step| &flow.steps[step]).find(|step| {
        matches!(&step.action, Action::Effect(Effect::Assembly(it)) if ["tex.", "tld4."].iter().any(|start| it.template.starts_with(start)))
            && flow.dag.possible_bits(step.operands[0]) >> 32 != 0
    });
    has_sampler.map_or(Ok(()), |step| Err(Diagnostic::at_line(step.line, "a separate sampler is not supported")))
}

/// The direction that ptxas has divided by its longest coordinate, which it would do again to these.
fn direction(dag: &mut Dag, scaled: &[Id]) -> Option<Vec<Id>> {
    let multiply = Op::FMul(FloatMode::STRICT);
    let factors: Vec<[Id; 2]> = scaled.iter().map(|&it| dag.as_op(it, multiply)).collect::<Option<_>>()?;
    factors[0].into_iter().find_map(|scale| {
        let other = |&[a, b]: &[Id; 2]| if a == scale { Some(b) } else { (b == scale).then_some(a) };
        let own: Vec<Id> = factors.iter().map(other).collect::<Option<_>>()?;
        let [x, y, z] = [0, 1, 2].map(|axis| dag.op(Op::FAbs, Type::F32, &[own[axis]]));
        let flat = dag.op(Op::FMax(NanRule::Ignore), Type::F32, &[x, y]);
        let longest = dag.op(Op::FMax(NanRule::Ignore), Type::F32, &[z, flat]);
        let reciprocal = Op::Approximate { function: Approximation::Reciprocal, flush: true };
        (dag.op(reciprocal, Type::F32, &[longest]) == scale).then_some(own)
    })
}

/// Each is four signed bits.
fn offsets(dag: &mut Dag, packed: Id, count: u16) -> Vec<Id> {
    let field = |axis: u16| {
        let raised = dag.with(Op::Shl, packed, (28 - 4 * axis).into());
        dag.with(Op::Shr(Sign::Signed), raised, 28)
    };
    (0..count).map(field).collect()
}

fn texture(t: &mut Translator, fetch: Fetch) -> Translated {
    // The channel comes first, since `.B` may be either.
    let channels = [("R", "r"), ("G", "g"), ("B", "b"), ("A", "a")];
    let channel = if fetch == Fetch::Gather { t.required(&channels)? } else { "" };
    let [is_scalar, is_bindless, has_level, is_at_zero] = ["SCR", "B", "LL", "LZ"].map(|it| t.flag(it));
    let [has_offsets, has_depth] = ["AOFFI", "DC"].map(|it| fetch == Fetch::Filtered && t.flag(it));
    let clamps_level = fetch == Fetch::Indexed && t.flag("CL");
    t.require(match fetch {
        Fetch::Filtered => !is_at_zero,
        Fetch::Indexed => is_at_zero != has_level && clamps_level == has_level,
        Fetch::Gather => !is_at_zero && !has_level,
        Fetch::Gradient => !is_at_zero && !has_level && !is_scalar,
    })?;
    let is_absent = t.optional_predicate_register()?.filter(|it| !it.is_fixed());
    let (later_results, results, first) = (t.register()?, t.register()?, t.register()?);
    let second = at_general_register(t).then(|| t.register()).transpose()?;
    let shared_handle = (!is_bindless).then(|| uniform_handle(t, true)).transpose()?;
    let name = t.operand()?.text;
    let mut shapes = GEOMETRIES.iter().map(|&([known, _], shape)| (known, shape)).chain(CUBES);
    let (_, (geometry, dimensions, has_layers)) =
        shapes.find(|&(known, _)| known == name).ok_or_else(|| t.unsupported())?;
    let mask = if t.peek().is_some() { t.number()? } else { 0xf };
    t.require(mask <= 0xf)?;

    // The sources are the layer, the coordinates, the handle, the level, the offsets and the depth. `.SCR` deals them out
    // evenly. With gradients they are the handle, the coordinates and the layer, and then a pair for each axis.
    let position = dimensions + u16::from(has_layers);
    let extras: u16 = [is_bindless, has_level, has_offsets, has_depth].map(u16::from).iter().sum();
    let (count, in_first) = match fetch {
        Fetch::Gradient => (position + extras + 2 * dimensions, position + extras),
        _ => (position + extras, if is_scalar { (position + extras).div_ceil(2) } else { position }),
    };
    t.require(second.is_some() == (count > in_first) && (!is_scalar || count <= 4) && count - in_first <= 4)?;
    let mut place = words(t, first, in_first);
    place.extend(second.into_iter().flat_map(|second| words(t, second, count - in_first)));
    let handle =
        shared_handle.unwrap_or_else(|| place.remove(if fetch == Fetch::Gradient { 0 } else { position.into() }));
    let mut rest = place.split_off(position.into()).into_iter();
    if fetch == Fetch::Gradient {
        place.rotate_right(has_layers.into());
    }
    if geometry.ends_with("cube") {
        let scaled = place.split_off(has_layers.into());
        place.extend(direction(t.dag(), &scaled).filter(|_| !has_offsets).ok_or_else(|| t.unsupported())?);
    }
    let mut next_if = |is_there: bool| is_there.then(|| rest.next()).flatten();
    let (level, packed, depth) = (next_if(has_level), next_if(has_offsets), next_if(has_depth));
    let level = level.filter(|&it| fetch == Fetch::Indexed || !t.dag().is(it, BASE_LEVEL.to_bits().into()));
    let gradients = [0, 1].map(|pair| rest.clone().skip(pair).step_by(2).collect::<Vec<Id>>());
    let offsets = packed.map(|it| offsets(t.dag(), it, dimensions)).unwrap_or_default();

    let first_operand = 4 + usize::from(is_absent.is_some());
    let mut operands = vec![t.dag().resize(handle, Type::I64, Sign::Unsigned)];
    let mut spell = |values: &[Id], is_vector: bool| {
        let first = first_operand + operands.len();
        operands.extend(values);
        match values.len() {
            0 => String::new(),
            count if is_vector => format!(", {}", vector(first, count)),
            _ => format!(", %{first}"),
        }
    };
    let place = spell(&place, true);
    let [across, down] = &gradients;
    let parts = [(level.as_slice(), false), (across, true), (down, true), (&offsets, true), (depth.as_slice(), false)];
    let last: String = parts.into_iter().map(|(values, is_vector)| spell(values, is_vector)).collect();
    let opcode = match fetch {
        Fetch::Gather => format!("tld4.{channel}"),
        Fetch::Gradient => "tex.grad".into(),
        _ => if level.is_some() { "tex.level" } else { "tex" }.into(),
    };
    let (texel, coordinate) =
        (if has_depth { "f32" } else { "u32" }, if fetch == Fetch::Indexed { "s32" } else { "f32" });
    let destinations = vector(0, 4) + if is_absent.is_some() { "|%4" } else { "" };
    let template =
        format!("{opcode}.{geometry}.v4.{texel}.{coordinate} {destinations}, [%{first_operand}{place}]{last};");
    let types = [Type::I32, Type::I32, Type::I32, Type::I32, Type::Bool];
    let texel = t.inline_ptx(t.instruction.opcode, template, &types[..first_operand], &operands);
    let destinations = [results, results.plus(1), later_results, later_results.plus(1)];
    let wanted = (0..4).filter(|channel| mask >> channel & 1 == 1);
    wanted.zip(destinations).for_each(|(channel, register)| t.write(register, texel[channel]));
    if let Some(flag) = is_absent {
        let is_absent = t.dag().not(texel[4]);
        t.write(flag, is_absent);
    }
    Ok(())
}

fn surface(t: &mut Translator, is_store: bool) -> Translated {
    let is_plain = ["D", "BA", "STRONG"].map(|it| t.flag(it)) == [true; 3] && (t.flag("CTA") || t.flag("SM"));
    t.require(is_plain)?;
    let (geometry, dimensions, has_layers) = t.required(&GEOMETRIES.map(|([_, name], shape)| (name, shape)))?;
    let sizes = [("U8", ("b8", 1)), ("U16", ("b16", 1)), ("64", ("v2.b32", 2)), ("128", ("v4.b32", 4))];
    let (size, lanes) = t.choice(&sizes).unwrap_or(("b32", 1));
    let ty = if size.ends_with("b32") { Type::I32 } else { Type::I16 };
    let outside = t.choice(&[("TRAP", "trap"), ("IGN", "zero")]).unwrap_or("clamp");
    let (address, data) = match is_store {
        true => (brackets(t)?, t.register()?),
        false => t.register().and_then(|data| Ok((brackets(t)?, data)))?,
    };
    let (&[(first, "")], 0) = (&address.registers[..], address.offset) else { return Err(t.unsupported()) };
    let handle = if at_general_register(t) { t.word()? } else { uniform_handle(t, false)? };
    let mut operands = vec![t.dag().resize(handle, Type::I64, Sign::Unsigned)];
    // PTX has the layer first.
    let position = dimensions + u16::from(has_layers);
    operands.extend(words(t, first, position));
    operands[1..].rotate_right(has_layers.into());

    let (name, mode) = (t.instruction.opcode, format!("b.{geometry}.{size}.{outside}"));
    let place = |first: usize| format!("[%{first}, {}]", vector(first + 1, position.into()));
    if is_store {
        let template = format!("sust.{mode} {}, {};", place(0), vector(operands.len(), lanes));
        operands.extend(words(t, data, lanes as u16).into_iter().map(|it| t.dag().resize(it, ty, Sign::Unsigned)));
        t.inline_ptx(name, template, &[], &operands);
        return Ok(());
    }
    let template = format!("suld.{mode} {}, {};", vector(0, lanes), place(lanes));
    for (lane, value) in (0..).zip(t.inline_ptx(name, template, &[ty; 4][..lanes], &operands)) {
        t.write(data.plus(lane), value);
    }
    Ok(())
}
