//! Inputs with several modules: which copy of a kernel is taken, and what each file of output holds.

use std::process::Command;

use serde_json::json;

use crate::folder::{Folder, HEADER, TRIPLE, UNDECLARED, kernel};

/// Each name here means something else in the other file, but for `same`.
const FIRST: &str = "
    struct Pair { int a; };
    struct Row { float x, y; };
    static __device__ int level = 5;
    static __device__ __noinline__ int step(int x) { return x + 41; }
    static __global__ void fill(int* out) { out[threadIdx.x] = step(level++); }
    __global__ void first(Pair pair, Row* rows) { rows[threadIdx.x].y = pair.a; }
    template <int N> __global__ void same(int* out) { *out = N; }
    void launch_first(int* out) { fill<<<1, 1>>>(out); same<7><<<1, 1>>>(out); }";
const SECOND: &str = "
    struct Pair { double a, b; };
    struct Row { int x, y, z; };
    static __device__ int level = 600;
    static __device__ __noinline__ int step(int x) { return x + 43; }
    static __global__ void fill(int* out) { out[threadIdx.x] = step(level++); }
    __global__ void second(Pair pair, Row* rows) { rows[threadIdx.x].z = pair.b; }
    template <int N> __global__ void same(int* out) { *out = N; }
    void launch_second(int* out) { fill<<<1, 1>>>(out); same<7><<<1, 1>>>(out); }";

const SHARING: &str = r#"
    __device__ int total;
    __device__ int host_only[4] = {1, 2, 3, 4};
    __device__ int* where = &total;
    extern "C" __global__ void add(const int* in) { atomicAdd(&total, in[threadIdx.x]); }
    extern "C" __global__ void apart(int* out) { *out = 1; }
    extern "C" __global__ void fetch(int* out) { *out = total; }"#;

/// What a kernel of one thread stores to its one `int`.
fn stored(folder: &Folder, input_and_options: &str) -> i32 {
    let launch = json!({ "grid": [1], "block": [1], "args": [{ "buffer": "i32", "values": [21] }] });
    folder.write("launch.json", launch.to_string());
    let ending = folder.run(&format!("run {input_and_options} --launch launch.json --out result"));
    assert_eq!(ending.status, 0, "{}", ending.err);
    i32::from_le_bytes(*folder.read("result/buffer0.npy").last_chunk().unwrap())
}

#[test]
fn static_kernels_of_one_name_are_two_and_share_a_file() {
    let folder = Folder::with(&[("first.cu", FIRST), ("second.cu", SECOND)]);
    folder.nvcc("-c -arch=sm_80 first.cu second.cu");
    folder.finish(Command::new("ar").args(["rc", "both.a", "first.o", "second.o"]), b"").expect(0, &[], &[]);
    assert_eq!([1, 2].map(|number| stored(&folder, &format!("both.a --kernel fill#{number}"))), [46, 643]);

    let renames = ["`_Z4fillPi` becomes `_Z6fill_2Pi`", "`level` becomes `level_2`", "another struct `Pair`"];
    folder.run("decompile both.a -o all.cu --source-map map.json").expect(0, &[], &renames);
    folder.run("decompile both.a --to ptx -o all.ptx").expect(0, &[], &renames);
    folder.run("decompile both.a --from sass -o sass.cu").expect(0, &[], &renames[..2]);
    folder.nvcc("-ptx -arch=sm_80 all.cu -o rebuilt.ptx");
    folder.nvcc("-cubin -arch=sm_80 all.ptx");
    for answer in ["rebuilt.ptx", "all.ptx", "sass.cu"] {
        assert_eq!(["fill", "fill_2"].map(|name| stored(&folder, &format!("{answer} --kernel {name}"))), [46, 643]);
    }
    assert_eq!(folder.text("rebuilt.ptx").matches(".entry").count(), 5);
    folder.run("check both.a rebuilt.ptx --kernel fill#2").expect(0, &["same"], &["taken"]);
    folder.run("decompile both.a --to hip -o all.hip").expect(0, &[], &renames);
    reloom::compile(&folder.text("all.hip"), reloom::Form::Amdgpu, &Default::default()).unwrap();

    folder.run("decompile both.a --kernel fill -o each/").expect(0, &[], &["taken"]);
    assert_eq!(folder.names("each"), ["_Z4fillPi-2.cu", "_Z4fillPi.cu"]);
    assert_eq!(stored(&folder, "each/_Z4fillPi-2.cu --kernel fill"), 643);
}

#[test]
fn what_one_input_declares_and_another_defines_is_one_thing() {
    let defining = "
        __device__ int gain = 3;
        __device__ __noinline__ int scale(int x) { return x * gain; }
        __global__ void reset() { gain = 0; }";
    let using = "
        extern __device__ int gain;
        __device__ int scale(int);
        __global__ void use(int* data) { *data = scale(*data) + gain; }";
    let folder = Folder::with(&[("defining.cu", defining), ("using.cu", using)]);
    folder.nvcc("-ptx -rdc=true defining.cu using.cu");
    folder.run("decompile using.ptx defining.ptx -o all.cu").expect(0, &[], &[]);
    assert_eq!(stored(&folder, "all.cu --kernel use"), 66);
}

#[test]
fn a_stub_is_passed_over_for_the_copy_that_works() {
    let source = r#"
        #include <cassert>
        #include <cstdio>
        #ifdef __CUDA_ARCH_FEAT_SM90_ALL
        #define EITHER(work, stub) work
        #else
        #define EITHER(work, stub) stub
        #endif
        __device__ int calls;
        __global__ void empty(int* data) { EITHER(*data *= 2 + calls++, ); }
        __global__ void traps(int* data) { EITHER(*data *= 2, __trap()); }
        __global__ void asserts(int* data) { EITHER(*data *= 2, assert(false)); }
        __global__ void prints(int* data) { EITHER(*data *= 2, printf("needs sm_90a, not %d\n", *data)); }
        __global__ void always(int* data) { *data = calls; }"#;
    let folder = Folder::with(&[("input.cu", source)]);
    let builds =
        ["90a,code=sm_90a", "80,code=compute_80", "120,code=sm_120"].map(|it| format!("-gencode arch=compute_{it}"));
    folder.nvcc(&format!("-fatbin {} input.cu", builds.join(" ")));
    let messages =
        ["`empty` is a stub as sm_80 PTX, so it is taken from sm_90a SASS", "1 from sm_80 PTX, 4 from sm_90a"];
    folder.run("decompile input.fatbin -o all.cu").expect(0, &[], &messages);
    folder.nvcc("-ptx all.cu");
    for name in ["empty", "traps", "asserts", "prints"] {
        assert_eq!(stored(&folder, &format!("all.ptx --kernel {name}")), 42, "{name}");
    }
    assert!(!folder.text("all.cu").contains("calls_2"), "the two copies of a module have one set of variables");
    assert_eq!(stored(&folder, "input.fatbin --kernel empty --from sass"), 42);
    assert_eq!(stored(&folder, "input.fatbin --kernel empty --arch sm_80"), 21);
}

#[test]
fn each_variable_is_in_one_file_with_all_its_kernels() {
    let folder = Folder::with(&[("input.cu", SHARING)]);
    for form in ["ptx", "cubin"] {
        folder.nvcc(&format!("-{form} -arch=sm_80 input.cu"));
        for (command, definition) in [("decompile", "__device__ "), ("translate", "\t.type\t")] {
            let out = format!("{command}-{form}/");
            folder.run(&format!("{command} input.{form} -o {out}")).expect(0, &[], &["whose kernels share variables"]);
            let files: Vec<String> = folder.names(&out).iter().map(|it| folder.text(&format!("{out}{it}"))).collect();
            let defining = |name: &str| -> Vec<&String> {
                let declared = |line: &str| line.split('=').next().is_some_and(|it| it.contains(name));
                files
                    .iter()
                    .filter(|it| it.lines().any(|line| line.starts_with(definition) && declared(line)))
                    .collect()
            };
            assert_eq!((files.len(), defining("host_only").len()), (2, 1), "{files:#?}");
            assert_eq!(defining("where"), defining("total"));
            assert!(matches!(defining("total")[..], [file] if file.contains("add") && file.contains("fetch")));
        }
    }
    folder.run("decompile input.ptx").expect(0, &["host_only[", "where"], &[]);
    folder.run("decompile input.ptx --to ptx").expect(0, &["host_only[", "where"], &[]);
    assert!(!folder.run("decompile input.ptx --kernel apart").out.contains("host_only"));
}

#[test]
fn the_empty_objects_of_headers_are_not_variables_of_the_program() {
    let source = "
        #include <cuda/std/iterator>
        namespace settings { static __device__ bool verbose; }
        __device__ int __reserved[2] = {1, 2};
        void set() { cudaMemcpyToSymbol(settings::verbose, \"\", 1); }
        __global__ void fill(int* out) { *out = 1; }";
    let folder = Folder::with(&[("input.cu", source)]);
    folder.nvcc("-ptx input.cu");
    assert!(folder.text("input.ptx").contains("begin"));
    let ptx = folder.run("decompile input.ptx --to ptx").expect(0, &["verbose", "__reserved"], &[]).out;
    assert_eq!(ptx.matches(".global .align").count(), 2, "{ptx}");
}

#[test]
fn an_unused_table_of_functions_brings_them_along_unless_one_is_refused() {
    let function = |name: &str, body: &str| {
        format!(".func {name}() {{ .reg .b32 %r<2>; {body} ret; }}\n.global .u64 {name}_table[1] = {{{name}}};\n")
    };
    let input = [HEADER, &function("good", ""), &function("bad", UNDECLARED), &kernel("k", TRIPLE)].concat();
    let folder = Folder::with(&[("input.ptx", &input)]);
    for (language, file) in [("cuda", "answer.cu"), ("ptx", "answer.ptx")] {
        folder.run(&format!("decompile input.ptx --to {language} -o {file}")).expect(
            0,
            &[],
            &["`bad_table` is left out"],
        );
        assert!(folder.text(file).contains("good_table") && !folder.text(file).contains("bad"));
        folder.nvcc(&format!("-cubin -arch=sm_80 {file}"));
    }
}
