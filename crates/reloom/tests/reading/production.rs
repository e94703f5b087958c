//! Kernels written as libraries write them. `tests/corpus.rs` checks that their answers are right.

use std::path::Path;

use reloom::DecompileOptions;

use crate::support;

#[track_caller]
fn reads(name: &str, present: &[&str], most_lines: usize) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/corpus/production/{name}.cu"));
    let kernels = support::build(&path, &std::fs::read_to_string(&path).unwrap(), "sm_80");
    let decompiled = reloom::decompile(&kernels, &DecompileOptions::default()).unwrap();
    let source = &decompiled.units[0].source;
    let line = source.split_whitespace().collect::<Vec<_>>().join(" ");
    present.iter().for_each(|text| assert!(line.contains(text), "no `{text}` in {source}"));
    assert!(source.lines().count() <= most_lines, "{source}");
}

#[test]
fn staged_loads_are_arrays_beside_a_register_tile() {
    reads("sgemm_double_buffer", &["float items0[4];", "sum[j][k] += tileA["], 85);
}

#[test]
fn the_lanes_of_a_pack_of_halves_are_a_loop() {
    reads("rotary_qk_half2", &["__half2 items0[4];", "result0[j] = __floats2half2_rn("], 65);
}

#[test]
fn items_with_ballots_and_barriers_are_a_loop() {
    reads("radix_rank_scatter", &["[i] = ", "__ballot_sync"], 65);
}

#[test]
fn an_arg_max_passes_two_values_through_its_shuffles() {
    reads("moe_topk_gate", &["for (int stride = 16; stride > 0; stride >>= 1) {"], 50);
}

#[test]
fn the_rounds_of_philox_are_a_loop() {
    reads("philox_dropout", &["j < 10"], 40);
}

#[test]
fn a_run_time_rank_is_a_break() {
    reads("broadcast_where_nd", &["break;"], 55);
}

#[test]
fn an_unswitched_loop_is_one_again() {
    reads("column_moments_flags", &["input1 != nullptr"], 36);
}

#[test]
fn a_struct_has_its_size_and_a_distance_is_computed_once() {
    reads("sph_pressure_forces", &["float field0[3]; float field1; float field2[3]; float field3;", "continue;"], 50);
}

#[test]
fn a_double_is_shuffled_whole() {
    reads("bsr_spmv_3x3", &["__shfl_down_sync(0xffffffff, sum[", "stride, 8)"], 50);
}
