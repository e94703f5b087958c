//! Textures and surfaces, which stay as the inline PTX that ptxas makes each form from.
//!
//! What a texel holds is up to its descriptor, so PTX's result types all give the same code.

use reloom_flow::{Action, Flow, Id};
use reloom_ir::{Diagnostic, Effect, Sign, Type};

use super::memory::brackets;
use super::{Opcodes, Translated, Translator};
use crate::listing::{Address, File, Register};

pub const OPCODES: Opcodes = &[
    ("TEX", |t| texture(t, "f32")),
    ("TLD", |t| texture(t, "s32")),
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
        matches!(&step.action, Action::Effect(Effect::Assembly(it)) if it.template.starts_with("tex."))
            && flow.dag.possible_bits(step.operands[0]) >> 32 != 0
    });
    has_sampler.map_or(Ok(()), |step| Err(Diagnostic::at_line(step.line, "a separate sampler is not supported")))
}

fn texture(t: &mut Translator, coordinate: &str) -> Translated {
    let (is_scalar, is_bindless, has_level, is_at_zero) = (t.flag("SCR"), t.flag("B"), t.flag("LL"), t.flag("LZ"));
    let (later_results, results, first) = (t.register()?, t.register()?, t.register()?);
    let second = at_general_register(t).then(|| t.register()).transpose()?;
    let shared_handle = (!is_bindless).then(|| uniform_handle(t, true)).transpose()?;
    let name = t.operand()?.text;
    let &(_, (geometry, dimensions, has_layers)) =
        GEOMETRIES.iter().find(|&&([known, _], _)| known == name).ok_or_else(|| t.unsupported())?;
    let mask = if t.peek().is_some() { t.number()? } else { 0xf };
    t.require(mask <= 0xf && is_at_zero == (coordinate == "s32") && !(is_at_zero && has_level))?;

    // The sources are the layer, the coordinates, the handle and the level. `.SCR` deals them out evenly.
    let position = dimensions + u16::from(has_layers);
    let count = position + u16::from(is_bindless) + u16::from(has_level);
    let in_first = if is_scalar { count.div_ceil(2) } else { position };
    t.require(second.is_some() == (count > in_first) && (!is_scalar || count <= 4))?;
    let mut sources = words(t, first, in_first);
    sources.extend(second.into_iter().flat_map(|second| words(t, second, count - in_first)));
    let handle = shared_handle.unwrap_or_else(|| sources.remove(position.into()));
    let level = sources.pop_if(|_| has_level).filter(|&it| !t.dag().is(it, BASE_LEVEL.to_bits().into()));

    let (mode, last) = if level.is_some() { (".level", format!(", %{}", 5 + position)) } else { ("", String::new()) };
    let place = vector(5, position.into());
    let template = format!("tex{mode}.{geometry}.v4.u32.{coordinate} {}, [%4, {place}]{last};", vector(0, 4));
    let handle = t.dag().resize(handle, Type::I64, Sign::Unsigned);
    let operands: Vec<Id> = [handle].into_iter().chain(sources).chain(level).collect();
    let texel = t.inline_ptx(t.instruction.opcode, template, &[Type::I32; 4], &operands);
    let destinations = [results, results.plus(1), later_results, later_results.plus(1)];
    let wanted = (0..4).filter(|channel| mask >> channel & 1 == 1);
    wanted.zip(destinations).for_each(|(channel, register)| t.write(register, texel[channel]));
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
