//! What the kernels of inference libraries have reads as it was written, and does no work twice.

use std::path::Path;
use std::sync::LazyLock;

use reloom::{DecompileOptions, Kernel, Verdict};

use crate::{assemble, decompile, named, read, run};

const GENERATIONS: [u32; 3] = [80, 90, 120];

static CUBINS: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| GENERATIONS.map(|it| build(include_str!("libraries.cu"), it)));
static BUILDS: LazyLock<[Vec<Kernel>; 3]> = LazyLock::new(|| CUBINS.each_ref().map(|it| read(it)));

fn build(source: &str, generation: u32) -> Vec<u8> {
    let architecture = format!("sm_{generation}");
    let ptx = reloom_toolchain::compile_cuda(source.as_bytes(), Path::new("libraries.cu"), Some(&architecture));
    assemble(&String::from_utf8(ptx.unwrap_or_else(|error| panic!("{error}"))).unwrap(), generation)
}

/// The kernel's body, on one line. It must be proved.
fn body(kernel: &Kernel) -> String {
    let decompiled = reloom::decompile(std::slice::from_ref(kernel), &DecompileOptions::default()).unwrap();
    let (report, source) = (&decompiled.reports[0], &decompiled.units[0].source);
    assert!(report.unproved.is_none() && report.warnings.is_empty(), "{:?}\n{source}", report.unproved);
    source.split_once("__global__").unwrap().1.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Each text is there so many times, for every architecture.
#[track_caller]
fn has(name: &str, counts: &[(&str, usize)]) {
    for kernels in BUILDS.iter() {
        let source = body(named(kernels, name));
        counts.iter().for_each(|&(text, count)| assert_eq!(source.matches(text).count(), count, "{text} in {source}"));
    }
}

#[test]
fn packed_bfloats_are_an_array() {
    has("rows_by_weights", &[("__ushort_as_bfloat16", 0), ("_as_float", 0), (" << ", 0), (" >> ", 0)]);
}

#[test]
fn a_wide_load_under_a_guard_fills_a_row() {
    has("guarded_rows", &[("*(float4*)&items[", 1), ("[i * 4] = ", 1), (".y", 0), ("0.0f", 0)]);
}

#[test]
fn what_two_loops_share_is_computed_once() {
    has("capped_softmax", &[("tanhf(", 1), ("expf(", 1)]);
}

#[test]
fn a_maximum_that_flushes_is_a_loop() {
    has("flushed_maximum", &[("for (", 1), ("max_ftz_f32(value, input0[i * 32 + ", 1)]);
}

#[test]
fn two_conversions_of_one_instruction_stay_one() {
    has("narrowed_pairs", &[("as<unsigned>(__floats2half2_rn(", 1)]);
    let kernel = named(&BUILDS[1], "narrowed_pairs");
    let source = decompile(kernel).source;
    assert!(source.contains("= to_e4m3x2("), "{source}");
    let verdict = reloom::check(kernel, &read(&build(&source, 90))[0], &Default::default());
    assert!(matches!(verdict, Ok(Verdict::Same(_))), "{verdict:?}");
}

#[test]
fn long_sizes_and_pages_are_whole_numbers() {
    has("long_sizes", &[(">> 32", 0)]);
    has("long_page", &[(">> 32", 0), (" / ", 1)]);
}

#[test]
fn a_remainder_of_a_quotient_is_one() {
    has("owner", &[(" / 8 % 2", 1)]);
}

#[test]
fn the_check_of_a_shuffles_mask_goes() {
    has("sum_of_eight", &[("__match_any_sync", 0), ("__shfl_xor_sync", 1)]);
}

#[test]
fn an_asynchronous_release_is_one_instruction() {
    let source = decompile(named(&read(&build(include_str!("libraries.cu"), 100)), "signal")).source;
    for text in ["red.async.release.gpu.global.add.u32 [%0], %1;", "st.async.release.sys.global.u64 [%0], %1;"] {
        assert_eq!(source.matches(text).count(), 1, "{source}");
    }
    assert!(!source.contains("while") && !source.contains("fence"), "{source}");
    build(&source, 100);
}

/// Some versions of ptxas wait so for the unit that converts 64-bit numbers.
#[test]
fn padding_does_not_hide_a_division() {
    let listing = String::from_utf8(run("nvdisasm in.cubin", &[("in.cubin", &CUBINS[2])])).unwrap();
    let mut lines: Vec<String> = listing.lines().map(String::from).collect();
    let start = lines.iter().position(|it| it.ends_with("_div_s64:")).unwrap();
    let end = start + lines[start..].iter().position(|it| it.contains("RET.")).unwrap();
    // This clears the upper word of the return address, which a reader does not need.
    let spare = lines[start..end].iter_mut().rfind(|it| it.contains("-RZ, RZ, 0, 0")).unwrap();
    *spare = format!("{}*/ NOP ;", spare.split_once("*/").unwrap().0);
    let source = body(named(&read(lines.join("\n").as_bytes()), "long_page"));
    assert!(source.contains(" / ") && !source.contains("rcp"), "{source}");
}

#[test]
fn a_pair_of_bfloats_narrows_to_bytes() {
    let ptx = ".version 9.1\n.target sm_100f\n.address_size 64\n.entry k(.param .u64 p) {
        .reg .b64 a; .reg .b32 pair; .reg .b16 bytes;
        ld.param.u64 a, [p]; ld.u32 pair, [a]; cvt.rn.satfinite.e4m3x2.bf16x2 bytes, pair; st.u16 [a], bytes; ret; }";
    let launch = br#"{"grid": [1], "block": [1], "args": [{"buffer": "bf16", "values": [1.5, -1e30]}]}"#;
    let launch = reloom::Launch::from_json("launch", launch, |_| unreachable!()).unwrap();
    for input in [ptx.into(), reloom_toolchain::assemble_ptx(ptx.as_bytes(), "sm_100f").unwrap()] {
        let output = reloom::run(&read(&input)[0], &launch, &Default::default()).unwrap();
        assert_eq!(output.buffers[0].as_ref().unwrap().bytes()[..2], [0x3c, 0xfe]);
    }
}

/// PTX has the whole warp free it. Under an election, ptxas 13.5 makes the one lane wait for the others.
#[test]
fn tensor_memory_that_one_lane_frees_is_freed_by_its_warp() {
    let listing = |mask: &str| {
        format!(
            "_Z1kPj:\nLDC R1, c[0x0][0x37c];\nELECT P0, URZ, PT;\n@!P0 BRA `(.L_x_0);\n{mask};
             UTCATOMSWS.AND URZ, UR4;\n.L_x_0:\nBAR.SYNC.DEFER_BLOCKING 0x0;\nEXIT;"
        )
    };
    let answer = decompile(&read(listing("UMOV UR4, 0xffff0000").as_bytes())[0]);
    assert!(answer.source.contains("\n  tmem_free(0, 512);"), "{}{}", answer.source, answer.messages);
    let chosen = "LDS R2, [0x400];\nR2UR UR5, R2;\nUMOV UR4, 0xf;\nUSHF.L.U32 UR4, UR4, UR5, URZ;\nULOP3.LUT UR4, URZ, UR4, URZ, 0x33, !UPT";
    let answer = decompile(&read(listing(chosen).as_bytes())[0]);
    assert!(answer.messages.contains("one lane releases"), "{}{}", answer.source, answer.messages);
}
