//! `reloom dataset build` on sources as people write them, and `reloom dataset generate`.

use serde_json::{Value, json};

use crate::dataset::lines;
use crate::folder::Folder;

#[test]
fn a_reference_has_only_what_its_kernel_needs() {
    let header = "#ifndef UTIL_H\n#define UTIL_H\n#include <cstdlib>\n#define CHECK(call) if (call) abort()
#ifdef _WIN32\n#define STEP 1\n#else\n#define STEP SIZE\n#endif
inline __device__ int2 operator+(int2 a, int b) { return make_int2(a.x + b, a.y + b); }
inline __device__ int2 operator+(int2 a, int2 b) { return a + b.x; }\n#endif\n";
    let kernel = "__global__ void step(int2* p) { *p = *p + STEP; }\n";
    let source = format!("#include \"util.h\"\n{kernel}int main() {{ CHECK(0); }}");
    let folder = Folder::with(&[("util.h", header), ("step.cu", &source)]);
    folder.dataset("build step.cu --schema ptx-cuda -D SIZE=4 -o set.jsonl", 0);
    let operator = header.lines().find(|it| it.contains("operator")).unwrap();
    assert_eq!(
        folder.column("set.jsonl", "output"),
        [format!("#define SIZE 4\n#define STEP SIZE\n{operator}\n{kernel}")]
    );
}

#[test]
fn hip_is_built_from_standard_headers_and_cooperative_groups() {
    let source = "#include <cooperative_groups.h>\n#include <limits>\n#include <stdio.h>\n#include <vector>
        __global__ void most(int* p) {
            p[threadIdx.x] = __shfl_xor_sync(~0u, p[threadIdx.x], 1) & std::numeric_limits<short>::digits;
            cooperative_groups::this_thread_block().sync();
        }
        __device__ int2 operator*(int2 a, int2 b) { return make_int2(a.x * b.y, 0); }
        __global__ void one(int64_t* p, int2* q) { *p = 1; *q = *q * *q; }";
    let folder = Folder::with(&[("two.cu", source)]);
    folder.dataset("build two.cu --schema cuda-hip --whole-files -o set.jsonl", 0);
    let mut row = folder.rows("set.jsonl").remove(0);
    let hip = row["hip_source"].as_str().unwrap().to_owned();
    assert!(
        hip.starts_with("#include <hip/hip_runtime.h>\n") && !hip.contains("vector") && !hip.contains("dp4a"),
        "{hip}"
    );
    let with_host = format!("{hip}int main() {{ hipDeviceSynchronize(); }}");
    let with_assembly = hip.replace("*p = 1;", "asm volatile(\"s_nop 0\"); *p = 1;");
    row["prediction"] = json!([with_host, hip.replace("*p = 1", "*p = 2"), with_assembly]);
    folder.write("answers.jsonl", lines([row]));
    folder.dataset("score answers.jsonl -o scored.jsonl", 0);
    let scored = &folder.rows("scored.jsonl")[0];
    assert_eq!(scored["verdict"], json!(["right", "wrong", "invalid"]), "{}", scored["reason"]);
}

#[test]
fn rows_say_what_they_were_built_for_and_carry_their_launch() {
    let source = "__global__ void rank(int* p) {\n#if __CUDA_ARCH__ >= 900\n*p = __clusterRelativeBlockRank();\n#else\n*p = 0;\n#endif\n}";
    let launch = json!({ "grid": [1], "block": [1], "args": [{ "buffer": "i32", "count": 1 }] });
    let folder = Folder::with(&[("rank.cu", source), ("rank.json", &launch.to_string())]);
    folder.dataset("build rank.cu --schema ptx-cuda --arch sm_80,sm_90 --launches -o set.jsonl", 0);
    assert_eq!(folder.column("set.jsonl", "answer_arch"), ["sm_80", "sm_90"]);
    assert_eq!(folder.column("set.jsonl", "output")[0], "__global__ void rank(int* p) {\n*p = 0;\n}\n");
    assert!(folder.column("set.jsonl", "launch").iter().all(|it| it.contains("\"block\":[1,1,1]")));
    assert!(folder.dataset("score set.jsonl --column output --json", 0).out.contains("\"right\":2,"));
}

#[test]
fn near_duplicates_stay_on_one_side_of_a_split() {
    let kernel = |number: u32| format!("__global__ void k{number}(int* p) {{ p[threadIdx.x] *= {}; }}\n", number + 5);
    let folder = Folder::with(&[]);
    (0..5).for_each(|number| folder.write(&format!("src/{number}.cu"), kernel(number)));
    folder.dataset("build src --schema ptx-cuda --test-fraction 0.5 -o set.jsonl", 0);
    let sides = folder.column("set.jsonl", "split");
    assert!(sides.len() == 5 && sides.iter().all(|it| *it == sides[0]), "{sides:?}");
}

#[test]
fn generated_shards_are_parts_of_one_set_that_reloom_answers() {
    let folder = Folder::with(&[]);
    folder.dataset("generate --schema ptx-cuda --seed 12 -n 8 --general-fraction 0.5 -o all.jsonl", 0);
    folder.dataset("generate --schema ptx-cuda --seed 17 -n 3 --general-fraction 0.5 -o part.jsonl", 0);
    let rows = folder.rows("all.jsonl");
    assert_eq!(rows[5..], folder.rows("part.jsonl"));
    assert!([true, false].iter().all(|&is_general| rows.iter().any(|it| (it["file"] == "kernel") == is_general)));
    for row in &rows {
        folder.write("kernel.ptx", row["input"].as_str().unwrap());
        folder.write("launch.json", row["launch"].as_str().unwrap());
        let ending = folder.run("run kernel.ptx --launch launch.json");
        assert!(ending.status == 0 && !ending.err.contains("race"), "{}{}", ending.err, row["output"]);
    }
    folder.dataset("predict part.jsonl -o answered.jsonl", 0);
    let summary: Value = folder.dataset("score answered.jsonl --json", 0).out.parse().unwrap();
    assert_eq!(summary["accuracy"], 1.0);
}

#[test]
fn generated_rdna3_is_scored_with_its_launch() {
    let folder = Folder::with(&[]);
    folder.dataset("generate --schema sass-rdna3 --seed 1 -n 1 --general-fraction 0 -o set.jsonl", 0);
    let mut row = folder.rows("set.jsonl").remove(0);
    let hip = row["hip"].as_str().unwrap();
    row["prediction"] = json!([hip, hip.replace("global_store", "; global_store")]);
    folder.write("answers.jsonl", lines([row]));
    folder.dataset("score answers.jsonl -o scored.jsonl", 0);
    assert_eq!(folder.rows("scored.jsonl")[0]["verdict"], json!(["right", "wrong"]));
}

/// The kernel has a volatile load, so its lanes stay in step, and it races if two of its buffers are one.
#[test]
fn a_race_that_only_overlapping_buffers_make_is_no_evidence() {
    let folder = Folder::with(&[("overlapping.cu", include_str!("overlapping.cu"))]);
    folder.dataset("build overlapping.cu --schema ptx-cuda -o set.jsonl", 0);
    folder.dataset("predict set.jsonl -o answered.jsonl", 0);
    folder.dataset("score answered.jsonl -o scored.jsonl", 0);
    assert_ne!(folder.column("scored.jsonl", "verdict"), ["wrong"]);
}

/// The first kernel that is drawn for this seed has a loop whose remainder cannot run.
#[test]
fn a_generated_launch_runs_every_store() {
    let folder = Folder::with(&[]);
    folder.dataset("generate --schema ptx-cuda --seed 300154 -n 1 -o set.jsonl", 0);
    folder.write("k.ptx", &folder.column("set.jsonl", "input")[0]);
    folder.write("launch.json", &folder.column("set.jsonl", "launch")[0]);
    folder.run("check k.ptx k.ptx --launch launch.json").expect(0, &["same"], &[]);
}
