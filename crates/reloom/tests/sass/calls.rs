//! Calls through pointers, and of functions that were compiled apart.

use std::path::Path;
use std::sync::LazyLock;

use reloom::Verdict;

use crate::{Answer, read, run};

static PTX: LazyLock<Vec<u8>> = LazyLock::new(|| {
    reloom_toolchain::compile_cuda(include_bytes!("calls.cu"), Path::new("calls.cu"), Some("sm_80")).unwrap()
});

#[track_caller]
fn assert_same(flags: &str, names: &[&str]) {
    assert_same_as(&PTX, flags, names);
}

#[track_caller]
fn assert_same_as(ptx: &[u8], flags: &str, names: &[&str]) {
    let cubin = run(&format!("ptxas {flags} in.ptx -o out"), &[("in.ptx", ptx)]);
    let [original, assembled] = [ptx, &cubin].map(read);
    for name in names {
        let [a, b] = [&original, &assembled].map(|kernels| kernels.iter().find(|it| it.name() == *name).unwrap());
        let verdict = reloom::check(a, b, &Default::default()).unwrap();
        assert!(matches!(verdict, Verdict::Same(_)), "{name} with {flags}: {verdict}");
    }
}

#[test]
fn a_pointer_chooses_among_the_functions_behind_the_kernel() {
    ["-arch=sm_80", "-arch=sm_120"]
        .into_iter()
        .for_each(|flags| assert_same(flags, &["through_table", "through_object"]));
}

#[test]
fn relocatable_code_is_linked() {
    ["-c -arch=sm_80", "-c -arch=sm_120"]
        .into_iter()
        .for_each(|flags| assert_same(flags, &["two_frames", "divisions", "variables", "literals"]));
}

#[test]
fn constants_and_parameters_are_read_through_generic_addresses() {
    for flags in ["-arch=sm_80", "-arch=sm_90", "-arch=sm_120", "-c -arch=sm_80"] {
        assert_same(flags, &["windows"]);
    }
}

#[test]
fn a_generic_address_tells_its_space() {
    let source = include_bytes!("../../../../tests/corpus/own/spaces.cu");
    let ptx = reloom_toolchain::compile_cuda(source, Path::new("spaces.cu"), Some("sm_80")).unwrap();
    for flags in ["-arch=sm_80", "-arch=sm_90", "-arch=sm_120", "-g -arch=sm_80"] {
        assert_same_as(&ptx, flags, &["spaces"]);
    }
}

#[test]
fn a_table_of_functions_in_relocatable_code_does_not_stop_the_file_from_building() {
    let source = b"__device__ __noinline__ int next(int x) { return x + 1; } __device__ int (*table[1])(int) = {next};
        __global__ void fill(int* out) { *out = 1; }";
    let cubin = run("nvcc -arch=sm_80 -rdc=true -cubin in.cu -o out", &[("in.cu", source)]);
    let Answer { source: answer, messages } = crate::decompile(&read(&cubin)[0]);
    assert!(messages.contains("`table` holds an address"), "{messages}");
    run("nvcc -arch=sm_80 -cubin in.cu -o out", &[("in.cu", answer.as_bytes())]);
}

const RECURSIVE: &[u8] = b"struct Node { int left, right; float value; };
    __device__ float walk(const Node* tree, int at, float* out) {
      if (at < 0) return 0;
      float left = walk(tree, tree[at].left, out);
      out[at] = left;
      return left * walk(tree, tree[at].right, out) + tree[at].value;
    }
    __global__ void branching(const Node* tree, float* out) { out[threadIdx.x] = walk(tree, threadIdx.x, out); }
    __device__ __noinline__ long long odd(int n, long long sum);
    __device__ __noinline__ long long even(int n, long long sum) { return n ? odd(n - 1, sum * 3) * n : sum; }
    __device__ __noinline__ long long odd(int n, long long sum) { return n ? even(n - 1, sum + n) ^ sum : -sum; }
    __global__ void mutual(long long* data) { data[threadIdx.x] = even(threadIdx.x & 7, data[threadIdx.x]); }
    __device__ int deep(int n, const int* from) {
      int own[4] = {n, from[0], from[1], 5};
      return n ? deep(n - 1, own + (n & 1)) * 3 + own[n & 3] : 1;
    }
    __global__ void with_array(int* data) { data[threadIdx.x] = deep(threadIdx.x & 3, data + 64); }";

#[test]
fn a_function_that_calls_itself_stays_a_function() {
    let ptx = reloom_toolchain::compile_cuda(RECURSIVE, Path::new("recursive.cu"), Some("sm_80")).unwrap();
    ["-arch=sm_80", "-arch=sm_120"].into_iter().for_each(|flags| assert_same_as(&ptx, flags, &["branching", "mutual"]));
    let kernels = read(&run("ptxas -arch=sm_90 in.ptx -o out", &[("in.ptx", &ptx)]));
    let [branching, with_array] = ["branching", "with_array"].map(|it| crate::decompile(crate::named(&kernels, it)));
    assert!(branching.source.contains("float walk(float* "), "{}", branching.source);
    assert!(with_array.source.is_empty() && with_array.messages.contains("on its stack"), "{}", with_array.messages);
}
