//! `reloom dataset`, on JSON Lines. The Python tests cover Parquet, against another implementation of it.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::folder::{Ending, Folder, kernel};

impl Folder {
    #[track_caller]
    pub fn dataset(&self, arguments: &str, status: i32) -> Ending {
        let ending = self.run(&format!("dataset {arguments}"));
        assert_eq!(ending.status, status, "{}", ending.err);
        ending
    }

    pub fn rows(&self, name: &str) -> Vec<Value> {
        fs::read_to_string(self.path(name)).unwrap().lines().map(|line| line.parse().unwrap()).collect()
    }

    pub fn column(&self, name: &str, column: &str) -> Vec<String> {
        self.rows(name).iter().map(|row| row[column].as_str().unwrap().into()).collect()
    }
}

pub fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

/// PTX that stores `value` in each word of a buffer.
pub fn fill(value: usize) -> String {
    kernel("fill", &format!("mov.u32 %r1, {value};"))
}

#[test]
fn build_pairs_each_kernel_with_the_source_that_it_needs() {
    let program = "#include \"common.h\"\n#include \"common.h\"
        __global__ void scale(float* p) { p[threadIdx.x] *= factor(); }
        template <int N> __global__ void fill(int* p) { p[threadIdx.x] = N + table[p[0] & 1]; }
        int main() { fill<1><<<1, 1>>>(0); fill<2><<<1, 1>>>(0); }";
    let folder = Folder::with(&[
        ("src/a/program.cu", program),
        (
            "headers/common.h",
            "#pragma once\n__constant__ int table[] = {5, 6};\n__device__ float factor() { return 3; }",
        ),
        ("src/b/$(broken).cu", "\n\n__global__ void broken() { nonsense; }"),
        ("src/c/renamed.cu", "\u{feff}// A copy.\r\n__global__ void triple(float* q) { q[threadIdx.x] *= 3; }\r\n"),
    ]);
    let options = "--check --rolled --paths --test-fraction 0.5";
    let err = folder.dataset(&format!("build src -I headers --schema ptx-cuda -o set.jsonl {options}"), 1).err;
    assert!(err.contains("src/b/$(broken).cu(3): error"), "{err}");
    assert!(err.ends_with("sources: 3, failed: 1, duplicates left out: 1, rows: 3\n"), "{err}");

    let column = |name| folder.column("set.jsonl", name);
    assert_eq!([column("file"), column("name")], [["scale", "fill", "fill"], ["0", "0", "1"]]);
    assert_eq!([column("check"), column("path")], [["same"; 3], ["src/a/program.cu"; 3]]);
    assert_eq!(column("split")[1], column("split")[2]);
    assert!(column("input").iter().all(|it| it.starts_with(".visible .entry _Z") && !it.contains(".target")));
    assert!(column("rolled_ptx").iter().all(|it| it.contains(".entry")));
    assert_eq!(
        column("output")[0],
        "__device__ float factor() { return 3; }\n__global__ void scale(float* p) { p[threadIdx.x] *= factor(); }\n"
    );
    assert!(folder.dataset("score set.jsonl --column output --json", 0).out.contains("\"rows\":3,\"right\":3,"));
}

#[test]
fn score_tells_each_kind_of_answer_apart() {
    let answer = |body: &str| format!("__global__ void __launch_bounds__(4) any(int* p) {{ {body} }}");
    let right = answer("p[threadIdx.x] = 7;");
    let cases = [
        (json!(format!("It fills:\n```cuda\n{right}\n```\nDone.")), "right"),
        (json!("__global__ void any(int* p) { __syncthreads(); p[threadIdx.x] = (int)half(7.0f); }"), "right"),
        (json!(answer("p[threadIdx.x] = 8;")), "wrong"),
        (json!(answer("p[threadIdx.x] = 7; while (*(volatile int*)&p[threadIdx.x]);")), "undecided"),
        (json!(answer("asm(\"nonsense;\");")), "invalid"),
        (json!(right[..60]), "invalid"),
        (json!("__device__ int f() { return 1; }"), "invalid"),
        (json!("#include \"/dev/zero\""), "invalid"),
        (json!(" "), "invalid"),
        (json!(null), "invalid"),
    ];
    let rows = cases.iter().map(|(answer, _)| json!({ "input": fill(7), "output": right, "model": answer }));
    let damaged = [fill(7)[..150].to_owned(), fill(7).replace("[data]", "[table]").replace("ld.param", "ld.global")];
    let rows = rows.chain(damaged.map(|input| json!({ "input": input, "model": "" })));
    let folder = Folder::with(&[("set.jsonl", &lines(rows))]);
    let summary: Value =
        folder.dataset("score set.jsonl --column model -o scored.jsonl --json", 0).out.parse().unwrap();

    let expected: Vec<&str> = cases.iter().map(|&(_, verdict)| verdict).chain(["unreadable", "incomplete"]).collect();
    assert_eq!(folder.column("scored.jsonl", "verdict"), expected, "{:#?}", folder.column("scored.jsonl", "reason"));
    assert_eq!([&summary["accuracy"], &summary["compile_rate"]], [2.0 / 11.0, 5.0 / 12.0]);
    assert_eq!(
        summary["schedule"],
        json!({ "launch_bounds": 0.75, "shared_memory": 1.0, "barriers": 0.75, "all": 0.75 })
    );
    assert_eq!([&summary["size"]["median"], &summary["by_input_length"][0]["rows"]], [&json!(1.0), &json!(12)]);
}

#[test]
fn an_answers_launch_bound_does_not_choose_its_launches() {
    let answer = "__global__ void __launch_bounds__(1) any(int* p) { p[0] = 7; }";
    let folder = Folder::with(&[("set.jsonl", &lines([json!({ "input": fill(7), "prediction": answer })]))]);
    folder.dataset("score set.jsonl -o scored.jsonl", 0);
    assert_eq!(folder.column("scored.jsonl", "verdict"), ["wrong"]);
    assert_eq!(folder.column("scored.jsonl", "launch_bounds"), ["different"]);
}

#[test]
fn rdna3_answers_are_single_functions_with_or_without_a_descriptor() {
    let source = "#include <cstdio>
        __global__ void place(int* p) { p[(blockIdx.y * 9 + blockIdx.x) * blockDim.x + threadIdx.x] = 1234567; }
        __global__ void say(float x) { printf(\"%f\\n\", x); }";
    let folder = Folder::with(&[("two.cu", source)]);
    folder.dataset("build two.cu --schema sass-rdna3 -o winnable.jsonl", 0).expect(
        0,
        &[],
        &["`say` is set apart", "rows: 1"],
    );
    folder.dataset("build two.cu --schema sass-rdna3 -o set.jsonl --check", 0);
    let mut rows = folder.rows("set.jsonl");
    rows.sort_by_key(|row| row["cuda"].as_str().unwrap().contains("say"));
    let [place, say] = &rows[..] else { panic!("{rows:?}") };
    let (sass, hip) = (place["cuda"].as_str().unwrap(), place["hip"].as_str().unwrap());
    assert!(sass.starts_with(".section .text._Z5placePi,") && !sass.contains("/*") && !sass.contains("say"));
    assert!(hip.starts_with("\t.protected\t_Z5placePi") && hip.ends_with("; -- End function\n"));
    assert!(place["file_id"] == say["file_id"] && place["function_id"] != say["function_id"]);

    let code = hip.split("\t.section").next().unwrap();
    let cases = [
        (hip, hip.to_owned(), "right"),
        (hip, code.into(), "right"),
        (code, code.into(), "right"),
        (hip, hip.replace("0x12d687", "0x12d688"), "wrong"),
        (hip, code.replace("0x12d687", "0x12d688"), "undecided"),
        (hip, format!(".if 0\n{hip}.endif"), "undecided"),
        (hip, format!(".end\n{hip}"), "undecided"),
        // The word is `s_endpgm`.
        (hip, hip.replace("global_store", ".int 0xbfb00000\nglobal_store"), "undecided"),
        (hip, hip.replace(".globl", ".local"), "undecided"),
        (hip, hip.replace("\t.globl\t_Z5placePi\n", ""), "invalid"),
        (hip, hip.replace("_Z5placePi", "_Z5otherPi"), "invalid"),
        (hip, format!("<think>s_endpgm</think>Here it is:\n{hip}That is all.<|im_end|>"), "right"),
        (hip, hip.replace("s_endpgm", "s_nonsense\ns_endpgm"), "invalid"),
        (hip, format!("{hip}.incbin \"/dev/zero\"\n.fill 99999999999, 8, 1"), "invalid"),
    ];
    let answers = cases.iter().map(|(hip, answer, _)| json!({ "cuda": sass, "hip": hip, "prediction": answer }));
    let answers = answers.chain([json!({ "cuda": say["cuda"], "hip": say["hip"], "prediction": say["hip"] })]);
    folder.write("answers.jsonl", lines(answers));
    folder.dataset("score answers.jsonl -o scored.jsonl --time-limit 3", 0);
    let expected: Vec<&str> = cases.iter().map(|&(_, _, verdict)| verdict).chain(["incomplete"]).collect();
    assert_eq!(folder.column("scored.jsonl", "verdict"), expected, "{:#?}", folder.column("scored.jsonl", "reason"));
    assert_eq!(folder.rows("scored.jsonl")[cases.len()]["compiles"], true);
}

#[test]
fn a_kernel_that_has_lost_its_launch_bound_is_checked_with_the_block_that_it_needs() {
    let source = "__global__ void __launch_bounds__(42) turn(const float* in, float* out) {
        __shared__ float tile[42];
        tile[threadIdx.x] = in[blockIdx.x * 42 + threadIdx.x];
        __syncthreads();
        out[blockIdx.x * 42 + threadIdx.x] = tile[41 - threadIdx.x] * 3.25f;
    }";
    let folder = Folder::with(&[("turn.cu", source)]);
    folder.dataset("build turn.cu --schema sass-rdna3 -o set.jsonl", 0);
    let row = &folder.rows("set.jsonl")[0];
    let hip = row["hip"].as_str().unwrap();
    let altered = hip.replace("0x40500000", "0x40600000");
    let cases = [(hip, hip), (hip, &altered), (&altered, &altered)];
    let rows = cases.map(|(hip, answer)| json!({ "cuda": row["cuda"], "hip": hip, "prediction": answer }));
    folder.write("answers.jsonl", lines(rows));
    folder.dataset("score answers.jsonl -o scored.jsonl", 0);
    assert_eq!(folder.column("scored.jsonl", "verdict"), ["right", "wrong", "undecided"]);
    assert_eq!(folder.column("scored.jsonl", "reason")[0], "in blocks of 42 x 1 x 1 threads");
}

#[test]
fn a_bad_cell_or_line_fails_its_row_alone() {
    let good = format!("{{\"id\":123456789012345678901234567890,\"input\":{}}}", json!(fill(7)));
    let cells = [json!(null), json!(""), json!(fill(7)[..150]), json!(5)].map(|cell| json!({ "input": cell }));
    let text = format!("\u{feff}{good}\r\n\r\n{}{}\n{good}", lines(cells), &good[..60]);
    let folder = Folder::with(&[("set.jsonl", &text)]);
    assert!(folder.dataset("predict set.jsonl -o out.jsonl", 1).err.ends_with("rows: 7, failed: 5\n"));
    let causes =
        ["", "`input` is null", "`input` is empty", "line ", "`input` is not text", "line 7 is not a JSON", ""];
    for (row, cause) in folder.rows("out.jsonl").iter().zip(causes) {
        let [error, prediction] = ["error", "prediction"].map(|it| row[it].as_str().unwrap());
        assert!(error.starts_with(cause) && error.is_empty() == cause.is_empty(), "{error}");
        assert_eq!(prediction.contains("= 7;"), cause.is_empty());
    }
    assert!(fs::read_to_string(folder.path("out.jsonl")).unwrap().starts_with(good.trim_end_matches('}')));
}

#[test]
fn a_killed_run_resumes_without_losing_or_repeating_a_row() {
    let folder = Folder::with(&[("set.jsonl", &lines((0..3000).map(|it| json!({ "input": fill(it) }))))]);
    let journal = folder.path("out.jsonl.partial");
    let mut child =
        folder.command("dataset predict set.jsonl -o out.jsonl -j 1").stderr(Stdio::null()).spawn().unwrap();
    while fs::metadata(&journal).map_or(0, |it| it.len()) < 2000 {
        assert!(child.try_wait().unwrap().is_none(), "it ended before it could be killed");
        std::thread::yield_now();
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(!folder.path("out.jsonl").exists());

    // The mark shows that a finished row is not done again, and the cut is that of a kill during a write.
    let finished = fs::read_to_string(&journal).unwrap().replacen("__global__", "/* kept */", 1);
    fs::write(&journal, &finished[..finished.len() - 9]).unwrap();
    folder.write("other.jsonl", lines([json!({ "input": fill(1) })]));
    assert!(folder.dataset("predict other.jsonl -o out.jsonl", 2).err.contains("other input or options"));
    assert!(folder.dataset("predict set.jsonl -o out.jsonl -j 3", 0).err.contains("resuming after"));

    let predictions = folder.column("out.jsonl", "prediction");
    assert!(predictions.len() == 3000 && predictions[0].contains("/* kept */") && !journal.exists());
    assert!(predictions.iter().enumerate().all(|(number, it)| it.contains(&format!("= {number};"))));
}

#[test]
fn unusable_arguments_are_named_and_nothing_is_written() {
    let row = lines([json!({ "input": fill(7), "prediction": "" })]);
    let folder = Folder::with(&[("data/set.jsonl", &row), ("other.jsonl", "{\"text\": 1}"), ("table.csv", "a,b\n1,2")]);
    for (words, cause) in [
        ("predict data/set.jsonl -o data/../data/set.jsonl", "it is the input"),
        ("predict data -o data/more.jsonl", "lies within it"),
        ("predict other.jsonl -o out.jsonl", "the columns are `text`"),
        ("predict data -o out.jsonl --schema sass-rdna3", "no column `cuda`"),
        ("predict table.csv -o out.jsonl", "line 1 is not a JSON object"),
        ("predict data -o out.csv", ".parquet or .jsonl"),
        ("predict data -o absent/out.jsonl", "cannot write `absent/out.jsonl`"),
        ("score data --column answer", "no column `answer`"),
        ("score data --arch sm_1", "an empty kernel does not build"),
        ("score data --arch sm_80;true", "is no architecture"),
        ("build data --schema ptx-cuda -o out.jsonl", "no .cu file"),
        ("build absent --schema ptx-cuda -o out.jsonl", "cannot read `absent`"),
    ] {
        let err = folder.dataset(words, 2).err;
        assert!(err.contains(cause), "{words}: {err}");
    }
    assert_eq!(fs::read_to_string(folder.path("data/set.jsonl")).unwrap(), row);
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);
}
