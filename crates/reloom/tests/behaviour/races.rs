use reloom::{CheckOptions, Diagnostic, Kernel, Kind, Launch, RunOptions, Verdict};

use crate::{kernel, launch};

/// Each pair of `races.cu`, and what is said of its twin.
const PAIRS: [(&str, [&str; 3]); 16] = [
    ("read_after_write", ["data race at byte 0 of", "a store in thread (0, 0, 0)", "a load in thread (1, 0, 0)"]),
    ("write_after_read", ["data race", "a load", "a store"]),
    ("within_a_warp", ["data race at byte 4 of", "a store in thread (1, 0, 0)", "a load in thread (0, 0, 0)"]),
    ("volatile_data", ["data race", "a store in thread (0, 0, 0)", "a load in thread (32, 0, 0)"]),
    ("volatile_flag", ["data race", "a store in thread (32, 0, 0)", "a load in thread (0, 0, 0)"]),
    ("half_a_warp", ["data race", "a store", "a load"]),
    ("bytes_of_a_word", ["data race at byte 0 of", "a store in thread (0, 0, 0)", "a store in thread (1, 0, 0)"]),
    ("one_value", ["data race", "a store in thread (0, 0, 0)", "a store in thread (1, 0, 0)"]),
    ("cleared_sum", ["data race", "a store in thread (0, 0, 0)", "an atomic in thread (1, 0, 0)"]),
    ("named_barrier", ["data race", "a store in thread (0, 0, 0)", "a load in thread (32, 0, 0)"]),
    ("across_blocks", ["data race at byte 0 of buffer 0", "of block (0, 0, 0)", "of block (1, 0, 0)"]),
    ("narrow_scope", ["data race at byte 0 of buffer 0", "an atomic", "of block (1, 0, 0)"]),
    ("last_block_sums", ["data race at byte 4 of buffer 0", "of block (0, 0, 0)", "of block (2, 0, 0)"]),
    ("release_and_acquire", ["data race at byte 4 of buffer 0", "a store", "a load"]),
    ("copy_and_wait", ["has not been waited for", "a copy in thread (63, 0, 0)", "a load in thread (0, 0, 0)"]),
    ("divergent_barrier", ["diverge to two barriers", "thread (0, 0, 0)", "thread (16, 0, 0)"]),
];

fn three_blocks() -> Launch {
    launch(r#"{"grid": [3], "block": [64], "args": [{"buffer": "i32", "count": 300, "min": 0, "max": 0}]}"#)
}

fn warnings(kernel: &Kernel, options: &RunOptions) -> Vec<Diagnostic> {
    reloom::run(kernel, &three_blocks(), options).unwrap_or_else(|error| panic!("{}: {error}", kernel.name())).warnings
}

#[test]
fn a_race_is_reported_with_both_lines_and_its_near_miss_is_not() {
    for (name, phrases) in PAIRS {
        assert_eq!(warnings(kernel(name), &RunOptions::default()), [], "{name}");
        let found = warnings(kernel(&format!("{name}_twin")), &RunOptions::default());
        let first = found.first().unwrap_or_else(|| panic!("{name} has no race"));
        let text = first.to_string();
        assert_eq!(first.kind(), Kind::Warning);
        assert!(phrases.iter().all(|it| text.contains(it)) && text.matches("^^^ a").count() == 2, "{name}: {text}");
    }
}

#[test]
fn a_fault_comes_with_the_race_that_explains_it() {
    let error = reloom::run(kernel("read_too_early"), &three_blocks(), &RunOptions::default()).unwrap_err().to_string();
    assert!(error.starts_with("error: a value from unwritten") && error.contains("\nwarning: data race"), "{error}");
}

#[test]
fn races_need_not_be_looked_for() {
    let mut options = RunOptions::default();
    options.races = false;
    assert_eq!(warnings(kernel("read_after_write_twin"), &options), []);
}

#[test]
fn a_race_that_only_the_second_kernel_has_is_a_difference() {
    let mut options = CheckOptions::default();
    options.launch = Some(three_blocks());
    let verdict = |first: &str, second: &str| reloom::check(kernel(first), kernel(second), &options).unwrap();
    for name in ["within_a_warp", "cleared_sum", "across_blocks", "narrow_scope", "release_and_acquire"] {
        let twin = format!("{name}_twin");
        let found = verdict(name, &twin);
        assert!(matches!(&found, Verdict::Different(it) if it.values[1].contains("data race")), "{name}: {found}");
        assert_eq!(verdict(&twin, &twin).word(), "same", "{name}");
    }
}

#[test]
fn a_volatile_store_is_remembered_behind_its_own_warps_atomics() {
    let found = warnings(kernel("volatile_start"), &RunOptions::default());
    assert!(found.iter().any(|it| it.to_string().contains("an atomic in thread (32, 0, 0)")), "{found:?}");
}
