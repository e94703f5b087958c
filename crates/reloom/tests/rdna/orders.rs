//! Orders and scopes come back from the waits and the cache bits that stand for them.

use std::sync::LazyLock;

use reloom::Kernel;
use reloom_toolchain::Product;

use crate::{Answer, decompile, named, read};

const SOURCE: &str = r#"#include <hip/hip_runtime.h>
#define KERNEL(name) extern "C" __global__ void name(int* data, int* flag)
#define AGENT __HIP_MEMORY_SCOPE_AGENT
#define BLOCK __HIP_MEMORY_SCOPE_WORKGROUP
typedef int Four __attribute__((ext_vector_type(4)));
KERNEL(publish) { *data = 7; __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, AGENT); }
KERNEL(count_in) {
  data[threadIdx.x] = 7;
  __syncthreads();
  if (threadIdx.x == 0) __hip_atomic_fetch_add(flag, 1, __ATOMIC_RELEASE, AGENT);
}
KERNEL(consume) {
  while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, AGENT)) __builtin_amdgcn_s_sleep(2);
  data[1] = data[0];
}
KERNEL(shared_wait) {
  __shared__ int ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x == 32) __hip_atomic_store(&ready, 7, __ATOMIC_RELAXED, BLOCK);
  if (threadIdx.x == 0) while (!__hip_atomic_load(&ready, __ATOMIC_RELAXED, BLOCK)) {}
  __syncthreads();
  *data = 1;
}
KERNEL(pass_on) {
  long* slots = (long*)flag;
  long seen = __hip_atomic_load(slots + blockIdx.x, __ATOMIC_RELAXED, AGENT);
  __hip_atomic_store(slots + blockIdx.x + 1, (long)((int)seen + *data) << 32 | 1, __ATOMIC_RELAXED, AGENT);
}
KERNEL(wide) { *(volatile Four*)flag = *(volatile Four*)data; }
KERNEL(system_sum) { __hip_atomic_fetch_max(flag + threadIdx.x, *data, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM); }
KERNEL(through_global) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  data[at] = at;
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
  flag[at] = data[at + 1];
}
KERNEL(plain) { data[threadIdx.x] = 1; __syncthreads(); flag[threadIdx.x] = data[threadIdx.x ^ 1]; }
__device__ __attribute__((managed)) int tally = 5;
KERNEL(managed) { *data = tally; }
"#;

static BUILDS: LazyLock<[Vec<Kernel>; 2]> = LazyLock::new(|| {
    let build = |gpu| reloom_toolchain::compile_hip(SOURCE.as_bytes(), gpu, Product::Assembly);
    ["gfx1100", "gfx1201"].map(|gpu| read(&build(gpu).unwrap_or_else(|error| panic!("{error}"))))
});

/// The PTX that nvcc makes of the answer has, for each of `wanted`, an instruction with all of its words.
#[track_caller]
fn assert_has(name: &str, wanted: &[&str]) {
    for kernels in BUILDS.iter() {
        let Answer { source, messages } = decompile(named(kernels, name));
        let ptx = reloom_toolchain::compile_cuda(source.as_bytes(), "k.cu".as_ref(), Some("sm_90"));
        let ptx = String::from_utf8(ptx.unwrap_or_else(|error| panic!("{error}\n{source}"))).unwrap();
        let has = |line: &str, choices: &str| choices.split('|').any(|it| line.contains(it));
        let is_met = |words: &&str| ptx.lines().any(|line| words.split(' ').all(|it| has(line, it)));
        assert!(wanted.iter().all(is_met), "{source}{messages}");
    }
}

const STRONG: &str = ".volatile|.relaxed|.release|.acquire";
const RELEASE: &str = ".release|membar|fence. .gpu|.gl|.sys";

#[test]
fn a_wait_for_stores_before_a_write_is_a_release() {
    assert_has("publish", &[RELEASE, &format!("st. {STRONG}")]);
    assert_has("count_in", &[RELEASE]);
}

#[test]
fn waits_keep_their_loads_fences_and_sleeps() {
    assert_has("consume", &[&format!("ld. {STRONG}"), "membar|fence. .gpu|.gl|.sys", "nanosleep"]);
    assert_has("shared_wait", &["ld.volatile", "st.volatile"]);
}

#[test]
fn a_strong_access_is_one_access() {
    assert_has("pass_on", &[&format!("st. {STRONG} 64|v2")]);
    assert_has("wide", &["ld.volatile v4|v2.u64|v2.b64", "st.volatile v4|v2.u64|v2.b64"]);
}

#[test]
fn lanes_that_pass_values_through_global_memory_keep_their_order() {
    assert_has("through_global", &["st.volatile", "ld.volatile"]);
}

#[test]
fn an_atomic_keeps_its_scope() {
    assert_has("system_sum", &["atom.|red. .sys"]);
}

#[test]
fn a_managed_variable_keeps_its_name_and_value() {
    assert_has("managed", &[".managed tally 5"]);
}

#[test]
fn a_barrier_alone_makes_nothing_strong() {
    for kernels in BUILDS.iter() {
        let source = decompile(named(kernels, "plain")).source;
        assert!(
            source.contains("__syncthreads") && !source.contains("volatile") && !source.contains("fence"),
            "{source}"
        );
    }
}
