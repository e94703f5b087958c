//! Code that a GPU would not run as it is written is neither run nor called the same. Each rule has a near miss that passes.

use reloom::{Kernel, Verdict};
use reloom_toolchain::Product;
use serde_json::json;

use crate::{decompile, is_same, launch, named, read, refusal};

/// `s[2:3]` and `s[4:5]` point to two buffers, and `v0` is an offset. The body starts on line 6, and ` | ` separates lines.
fn kernel(gpu: &str, body: &str) -> String {
    format!(
        "_Z1kPjS_:\ns_load_b64 s[2:3], s[0:1], 0x0\ns_load_b64 s[4:5], s[0:1], 0x8\ns_wait_idle\nv_lshlrev_b32 v0, 2, v0\n\
         {}\ns_endpgm\n.amdgcn_target \"amdgcn-amd-amdhsa--{gpu}\"\n",
        body.replace(" | ", "\n")
    )
}

/// Why it cannot be checked, even against itself.
fn complaint(kernel: &Kernel) -> Option<String> {
    reloom::check(kernel, kernel, &Default::default()).err().map(|it| it.to_string())
}

/// `body` is right with each of `right` in place of its `#`, and cannot be checked with each of `wrong`.
#[track_caller]
fn assert_rule(gpu: &str, body: &str, right: &[&str], wrong: &[&str], reason: &str) {
    let filled = |filling| complaint(&read(kernel(gpu, &body.replace('#', filling)).as_bytes())[0]);
    for filling in right {
        assert_eq!(filled(filling), None, "{filling}");
    }
    for filling in wrong {
        let message = filled(filling).unwrap_or_default();
        assert!(message.contains(reason), "{filling}: {message}");
    }
}

/// As [`assert_rule`], for one that shows only when the code runs.
#[track_caller]
fn assert_meets(gpu: &str, body: &str, right: &str, wrong: &str) {
    let [right, wrong] = [right, wrong].map(|it| read(kernel(gpu, &body.replace('#', it)).as_bytes()).remove(0));
    let verdict = reloom::check(&right, &wrong, &Default::default()).unwrap();
    assert!(verdict.to_string().contains("another wave's access on line 6"), "{verdict}");
}

const LOAD: &str = "global_load_b32 v1, v0, s[2:3]";
const STORE: &str = "global_store_b32 v0, v1, s[4:5]";
const USE: &str = "s_wait_idle | global_store_b32 v0, v1, s[4:5]";
const UNAWAITED: &str = "`v1` is read with no wait for the load on line 6";

#[test]
fn loads_of_one_kind_arrive_in_order() {
    let body = format!("{LOAD} | global_load_b32 v2, v0, s[4:5] | # | {STORE}");
    let right = ["s_waitcnt vmcnt(1)", "s_waitcnt lgkmcnt(3) & vmcnt(0)", "s_waitcnt 0x7f7", "s_waitcnt_vmcnt null, 1"];
    let wrong = ["s_nop 7", "s_waitcnt vmcnt(2)", "s_waitcnt lgkmcnt(0)", "s_waitcnt 0xbf7", "s_waitcnt_vmcnt s2, 0"];
    assert_rule("gfx1100", &body, &right, &wrong, UNAWAITED);
    let right = ["s_wait_loadcnt 0x1", "s_wait_loadcnt_dscnt 0x100"];
    assert_rule("gfx1200", &body, &right, &["s_wait_dscnt 0x0", "s_wait_loadcnt_dscnt 0x200"], UNAWAITED);
}

#[test]
fn a_breach_stops_a_run_and_only_warns_of_a_decompilation() {
    let kernels = read(kernel("gfx1100", &format!("{LOAD} | {STORE}")).as_bytes());
    let buffer = json!({"buffer": "u32", "count": 1});
    let launch = launch(&json!({"grid": [1], "block": [1], "args": [buffer, buffer]}));
    let error = reloom::run(&kernels[0], &launch, &Default::default()).err().unwrap().to_string();
    assert!(error.contains(UNAWAITED) && error.contains("input:7:1") && error.contains("`vmcnt(0)`"), "{error}");
    let answer = decompile(&kernels[0]);
    assert!(answer.messages.contains(UNAWAITED) && answer.source.contains("threadIdx.x"), "{}", answer.messages);
}

#[test]
fn other_kinds_do_not_push_a_load_along() {
    let body = format!("{LOAD} | global_store_b32 v0, v0, s[4:5] | s_waitcnt vmcnt(#) | {STORE}");
    assert_rule("gfx1100", &body, &["0"], &["1"], UNAWAITED);
    let body = format!("ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,4) | # | s_waitcnt lgkmcnt(1) | {STORE}");
    assert_rule("gfx1100", &body, &["ds_bpermute_b32 v2, v0, v0"], &["s_load_b32 s6, s[2:3], 0x0"], UNAWAITED);
    let body = "s_load_b32 s6, s[2:3], 0x0 | s_load_b32 s7, s[2:3], 0x4 | s_waitcnt lgkmcnt(#) | v_mov_b32 v1, s6";
    assert_rule("gfx1100", body, &["0"], &["1"], "`s6` is read with no wait for the load on line 6");
    let body =
        format!("v_dual_mov_b32 v2, s2 :: v_dual_mov_b32 v3, s3 | flat_load_b32 v1, v[2:3] | s_waitcnt # | {STORE}");
    assert_rule("gfx1100", &body, &["vmcnt(0) lgkmcnt(0)"], &["vmcnt(0)", "lgkmcnt(0)"], "load on line 7");
}

#[test]
fn a_late_load_would_overwrite_a_later_result() {
    let (body, reason) = (format!("{LOAD} | #"), "`v1` is written with no wait for the load on line 6");
    assert_rule(
        "gfx1100",
        &body,
        &[LOAD, "v_mov_b32 v2, 0"],
        &["v_mov_b32 v1, 0", "ds_bpermute_b32 v1, v0, v0"],
        reason,
    );
    assert_rule("gfx1200", &body, &[], &[LOAD], reason);
}

#[test]
fn every_path_must_wait() {
    let skipping =
        format!("{LOAD} | s_cmp_eq_u32 s2, 0 | s_cbranch_scc1 .Lpast | s_waitcnt vmcnt(0) | .Lpast: | # | {STORE}");
    assert_rule("gfx1100", &skipping, &["s_waitcnt vmcnt(0)"], &["s_nop 0"], UNAWAITED);
    let looping = format!(
        "v_mov_b32 v1, 0 | .Lloop: | {STORE} | {LOAD} | # | s_add_i32 s6, s6, 1 | s_cmp_lt_u32 s6, 9 | s_cbranch_scc1 .Lloop"
    );
    let looping = format!("s_mov_b32 s6, 0 | {looping}");
    assert_rule("gfx1100", &looping, &["s_waitcnt vmcnt(0)"], &["s_nop 0"], "load on line 10");
}

#[test]
fn hazards_need_their_distance() {
    let body = "v_sqrt_f32 v1, v0 | # | v_add_f32 v2, v1, v1";
    let [five, six] = [5, 6].map(|count| vec!["v_mov_b32 v3, 0"; count].join(" | "));
    let right =
        ["s_waitcnt_depctr 0xfff", "s_waitcnt_depctr depctr_va_vdst(0)", &six, "v_exp_f32 v3, v0 | v_exp_f32 v4, v0"];
    let wrong = ["s_delay_alu instid0(TRANS32_DEP_1)", "s_waitcnt_depctr 0x1fff", &five, "v_exp_f32 v3, v0"];
    assert_rule("gfx1100", body, &right, &wrong, "too soon after the transcendental instruction on line 6");
    assert_rule("gfx1150", body, &wrong, &[], "");

    let body = "v_cmpx_gt_u32 64, v0 | # | v_permlanex16_b32 v0, v0, 0, 0";
    assert_rule("gfx1100", body, &["v_mov_b32 v0, v0"], &["v_nop", "s_nop 7"], "after the `v_cmpx` on line 6");
    let body = "v_mad_u64_u32 #, null, v0, 5, 1";
    assert_rule("gfx1100", body, &["v[1:2]"], &["v[0:1]"], "`v0` is both an operand and a result");
    assert_rule("gfx1151", body, &["v[0:1]"], &[], "");
    let body = format!("s_clause # | {LOAD} | global_load_b32 v2, v0, s[4:5] | s_waitcnt vmcnt(0)");
    assert_rule("gfx1100", &body, &["0x1"], &["0x2"], "in the clause that starts on line 6");
    let body = format!("s_clause 0x1 | {LOAD} | # | s_wait_idle");
    let (right, wrong) = ("global_load_u8 v2, v0, s[4:5]", "global_store_b32 v0, v0, s[4:5]");
    assert_rule("gfx1100", &body, &[right], &[wrong], "in the clause that starts on line 6");
    let body = "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS) | #";
    assert_rule("gfx1100", body, &["s_nop 0"], &["global_store_b32 v0, v0, s[4:5]"], "after line 6 has freed them");
}

#[test]
fn a_barrier_orders_only_what_is_waited_for() {
    let reason = "another wave's store on line 6";
    let body = format!("ds_store_b32 v0, v0 | # | s_barrier | v_and_b32 v2, 127, v0 | ds_load_b32 v1, v2 | {USE}");
    assert_meets("gfx1100", &body, "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)");
    let body = format!("{LOAD} offset:128 | # | s_barrier | global_store_b32 v0, v0, s[2:3] | {USE}");
    assert_meets("gfx1100", &body, "s_waitcnt vmcnt(0)", "s_nop 0");

    let (body, wait) =
        (format!("global_store_b32 v0, v0, s[2:3] | # | {LOAD} offset:128 | {USE}"), "s_waitcnt_vscnt null, 0");
    let (right, wrong) =
        (format!("{wait} | s_barrier | buffer_gl0_inv"), format!("{wait} | buffer_gl0_inv | s_barrier"));
    assert_rule("gfx1100", &body, &[&right], &[&format!("{wait} | s_barrier"), &wrong], reason);
    assert_meets("gfx1100", &body, &right, "s_barrier | buffer_gl0_inv");
    let apart = format!("global_store_b32 v0, v0, # | s_barrier | global_load_b32 v1, v0, s[4:5] offset:128 | {USE}");
    assert_rule("gfx1100", &apart, &["s[2:3]"], &["s[4:5]"], reason);
    let scalar = format!("global_store_b32 v0, v0, s[2:3] | {wait} | s_barrier | s_load_b32 s6, #, 0x4 | s_wait_idle");
    assert_rule("gfx1100", &format!("{scalar} | v_mov_b32 v1, s6 | {STORE}"), &["s[4:5]"], &["s[2:3]"], "scalar cache");
    let halves = "s_barrier_signal -1 | s_barrier_wait -1";
    let whole = format!("s_wait_storecnt 0x0 | {halves} | global_inv scope:SCOPE_SE");
    assert_rule("gfx1200", &body, &[&whole], &[&whole.replace("_SE", "_CU")], reason);
    assert_meets("gfx1200", &body, &whole, &whole.replace("storecnt", "dscnt"));
    assert_rule("gfx1200", "#", &[halves], &["s_barrier_wait -1"], "no `s_barrier_signal`");
}

#[test]
fn a_missing_wait_does_no_harm_where_waves_keep_to_their_own_bytes() {
    let body = format!("ds_store_b32 v0, v0 | # | s_barrier | v_xor_b32 v2, 4, v0 | ds_load_b32 v1, v2 | {USE}");
    let [waiting, hasty] =
        ["s_wait_idle", "s_nop 0"].map(|it| read(kernel("gfx1100", &body.replace('#', it)).as_bytes()));
    assert!(is_same(&waiting[0], &hasty[0]));
    let buffer = json!({"buffer": "u32", "count": 64});
    let launch = launch(&json!({"grid": [1], "block": [64], "args": [buffer, buffer]}));
    assert!(reloom::run(&hasty[0], &launch, &Default::default()).is_ok());
    let crossing = read(kernel("gfx1100", &body.replace('#', "s_nop 0").replace("v2, 4,", "v2, 128,")).as_bytes());
    let error = reloom::run(&crossing[0], &launch, &Default::default()).unwrap_err();
    assert!(error.message().starts_with("unsafe on the GPU") && error.line() == Some(10), "{error}");
}

#[test]
fn an_acquire_waits_for_its_load_and_invalidates_both_caches() {
    let body = format!("{LOAD} glc | # | global_load_b32 v1, v0, s[4:5] offset:4 | {USE}");
    let right = [
        "s_waitcnt vmcnt(0) | buffer_gl1_inv | buffer_gl0_inv",
        "s_waitcnt vmcnt(0) | buffer_gl0_inv | buffer_gl1_inv",
    ];
    assert_rule("gfx1100", &body, &right, &["buffer_gl1_inv | buffer_gl0_inv"], "no wait for the load on line 6");
    assert_rule("gfx1100", &body, &[], &["s_waitcnt vmcnt(0) | buffer_gl1_inv"], "the acquire on line 8 leaves stale");
}

#[test]
fn nothing_may_depend_on_an_unwritten_register() {
    let body = "# | v_lshlrev_b64 v[2:3], 0, v[0:1] | v_add_co_u32 v2, vcc_lo, s2, v2 | \
        v_add_co_ci_u32 v3, vcc_lo, s3, v3, vcc_lo | global_store_b32 v[2:3], v0, off";
    assert_rule("gfx1100", body, &["v_mov_b32 v1, 0"], &["s_nop 0"], "address depends on `v1`, as read on line 7");
    // Only the lower word of the sum is used.
    let body = "v_mad_u64_u32 v[2:3], null, s2, s4, v[0:1] | global_store_b32 v0, #, s[2:3]";
    assert_rule("gfx1100", body, &["v2"], &["v3"], "value depends on `v1`");
    let body = format!("v_mov_b32 v1, # | {STORE}");
    assert_rule("gfx1100", &body, &[], &["ttmp9"], "`ttmp9`");
    assert_rule("gfx1200", &body, &["ttmp9"], &[], "");
}

const SOURCE: &str = r#"#include <hip/hip_runtime.h>
extern "C" __global__ void scale(float* data, int n) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < n) data[at] *= 3;
}
extern "C" __global__ void flip(int* data) {
  __shared__ int tile[1024];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}
extern "C" __global__ void pick(int* data, int at) {
  volatile int own[64];
  own[at & 63] = 1;
  *data = own[at & 63];
}
__device__ int table[4];
extern "C" __global__ void look_up(int* data) { *data = table[1]; }
"#;

fn assembly() -> String {
    String::from_utf8(reloom_toolchain::compile_hip(SOURCE.as_bytes(), "gfx1100", Product::Assembly).unwrap()).unwrap()
}

/// With `new` in place of each line that has `old`.
#[track_caller]
fn with_lines(text: &str, old: &str, new: impl Fn(&str) -> String) -> String {
    assert!(text.contains(old), "{old}");
    text.lines().map(|line| if line.contains(old) { new(line) } else { line.into() } + "\n").collect()
}

#[test]
fn a_kernel_gets_only_what_it_asks_for() {
    let text = assembly() + ".set scale.num_vgpr, 1\n";
    for (name, old, new, reason) in [
        ("scale", ".amdhsa_next_free_vgpr", ".amdhsa_next_free_vgpr 1", "is past the 1 registers that line"),
        ("scale", ".amdhsa_next_free_vgpr", ".amdhsa_next_free_vgpr 0+1", "is not a number"),
        ("scale", ".amdhsa_next_free_vgpr", ".amdhsa_next_free_vgpr max(scale.num_vgpr, 1, 0)", "past the 1 registers"),
        ("scale", ".amdhsa_next_free_sgpr", ".amdhsa_next_free_sgpr 2", "is past the 2 registers that line"),
        ("scale", ".amdhsa_kernarg_size", ".amdhsa_kernarg_size 12", "past the 12 bytes that line"),
        ("scale", ".kernarg_segment_size", "    .kernarg_segment_size: 12", "past the metadata's 12 bytes"),
        ("scale", "hidden_group_size_x", "        .value_kind: hidden_none", "which the metadata does not list"),
        ("scale", ".globl", "", "is not exported"),
        ("scale", ".p2align\t8", ".p2align 2", "a multiple of 256 bytes"),
        ("flip", ".amdhsa_user_sgpr_count", ".amdhsa_user_sgpr_count 2", "must start with 16 scalar registers"),
        ("flip", ".group_segment_fixed_size", "    .group_segment_fixed_size: 0", "the metadata asks for only 0"),
        ("pick", ".amdhsa_enable_private_segment", "", "uses scratch memory"),
        ("look_up", "table@rel32@hi", "s_addc_u32 s3, s3, 0", "a 64-bit offset"),
    ] {
        let kernels = read(with_lines(&text, old, |_| new.into()).as_bytes());
        let message = complaint(named(&kernels, name)).unwrap_or_default();
        assert!(message.contains(reason), "{new}: {message}");
    }
    assert!(read(text.as_bytes()).iter().all(|it| complaint(it).is_none()));
}

#[test]
fn scratch_memory_ends_at_its_last_byte() {
    let described = |size: u32| {
        let fields = format!(".amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_private_segment_fixed_size {size}");
        let code = kernel("gfx1101", "v_mov_b32 v1, 0 | scratch_store_b64 off, v[0:1], off offset:4");
        complaint(&read(format!("{code}.amdhsa_kernel _Z1kPjS_\n{fields}\n.end_amdhsa_kernel").as_bytes())[0])
    };
    assert_eq!(described(12), None);
    assert!(described(8).unwrap().contains("uses scratch memory"));
}

#[test]
fn a_code_object_is_held_to_its_descriptor() {
    let bytes = reloom_toolchain::compile_hip(
        b"#include <hip/hip_runtime.h>\n__global__ void k(int* p) { asm volatile(\"v_mov_b32 v8, 0\"); *p = 1; }",
        "gfx1100",
        Product::CodeObject,
    );
    let message = refusal(&bytes.unwrap());
    assert!(message.contains("`v8` is past the 8 registers"), "{message}");
}

#[test]
fn check_sees_lost_carries_short_shared_memory_and_unset_registers() {
    let text = assembly();
    let without_carry = with_lines(&text, "v_add_co_ci_u32", |line| {
        let operands: Vec<&str> = line.trim().split_once(' ').unwrap().1.split(", ").collect();
        format!("v_add_nc_u32 {}, {}, {}", operands[0], operands[2], operands[3])
    });
    let without_shared = with_lines(&text, ".amdhsa_group_segment_fixed_size", |_| String::new());
    let right = read(text.as_bytes());
    for (name, damaged) in [("scale", without_carry), ("flip", without_shared)] {
        let verdict = reloom::check(named(&right, name), named(&read(damaged.as_bytes()), name), &Default::default());
        assert!(matches!(verdict.unwrap(), Verdict::Different(_)), "{name}");
    }
    let summing = |start: &str| {
        let body = "s_mov_b32 s6, 0 | .Lloop: | v_xor_b32 v1, v1, v0 | s_add_i32 s6, s6, 1 | s_cmp_lt_u32 s6, 9";
        let staged = format!("ds_store_b32 v0, v1 | s_wait_idle | s_barrier | ds_load_b32 v1, v0 | {USE}");
        read(kernel("gfx1100", &format!("{start} | {body} | s_cbranch_scc1 .Lloop | {staged}")).as_bytes()).remove(0)
    };
    assert!(is_same(&summing("v_mov_b32 v1, 0"), &summing("v_sub_nc_u32 v1, v0, v0")));
    assert!(!is_same(&summing("v_mov_b32 v1, 0"), &summing("s_nop 0")));
}
