//! Whole kernels from clang, against what nvcc makes of the same source.

use std::path::Path;
use std::sync::LazyLock;

use reloom::{Input, Kernel, Launch};
use reloom_toolchain::Product;
use serde_json::json;

use crate::{
    ASSEMBLY, Answer, CODE_OBJECT, SOURCE, compile, decompile, is_same, launch, named, read, refusal, run, support,
};

static FROM_NVCC: LazyLock<Vec<Kernel>> = LazyLock::new(|| support::build(Path::new("kernels.cu"), SOURCE, "sm_80"));
static FROM_CLANG: LazyLock<Vec<Kernel>> = LazyLock::new(|| read(&CODE_OBJECT));

fn launch_for(kernel: &Kernel) -> Launch {
    let weights = |first: i32| json!({"struct": (first..first + 12).map(|it| json!({"scalar": "i32", "value": it * it})).collect::<Vec<_>>()});
    let mut arguments = vec![
        json!({"buffer": "i32", "count": 1024, "min": -2_000_000_000, "max": 2_000_000_000}),
        json!({"buffer": "i32", "count": 1024, "min": 0, "max": 0}),
    ];
    arguments.extend([weights(1), weights(20)].into_iter().filter(|_| kernel.name() == "structs"));
    arguments.push(json!({"scalar": "i32", "value": 141}));
    launch(&json!({"grid": [2], "block": [80], "shared": 320, "args": arguments}))
}

/// The output buffer, and the lines that it prints.
fn effects(kernel: &Kernel) -> (Vec<u8>, Vec<String>) {
    let output = run(kernel, &launch_for(kernel));
    let mut lines: Vec<String> = output.printed.lines().map(str::to_owned).collect();
    lines.sort();
    (output.buffers[1].as_ref().unwrap().bytes().to_vec(), lines)
}

fn assert_all_agree(kernels: &[Kernel]) {
    assert_eq!(kernels.len(), FROM_NVCC.len());
    for original in FROM_NVCC.iter() {
        let expected = effects(original);
        let (bytes, printed) = &expected;
        assert!(bytes.iter().any(|&byte| byte != 0) || !printed.is_empty(), "{original:?} does nothing");
        assert!(effects(named(kernels, &original.name())) == expected, "{original:?} differs");
    }
}

/// From its first line to its last, as data sets store it.
fn function_text(name: &str, last: &str) -> &'static str {
    let start = ASSEMBLY.find(&format!("\t.protected\t{}", named(&FROM_CLANG, name).symbol())).unwrap();
    &ASSEMBLY[start..start + ASSEMBLY[start..].find(last).unwrap()]
}

#[test]
fn assembly_gives_the_same_bits_as_ptx() {
    assert_all_agree(&read(ASSEMBLY.as_bytes()));
}

#[test]
fn a_code_object_gives_the_same_bits_as_ptx() {
    assert_all_agree(&FROM_CLANG);
}

#[test]
fn so_does_rdna4() {
    assert_all_agree(&read(&compile("gfx1201", Product::CodeObject)));
}

#[test]
fn so_does_cdna() {
    assert_all_agree(&read(&compile("gfx942", Product::CodeObject)));
    assert_all_agree(&read(&compile("gfx90a", Product::Assembly)));
}

#[test]
fn so_does_rdna_on_64_lanes() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kernels.hip"), SOURCE).unwrap();
    let mut clang = reloom_toolchain::hip_command(folder.path(), "gfx1100", Product::CodeObject).unwrap();
    assert!(clang.args(["-mwavefrontsize64", "kernels.hip", "-o", "wide.hsaco"]).status().unwrap().success());
    assert_all_agree(&read(&std::fs::read(folder.path().join("wide.hsaco")).unwrap()));
}

#[test]
fn so_does_the_decompiled_source_when_nvcc_builds_it() {
    let decompiled = reloom::decompile(&FROM_CLANG, &Default::default()).unwrap();
    let rebuilt = support::build(Path::new("rebuilt.cu"), &decompiled.units[0].source, "sm_80");
    assert_all_agree(&rebuilt);
    assert_eq!(named(&rebuilt, "vectors").symbol(), named(&FROM_NVCC, "vectors").symbol());
}

#[test]
fn check_tells_an_amd_kernel_from_an_nvidia_one_only_if_they_differ() {
    assert!(is_same(named(&FROM_NVCC, "branches"), named(&FROM_CLANG, "branches")));
    let changed = function_text("branches", "; -- End function").replacen("v_xor_b32", "v_or_b32", 1);
    assert!(!is_same(named(&FROM_NVCC, "branches"), &read(changed.as_bytes())[0]));
}

#[test]
fn plain_branches_and_loops_come_back_without_lane_masks() {
    for name in ["branches", "uniform_float", "tiles", "scratch", "printing", "long_divisions"] {
        let source = decompile(named(&FROM_CLANG, name)).source;
        assert!(source.contains("if (") || source.contains("for (") || source.contains(" / "), "{source}");
        assert!(!source.contains("_sync(") && !source.contains("__syncwarp") && !source.contains("goto"), "{source}");
    }
}

#[test]
fn lanes_that_count_on_running_in_step_wait_for_each_other() {
    assert!(decompile(named(&FROM_CLANG, "in_step")).source.contains("__syncwarp("));
}

#[test]
fn divisions_and_roots_are_restored() {
    let [short, long] = ["divisions", "long_divisions"].map(|name| decompile(named(&FROM_CLANG, name)).source);
    assert!([" / ", " % ", "sqrtf(", "sqrt("].iter().all(|part| short.contains(part)), "{short}");
    assert!(long.contains(" / ") && long.contains(" % 86400000"), "{long}");
    assert!(!(short + &long).contains("rcp"), "{long}");
}

#[test]
fn a_division_sequence_that_has_been_altered_is_refused() {
    let text = function_text("divisions", "; -- End function");
    let step = text.lines().find(|line| line.contains("v_fma_f32") && line.ends_with(", 1.0")).unwrap();
    let altered = text.replacen(step, &step.replace(", 1.0", ", 2.0"), 1);
    assert!(refusal(altered.as_bytes()).contains("does not end a division sequence"));
}

#[test]
fn one_function_with_its_descriptor_is_enough() {
    for name in ["branches", "tiles", "scratch"] {
        let alone = read(function_text(name, "; -- End function").as_bytes());
        assert!(effects(&alone[0]) == effects(named(&FROM_NVCC, name)), "{name} differs");
    }
}

#[test]
fn without_a_descriptor_a_block_index_is_not_guessed() {
    let message = refusal(function_text("branches", "\t.section").as_bytes());
    assert!(
        message.contains("register 15 holds at the start is not known") && message.contains(".amdhsa_kernel"),
        "{message}"
    );
}

#[test]
fn what_one_function_lacks_is_named() {
    let Answer { source, messages } = decompile(&read(function_text("printing", "; -- End function").as_bytes())[0]);
    assert!(source.matches("printf(").count() == 2 && source.contains("extern"), "{source}{messages}");
    assert!(messages.contains("does not define `.str"), "{messages}");
    assert!(
        refusal(function_text("calls", "; -- End function").as_bytes()).contains("which the input does not define")
    );
}

#[test]
fn text_from_another_system_reads_the_same() {
    let text = function_text("tiles", "; -- End function");
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(decompile(&read(saved.as_bytes())[0]).source, decompile(&read(text.as_bytes())[0]).source);
}

#[test]
fn a_listing_with_any_line_missing_or_cut_never_panics() {
    let mut readable = 0;
    for name in ["branches", "waves"] {
        let lines: Vec<&str> = function_text(name, "\t.text\n.Lfunc_end").lines().collect();
        for (at, line) in lines.iter().enumerate() {
            let text = [&lines[..at], &[&line[..line.len() * (at % 4) / 4]], &lines[at + 1..]].concat().join("\n");
            match Input::read("cut", text.as_bytes()) {
                Ok(_) => readable += 1,
                Err(error) => assert!(!error.message().contains("internal"), "{error}\n{text}"),
            }
        }
    }
    assert!(readable > 100);
}

#[test]
fn an_address_moved_out_of_its_variable_and_a_pointer_to_odd_bytes_are_followed() {
    let source = "#include <hip/hip_runtime.h>
        __device__ int first[4] = {1, 2, 3, 4}, second[4] = {10, 20, 30, 40}, third[4] = {100, 200, 300, 400};
        __global__ void moved(const unsigned char* bytes, int* out, long n) {
          out[0] = first[n - 3] + second[n - 2] + third[n - 1];
          out[1] = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | bytes[3] << 24;
        }";
    let kernel = &read(&reloom_toolchain::compile_hip(source.as_bytes(), "gfx1100", Product::CodeObject).unwrap())[0];
    let arguments =
        json!([{"buffer": "u8", "values": [1, 2, 3, 4]}, {"buffer": "i32", "count": 2}, {"scalar": "i64", "value": 3}]);
    let output = run(kernel, &launch(&json!({"grid": [1], "block": [1], "args": arguments})));
    assert_eq!(output.buffers[1].as_ref().unwrap().bytes(), [321i32.to_le_bytes(), [1, 2, 3, 4]].concat());
    let answer = decompile(kernel).source;
    assert!(answer.contains("[3]"), "{answer}");
}

#[test]
fn a_long_dividend_keeps_its_upper_word_and_a_wide_ballot_has_none() {
    let source = "#include <hip/hip_runtime.h>
        __global__ void quotient(long* out, int a, int b) {
          out[0] = (long)((float)a - (float)b) / 127;
          out[1] = __builtin_amdgcn_read_exec();
        }";
    let kernel = &read(&reloom_toolchain::compile_hip(source.as_bytes(), "gfx1100", Product::Assembly).unwrap())[0];
    let scalar = |value: i32| json!({"scalar": "i32", "value": value});
    let arguments = json!([{"buffer": "i64", "count": 2}, scalar(i32::MIN), scalar(i32::MAX)]);
    let output = run(kernel, &launch(&json!({"grid": [1], "block": [3], "args": arguments})));
    let expected = [-(1i64 << 32) / 127, 0b111].map(i64::to_le_bytes).concat();
    assert_eq!(output.buffers[0].as_ref().unwrap().bytes(), expected);
}
