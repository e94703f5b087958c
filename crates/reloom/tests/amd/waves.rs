//! What needs the lanes of a warp to run apart is refused, and what only resembles it is not.

use std::path::Path;

use crate::{support, translate};

#[test]
fn what_can_hang_on_a_wave_is_refused() {
    let kernels = support::build(Path::new("waves.cu"), include_str!("waves.cu"), "sm_80");
    let mut mistakes = Vec::new();
    for (gpu, refused) in [("gfx1100", &["always_"][..]), ("gfx942", &["always_", "wide_"])] {
        for report in translate(&kernels, |options| options.gpu = gpu.into()).reports {
            let name = report.kernel.name();
            let is_about_waves = report.error.as_ref().map(|it| it.message().contains("wave") && it.line().is_some());
            if is_about_waves != refused.iter().any(|it| name.starts_with(it)).then_some(true) {
                mistakes.push(format!("{name} on {gpu}: {:?}", report.error.as_ref().map(|it| it.message())));
            }
        }
    }
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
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
