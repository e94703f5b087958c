//! Inlined functions are functions again.

use std::path::Path;
use std::sync::LazyLock;

use reloom::{DecompileOptions, Kernel};

use crate::support;

static KERNELS: LazyLock<Vec<Kernel>> =
    LazyLock::new(|| support::build(Path::new("helpers.cu"), include_str!("helpers.cu"), "sm_80"));

/// The answer is proved, and so is what nvcc builds of it.
fn answer(name: &str) -> String {
    let kernel = KERNELS.iter().find(|it| it.name() == name).unwrap();
    let decompiled = reloom::decompile(std::slice::from_ref(kernel), &DecompileOptions::default()).unwrap();
    let source = &decompiled.units[0].source;
    assert!(decompiled.reports[0].unproved.is_none(), "{source}");
    let rebuilt = support::build(Path::new("answer.cu"), source, "sm_80");
    let verdict = reloom::check(kernel, &rebuilt[0], &Default::default()).unwrap();
    assert!(matches!(verdict, reloom::Verdict::Same(_)), "{verdict:?}\n{source}");
    source.clone()
}

#[test]
fn a_reduction_that_is_used_twice_is_a_function() {
    let source = answer("variance");
    assert_eq!(source.matches("__shfl_xor_sync").count(), 1, "{source}");
    assert!(source.contains("warp_sum(delta * delta)"), "{source}");
    assert!(!answer("peak_and_total").contains("__device__"));
}

#[test]
fn each_copy_keeps_its_own_scratch_array() {
    let source = answer("two_scratch_arrays");
    assert!(source.contains("first[4]") && source.contains("second[4]") && source.contains("warp_sum("), "{source}");
}

#[test]
fn a_helper_may_end_with_the_shuffle_that_gives_one_of_its_results() {
    let source = answer("two_results");
    assert!(source.contains("float& ") && source.matches("__shfl_sync(").count() == 1, "{source}");
}

#[test]
fn a_round_takes_its_state_by_reference() {
    let source = answer("rounds");
    assert!(source.contains("void mix(unsigned& a, unsigned& b, unsigned& c, unsigned& d)"), "{source}");
    assert_eq!(source.matches("mix(").count(), 5, "{source}");
}

#[test]
fn a_division_by_a_prepared_magic_number_is_a_function() {
    assert_eq!(answer("coordinates").matches("fast_divide(").count(), 3);
}

#[test]
fn a_loop_that_the_compiler_kept_stays_a_loop() {
    assert!(answer("rounds").contains("#pragma unroll 1\n"));
}
