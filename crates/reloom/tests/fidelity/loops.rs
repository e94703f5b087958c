//! Loops keep the loads that end them, waits end when another thread writes, and a loop that does not end stays so.

use reloom::{Diagnostic, Language, Launch, RunOptions};

use crate::{decompile, ptx_of, rebuilt, support};

/// The first 24 words that the kernel leaves, as the input and as each answer.
fn outcomes(name: &str) -> Vec<Result<Vec<i32>, Diagnostic>> {
    let input = ptx_of(include_str!("loops.cu"), "sm_80");
    let launch = r#"{"grid": [1], "block": [64], "args": [{"buffer": "i32", "count": 128, "min": 0, "max": 0}]}"#;
    let launch = Launch::from_json("launch", launch.as_bytes(), |_| unreachable!()).unwrap();
    let mut options = RunOptions::default();
    options.budget = 2_000_000;
    let run = |ptx: String| {
        let kernel = support::read("kernels.ptx", ptx.as_bytes()).into_iter().find(|it| it.name() == name).unwrap();
        let output = reloom::run(&kernel, &launch, &options)?;
        let (words, _) = output.buffers[0].as_ref().unwrap().bytes().as_chunks();
        Ok(words[..24].iter().map(|&it| i32::from_le_bytes(it)).collect())
    };
    rebuilt(&input, "sm_80").into_iter().chain([input]).map(run).collect()
}

#[track_caller]
fn assert_leaves(name: &str, head: [i32; 2], sevens: &[usize]) {
    let mut expected = vec![0; 24];
    expected[..2].copy_from_slice(&head);
    sevens.iter().for_each(|at| expected[8 + at] = 7);
    outcomes(name).into_iter().for_each(|outcome| assert_eq!(outcome.unwrap(), expected));
}

#[test]
fn a_bound_and_a_step_are_loaded_in_every_iteration() {
    assert_leaves("loaded_bound", [0, 5], &[0, 1, 2, 3, 4]);
    assert_leaves("loaded_bound_and_step", [16, 5], &[0, 1, 3, 6, 9, 13]);
}

#[test]
fn a_thread_that_waits_gives_way() {
    ["weak_wait", "wait_that_stores", "wait_that_sleeps"].iter().for_each(|name| assert_leaves(name, [7, 0], &[0]));
}

#[test]
fn a_loop_that_may_not_end_stays() {
    for outcome in outcomes("may_not_end") {
        assert!(outcome.unwrap_err().message().contains("budget"));
    }
}

#[test]
fn a_test_does_not_come_before_what_it_reads() {
    assert_leaves("tests_what_it_loaded", [0, 0], &[0, 1, 2]);
}

#[test]
fn the_exit_of_one_version_of_an_unswitched_loop_stays() {
    let source = r#"extern "C" __global__ void k(int* x, int n, int whole) {
      int i = 0;
      if (whole & 1) {
        #pragma unroll 1
        do x[8 + i] = 7; while (++i < n);
      } else {
        #pragma unroll 1
        do { if (i == 123456) break; x[8 + i] = 7; } while (++i < n);
      }
    }"#;
    let kernels = support::read("input.ptx", ptx_of(source, "sm_80").as_bytes());
    let answer = decompile(&kernels, Language::Cuda).units.remove(0).source;
    assert!(answer.contains("if ((n1 & 1) != 1 && index == 123456)\n      break;"), "{answer}");
}

#[test]
fn a_counter_is_not_taken_for_a_null_pointer() {
    let ptx = ".visible .entry k(.param .u32 low, .param .u32 high, .param .u64 n) {
      .reg .pred %p; .reg .b32 %r<3>; .reg .b64 %rd<5>;
      ld.param.u32 %r1, [low]; ld.param.u32 %r2, [high]; ld.param.u64 %rd4, [n];
      mov.b64 %rd1, {%r1, %r2}; mov.u64 %rd2, 0;
      L: add.s64 %rd3, %rd2, %rd1; st.global.u8 [%rd3], %r1; add.s64 %rd2, %rd2, 1;
      setp.le.u64 %p, %rd2, %rd4; @%p bra L; ret; }";
    let answer = decompile(&support::read("input.ptx", ptx.as_bytes()), Language::Cuda).units.remove(0).source;
    assert!(!answer.contains("nullptr"), "{answer}");
}
