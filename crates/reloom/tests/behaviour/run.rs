use reloom::{Diagnostic, Kind, RunOptions, RunOutput};

use crate::{kernel, launch};

/// Runs a kernel on 128 zeros.
fn try_run(name: &str, blocks: u32, threads: u32) -> Result<RunOutput, Diagnostic> {
    let zeros = r#"{"buffer": "i32", "count": 128, "min": 0, "max": 0}"#;
    let mut options = RunOptions::default();
    options.budget = 10_000_000;
    reloom::run(
        kernel(name),
        &launch(&format!(r#"{{"grid": [{blocks}], "block": [{threads}], "args": [{zeros}]}}"#)),
        &options,
    )
}

fn run(name: &str, blocks: u32, threads: u32) -> Vec<i32> {
    let output = try_run(name, blocks, threads).unwrap_or_else(|error| panic!("{error}"));
    let (words, _) = output.buffers[0].as_ref().unwrap().bytes().as_chunks();
    words.iter().map(|&bytes| i32::from_le_bytes(bytes)).collect()
}

fn fault(name: &str, blocks: u32, threads: u32) -> String {
    let error = try_run(name, blocks, threads).unwrap_err();
    assert_eq!(error.kind(), Kind::Failed);
    assert!(error.line().is_some(), "{error}");
    error.to_string()
}

#[track_caller]
fn assert_lanes(actual: &[i32], expected: impl Fn(i32) -> i32) {
    assert_eq!(actual[..32], (0..32).map(expected).collect::<Vec<_>>());
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{text}");
}

#[test]
fn lanes_meet_again_after_loops_and_branches() {
    let out = run("reconverge", 1, 32);
    assert_lanes(&out, |lane| lane + (0..lane % 5).sum::<i32>() - 1);
    assert_lanes(&out[32..], |lane| if lane % 4 == 0 { 0x1111_1111 } else { 0 });
}

#[test]
fn a_volatile_reduction_runs_in_lockstep() {
    assert_eq!(run("lockstep", 1, 64)[0], 63 * 64 / 2);
}

#[test]
fn collectives_follow_the_manual() {
    let out = run("shuffles", 1, 32);
    assert_lanes(&out, |lane| if lane % 8 < 3 { lane } else { lane - 3 });
    assert_lanes(&out[32..], |lane| if lane % 8 > 4 { lane } else { lane + 3 });
    assert_lanes(&out[64..], |lane| lane / 8 * 8 + 2);
    assert_lanes(&out[96..], |lane| (0xf << (lane / 4 * 4)) ^ 2 ^ 496);
}

#[test]
fn lanes_in_two_branches_share_a_shuffle() {
    assert_lanes(&run("split_shuffle", 1, 32), |lane| if lane % 2 == 0 { lane + 1 } else { 1 - lane });
}

#[test]
fn barriers_wait_for_just_the_threads_that_they_name() {
    assert_eq!(run("count_survivors", 1, 128)[68..71], [35, 35, 0]);
    assert_lanes(&run("producer_consumer", 1, 64), |lane| lane + 32);
}

#[test]
fn the_holder_of_a_spin_lock_gets_its_turn() {
    assert_eq!(run("spin_lock", 2, 40)[..2], [0, 80]);
}

#[test]
fn blocks_with_atomics_run_in_order() {
    assert_lanes(&run("take_tickets", 100, 32)[1..], |ticket| ticket);
}

#[test]
fn the_number_of_threads_does_not_change_even_a_race() {
    let on = |threads: usize| reloom::with_threads(threads.try_into().unwrap(), || run("race", 5000, 32)).unwrap();
    let expected = run("race", 5000, 32);
    assert_eq!([on(1), on(5)], [expected.clone(), expected]);
}

#[test]
fn calls_may_recurse_and_part_the_warp() {
    assert_lanes(&run("calls", 1, 32), |lane| [0, 1, 1, 9, 3, 25, 8, 49, 21, 81, 55, 121][lane as usize % 12]);
}

#[test]
fn printf_formats_as_c_does() {
    let expected = "hi 000 0.00 10000000000 a 4294967295%\nbye -01 0.25 10000000000 b 4294967295%\n";
    assert_eq!(try_run("greet", 1, 2).unwrap().printed, expected);
}

#[test]
fn a_bad_access_names_its_thread_block_and_line() {
    let expected =
        ["out-of-bounds 4-byte store at byte 512 of buffer 0", "thread (28, 0, 0) of block (1, 0, 0)", "st.global"];
    assert_says(&fault("past_the_end", 9, 32), &expected);
    assert_says(&fault("misaligned", 1, 32), &["misaligned 4-byte access at byte 1 of buffer 0", "thread (1, 0, 0)"]);
    assert_says(&fault("wild", 1, 1), &["out-of-bounds", "address 0x7ffc00001000"]);
    assert_says(&fault("past_shared", 1, 32), &["store at byte 128 of", "thread (31, 0, 0)"]);
}

#[test]
fn unwritten_shared_memory_faults_only_where_it_matters() {
    assert_lanes(&run("half_written<0>", 1, 32), |lane| if lane < 16 { lane } else { -1 });
    for (name, place) in
        [("half_written<1>", "a store"), ("half_written<2>", "an address"), ("half_written<3>", "a branch")]
    {
        assert_says(&fault(name, 1, 32), &["unwritten shared memory", place, "thread (16, 0, 0)"]);
    }
}

#[test]
fn no_kernel_hangs() {
    assert_says(&fault("stuck_barrier", 1, 64), &["a barrier can never complete"]);
    assert_says(&fault("stuck_warp", 1, 32), &["a warp collective can never complete"]);
    assert_says(&fault("forever", 100_000, 32), &["budget is spent", "block (0, 0, 0)"]);
    assert_says(&fault("bottomless", 1, 1), &["the depth of calls"]);
}

#[test]
fn a_load_may_be_widened_into_a_variables_padding() {
    let run = |access: &str| {
        let ptx = format!(".global .align 8 .u16 odd[3]; .entry k() {{ .reg .b64 %r; {access}; }}");
        let kernel = &crate::support::read("input.ptx", ptx.as_bytes())[0];
        reloom::run(kernel, &launch(r#"{"grid": [1], "block": [1], "args": []}"#), &RunOptions::default()).is_ok()
    };
    assert_eq!(
        ["ld.global.u64 %r, [odd]", "ld.global.u64 %r, [odd+8]", "st.global.u64 [odd], 0"].map(run),
        [true, false, false]
    );
}

#[test]
fn inline_ptx_is_refused_by_name() {
    assert_says(&fault("opaque", 1, 1), &["cannot run `brkpt`"]);
    assert_says(&fault("reserved_shared", 1, 1), &["cannot run a read of `%reserved_smem_offset_1`", "the driver"]);
}
