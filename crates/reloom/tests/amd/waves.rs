//! What needs the lanes of a warp to run apart is refused, and what only resembles it is not.

use std::path::Path;

use serde_json::json;

use crate::{support, translate};

#[test]
fn what_can_hang_on_a_wave_is_refused() {
    let kernels = support::build(Path::new("waves.cu"), include_str!("waves.cu"), "sm_80");
    let mut mistakes = Vec::new();
    for (gpu, refused) in [("gfx1100", &["always_"][..]), ("gfx942", &["always_", "wide_"])] {
        for report in translate(&kernels, |options| options.gpu = gpu.into()).reports {
            let name = report.kernel.name();
            let is_about_waves = report.error.as_ref().map(|it| it.message().contains("wave") && it.line().is_some());
            let is_warned = report.warnings.iter().any(|it| it.message().contains("a multiple of 32 threads"));
            if is_warned != name.contains("warned")
                || is_about_waves != refused.iter().any(|it| name.starts_with(it)).then_some(true)
            {
                mistakes.push(format!("{name} on {gpu}: {:?}", report.error.as_ref().map(|it| it.message())));
            }
        }
    }
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
}

#[test]
fn each_warp_of_a_wide_wave_keeps_to_itself() {
    let source = r#"
        __global__ void __launch_bounds__(96) roles(const unsigned* in, unsigned* out) {
            unsigned warp = threadIdx.x / 32, value = in[threadIdx.x], lane;
            asm("mov.u32 %0, %%laneid;" : "=r"(lane));
            if (warp == 1) {
                value += __ballot_sync(~0u, value & 1) + __shfl_up_sync(~0u, value, 3) + __match_any_sync(~0u, value % 5);
            } else {
                for (unsigned turn = 0; turn <= warp; ++turn)
                    value += __shfl_down_sync(~0u, value, 5 + turn) + __reduce_max_sync(~0u, value) + __all_sync(~0u, warp);
            }
            if (lane < 9) value += __activemask() + __shfl_sync(0x1ff, value, 40);
            out[threadIdx.x] = value + lane;
        }
        // LLVM leaves the barriers out of a block that is one wave.
        __global__ void __launch_bounds__(64) lone_wave(unsigned* in, unsigned* out) {
            __shared__ unsigned cells[64];
            cells[threadIdx.x] = in[threadIdx.x];
            __syncthreads();
            if (threadIdx.x < 20) cells[63 - threadIdx.x] = threadIdx.x;
            in[63 - threadIdx.x] = threadIdx.x;
            __syncthreads();
            out[threadIdx.x] = cells[threadIdx.x ^ 33] + 7 * in[threadIdx.x];
        }"#;
    let kernels = support::build(Path::new("roles.cu"), source, "sm_80");
    let built = translate(&kernels, |options| options.gpu = "gfx942".into());
    crate::assert_none_failed(&built);
    for (kernel, built) in kernels.iter().zip(support::read("translation", &built.units[0].bytes)) {
        let (threads, buffer) = (kernel.resources().unwrap().max_threads, json!({"buffer": "u32", "count": 96}));
        let launch = json!({"grid": [1], "block": [threads], "args": [buffer, buffer]}).to_string();
        let launch = reloom::Launch::from_json("launch", launch.as_bytes(), |_| unreachable!()).unwrap();
        let [a, b] = [kernel, &built]
            .map(|it| reloom::run(it, &launch, &Default::default()).unwrap().buffers.remove(1).unwrap());
        assert!(a.bytes() == b.bytes(), "{}", kernel.name());
    }
}

#[test]
fn no_load_after_an_acquire_uses_the_scalar_cache() {
    let source = r#"
        __device__ int flag;
        __global__ void by_load(const int* data, int* out) {
          int seen;
          do asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(seen) : "l"(&flag) : "memory"); while (!seen);
          *out = *data;
        }
        __global__ void by_fence(const int* data, int* out) {
          while (!*(volatile int*)&flag) {}
          __threadfence();
          *out = *data;
        }"#;
    for kernel in support::build(Path::new("acquire.cu"), source, "sm_80") {
        let assembly = String::from_utf8(translate(&[kernel], |_| {}).units.remove(0).bytes).unwrap();
        let (_, after) = assembly.split_once("buffer_gl0_inv").expect("the caches are invalidated");
        let (code, _) = after.split_once("s_endpgm").unwrap();
        assert!(code.contains("global_load_b32") && !code.contains("s_load_b32"), "{assembly}");
    }
}
