//! A division or a root comes back as its operator if the whole sequence is there, and only then.

use std::sync::LazyLock;

use reloom_toolchain::Product;
use serde_json::json;

use crate::{Answer, decompile, launch, read, run};

/// A name, a type, and what is computed of `x` and `y`.
const KERNELS: [(&str, &str, &str); 12] = [
    ("word", "unsigned", "x / y"),
    ("signed_word", "int", "x % y"),
    ("all_ones", "unsigned", "0xffffffffu / x"),
    ("pair", "unsigned long", "x / y"),
    ("signed_pair", "long", "x % y"),
    ("by_word", "unsigned long", "x / (unsigned)y"),
    ("of_product", "unsigned long", "x * x % y"),
    ("by_constant", "unsigned long", "x / 1000"),
    ("by_large_constant", "long", "x / 123456789012345"),
    ("half_quotient", "_Float16", "-x / y"),
    ("half_by_constant", "_Float16", "x / (_Float16)3"),
    ("root", "double", "sqrt(-x)"),
];

fn assembly(gpu: &str) -> String {
    let kernel = |(name, ty, value)| {
        format!(
            "extern \"C\" __global__ void {name}({ty}* p) {{ {ty} x = p[threadIdx.x], y = p[threadIdx.x + 1024]; p[threadIdx.x] = {value}; }}\n"
        )
    };
    let source = "#include <hip/hip_runtime.h>\n".to_owned() + &KERNELS.map(kernel).concat();
    String::from_utf8(reloom_toolchain::compile_hip(source.as_bytes(), gpu, Product::Assembly).unwrap()).unwrap()
}

static RDNA3: LazyLock<String> = LazyLock::new(|| assembly("gfx1100"));

fn function(name: &str) -> &'static str {
    let text = &RDNA3[RDNA3.find(&format!("\t.protected\t{name} ")).unwrap()..];
    &text[..text.find("; -- End function").unwrap()]
}

fn is_restored(source: &str) -> bool {
    [" / ", " /\n", " /= ", " % ", " %= ", "sqrt("].iter().any(|it| source.contains(it))
        && !["rcp", "float2uint", "0.5", "copysign"].iter().any(|it| source.contains(it))
}

fn source_of(text: &str) -> String {
    decompile(&read(text.as_bytes())[0]).source
}

#[test]
fn each_is_restored() {
    for kernel in [&*RDNA3, &assembly("gfx1201")].into_iter().flat_map(|it| read(it.as_bytes())) {
        let Answer { source, messages } = decompile(&kernel);
        assert!(is_restored(&source), "{source}{messages}");
    }
}

#[test]
fn no_step_can_be_left_out_unnoticed() {
    let steps =
        ["v_cvt_", "v_rcp", "v_rsq", "v_mul_", "v_fma", "v_trunc", "v_mad_u64", "v_add3", "v_cmp_ge", "v_ldexp"];
    let mut tried = 0;
    for text in ["word", "pair", "by_constant", "half_quotient", "root"].map(function) {
        let restored = source_of(text);
        assert!(is_restored(&restored), "{restored}");
        for (at, line) in text.match_indices('\n').filter_map(|(at, _)| Some((at + 1, text[at + 1..].lines().next()?)))
        {
            if steps.iter().any(|it| line.trim().starts_with(it)) {
                let source = source_of(&[&text[..at], &text[at + line.len()..]].concat());
                assert_ne!(source, restored, "without {line}");
                tried += 1;
            }
        }
    }
    assert!(tried > 60, "{tried}");
}

#[test]
fn none_is_restored_with_another_constant() {
    for (name, old, new) in [
        ("word", "0x4f7ffffe", "0x4f7fffff"),
        ("pair", "0x5f7ffffc", "0x5f7ffffd"),
        ("by_constant", "0x3e7", "0x3e8"),
        ("half_by_constant", "0x3eaaaaab", "0x3eaaa000"),
        ("root", "0x90000000", "0xc0000000"),
    ] {
        assert!(function(name).contains(old) && is_restored(&source_of(function(name))), "{}", function(name));
        assert!(!is_restored(&source_of(&function(name).replace(old, new))), "{name}");
    }
}

/// As the manual has it: the estimate with the quotient's sign, unless an operand is a zero, an infinity or a NaN.
#[test]
fn another_estimate_of_a_half_is_only_fixed_up() {
    let kernel = &read(function("half_by_constant").replace("0x3eaaaaab", "0x3f000000").as_bytes())[0];
    let arguments = json!([{"buffer": "u16", "values": [0x4600, 0xc600, 0x8000, 0x7c00]}]);
    let output = run(kernel, &launch(&json!({"grid": [1], "block": [4], "args": arguments})));
    let expected = [0x4200u16, 0xc200, 0x8000, 0x7c00].map(u16::to_le_bytes).concat();
    assert_eq!(output.buffers[0].as_ref().unwrap().bytes(), expected);
}
