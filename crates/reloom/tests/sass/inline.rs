//! What stays as inline PTX has the operands that it had before ptxas.
//!
//! It cannot run, so in the original and in the answer each such instruction is replaced by a hash of what it says.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use reloom::{DecompileOptions, Language};

use crate::instructions::assert_agree;
use crate::{assemble, opcodes, read};

/// `%in` stands for a handle that the warp shares, and `%B` for one that it does not.
const BODIES: &str = "
tex.1d.v4.u32.s32 {%r, %t, %u, %d}, [%in, {%b}]; mov.b64 %R, {%t, %d};
tex.2d.v4.u32.f32 {%r, %t, %u, %d}, [%in, {%a, %b}]; mov.b64 %R, {%t, %u}; cvt.u16.u32 %s, %d;
tex.3d.v4.u32.f32 {%t, %r, %u, %d}, [%in, {%a, %b, %c, %c}]; mov.b64 %R, {%u, %d};
tex.a1d.v4.u32.f32 {%t, %u, %r, %d}, [%in, {%x, %b}];
tex.a2d.v4.u32.f32 {%r, %t, %u, %d}, [%in, {%x, %a, %b, %b}];
tex.level.2d.v4.u32.f32 {%r, %t, %u, %d}, [%in, {%a, %b}], %c;
tex.cube.v4.u32.f32 {%r, %t, %u, %d}, [%in, {%a, %b, %c, %c}];
tex.level.acube.v4.u32.f32 {%r, %t, %u, %d}, [%in, {%x, %a, %b, %c}], %z;
tex.level.2d.v4.u32.s32 {%r, %t, %u, %d}, [%in, {%a, %b}], %c;
tex.2d.v4.f32.f32 {%r, %t, %u, %d}, [%in, {%a, %b}], %c;
shr.s32 %t, %a, 28; shr.s32 %u, %c, 28; tex.2d.v4.u32.f32 {%r, %t, %u, %d}, [%in, {%a, %b}], {%t, %u};
tex.grad.2d.v4.u32.f32 {%r, %t, %u, %d}, [%in, {%a, %b}], {%c, %x}, {%y, %z};
tex.grad.a2d.v4.u32.f32 {%r, %t, %u, %d}, [%in, {%x, %a, %b, %b}], {%c, %a}, {%y, %z};
tld4.{r|b}.2d.v4.u32.f32 {%r, %t, %u, %d}, [%in, {%a, %b}]; mov.b64 %R, {%t, %d};
tld4.g.a2d.v4.u32.f32 {%r, %t, %u, %d}, [%in, {%x, %a, %b, %b}];
suld.b.1d.b32.{trap|clamp|zero} {%r}, [%in, {%b}];
suld.b.2d.v2.b32.trap {%r, %t}, [%in, {%a, %b}]; cvt.u64.u32 %R, %t;
suld.b.a2d.b16.trap {%s}, [%in, {%x, %a, %b, %b}];
sust.b.3d.v4.b32.trap [%in, {%a, %b, %c, %c}], {%x, %y, %z, %d};
sust.b.a1d.b8.zero [%in, {%x, %b}], {%i};
sm_90 griddepcontrol.{wait|launch_dependents};";
const BINDLESS: &str = "
tex.1d.v4.u32.s32 {%r, %t, %u, %d}, [%B, {%c}];
tex.2d.v4.u32.f32 {%r, %t, %u, %d}, [%B, {%a, %c}];
tex.level.3d.v4.u32.f32 {%r, %t, %u, %d}, [%B, {%a, %x, %c, %c}], %z;
tex.grad.2d.v4.u32.f32 {%r, %t, %u, %d}, [%B, {%a, %c}], {%c, %x}, {%y, %z};
tld4.{g|b}.2d.v4.u32.f32 {%r, %t, %u, %d}, [%B, {%a, %c}];
suld.b.2d.b32.trap {%r}, [%B, {%a, %c}];";

/// Gives each result a hash of the mnemonic and the low bits of every source, and adds that to a variable.
fn stand_in(mnemonic: &str, operands: &str) -> String {
    let registers = |text| str::split(text, [' ', ',', '{', '}', '[', ']']).filter(|it| !it.is_empty());
    let (results, sources) = operands.split_once('[').unwrap_or_default();
    let mut hasher = DefaultHasher::new();
    mnemonic.hash(&mut hasher);
    let mut text = format!("{{ .reg .b32 hash, part; mov.b32 hash, {};", hasher.finish() as u32);
    for source in registers(sources) {
        let ty = if mnemonic.contains(".b8") { "u8" } else { "u16" };
        write!(text, "cvt.u32.{ty} part, {source}; mad.lo.u32 hash, hash, 31, part;").unwrap();
    }
    for result in registers(results) {
        let ty = if mnemonic.contains(".b16") { "u16" } else { "u32" };
        write!(text, "mul.lo.u32 hash, hash, 77; cvt.{ty}.u32 {result}, hash;").unwrap();
    }
    text + "red.global.add.u32 [hashes], hash; }"
}

fn runnable(ptx: &str) -> String {
    let statement = |text: &str| {
        let start = ["tex.", "tld4.", "suld.", "sust.", "griddepcontrol."].iter().find_map(|it| text.find(it));
        let Some((before, instruction)) = start.map(|at| text.split_at(at)) else { return text.to_owned() };
        let instruction = instruction.trim_end_matches(';');
        let (mnemonic, operands) = instruction.split_once(' ').unwrap_or((instruction, ""));
        format!("{before}{}", stand_in(mnemonic, operands))
    };
    let ptx: String = ptx.split_inclusive(';').map(statement).collect();
    ptx.replace(".address_size 64", ".address_size 64\n.global .u32 hashes;")
}

#[test]
fn textures_surfaces_and_grid_dependencies_keep_their_operands() {
    for generation in [75, 86, 90, 120] {
        let mut bodies = opcodes::bodies(BODIES, generation);
        bodies.extend(opcodes::bodies(BINDLESS, generation));
        let original = opcodes::module(&bodies, generation);
        let mut options = DecompileOptions::default();
        (options.language, options.exact) = (Language::Ptx, true);
        let decompiled = reloom::decompile(&read(&assemble(&original, generation)), &options).unwrap();
        if let Some(error) = decompiled.reports.iter().find_map(|report| report.error.as_ref()) {
            panic!("sm_{generation}: {error}");
        }
        let answer = &decompiled.units[0].source;
        assert!(!answer.contains("bra"), "sm_{generation} keeps a loop: {answer}");
        assemble(answer, generation);
        assert_agree(&bodies, &read(runnable(&original).as_bytes()), &read(runnable(answer).as_bytes()));
    }
}
