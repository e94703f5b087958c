//! `reloom diff`.

use serde_json::{Value, json};

use crate::folder::{Folder, HEADER, TRIPLE, UNDECLARED, kernel};

const OLD: &str = "
    __device__ int limit = 3;
    namespace lib { inline namespace LIB_100200_NS {
        template <class T> __global__ void scale(T* data, T gain) { data[threadIdx.x] *= gain; }
        template __global__ void scale(float*, float);
        template __global__ void scale(int*, int);
        __global__ void clamp(int* data) { data[threadIdx.x] = min(data[threadIdx.x], limit); }
        __global__ void mix(float* data) {
            float a = data[1], b = data[2];
            data[3] = a * a; data[1] = b * b; data[2] = a * b;
        }
    } }";

fn rows(text: &str) -> Vec<Value> {
    text.lines().map(|it| it.parse().unwrap()).collect()
}

#[test]
fn kernels_pair_across_versions_and_only_what_changed_shows() {
    let one_more = "float c = data[0]; data[0] = 2; data[4] = c; float a";
    let new = OLD.replace("100200", "200000").replace("limit = 3", "limit = 4").replace("float a", one_more);
    let folder = Folder::with(&[("old.cu", OLD), ("new.cu", &new)]);
    folder.nvcc("-cubin -arch=sm_80 old.cu");
    folder.nvcc("-fatbin -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 new.cu");
    let found = rows(&folder.run("diff old.cubin new.fatbin --json").expect(1, &["{"], &["2 same, 2 changed"]).out);
    let row = |name: &str| found.iter().find(|it| it["kernel"].as_str().unwrap().ends_with(name)).unwrap();
    assert!(found.iter().all(|it| it["a"]["symbol"] != it["b"]["symbol"] && it["b"]["architecture"] == "sm_80"));
    assert!(row("scale<int>")["outcome"] == "same" && row("scale<int>")["a"]["registers"].is_u64());
    assert_eq!(row("clamp")["reason"], "`limit` has another size or first value");
    let hunks = row("mix")["diff"].as_str().unwrap();
    assert!(hunks.contains("[4] = ") && !hunks.contains("\n-"), "the other variables keep their names:\n{hunks}");

    folder.run("diff old.cubin new.fatbin --kernel scale").expect(0, &["same: lib::scale<float>"], &["2 same"]);
    let across = "diff new.fatbin new.fatbin --arch-a sm_80 --arch-b sm_90 --kernel mix";
    folder.run(across).expect(0, &["same: ", "sm_80 sass -> sm_90 sass"], &[]);
    folder.run("diff new.fatbin new.fatbin").expect(0, &["identical bytes"], &["4 same"]);
    folder.nvcc("-ptx -arch=sm_90 old.cu");
    let found = rows(&folder.run("diff old.cu old.ptx --json").expect(0, &["{"], &["same"]).out);
    assert_eq!(found[0]["a"]["architecture"], "sm_90");
    folder.run("diff old.cubin new.fatbin --kernel max").expect(2, &[], &["no kernel in `old.cubin` matches"]);
}

#[test]
fn the_status_is_0_only_if_every_kernel_is_proved_the_same() {
    let folder = Folder::new();
    let compare = |old: &str, new: &str| {
        folder.write("old.ptx", [HEADER, &kernel("k", old)].concat());
        folder.write("new.ptx", [HEADER, &kernel("k", new)].concat());
        folder.run("diff old.ptx new.ptx")
    };
    compare(TRIPLE, "mad.lo.s32 %r1, %r1, 2, %r1;").expect(0, &["same: k: bit for bit; proved"], &[]);
    compare(TRIPLE, "mul.lo.s32 %r1, %r1, 5;").expect(1, &["changed: k", "\n-", "3;\n+", "5;\n"], &[]);
    // The second does all that the first does.
    compare("", "membar.gl;").expect(1, &["changed: k", "+  __threadfence();"], &[]);
    compare(UNDECLARED, UNDECLARED).expect(3, &["undecided: k", "`%r99` is not declared"], &[]);
    compare(TRIPLE, UNDECLARED).expect(1, &["the instructions are compared", "+add.s32 %r1, %r99, 1;"], &[]);

    folder.write("new.ptx", [HEADER, &kernel("one", TRIPLE), &kernel("two", "")].concat());
    let found =
        rows(&folder.run("diff mixed.ptx new.ptx --json").expect(1, &["{"], &["1 same, 1 added, 2 removed"]).out);
    let outcomes: Value = found.iter().map(|it| json!([it["kernel"], it["outcome"], it["b"].is_null()])).collect();
    assert_eq!(
        outcomes,
        json!([["one", "same", false], ["bad", "removed", true], ["One", "removed", true], ["two", "added", false]])
    );
}

#[test]
fn a_page_replaces_no_input() {
    let folder = Folder::new();
    folder.run("diff triple.ptx mixed.ptx -o mixed.ptx").expect(2, &[], &["already an input"]);
    folder.run("diff triple.ptx triple.ptx -o - --json").expect(2, &[], &["standard output is already"]);
    let page = folder.run("diff triple.ptx triple.ptx -o -").expect(0, &["triple"], &[]).out;
    assert!(page.starts_with("<!doctype html>") && page.ends_with("</html>\n"));
}
