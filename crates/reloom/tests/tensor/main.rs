//! Tensor-core products equal a plain triple loop: from PTX, from SASS, once rebuilt, and once translated.

#[path = "../support/mod.rs"]
mod support;

use std::path::Path;

use reloom::{Kernel, Launch, TranslateOptions};
use serde_json::json;

const SOURCE: &str = include_str!("products.cu");

fn from_ptx(architecture: &str) -> Vec<Kernel> {
    support::build(Path::new("products.cu"), SOURCE, architecture)
}

fn from_sass(architecture: &str) -> Vec<Kernel> {
    let ptx = std::fs::read(support::ptx_file(Path::new("products.cu"), SOURCE, architecture)).unwrap();
    support::read("products.cubin", &reloom_toolchain::assemble_ptx(&ptx, architecture).unwrap())
}

/// The elements are small whole numbers, so that every format holds them and every sum is exact.
#[track_caller]
fn assert_multiply(kernels: &[Kernel]) {
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b, c] = [2048, 2048, 1024].map(|count| (0..count).map(|_| random.i32(-4..=4)).collect::<Vec<_>>());
    let element = |at: usize| c[at] + (0..64).map(|k| a[at / 32 * 64 + k] * b[k * 32 + at % 32]).sum::<i32>();
    let expected: Vec<f32> = (0..1024).map(|at| element(at) as f32).collect();
    assert!(kernels.len() >= 4);
    for kernel in kernels {
        let is_pipelined = kernel.name() == "pipelined";
        let buffer = |ty: &str, values: &[i32]| json!({"buffer": ty, "count": values.len(), "values": values});
        let factors = if is_pipelined { "f16" } else { "f32" };
        let mut arguments = vec![buffer(factors, &a), buffer(factors, &b), buffer("f32", &c)];
        arguments.extend(is_pipelined.then(|| json!({"scalar": "i32", "value": 64})));
        let launch = json!({"grid": [1], "block": [32], "args": arguments}).to_string();
        let launch = Launch::from_json("launch", launch.as_bytes(), |_| unreachable!()).unwrap();
        let output = reloom::run(kernel, &launch, &Default::default()).unwrap_or_else(|error| panic!("{error}"));
        let (words, _) = output.buffers[2].as_ref().unwrap().bytes().as_chunks();
        assert!(words.iter().map(|&it| f32::from_le_bytes(it)).eq(expected.iter().copied()), "{}", kernel.name());
    }
}

fn decompiled(kernels: &[Kernel]) -> String {
    let decompiled = reloom::decompile(kernels, &Default::default()).unwrap();
    assert!(decompiled.reports.iter().all(|it| it.error.is_none() && it.warnings.is_empty()));
    decompiled.units[0].source.clone()
}

#[test]
fn ptx() {
    ["sm_75", "sm_80"].into_iter().for_each(|it| assert_multiply(&from_ptx(it)));
}

#[test]
fn sass() {
    ["sm_75", "sm_80", "sm_90", "sm_120"].into_iter().for_each(|it| assert_multiply(&from_sass(it)));
}

#[test]
fn rebuilt() {
    for kernels in [from_ptx("sm_80"), from_sass("sm_80")] {
        assert_multiply(&support::build(Path::new("answer.cu"), &decompiled(&kernels), "sm_80"));
    }
}

#[test]
fn translated() {
    let mut options = TranslateOptions::default();
    for gpu in ["gfx1100", "gfx942"] {
        (options.code_object, options.gpu) = (true, gpu.into());
        let translated = reloom::translate(&from_ptx("sm_80"), &options).unwrap();
        assert!(translated.reports.iter().all(|it| it.error.is_none()));
        assert_multiply(&support::read("translation", &translated.units[0].bytes));
    }
}

#[test]
fn unrolled_products_are_loops_again() {
    for mut kernels in [from_ptx("sm_80"), from_sass("sm_80")] {
        kernels.retain(|it| it.name() == "pipelined");
        let source = decompiled(&kernels);
        let (_, body) = source.split_once("__global__").unwrap();
        assert_eq!(body.matches("mma_m16n8k16_f32_f16(").count(), 1, "{source}");
        assert!(body.contains("cp_async_wait_0();") && !body.contains("asm"), "{source}");
    }
}
