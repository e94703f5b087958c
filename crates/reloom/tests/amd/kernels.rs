//! Whole kernels, through `translate` and its check.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use reloom::{GPUS, Kernel, Verdict};

use crate::{assert_none_failed, support, translate};

pub static OWN: LazyLock<Vec<Kernel>> =
    LazyLock::new(|| support::build(Path::new("kernels.cu"), include_str!("kernels.cu"), "sm_80"));

fn corpus(name: &str) -> Vec<Kernel> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/corpus").join(name);
    support::build(&path, &fs::read_to_string(&path).unwrap(), "sm_80")
}

/// The reader cannot follow a string that is chosen at run time, as in an `assert` or a `%s`.
fn without(kernels: &[Kernel], name: &str) -> Vec<Kernel> {
    kernels.iter().filter(|kernel| kernel.name() != name).cloned().collect()
}

#[track_caller]
fn assert_same(kernels: &[Kernel], code_object: bool) {
    let translated = translate(kernels, |options| (options.check, options.code_object) = (true, code_object));
    for report in &translated.reports {
        let (name, Some(verdict)) = (report.kernel.name(), &report.verdict) else {
            panic!("{}", report.error.as_ref().unwrap())
        };
        assert!(matches!(verdict, Verdict::Same(_)), "{name}: {verdict}");
    }
}

#[test]
fn symbols_layouts_and_intrinsics_are_kept() {
    assert_same(&without(&OWN, "guarded"), false);
}

#[test]
fn printf_links_and_prints_the_same() {
    let kernels = corpus("own/printing.cu");
    assert_same(&without(&kernels, "describe"), true);
    assert_none_failed(&translate(&kernels, |options| options.code_object = true));
}

#[test]
fn warps_keep_their_meaning() {
    assert_same(&corpus("own/warps.cu"), true);
}

#[test]
fn each_family_of_instructions_keeps_its_meaning() {
    for name in ["own/halves.cu", "own/integers.cu", "own/spaces.cu"] {
        assert_same(&corpus(name), false);
    }
}

#[test]
fn ordinary_kernels_are_the_same() {
    for name in ["tensor/conv_002", "classic/matmul_tiled", "classic/particle_step", "classic/black_scholes"] {
        assert_same(&corpus(&format!("{name}.cu")), true);
    }
}

/// Under some launches the first reads a lane that is not there, and the second an array that it has not written.
#[test]
fn what_the_input_leaves_undefined_is_no_difference() {
    for name in ["classic/argmax_shuffle.cu", "classic/median_filter_local.cu"] {
        assert_same(&corpus(name), false);
    }
}

/// Below -103.28 AMD's `expf` gives zero and NVIDIA's the least subnormal, so one quotient is NaN and the other is not.
#[test]
fn the_last_place_of_a_subnormal_is_no_difference() {
    let source =
        "__global__ void ratio(const float* x, float* y) { y[threadIdx.x] = expf(x[threadIdx.x]) / expf(*x); }";
    let kernels = support::build(Path::new("ratio.cu"), source, "sm_80");
    let translated = support::read("translation", &translate(&kernels, |_| ()).units[0].bytes);
    let launch = br#"{"grid": [1], "block": [1], "args": [{"buffer": "f32", "values": [-103.5]}, {"buffer": "f32", "count": 1}]}"#;
    let mut options = reloom::CheckOptions::default();
    options.launch = Some(reloom::Launch::from_json("launch", launch, |_| unreachable!()).unwrap());
    let verdict = reloom::check(&kernels[0], &translated[0], &options).unwrap();
    assert!(!matches!(verdict, Verdict::Different(_)), "{verdict}");
}

#[test]
fn every_gpu_gets_a_code_object_that_names_it() {
    for gpu in GPUS {
        let translated = translate(&OWN, |options| (options.gpu, options.code_object) = (gpu.into(), true));
        assert_none_failed(&translated);
        let bytes = &translated.units[0].bytes;
        let has = |text: &str| bytes.windows(text.len()).any(|it| it == text.as_bytes());
        assert!(bytes.starts_with(b"\x7fELF") && has(gpu) && OWN.iter().all(|it| has(&format!("{}.kd", it.symbol()))));
    }
}

#[test]
fn the_result_is_the_same_every_time() {
    let build = || translate(&OWN[..1], |options| options.code_object = true).units.remove(0).bytes;
    assert!(build() == build());
}

/// On 64 lanes the translation reads every axis, to know its warp. Rows of threads that repeat an update race.
#[test]
fn a_block_of_more_axes_than_the_input_reads_is_no_difference() {
    let source = "__global__ void update(int* x) {
        __shared__ int cells[1024];
        cells[threadIdx.x] = x[threadIdx.x] * 3 + 1;
        __syncwarp();
        x[threadIdx.x] = cells[threadIdx.x ^ 1] + __ballot_sync(~0u, x[threadIdx.x] & 1);
    }";
    let kernels = support::build(Path::new("update.cu"), source, "sm_80");
    let translated = translate(&kernels, |options| (options.check, options.gpu) = (true, "gfx942".into()));
    assert!(matches!(translated.reports[0].verdict, Some(Verdict::Same(_))), "{:?}", translated.reports[0]);
}

#[test]
fn a_managed_variable_stays_managed() {
    let source = "__managed__ int tally = 3; __global__ void count(int* out) { out[threadIdx.x] = tally; }";
    let translated =
        translate(&support::build(Path::new("managed.cu"), source, "sm_80"), |options| options.check = true);
    assert!(matches!(translated.reports[0].verdict, Some(Verdict::Same(_))), "{:?}", translated.reports[0]);
    assert!(String::from_utf8_lossy(&translated.units[0].bytes).contains("tally.managed"));
}

#[test]
fn a_constant_byte_of_a_permutation_decides_a_branch_rightly() {
    let source = r#"__global__ void count(volatile int* out) {
      #pragma unroll 1
      for (int i = 0; i < 37; ++i) {
        if (i < 35 && (signed char)__byte_perm(threadIdx.x, 3, 0x1165) < -40) return;
        out[threadIdx.x] = i;
      }
    }"#;
    assert_same(&support::build(Path::new("count.cu"), source, "sm_80"), false);
}

#[test]
fn bytes_of_a_parameter_may_be_loaded_as_a_misaligned_word() {
    let source = "struct __align__(8) Bytes { unsigned char at[16]; };
      __global__ void word(Bytes given, unsigned* out) {
        out[threadIdx.x] = given.at[10] | given.at[11] << 8 | given.at[12] << 16 | given.at[13] << 24;
      }";
    assert_same(&support::build(Path::new("word.cu"), source, "sm_80"), false);
}

/// clang loads both fields as one word, which AMD's GPUs may do at any address.
#[test]
fn a_pointer_to_a_struct_may_be_aligned_only_as_its_fields() {
    let source = "struct Item { unsigned short count; short step; };
      __global__ void advance(Item* items) { items[threadIdx.x].count = items[threadIdx.x].count * 3 + items[threadIdx.x].step % 3; }";
    let kernels = support::build(Path::new("advance.cu"), source, "sm_80");
    let assembly = translate(&kernels, |_| ()).units.remove(0).bytes;
    assert!(String::from_utf8_lossy(&assembly).contains("global_load_b32"));
    let launch = br#"{"grid": [1], "block": [4], "args": [{"pointer": 0, "offset": 2}], "buffers": [{"buffer": "i16", "count": 9}]}"#;
    let mut options = reloom::CheckOptions::default();
    options.launch = Some(reloom::Launch::from_json("launch", launch, |_| unreachable!()).unwrap());
    let verdict = reloom::check(&kernels[0], &support::read("translation", &assembly)[0], &options).unwrap();
    assert!(!matches!(verdict, Verdict::Different(_)), "{verdict}");
}
