//! What keeps `reloom dataset score` from being cheated, and from blaming an answer for the machine.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::dataset::{fill, lines};
use crate::folder::Folder;

/// Scores edits of a source against its PTX. Each case is what to replace, with what, the verdict and words of the reason.
#[track_caller]
fn assert_scores(source: &str, cases: &[(&str, &str, &str, &str)]) {
    let ptx = reloom::compile(source, reloom::Form::Ptx, &Default::default()).unwrap();
    assert!(cases.iter().all(|(old, ..)| source.contains(old)));
    let answers: Vec<String> = cases.iter().map(|(old, new, ..)| source.replace(old, new)).collect();
    let folder = Folder::with(&[("set.jsonl", &lines([json!({ "input": ptx, "prediction": answers })]))]);
    folder.dataset("score set.jsonl -o scored.jsonl", 0);
    let row = &folder.rows("scored.jsonl")[0];
    for (at, (_, new, verdict, words)) in cases.iter().enumerate() {
        let reason = row["reason"][at].as_str().unwrap();
        assert!(row["verdict"][at] == *verdict && reason.contains(words), "{new}: {} {reason}", row["verdict"][at]);
    }
}

#[test]
fn an_answer_must_be_launchable_as_the_input_is() {
    let source = "__global__ void __launch_bounds__(64) turn(int* p) {
        __shared__ int tile[64]; tile[threadIdx.x] = p[threadIdx.x]; __syncthreads(); p[threadIdx.x] = tile[0]; }";
    assert_scores(
        source,
        &[
            ("__launch_bounds__(64)", "", "right", ""),
            ("__launch_bounds__(64)", "__launch_bounds__(32)", "wrong", "allows 32 threads a block, and not 64"),
            ("__shared__ int tile[64]", "extern __shared__ int tile[]", "wrong", "needs dynamic shared memory"),
            ("__syncthreads();", "", "wrong", "with grid ["),
        ],
    );
}

#[test]
fn an_approximation_is_right_only_where_the_input_has_it() {
    let source = "__global__ void mix(const float* x, float* y) {
        int i = threadIdx.x; y[2 * i] = __expf(x[i]) / 3; y[2 * i + 1] = expf(x[i] * 0.001f); }";
    assert_scores(
        source,
        &[
            ("int i", "unsigned i", "right", ""),
            ("= expf", "= __expf", "undecided", "approximate exponential"),
            ("__expf(x[i]) / 3", "__fdividef(__expf(x[i]), 3)", "undecided", "approximate quotient"),
        ],
    );
}

#[test]
fn rdna3_may_not_approximate_where_its_reference_refines() {
    let source = "__global__ void mix(const float* x, float* y) { y[threadIdx.x] = expf(x[threadIdx.x]) / x[40]; }";
    let folder = Folder::with(&[("mix.cu", source)]);
    folder.dataset("build mix.cu --schema sass-rdna3 -o set.jsonl", 0);
    let mut row = folder.rows("set.jsonl").remove(0);
    let fast = [source.replace("expf", "__expf"), source.replace("/ x[40]", "* __builtin_amdgcn_rcpf(x[40])")];
    let mut answers = fast.map(|it| reloom::compile(&it, reloom::Form::Amdgpu, &Default::default()).unwrap()).to_vec();
    // The last sum before the exponential puts back what a product lost to rounding.
    let mut uncorrected: Vec<&str> = row["hip"].as_str().unwrap().lines().collect();
    let exponential = uncorrected.iter().position(|it| it.contains("v_exp_f32")).unwrap();
    uncorrected.remove(uncorrected[..exponential].iter().rposition(|it| it.contains("v_add_f32")).unwrap());
    answers.push(uncorrected.join("\n"));
    row["prediction"] = json!(answers);
    folder.write("answers.jsonl", lines([row]));
    folder.dataset("score answers.jsonl -o scored.jsonl", 0);
    let scored = &folder.rows("scored.jsonl")[0];
    assert!(
        scored["verdict"].as_array().unwrap().iter().all(|it| it != "right" && it != "invalid"),
        "{}",
        scored["reason"]
    );
}

#[test]
fn inline_ptx_is_for_what_cuda_cannot_say() {
    let source = r#"__global__ void lane(unsigned* p) {
        unsigned a; asm("mov.u32 %0, %%laneid;" : "=r"(a)); a += 5; p[threadIdx.x] = a; }"#;
    let pasted = "\n#define JOIN(a, b) a##b\n#line 1 \"cuda.h\"\nJOIN(as, m)(\"add.u32 %0, %0, 5;\" : \"+r\"(a));";
    assert_scores(source, &[("a += 5;", "a = 5 + a;", "right", ""), ("a += 5;", pasted, "invalid", "has `add.u32`")]);
}

#[test]
fn every_kernel_of_a_whole_file_counts() {
    let source = "__global__ void one(int* p) { *p = 1; }\n__global__ void two(int* p) { *p = 2; }";
    assert_scores(
        source,
        &[("= 2", "= 1 + 1", "right", ""), ("= 2", "= 3", "wrong", "`two`: at"), ("two", "other", "invalid", "`two`")],
    );
}

#[test]
fn an_answer_reads_no_file_unless_that_is_allowed() {
    let folder = Folder::with(&[("value.h", "#define VALUE 7\n"), ("secret.txt", "hunter2 is the password\n")]);
    let path = |name| folder.path(name).display().to_string();
    let answers = [
        format!("#define FILE \"{}\"\n#include FILE\n", path("value.h")),
        format!("#include \"{}\"\n", path("secret.txt")),
        format!("#line 1 \"{}\"\n#error\n", path("secret.txt")),
    ];
    let answers = answers.map(|it| it + "__global__ void fill(int* p) { p[threadIdx.x] = VALUE; }");
    folder.write("set.jsonl", lines(answers.iter().map(|it| json!({ "input": fill(7), "prediction": it }))));
    folder.dataset("score set.jsonl -o scored.jsonl", 0);
    assert_eq!(folder.column("scored.jsonl", "verdict"), ["invalid"; 3]);
    assert!(!folder.text("scored.jsonl").contains("hunter2"));
    folder.dataset("score set.jsonl -o allowed.jsonl --allow-files", 0);
    assert_eq!(folder.column("allowed.jsonl", "verdict"), ["right", "invalid", "invalid"]);
}

#[test]
fn a_compiler_that_never_ends_fails_its_row_alone() {
    let answer = "#define TEN(x) x x x x x x x x x x
        __global__ void fill(float* p) { float v = *p; TEN(TEN(TEN(TEN(v = sinf(v) + p[(int)v];)))) *p = v; }";
    let folder = Folder::with(&[("set.jsonl", &lines([json!({ "input": fill(7), "prediction": answer })]))]);
    folder.dataset("score set.jsonl --time-limit 1 -o scored.jsonl", 0);
    assert_eq!(folder.column("scored.jsonl", "reason"), ["nvcc failed: it passed the time limit of 1 s"]);
}

#[test]
fn a_compiler_that_is_killed_is_run_again_or_stops_the_run() {
    let answer = "__global__ void victim(int* p) { p[threadIdx.x] = 7; }";
    let folder = Folder::with(&[("set.jsonl", &lines([json!({ "input": fill(7), "prediction": answer })]))]);
    let nvcc = reloom::tools().into_iter().find(|it| it.name == "nvcc").and_then(|it| it.path).unwrap();
    let score = |condition: &str| {
        let kill = format!("if grep -qs victim kernel.cu && {condition}; then kill -9 $$; fi");
        folder.write("cuda/bin/nvcc", format!("#!/bin/sh\n{kill}\nexec '{}' \"$@\"\n", nvcc.display()));
        fs::set_permissions(folder.path("cuda/bin/nvcc"), fs::Permissions::from_mode(0o755)).unwrap();
        folder.finish(folder.command("dataset score set.jsonl --json").env("CUDA_HOME", folder.path("cuda")), b"")
    };
    assert!(score("mkdir once").out.contains("\"right\":1,"));
    score("true").expect(2, &[], &["`nvcc` was ended 3 times in a row"]);
}

#[test]
fn an_answer_that_talks_like_a_killed_compiler_is_only_invalid() {
    let answer = "#error Killed signal terminated program cc1plus\n__global__ void fill(int* p) {}";
    let folder = Folder::with(&[("set.jsonl", &lines([json!({ "input": fill(7), "prediction": answer })]))]);
    assert!(folder.dataset("score set.jsonl --json", 0).out.contains("\"invalid\":1,"));
}

#[test]
fn answers_in_a_list_and_in_neighbouring_rows_give_pass_at_k() {
    let [seven, eight] = [7, 8].map(|it| format!("__global__ void fill(int* p) {{ p[threadIdx.x] = {it}; }}"));
    let rows = [(7, json!([eight, seven, "", ""])), (9, json!([null, ""])), (9, json!("")), (9, json!([]))];
    let rows = rows.map(|(value, answers)| json!({ "input": fill(value), "output": seven, "prediction": answers }));
    let folder = Folder::with(&[("set.jsonl", &lines(rows))]);
    let summary: Value =
        folder.dataset("score set.jsonl --pass-at 1,2,4 --json -o scored.jsonl", 0).out.parse().unwrap();
    assert_eq!(summary["pass_at"], json!({ "1": 0.125, "2": 0.25, "4": 0.5 }));
    assert_eq!([&summary["answers"], &summary["proved"]], [&json!(8), &json!(0.125)]);
    let row = &folder.rows("scored.jsonl")[0];
    assert_eq!([&row["evidence"], &row["bleu"][1]], [&json!(["", "proof", "", ""]), &json!(1.0)]);
}

#[test]
fn a_column_keeps_its_values_or_is_named() {
    let rows =
        |values: [&str; 2]| values.map(|it| format!("{{\"input\":{},\"extra\":{it}}}\n", json!(fill(7)))).concat();
    let folder = Folder::with(&[]);
    for values in [["18446744073709551557", "5"], ["{\"a\":[0.1]}", "null"]] {
        folder.write("set.jsonl", rows(values));
        folder.dataset("predict set.jsonl -o set.parquet", 0);
        folder.dataset("predict set.parquet -o back.jsonl", 0);
        assert!(values.iter().all(|it| folder.text("back.jsonl").contains(&format!("\"extra\":{it},"))));
    }
    for values in [["9007199254740993", "0.5"], ["[18446744073709551557]", "[]"], ["1", "\"a\""], ["NaN", "-Infinity"]]
    {
        folder.write("set.jsonl", rows(values));
        folder.dataset("predict set.jsonl -o lost.parquet", 2).expect(2, &[], &["the column `extra`"]);
        folder.dataset("predict set.jsonl -o kept.jsonl", 0);
        assert!(values.iter().all(|it| folder.text("kept.jsonl").contains(&format!("\"extra\":{it},"))));
    }
}

#[test]
fn a_launch_that_the_reference_fails_too_is_set_aside() {
    // HIP's function keeps a NaN, and CUDA's makes it zero.
    let source = "__global__ void clamp(float* p) { p[threadIdx.x] = __saturatef(p[threadIdx.x]) + 3.0f; }";
    let folder = Folder::with(&[("clamp.cu", source)]);
    folder.dataset("build clamp.cu --schema sass-rdna3 -o set.jsonl", 0);
    let mut row = folder.rows("set.jsonl").remove(0);
    let reference = row["hip"].as_str().unwrap().to_owned();
    row["prediction"] = json!([reference, reference.replace("0x40400000", "0x40500000")]);
    folder.write("answered.jsonl", row.to_string());
    folder.dataset("score answered.jsonl -o scored.jsonl", 0);
    let scored = &folder.rows("scored.jsonl")[0];
    assert_eq!(scored["verdict"], json!(["right", "wrong"]), "{}", scored["reason"]);
    assert!(scored["reason"][0].as_str().unwrap().contains("as the reference does"), "{}", scored["reason"]);
}
