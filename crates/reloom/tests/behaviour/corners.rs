use std::path::Path;
use std::time::Duration;

use reloom::{CheckOptions, Input, Verdict};

use crate::check::{difference, doubt, verdict};
use crate::kernel;

#[test]
fn special_values_are_tried() {
    assert_eq!(difference("just_below_a_half").values, ["0.0 (0x00000000)", "1.0 (0x3f800000)"]);
    assert_eq!(difference("flushed").values[1], "0.0 (0x00000000)");
    assert!(difference("all_masked").values[0].ends_with("(0xff800000)"));
    assert_eq!(difference("least_integer").values, ["1 (0x00000001)", "0 (0x00000000)"]);
}

#[test]
fn ids_and_sizes_reach_the_millions() {
    assert!(difference("far_block").launch.to_json().contains("123456"));
    for name in ["short_id", "short_count", "long_id", "long_row", "signed_start", "float_quotient"] {
        assert!(difference(name).place.contains("buffer 1"), "{name}");
    }
}

#[test]
fn the_work_may_go_to_other_blocks() {
    let found = verdict("reversed_blocks", &CheckOptions::default());
    assert!(matches!(found, Verdict::Same(_)), "{found}");
}

#[test]
fn a_pointer_need_only_be_aligned_to_its_elements() {
    assert!(difference("needs_alignment").values[1].contains("misaligned 8-byte access"));
}

#[test]
fn a_launch_that_aliases_says_so() {
    assert!(difference("overlap").aliases && !difference("far_block").aliases);
    assert!(verdict("overlap", &CheckOptions::default()).to_string().contains("overlap in one buffer"));
}

#[test]
fn restrict_in_a_source_rules_aliasing_out() {
    assert!(difference("restricted").aliases);
    let source = Input::compile(Path::new("corners.cu"), include_bytes!("corners.cu"), Some("sm_80")).unwrap();
    let twin = source.kernels(&Default::default()).unwrap().into_iter().find(|it| it.name() == "restricted_twin");
    assert_eq!(reloom::check(kernel("restricted"), &twin.unwrap(), &Default::default()).unwrap().word(), "same");
}

#[test]
fn what_orders_threads_may_be_gained_and_not_lost() {
    let cases = [
        ("lost_fence", "fence"),
        ("narrowed_fence", "fence"),
        ("moved_fence", "fence"),
        ("early_load", "fence"),
        ("lost_volatile", "strong access"),
        ("lost_atomic", "atomic"),
    ];
    for (name, what) in cases {
        let why = doubt(name);
        assert!(why.contains(&format!("loses or weakens the {what} at line")), "{name}: {why}");
    }
    for name in ["lost_fence", "narrowed_fence", "lost_volatile"] {
        let gained = reloom::check(kernel(&format!("{name}_twin")), kernel(name), &Default::default()).unwrap();
        assert_eq!(gained.word(), "same", "{name}: {gained}");
    }
}

#[test]
fn the_block_that_fills_a_shared_array_is_found() {
    let found = verdict("odd_block", &CheckOptions::default());
    assert!(matches!(found, Verdict::Same(_)), "{found}");
}

#[test]
fn a_check_that_runs_out_of_time_is_undecided() {
    let mut options = CheckOptions::default();
    options.time_limit = Some(Duration::ZERO);
    let found = verdict("flushed", &options);
    assert!(matches!(&found, Verdict::Undecided(why) if why.contains("time limit")), "{found}");
}

#[test]
fn what_another_order_of_the_first_kernel_gives_is_no_difference() {
    assert!(doubt("last_writer").contains("order of its threads"));
    assert!(difference("wrong_writer").place.contains("buffer 1"));
}

#[test]
fn guards_on_the_sizes_of_block_and_grid_are_met() {
    for name in ["guarded", "even_grid"] {
        let found = verdict(name, &CheckOptions::default());
        assert!(matches!(found, Verdict::Same(_)), "{name}: {found}");
    }
}

#[test]
fn the_second_kernel_may_not_count_on_an_unspecified_value() {
    for name in ["unwritten_local", "unguarded_division"] {
        assert!(difference(name).values[1].contains("a quotient by zero, an unwritten register"), "{name}");
    }
}

#[test]
fn buffers_are_filled_with_what_only_one_kernel_starts_from() {
    assert!(difference("least_start").values[1].starts_with("-1 "));
}

#[test]
fn a_clamp_that_never_acted_and_that_one_kernel_lacks_is_a_doubt() {
    assert!(doubt("clamped_hash").contains("always went one way"));
}

#[test]
fn long_loops_show_late_races_and_counts_that_stop() {
    assert_eq!(verdict("late_barrier", &CheckOptions::default()).word(), "different");
    assert!(difference("float_count").values[1].starts_with("16777216 "));
}

#[test]
fn a_long_sum_of_large_bytes_overflows() {
    assert!(difference("long_checksum").place.contains("buffer 1"));
}

#[test]
fn one_value_in_a_hundred_thousand_is_met() {
    assert!(difference("rare_day").place.contains("buffer 1"));
}

#[test]
fn formulas_that_tests_cannot_tell_apart_need_a_proof() {
    assert!(doubt("rare_arm").contains("different formulas"));
    assert!(doubt("double_rounding_bits").contains("different formulas"));
    assert!(verdict("bit_tricks", &CheckOptions::default()).to_string().contains("proved"));
}

#[test]
fn a_limit_that_no_loop_reached_is_a_doubt() {
    assert!(doubt("rare_limit").contains("always went one way"));
    assert_ne!(verdict("long_chain", &CheckOptions::default()).word(), "same");
}

#[test]
fn data_and_sizes_are_pushed_past_the_limits_in_the_code() {
    for name in ["long_number", "deep_slice"] {
        assert!(difference(name).place.contains("buffer"), "{name}");
    }
}

#[test]
fn buffers_overlap_by_the_distances_in_the_code() {
    assert!(difference("far_overlap").aliases);
}

#[test]
fn a_store_may_not_leave_its_lock() {
    assert!(doubt("early_unlock").contains("fence"));
}

#[test]
fn the_fast_path_for_one_shape_is_taken() {
    assert!(difference("one_shape").launch.to_json().contains("104"));
}

#[test]
fn rounding_twice_is_not_bit_for_bit() {
    let mut options = CheckOptions::default();
    options.exact = true;
    assert_eq!(verdict("rounded_twice", &options).word(), "different");
    assert!(doubt("rounded_twice").contains("within the tolerance on special ones"));
    assert!(difference("widened_half").place.contains("buffer 1"));
}

#[test]
fn a_tail_is_measured_by_its_own_size() {
    assert!(difference("flushed_tail").values[1].starts_with("0.0 "));
}

#[test]
fn a_source_that_does_not_build_hints_at_the_architecture() {
    let source = b"__global__ void k(unsigned* p) { *p = __reduce_add_sync(~0u, *p); }";
    let error = Input::compile(Path::new("k.cu"), source, Some("sm_75")).err().unwrap().to_string();
    assert!(error.contains("built for sm_75") && error.contains("`--arch`"), "{error}");
}

#[test]
fn an_index_that_wraps_a_few_elements_early_is_neither_the_same_nor_different() {
    assert!(doubt("moved_constant").contains("overflow, or nearly do"));
    let mut exact = CheckOptions::default();
    exact.exact = true;
    assert!(matches!(verdict("moved_constant", &exact), Verdict::Different(_)));
}

#[test]
fn a_count_that_stops_far_out_is_not_vouched_for() {
    for name in ["capped_trips", "wrapping_count"] {
        assert!(doubt(name).contains("always went one way"), "{name}");
    }
}

#[test]
fn rows_loops_and_divisors_reach_their_ends() {
    assert!(difference("capped_maximum").place.contains("buffer 1"));
    assert!(difference("short_row").launch.to_json().contains("65535"));
    assert!(difference("by_reciprocal").values[1].contains("inf"));
}
