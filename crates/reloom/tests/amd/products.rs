//! `mma` gives the same sums on each generation of AMD's matrix cores, and keeps their layout round a loop.

use std::path::Path;
use std::sync::LazyLock;

use reloom::{Kernel, Launch};
use serde_json::json;

use crate::{assert_none_failed, opcodes, support, translate};

static KERNELS: LazyLock<Vec<Kernel>> =
    LazyLock::new(|| support::build(Path::new("products.cu"), include_str!("products.cu"), "sm_80"));

fn assembly(kernels: &[Kernel], gpu: &str) -> String {
    let translated = translate(kernels, |options| options.gpu = gpu.into());
    assert_none_failed(&translated);
    String::from_utf8_lossy(&translated.units[0].bytes).into()
}

fn code_of<'a>(assembly: &'a str, kernel: &str) -> &'a str {
    let (_, rest) = assembly.split_once(&format!("\n{kernel}:")).unwrap();
    rest.split_once(".Lfunc_end").unwrap().0
}

fn uses_cores(code: &str) -> bool {
    code.contains("v_wmma") || code.contains("v_mfma")
}

fn output(kernel: &Kernel, launch: &serde_json::Value) -> Vec<u8> {
    let launch = Launch::from_json("launch", launch.to_string().as_bytes(), |_| unreachable!()).unwrap();
    let output = reloom::run(kernel, &launch, &Default::default()).unwrap_or_else(|error| panic!("{error}"));
    output.buffers.last().unwrap().as_ref().unwrap().bytes().to_vec()
}

#[test]
fn kernels_agree_and_change_layout_outside_their_loops() {
    let factor = json!({"buffer": "f16", "count": 8192});
    let launch = |threads: u32, k: i32| {
        let [n, k] = [256, k].map(|value| json!({"scalar": "i32", "value": value}));
        json!({"grid": [1], "block": [threads], "args": [factor, factor, {"buffer": "f32", "count": 32768}, n, k]})
    };
    for (gpu, instructions) in [("gfx1100", 16), ("gfx1201", 16), ("gfx942", 128), ("gfx950", 128)] {
        let assembly = assembly(&KERNELS, gpu);
        for built in support::read("translation", assembly.as_bytes()) {
            let input = KERNELS.iter().find(|it| it.symbol() == built.symbol()).unwrap();
            // The last wave of 96 threads has one warp, and that of 40 has part of one, which makes no product.
            let cases = if input.symbol() == "tiled" { &[(256, 64)][..] } else { &[(96, 64), (40, 0)] };
            for &(threads, k) in cases {
                let launch = launch(threads, k);
                assert!(output(input, &launch) == output(&built, &launch), "{} on {gpu}", input.symbol());
            }
        }
        let (_, rest) = code_of(&assembly, "tiled").split_once("Inner Loop Header").unwrap();
        let (body, _) = rest.split_once("s_cbranch").unwrap();
        assert_eq!(body.lines().filter(|it| uses_cores(it)).count(), instructions, "{body}");
        assert!(body.matches("ds_bpermute").count() <= 4, "{body}");
        assert!(uses_cores(code_of(&assembly, "rescaled")));
        assert_eq!(uses_cores(code_of(&assembly, "apart_by_trips")), !gpu.starts_with("gfx9"));
    }
}

/// Each with the GPUs whose cores have it. Every element is a small whole number, so that no sum is rounded.
#[test]
fn each_format_uses_the_cores_that_have_it() {
    let all = "gfx1100 gfx1201 gfx942 gfx950";
    let cases = [
        ("m16n8k8.row.col.f32.f16.f16.f32", 0xc600_c600u32, 0x4000_4000u32, [2, 1, 4], all),
        ("m16n8k16.row.col.f16.f16.f16.f16", 0x8200_8200, 0x4000_4000, [4, 2, 2], all),
        ("m16n8k16.row.col.f32.bf16.bf16.f32", 0x80c0_80c0, 0x4000_4000, [4, 2, 4], all),
        ("m16n8k32.row.col.s32.s8.s8.s32", u32::MAX, 0, [4, 2, 4], "gfx1100 gfx1201 gfx942 gfx950 gfx90a"),
        ("m16n8k16.row.col.s32.u8.s8.s32", u32::MAX, 0, [2, 1, 4], "gfx1100 gfx1201"),
        ("m16n8k8.row.col.f32.tf32.tf32.f32", 0x80e0_1fff, 0x4000_0000, [4, 2, 4], "gfx942 gfx950 gfx90a"),
        ("m16n8k32.row.col.f32.e4m3.e5m2.f32", 0x8686_8686, 0x4040_4040, [4, 2, 4], "gfx1201"),
        ("m16n8k32.row.col.satfinite.s32.s8.s8.s32", u32::MAX, 0, [4, 2, 4], ""),
    ];
    let body = |&(form, kept, set, [a, b, sum], _): &(&str, u32, u32, [usize; 3], &str)| {
        let list = |range: std::ops::Range<usize>| range.map(|it| format!("%w{it}")).collect::<Vec<_>>().join(", ");
        let word = |at: usize| {
            let (kept, set) = if at < 6 { (kept, set) } else { (0, 0x4000_4000) };
            format!(
                "mad.lo.u32 %w{at}, %x, {}, %a; and.b32 %w{at}, %w{at}, {kept}; or.b32 %w{at}, %w{at}, {set};",
                0x1357_9bdf + 0x0246_8ace * at
            )
        };
        let (words, sums) = ((0..10).map(word).collect::<String>(), list(6..6 + sum));
        format!(
            ".reg .b32 %w<10>; {words} mma.sync.aligned.{form} {{{sums}}}, {{{}}}, {{{}}}, {{{sums}}}; \
             mov.b64 %R, {{%w6, %w7}}; mad.lo.u32 %r, %w8, 3, %w9;",
            list(0..a),
            list(4..4 + b)
        )
    };
    let inputs = support::read("products", opcodes::module(&cases.each_ref().map(body), 90).as_bytes());
    let launch = opcodes::launch(&opcodes::edges());
    let results = |kernel: &Kernel| {
        let output = reloom::run(kernel, &launch, &Default::default()).unwrap_or_else(|error| panic!("{error}"));
        output.buffers[1].as_ref().unwrap().bytes().to_vec()
    };
    for gpu in ["gfx1100", "gfx1201", "gfx90a", "gfx942", "gfx950"] {
        let assembly = assembly(&inputs, gpu);
        let built = support::read("translation", assembly.as_bytes());
        for (input, (form, .., gpus)) in inputs.iter().zip(cases) {
            assert_eq!(uses_cores(code_of(&assembly, input.symbol())), gpus.contains(gpu), "{form} on {gpu}");
            let partner = built.iter().find(|it| it.symbol() == input.symbol()).unwrap();
            assert!(results(input) == results(partner), "{form} on {gpu}");
        }
    }
}
