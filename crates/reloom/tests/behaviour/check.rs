use reloom::{Agreement, CheckOptions, Difference, Verdict};

use crate::{kernel, launch};

pub fn verdict(name: &str, options: &CheckOptions) -> Verdict {
    reloom::check(kernel(name), kernel(&format!("{name}_twin")), options).unwrap()
}

fn agreement(name: &str) -> Agreement {
    match verdict(name, &CheckOptions::default()) {
        Verdict::Same(agreement) => agreement,
        other => panic!("{name}: {other}"),
    }
}

/// The difference, which its launch must reproduce after a trip through a file.
pub fn difference(name: &str) -> Difference {
    let mut options = CheckOptions::default();
    let found = verdict(name, &options);
    let Verdict::Different(difference) = &found else { panic!("{name}: {found}") };
    options.launch = Some(launch(&difference.launch.to_json()));
    assert_eq!(verdict(name, &options).to_string(), found.to_string());
    (**difference).clone()
}

pub fn doubt(name: &str) -> String {
    match verdict(name, &CheckOptions::default()) {
        Verdict::Undecided(why) => why.reason,
        other => panic!("{name}: {other}"),
    }
}

#[test]
fn another_algorithm_is_the_same_bit_for_bit() {
    let Agreement { tolerance, contraction, coverage, .. } = agreement("reversed_sum");
    assert_eq!((tolerance, contraction, coverage), (0.0, false, [1.0; 2]));
}

#[test]
fn contraction_makes_no_difference_unless_exact() {
    assert_eq!(agreement("fusion").tolerance, 1e-5);
    assert!(agreement("cancellation").contraction);
    let mut options = CheckOptions::default();
    options.exact = true;
    assert_eq!(verdict("fusion", &options).word(), "different");
}

#[test]
fn a_pointer_is_found_beside_an_array_in_a_struct() {
    assert!(difference("struct_with_array").place.contains("buffer"));
}

#[test]
fn launches_reach_guards_remainders_and_special_values() {
    assert!(difference("guard").values[1].ends_with("(0x3f800000)"));
    assert!(difference("remainder_loop").place.contains("buffer 1"));
    assert_eq!(difference("not_a_number").values, ["0 (0x00000000)", "1 (0x00000001)"]);
}

#[test]
fn a_dropped_barrier_shows() {
    assert!(difference("barrier").place.contains("buffer 1"));
    assert!(difference("warp_barrier").values[1].contains("data race"));
}

#[test]
fn buffers_that_may_alias_do() {
    let launch: serde_json::Value = difference("aliasing").launch.to_json().parse().unwrap();
    assert_eq!(launch["args"][0], launch["args"][1]);
}

#[test]
fn memory_behind_pointers_and_in_constants_is_filled() {
    assert!(difference("nested").launch.to_json().contains("record"));
    assert!(difference("host_filled").launch.to_json().contains("weights"));
}

#[test]
fn a_load_without_its_guard_shows_in_fitted_buffers() {
    let mut options = CheckOptions::default();
    assert_eq!(verdict("eager_load", &options).word(), "same");
    options.fit_buffers = true;
    assert!(verdict("eager_load", &options).to_string().contains("out-of-bounds 4-byte load"));
}

#[test]
fn the_one_block_that_differs_is_found() {
    assert!(difference("one_block").launch.to_json().contains("[700,0,0]"));
}

#[test]
fn dividing_by_zero_may_give_anything() {
    let mut options = CheckOptions::default();
    let arguments = r#"[{"buffer": "u32", "count": 1}, {"buffer": "u32", "count": 1}, {"scalar": "u32", "value": 0}]"#;
    options.launch = Some(launch(&format!(r#"{{"grid": [1], "block": [1], "args": {arguments}}}"#)));
    assert!(matches!(verdict("zero_divisor", &options), Verdict::Undecided(why) if why.contains("divides by zero")));
}

#[test]
fn a_pointer_that_is_tested_may_be_null_or_unaligned() {
    assert!(difference("optional_bias").launch.to_json().contains(r#"{"scalar":"u64","value":0}"#));
    assert!(difference("unaligned").launch.to_json().contains("offset"));
}

#[test]
fn printf_is_an_effect() {
    assert!(difference("print").values[0].starts_with(r#"printf("%f\n", "#));
}

#[test]
fn what_was_not_seen_is_not_the_same() {
    assert!(doubt("idle").contains("neither kernel stored"));
    assert!(doubt("needle").contains("never ran"));
    assert!(doubt("racy").contains("order of its threads"));
}

#[test]
fn a_difference_that_an_overflow_may_excuse_is_never_outvoted() {
    assert!(doubt("overflowing_index").contains("overflow"));
    let mut options = CheckOptions::default();
    options.exact = true;
    assert_eq!(verdict("overflowing_index", &options).word(), "different");
}

#[test]
fn a_hash_that_wraps_excuses_nothing() {
    assert_eq!(verdict("wrapping_hash", &CheckOptions::default()).word(), "different");
}
