//! Each PTX instruction, as HIP that clang has built, gives the same bits on edge values, but for those of a NaN.

use reloom::Kernel;

use crate::{accuracy, assert_none_failed, opcodes, support, to_hip, translate};

const OWN: &str = include_str!("instructions.txt");
const GENERATION: u32 = 90;

/// Floats of every width whose sums, products and conversions are inexact, or fall on or beside a tie.
fn rounding_cases() -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(1);
    let chosen = [
        0x3ff0_0200_0000_0001, // Just above a tie of `f16`, and one of `bf16`, by less than `float` can hold.
        0x3ff0_1000_0000_0001,
        0x0000_0000_0101_0001, // The same for an integer.
        0x3ff0_0000_3f88_8000,
        0x3ca0_0000_3f88_1000, // The halves of these three, as `bf16`, make a tie that a tiny addend breaks.
        0xbca0_0000_3f88_0000,
        0x0000_0000_0100_0001,
        0x0010_0000_8000_0003,
        0x7fef_ffff_ff7f_ffff,
        0x2000_0000_1fc0_0001,
    ];
    let near_one = |random: &mut fastrand::Rng| random.u64(..) & 0x803f_ffff_81ff_ffff | 0x3fc0_0000_3e00_0000;
    chosen.into_iter().chain((chosen.len()..32).map(|_| near_one(&mut random))).collect()
}

/// A list of kernels, and a list of the same in plain PTX. `%t` is the lane's row of a tile that holds edge values.
fn stand_ins() -> [String; 2] {
    let cases = include_str!("stand_ins.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let cases: Vec<&str> = cases.collect();
    let fill = ".shared .align 16 .b8 tile[512]; mov.u32 %u, tile; mad.lo.u32 %t, %x, 16, %u; \
        st.shared.v2.b64 [%t], {%B, %C}; bar.sync 0;";
    [0, 1].map(|side| cases.chunks(2).map(|pair| format!("{fill} {}\n", pair[side])).collect())
}

fn module(list: &str) -> (Vec<String>, Vec<Kernel>) {
    let bodies = opcodes::bodies(list, GENERATION);
    let kernels = support::read("instructions", opcodes::module(&bodies, GENERATION).as_bytes());
    (bodies, kernels)
}

fn agree(list: &str, exact: bool) {
    agree_with(list, list, exact, "gfx1100");
}

/// Each translated kernel of `list` gives the results of the one at its place in `references`.
fn agree_with(list: &str, references: &str, exact: bool, gpu: &str) {
    let ((bodies, inputs), (_, kernels)) = (module(list), module(references));
    assert_eq!(bodies.len(), kernels.len());
    let translated = translate(&inputs, |options| (options.exact, options.gpu) = (exact, gpu.into()));
    assert_none_failed(&translated);
    let built = support::read("translation", &translated.units[0].bytes);
    let compare = |body: &String, kernel: &Kernel, edges: &[u64]| {
        let partner = built.iter().find(|it| it.symbol() == kernel.symbol()).unwrap();
        let results = [kernel, partner].map(|it| reloom::run(it, &opcodes::launch(edges), &Default::default()));
        match results.map(|it| it.map(|output| output.buffers[1].clone().unwrap())) {
            [Ok(a), Ok(b)] => accuracy::first_difference(body, edges, [a.bytes(), b.bytes()], true),
            [Err(error), _] | [_, Err(error)] => Some(error.to_string()),
        }
    };
    let inputs = [opcodes::edges(), rounding_cases()];
    let failures = bodies.iter().zip(&kernels).filter_map(|(body, kernel)| {
        Some(format!("{body}\n    {}", inputs.iter().find_map(|edges| compare(body, kernel, edges))?))
    });
    let failures: Vec<String> = failures.collect();
    assert!(failures.is_empty(), "{} of {} differ:\n{}", failures.len(), bodies.len(), failures.join("\n"));
}

#[test]
fn the_opcode_tests_when_exact() {
    agree(opcodes::INSTRUCTIONS, true);
}

#[test]
fn the_opcode_tests_on_cdna() {
    agree_with(opcodes::INSTRUCTIONS, opcodes::INSTRUCTIONS, true, "gfx942");
}

#[test]
fn the_opcode_tests_and_the_helpers_on_gfx950() {
    agree_with(opcodes::INSTRUCTIONS, opcodes::INSTRUCTIONS, true, "gfx950");
    agree_with(OWN, OWN, false, "gfx950");
}

#[test]
fn the_helpers_on_cdna() {
    agree_with(OWN, OWN, false, "gfx942");
}

#[test]
fn the_helpers_by_default() {
    agree(OWN, false);
}

#[test]
fn unfused_arithmetic_when_exact() {
    let list = "mul.f32 %t, %a, %b; add.f32 %r, %t, %c;
                mul.f64 %R, %A, %B; sub.f64 %R, %R, %C;
                mul.f16 %s, %h, %i; add.f16 %s, %s, %j;
                mul.f16x2 %t, %a, %b; add.f16x2 %r, %t, %c;";
    agree(list, true);
}

#[test]
fn matrix_moves_and_copies_against_their_definitions() {
    let [list, references] = stand_ins();
    agree_with(&list, &references, false, "gfx1100");
    let runnable: String = list.lines().filter(|it| !it.contains("nanosleep")).flat_map(|it| [it, "\n"]).collect();
    agree(&runnable, false);
}

#[test]
fn no_helper_is_left_untested() {
    let lists = [opcodes::INSTRUCTIONS, OWN, &stand_ins()[0]].map(module).map(|(_, kernels)| kernels);
    let sources: String = lists
        .iter()
        .chain([&*crate::kernels::OWN])
        .flat_map(|kernels| [false, true].map(|exact| to_hip(kernels, exact).units.remove(0).source))
        .collect();
    let helpers =
        include_str!("../../../reloom-print/src/hip/helpers.hip").lines().filter_map(|it| it.strip_prefix("//: "));
    // No run can check a clock, and `products.rs` runs what only a translation has.
    let unused: Vec<&str> = helpers
        .filter(|name| !["steady_nanoseconds", "steady_cycles", "Registers"].contains(name))
        .filter(|name| !["(", "::", "["].iter().any(|after| sources.contains(&format!(" {name}{after}"))))
        .collect();
    assert!(unused.is_empty(), "{unused:?}");
    let is_empty = |rest: &str| rest.trim_start_matches(" volatile").starts_with("(\"\" :");
    assert!(sources.split("asm").skip(1).all(is_empty), "an `asm` statement has instructions");
}
