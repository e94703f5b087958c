//! `translate --package`, and a program that runs through what it writes.

use std::process::Command;

use serde_json::{Value, json};

use crate::folder::{Folder, HEADER, TRIPLE, kernel};

const SCALING: &str = "struct Line { float slope, intercept; };
template <class T> __global__ void scale(T* x, Line line) { x[threadIdx.x] = x[threadIdx.x] * line.slope + line.intercept; }
template __global__ void scale(float*, Line);";
const SUMMING: &str = "__device__ int bonus;
__global__ void add_up(const float* x, int n, int* total) {
    int sum = threadIdx.x < n ? x[threadIdx.x] : 0;
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum + bonus);
}
extern \"C\" __global__ void report(int* out) { *out = bonus; }";

fn manifest(folder: &Folder) -> Value {
    serde_json::from_slice(&folder.read("ported/manifest.json")).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// What `runtime.cpp` needs to know of a module.
fn symbols(module: &Value) -> String {
    let line = |kind, it: &Value, sizes: String| format!("{kind} {}{sizes}\n", it["symbol"].as_str().unwrap());
    let sizes = |kernel: &Value| items(&kernel["parameters"]).map(|it| format!(" {}", it["size"])).collect();
    let kernels = items(&module["kernels"]).map(|it| line("kernel", it, sizes(it)));
    kernels.chain(items(&module["variables"]).map(|it| line("variable", it, format!(" {}", it["bytes"])))).collect()
}

fn compile(folder: &Folder, arguments: &str) -> crate::folder::Ending {
    folder.write("hip/hip_runtime_api.h", include_str!("package/hip/hip_runtime_api.h"));
    folder.finish(Command::new("g++").args(["-std=c++17", "-I.", "-Wall"]).args(arguments.split(' ')), b"")
}

#[test]
fn a_program_runs_two_modules_through_the_header() {
    let folder = Folder::with(&[
        ("scaling.cu", SCALING),
        ("summing.cu", SUMMING),
        ("program.cpp", include_str!("package/program.cpp")),
        ("runtime.cpp", include_str!("package/runtime.cpp")),
    ]);
    folder.nvcc("-arch=sm_80 -lib scaling.cu summing.cu -o library.a");
    let summary = ["gfx1100: 3 of 3 kernels translated", "gfx942: 3 of 3"];
    folder.run("translate library.a --gpu gfx942,gfx1100 --package ported").expect(0, &summary, &[]);
    assert_eq!(folder.names("ported/gfx942"), ["module0.hsaco", "module1.hsaco"]);
    let manifest = manifest(&folder);
    let parameters = json!([{"offset": 0, "size": 8, "type": "float*"}, {"offset": 8, "size": 8, "type": "Line"}]);
    assert_eq!(manifest["modules"][0]["kernels"][0]["parameters"], parameters);
    for module in items(&manifest["modules"]) {
        for path in module["code_objects"].as_object().unwrap().values() {
            folder.write(&format!("ported/{}.symbols", path.as_str().unwrap()), symbols(module));
        }
    }
    compile(&folder, "program.cpp runtime.cpp -o program").expect(0, &[], &[]);
    let run = |gpu| {
        let mut program = Command::new(folder.path("program"));
        folder.finish(program.env("GPU", gpu).env("RELOOM", env!("CARGO_BIN_EXE_reloom")), b"")
    };
    ["gfx1100", "gfx942:sramecc+:xnack-"].into_iter().for_each(|gpu| drop(run(gpu).expect(0, &["12216 1000"], &[])));
    run("gfx1201").expect(1, &["find_bonus"], &[]);

    folder.write("wrong.cpp", folder.text("program.cpp").replace("Line{2.0f, 1.0f}", "2.0f"));
    compile(&folder, "-fsyntax-only wrong.cpp").expect(1, &[], &["Bytes<8>"]);
}

#[test]
fn refusals_are_ranked_and_names_stay_text() {
    let (unknown, named) = ("mov.u32 %r1, %smid;", "bar.sync 1, 64;");
    let kernels = [("a", named), ("b", unknown), ("c", unknown), ("new", TRIPLE), ("x$y", TRIPLE), ("x_y", TRIPLE)];
    let folder =
        Folder::with(&[("all.ptx", &(HEADER.to_owned() + &kernels.map(|(name, it)| kernel(name, it)).concat()))]);
    let summary = "gfx1100: 3 of 6 kernels translated\n      2  HIP has nothing for `%smid`\n      1  HIP has nothing for a barrier";
    folder.run("translate all.ptx --package ported").expect(1, &[summary], &[]);
    let manifest = manifest(&folder);
    let kernels = &manifest["modules"][0]["kernels"];
    let functions: Vec<Option<&str>> = items(kernels).map(|it| it["function"].as_str()).collect();
    assert_eq!(functions, [None, None, None, Some("launch_new"), Some("launch_x_y"), Some("launch_x_y_2")]);
    assert_eq!((&kernels[3]["symbol"], &kernels[3]["original_symbol"]), (&json!("new_"), &json!("new")));
    assert!(kernels[3]["gpus"]["gfx1100"]["changes"][0].as_str().unwrap().contains("becomes `new_`"));
    folder.write("use.cpp", "#include \"ported/kernels.hpp\"\n");
    compile(&folder, "-fsyntax-only use.cpp").expect(0, &[], &[]);

    folder.run("translate all.ptx --gpu gfx1100,gfx942").expect(2, &[], &["only a package"]);
    folder.run("translate ported/manifest.json --package ported").expect(2, &[], &["already an input"]);
}

#[test]
fn an_undecided_check_says_why() {
    let folder = Folder::with(&[("timed.ptx", &(HEADER.to_owned() + &kernel("timed", "mov.u32 %r1, %clock;")))]);
    folder.run("translate timed.ptx --check --package ported").expect(
        3,
        &["gfx1100: the check of 1 is undecided"],
        &[],
    );
    assert!(manifest(&folder)["modules"][0]["kernels"][0]["gpus"]["gfx1100"]["reason"].is_string());
}

#[test]
fn a_kernel_whose_blocks_meet_is_launched_cooperatively() {
    let source = "#include <cooperative_groups.h>
        __global__ void meet(int* x) { ++*x; cooperative_groups::this_grid().sync(); }
        __global__ void apart(int* x) { ++*x; }";
    let folder = Folder::with(&[("meet.cu", source), ("use.cpp", "#include \"ported/kernels.hpp\"\n")]);
    folder.nvcc("-arch=sm_80 -ptx meet.cu -o meet.ptx");
    folder.run("translate meet.ptx --gpu gfx942 --package ported").expect(0, &["2 of 2"], &[]);
    for kernel in items(&manifest(&folder)["modules"][0]["kernels"]) {
        let header = folder.text("ported/kernels.hpp");
        let call = header.lines().find(|it| it.contains(kernel["symbol"].as_str().unwrap()) && it.contains("Start"));
        let meets = kernel["name"] == "meet";
        assert_eq!((&kernel["is_cooperative"], call.unwrap().contains("StartCooperative")), (&json!(meets), meets));
    }
    compile(&folder, "-fsyntax-only use.cpp").expect(0, &[], &[]);
}
