//! All but the calls to the driver, with the executor standing in for a GPU.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use reloom::Launch;
use reloom_ir::Type;
use serde_json::json;

use super::build::{self, Form};
use super::device::{Device, execute};
use super::host::Host;
use super::{instructions, kernels};
use crate::cases::read_kernels;

/// Changes the buffers after a run, given the number of that run.
type Flaw = fn(usize, &mut [Vec<u8>]);

struct StandIn {
    ratio: f64,
    flaw: Flaw,
    runs: Cell<usize>,
}

impl Device for StandIn {
    fn generation(&self) -> u32 {
        80
    }

    fn run(&self, cubin: &[u8], symbol: &str, launch: &Launch) -> Result<Vec<Vec<u8>>> {
        let kernels = read_kernels("cubin", cubin)?;
        let mut buffers = execute(kernels.iter().find(|it| it.symbol() == symbol).context("no such symbol")?, launch)?;
        (self.flaw)(self.runs.replace(self.runs.get() + 1), &mut buffers);
        Ok(buffers)
    }

    fn time(&self, _: [&[u8]; 2], _: &str, _: &Launch) -> Result<[f64; 2]> {
        Ok([1e-5, 1e-5 * self.ratio])
    }
}

fn outcome(ratio: f64, flaw: Flaw, compare: impl FnOnce(&StandIn, &mut Vec<u8>) -> Result<bool>) -> (bool, String) {
    let mut report = Vec::new();
    let passed = compare(&StandIn { ratio, flaw, runs: Cell::new(0) }, &mut report).unwrap();
    (passed, String::from_utf8(report).unwrap())
}

fn compare_kernel(from: Form, ratio: f64, flaw: Flaw) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    let case = folder.path().join("triple");
    fs::create_dir(&case).unwrap();
    fs::write(case.join("source.cu"), "__global__ void triple(int* a) { a[threadIdx.x] *= 3; }").unwrap();
    let launch = json!({"kernel": "triple", "grid": [1], "block": [8], "args": [{"buffer": "i32", "count": 8}]});
    fs::write(case.join("case.json"), launch.to_string()).unwrap();
    let cases = build::find(&[folder.path().into()]).unwrap();
    outcome(ratio, flaw, |device, report| kernels::compare(device, &cases, from, report))
}

#[test]
fn a_kernel_passes_with_the_same_results_in_the_same_time() {
    let (passed, report) = compare_kernel(Form::Cubin, 1.01, |_, _| {});
    assert!(passed && report.contains("1 of 1 give") && report.contains("times 1.010"), "{report}");
}

#[test]
fn a_slower_kernel_fails() {
    let (passed, report) = compare_kernel(Form::Ptx, 1.03, |_, _| {});
    assert!(!passed && report.contains("1 of 1 give"), "{report}");
}

#[test]
fn a_different_result_fails() {
    let (passed, report) = compare_kernel(Form::Ptx, 1.0, |run, buffers| buffers[0][12] ^= u8::from(run == 1));
    assert!(!passed && report.contains("different at byte 12 of buffer 0\n"), "{report}");
}

#[test]
fn the_test_corpus_is_a_folder_of_cases() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/corpus");
    assert!(build::find(std::slice::from_ref(&corpus)).unwrap().len() > 20);
    assert!(build::find(&[corpus.join("own")]).is_err());
}

#[test]
fn only_an_approximate_instruction_may_be_off_and_only_by_its_error() {
    // Thread 0 of block 18 has 2.5 for its first operand.
    const RESULT: usize = 18 * 32 * 16 + 8;
    let compare = |device: &StandIn, report: &mut Vec<u8>| {
        instructions::compare(device, "{rcp.rn|rcp.approx|ex2.approx}.f32 %r, %a;", report)
    };
    assert_eq!(
        outcome(1.0, |_, _| {}, compare),
        (true, "3 of 3 opcode tests agree when executed, and 3 when rebuilt\n".into())
    );
    let (passed, report) = outcome(1.0, |_, buffers| buffers[1][RESULT] ^= 1, compare);
    assert!(!passed && report.starts_with("rcp.rn.f32") && report.contains("2 of 3"), "{report}");
    let (_, report) = outcome(1.0, |_, buffers| buffers[1][RESULT] ^= 2, compare);
    assert!(report.contains("rcp.approx.f32") && report.contains("1 of 3"), "{report}");
}

#[test]
fn parameters_are_laid_out_as_in_c() {
    let members =
        json!([{"scalar": "i8", "value": -2}, {"buffer": "u16", "values": [1, 2]}, {"scalar": "f16", "value": 1}]);
    let arguments = json!([{"scalar": "f32", "value": "inf"}, {"struct": members}, {"pointer": 0, "offset": 2}]);
    let launch = json!({"grid": [3], "block": [4, 2], "args": arguments}).to_string();
    let host = Host::of(&Launch::from_json("launch", launch.as_bytes(), |name| fs::read(name)).unwrap()).unwrap();
    assert_eq!((host.grid, host.block, &host.buffers), ([3, 1, 1], [4, 2, 1], &vec![vec![1, 0, 2, 0]]));
    let record = [0xfe, 0x7000, 0x3c00u64].map(u64::to_le_bytes).concat();
    assert_eq!(host.parameters(&[0x7000]).unwrap(), [vec![0, 0, 0x80, 0x7f], record, 0x7002u64.to_le_bytes().into()]);
}

#[test]
fn floats_may_differ_by_rounding_and_no_more() {
    let far = |found: [f32; 3]| {
        let [expected, found] = [[2.0, f32::NAN, f32::INFINITY], found].map(|it| it.map(f32::to_le_bytes).concat());
        kernels::first_far_float(Type::F32, &expected, &found)
    };
    assert_eq!(far([2.00001, -f32::NAN, f32::INFINITY]), None);
    assert_eq!(far([2.001, f32::NAN, f32::INFINITY]), Some(0));
    assert_eq!(far([2.0, 0.0, f32::INFINITY]), Some(1));
    assert_eq!(far([2.0, f32::NAN, f32::MAX]), Some(2));
}
