//! A division or a root comes back as its operator if the whole sequence is there, and only then.

use std::path::Path;

use reloom::{CheckOptions, Kernel, Launch, Verdict};
use serde_json::json;

use crate::{assemble, decompile, read, run};

const FLOATS: [&str; 10] = [
    "div.rn.f32 x, x, y",
    "div.rn.ftz.f32 x, x, y",
    "rcp.rn.f32 x, x",
    "rcp.rn.ftz.f32 x, x",
    "sqrt.rn.f32 x, x",
    "sqrt.rn.ftz.f32 x, x",
    "div.rn.f64 x, x, y",
    "rcp.rn.f64 x, x",
    "sqrt.rn.f64 x, x",
    "rsqrt.approx.f64 x, x",
];
/// ptxas folds the constant into its copy of the subroutine.
const SPECIALISED: [&str; 7] = [
    "div.rn.f32 x, x, 3.0",
    "div.rn.ftz.f32 x, x, 3.0",
    "div.rn.f32 x, -255.0, x",
    "div.rn.f64 x, x, 1.1",
    "div.rn.f64 x, 3.0, x",
    "div.u64 x, 123456789012345, x",
    "rem.s64 x, 1000000000000, x",
];

fn general() -> Vec<String> {
    let types = ["u16", "s16", "u32", "s32", "u64", "s64"];
    let integers = types.iter().flat_map(|ty| ["div", "rem"].map(|op| format!("{op}.{ty} x, x, y")));
    FLOATS.into_iter().map(String::from).chain(integers).collect()
}

/// A kernel for each instruction, named by its number.
fn module(instructions: &[String]) -> String {
    let kernel = |(number, instruction): (usize, &String)| {
        let ty =
            instruction.split([' ', '.']).rfind(|it| ["16", "32", "64"].contains(&it.get(1..).unwrap_or(""))).unwrap();
        format!(
            ".entry k{number}(.param .u64 p) {{ .reg .b64 a; .reg .b32 t; .reg .{ty} x, y; ld.param.u64 a, [p];
             mov.u32 t, %tid.x; mad.wide.u32 a, t, 16, a; ld.global.{ty} x, [a]; ld.global.{ty} y, [a + 8];
             {instruction}; st.global.{ty} [a], x; }}\n"
        )
    };
    ".version 8.8\n.target sm_75\n.address_size 64\n".to_owned()
        + &instructions.iter().enumerate().map(kernel).collect::<String>()
}

fn is_restored(kernel: &Kernel) -> bool {
    let source = decompile(kernel).source;
    let has_operator =
        [" / ", " /= ", " % ", " %= ", "sqrt", "div", "rcp_rn", "rcp.rn"].iter().any(|it| source.contains(it));
    has_operator && !["approx.ftz", "rcp.approx", "fma", "mulhi"].iter().any(|it| source.contains(it))
}

#[test]
fn each_is_restored_for_each_architecture() {
    let instructions = [general(), SPECIALISED.map(String::from).into()].concat();
    let ptx = module(&instructions);
    for options in ["-arch=sm_75", "-arch=sm_80", "-arch=sm_90", "-arch=sm_100", "-arch=sm_120", "-c -arch=sm_90"] {
        let kernels = read(&run(&format!("ptxas {options} in.ptx -o out"), &[("in.ptx", ptx.as_bytes())]));
        assert_eq!(kernels.len(), instructions.len());
        for kernel in &kernels {
            assert!(is_restored(kernel), "{options}: {}\n{}", kernel.name(), decompile(kernel).source);
        }
    }
}

/// One listing for each kernel.
fn listings(instructions: &[String]) -> Vec<String> {
    let text = String::from_utf8(run("nvdisasm -c in", &[("in", &assemble(&module(instructions), 90))])).unwrap();
    text.split("//--------------------- .text.").skip(1).map(|it| format!("//{it}")).collect()
}

#[test]
fn no_step_can_be_left_out_unnoticed() {
    let is_step = |line: &str| {
        let steps = ["MUFU", "FFMA", "DFMA", "FMUL", "DMUL", "SETP", "SEL ", "IMAD.HI", "I2F", "F2I", "FCHK"];
        steps.iter().any(|it| line.contains(it))
    };
    let mut tried = 0;
    for listing in listings(&general()) {
        let source_of = |text: &str| decompile(&read(text.as_bytes())[0]).source;
        let restored = source_of(&listing);
        assert!(is_restored(&read(listing.as_bytes())[0]), "{restored}");
        for line in listing.lines().filter(|it| is_step(it)) {
            let (address, _) = line.split_once("*/").unwrap();
            let altered = listing.replace(line, &format!("{address}*/ MOV RZ, RZ ;"));
            assert_ne!(source_of(&altered), restored, "without {line}");
            tried += 1;
        }
    }
    assert!(tried > 300, "{tried}");
}

#[test]
fn none_is_restored_with_another_constant_or_by_its_name() {
    for (instruction, old, new) in [
        ("div.u32 x, x, y", "0xffffffe", "0xfffffff"),
        ("div.u16 x, x, y", ", 0x2", ", 0x1"),
        ("rem.s64 x, x, y", "0x1ffffffe", "0x1ffffffd"),
        ("div.rn.f32 x, x, y", "-0x18", "-0x17"),
        ("rcp.rn.f32 x, x", "0x1ffffff", "0xffffff"),
        ("sqrt.rn.f32 x, x", "2.3283064365386962891e-10", "2.3e-10"),
        ("div.rn.f64 x, x, y", "0x46a00000", "0x46b00000"),
        ("rcp.rn.f64 x, x", "0x300402", "0x300401"),
        ("sqrt.rn.f64 x, x", "0x3fd80000", "0x3fd00000"),
    ] {
        let listing = listings(&[instruction.into()]).remove(0);
        assert!(listing.contains(old) && is_restored(&read(listing.as_bytes())[0]), "{listing}");
        assert!(!is_restored(&read(listing.replace(old, new).as_bytes())[0]), "{instruction}");
    }
    let renamed = listings(&["div.rn.f32 x, x, y".into()]).remove(0).replace("_noftz_", "_ftz_");
    let source = decompile(&read(renamed.as_bytes())[0]).source;
    assert!(source.contains(" /= ") && !source.contains("ftz"), "{source}");
}

#[test]
fn a_check_before_a_slow_path_that_is_not_known_is_warned_of() {
    let listing = listings(&["div.rn.f32 x, x, y".into()]).remove(0).replace("-0x18", "-0x17");
    assert!(
        decompile(&read(listing.as_bytes())[0])
            .messages
            .contains("this `FCHK` is not part of a division that is known")
    );
}

#[test]
fn code_that_only_resembles_an_idiom_does_what_its_ptx_does() {
    let source = include_bytes!("near_misses.cu");
    let ptx = reloom_toolchain::compile_cuda(source, Path::new("near_misses.cu"), Some("sm_75")).unwrap();
    let values: Vec<u32> = (1..=64u32).map(|it| it.wrapping_mul(0x9e37_79b9)).collect();
    let arguments = json!([{"buffer": "u32", "values": values}, {"buffer": "u32", "values": vec![0; 64]}]);
    let launch = json!({"grid": [1], "block": [32], "args": arguments}).to_string();
    let mut options = CheckOptions::default();
    (options.exact, options.launch) = (true, Launch::from_json("launch", launch.as_bytes(), |_| unreachable!()).ok());
    let original = read(&ptx);
    for generation in [75, 90, 120] {
        let kernels = read(&assemble(str::from_utf8(&ptx).unwrap(), generation));
        for (kernel, verdict) in original.iter().zip(reloom::check_all(&original, &kernels, &options).unwrap()) {
            assert!(matches!(verdict, Ok(Verdict::Same(_))), "{} for sm_{generation}: {verdict:?}", kernel.name());
        }
    }
}
