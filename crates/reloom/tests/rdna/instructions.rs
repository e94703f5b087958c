//! Short sequences that clang seldom writes, with what AMD's RDNA3 manual says that each lane gets.

use serde_json::json;

use crate::{decompile, launch, read, refusal, run};

/// `v0` is the lane, `v1` is 100 more, and `v2` starts as 7 and is the result. ` | ` separates lines.
fn kernel(body: &str) -> String {
    format!(
        "_Z1kPj:\ns_load_b64 s[2:3], s[0:1], 0x0\ns_waitcnt lgkmcnt(0)\nv_add_nc_u32 v1, 100, v0\nv_mov_b32 v2, 7\n{}\n\
         s_waitcnt lgkmcnt(0)\nv_lshlrev_b32 v0, 2, v0\nglobal_store_b32 v0, v2, s[2:3]\ns_endpgm\n",
        body.replace(" | ", "\n")
    )
}

#[track_caller]
fn assert_gives(lanes: u32, body: &str, expected: impl Fn(u32) -> u32) {
    let launch = launch(&json!({"grid": [1], "block": [lanes], "args": [{"buffer": "u32", "count": lanes}]}));
    let output = run(&read(kernel(body).as_bytes())[0], &launch);
    let (words, _) = output.buffers[0].as_ref().unwrap().bytes().as_chunks();
    let words = words.iter().map(|it| u32::from_le_bytes(*it));
    assert_eq!(words.collect::<Vec<_>>(), (0..lanes).map(expected).collect::<Vec<_>>(), "{body}");
}

#[test]
fn single_instructions() {
    for (body, expected) in [
        ("v_mov_b32 v3, 0x80ff0102 | v_perm_b32 v2, 0x11223344, v3, 0x0d090c05", 0xffff_0033),
        ("v_mov_b32 v3, 0xf000 | v_bfe_i32 v2, v3, 12, 4", u32::MAX),
        ("s_bfe_u32 s20, 0x12345678, 0x80008 | v_mov_b32 v2, s20", 0x56),
        ("v_lshlrev_b32 v2, 33, v2", 14),
        ("v_clz_i32_u32 v2, 0", u32::MAX),
        ("v_cls_i32 v2, 0xffff0000", 16),
        ("v_mul_i32_i24 v2, 0x7fffffe, v2", -14i32 as u32),
        ("v_sub_nc_u32 v2, 3, v2 clamp", 0),
        ("v_mov_b32 v2, 0x50007 | v_add_nc_u16 v2, v2, v2 op_sel:[1,0,1]", 0xc_0007),
        ("v_mov_b32 v2, 0x40003c00 | v_mul_f16 v2.l, v2.h, v2.h", 0x4000_4400),
        ("v_mov_b32 v2, 0x40003c00 | v_pk_add_f16 v2, v2, v2 op_sel:[1,0] op_sel_hi:[0,0] neg_hi:[1,0]", 0x0000_4200),
        ("v_mov_b32 v3, 9 | v_dual_mov_b32 v2, v3 :: v_dual_mov_b32 v3, v2 | v_sub_nc_u32 v2, v2, v3", 2),
        ("v_ldexp_f32 v2, 0x3fc00000, 0xffffff6b", 2),
        ("v_frexp_exp_i32_f32 v2, 1", -148i32 as u32),
        ("v_frexp_mant_f32 v2, 3", 0.75f32.to_bits()),
        ("v_fract_f32 v2, 0x80000001", 0x3f7f_ffff),
        ("v_med3_f32 v2, 0x7fc00000, 2.0, 1.0", 1f32.to_bits()),
        ("v_cvt_i32_f64 v2, 0x7ff80000", 0),
        ("v_cmp_class_f32 vcc_lo, 0x80000001, 0x10 | v_cndmask_b32 v2, 0, v2, vcc_lo", 7),
        ("v_cmp_class_f32 vcc_lo, 0x80000001, 0x3ef | v_cndmask_b32 v2, 0, v2, vcc_lo", 0),
        ("v_trig_preop_f64 v[3:4], 1.0, 0 | v_mov_b32 v2, v4", (std::f64::consts::FRAC_2_PI.to_bits() >> 32) as u32),
        ("v_add_co_u32 v3, vcc_lo, -1, v2 | v_add_co_ci_u32 v2, v2, v2", 15),
        ("v_cmp_eq_u32 7, v2 | v_cndmask_b32 v2, 3, v2", 7),
        ("s_sub_u32 s20, 0, 1 | s_subb_u32 s21, 5, 2 | v_mov_b32 v2, s21", 2),
        ("s_add_i32 s20, 0x7fffffff, 1 | s_cselect_b32 s20, 3, 4 | v_mov_b32 v2, s20", 3),
    ] {
        assert_gives(2, body, |_| expected);
    }
}

#[test]
fn lanes_read_each_other() {
    let dpp = |control: &str| format!("v_mov_b32_dpp v2, v1 {control}");
    let all = "row_mask:0xf bank_mask:0xf";
    assert_gives(32, &dpp(&format!("row_shr:3 {all}")), |it| if it % 16 < 3 { 7 } else { it + 97 });
    assert_gives(32, &dpp(&format!("row_shl:1 {all} bound_ctrl:1")), |it| if it % 16 == 15 { 0 } else { it + 101 });
    assert_gives(32, &dpp(&format!("row_ror:1 {all}")), |it| it / 16 * 16 + (it + 15) % 16 + 100);
    assert_gives(32, &dpp(&format!("quad_perm:[1,0,3,2] {all}")), |it| (it ^ 1) + 100);
    assert_gives(32, &dpp("row_mirror row_mask:0x2 bank_mask:0x1"), |it| if it / 4 == 4 { 147 - it } else { 7 });
    assert_gives(32, &dpp("dpp8:[7,6,5,4,3,2,1,0]"), |it| (it ^ 7) + 100);
    assert_gives(32, "v_permlanex16_b32 v2, v1, 0x76543210, 0xfedcba98", |it| (it ^ 16) + 100);
    assert_gives(32, "ds_swizzle_b32 v2, v1 offset:swizzle(SWAP,4)", |it| (it ^ 4) + 100);
    assert_gives(32, "v_readlane_b32 s20, v1, 9 | v_writelane_b32 v2, s20, 3", |it| if it == 3 { 109 } else { 7 });
}

#[test]
fn a_lane_that_is_off_or_absent_gives_zero() {
    let next = "v_lshl_add_u32 v3, v0, 2, 4 | ds_bpermute_b32 v2, v3, v1";
    assert_gives(20, next, |it| if it == 19 { 0 } else { it + 101 });
    let masked = format!("s_mov_b32 s20, exec_lo | v_cmpx_gt_u32 5, v0 | {next} | s_mov_b32 exec_lo, s20");
    assert_gives(20, &masked, |it| [101, 102, 103, 104, 0].get(it as usize).copied().unwrap_or(7));
    assert_gives(20, "v_cmp_lt_u32 s20, 15, v0 | v_mov_b32 v2, s20", |_| 0xf_0000);
}

/// An `if` on the lanes from `first` up.
fn region(first: u32, before: &str, inside: &str, after: &str) -> String {
    format!(
        "{before} | s_mov_b32 s21, exec_lo | v_cmpx_le_u32 {first}, v0 | s_cbranch_execz .Lpast | {inside} | .Lpast: | \
         s_or_b32 exec_lo, exec_lo, s21 | {after}"
    )
}

#[test]
fn what_a_masked_region_does_to_scalars_reaches_the_lanes_that_were_off() {
    for (first, expected) in [(31, 5), (32, 3)] {
        assert_gives(32, &region(first, "s_mov_b32 s20, 3", "s_mov_b32 s20, 5", "v_mov_b32 v2, s20"), |_| expected);
        let flag = region(first, "s_mov_b32 s20, 0", "s_mov_b32 s20, -1", "v_cndmask_b32 v2, 3, 5, s20");
        assert_gives(32, &flag, |_| expected);
        let wakes = region(first, "v_mov_b32 v2, 3", "s_mov_b32 exec_lo, s21 | v_mov_b32 v2, 5", "s_nop 0");
        assert_gives(32, &wakes, |_| expected);
    }
    assert_gives(32, &region(9, "s_nop 0", "v_readfirstlane_b32 s20, v1", "v_mov_b32 v2, s20"), |_| 109);
}

#[test]
fn a_branch_on_a_mask_is_only_per_thread_if_the_lanes_agree() {
    let any = |value| format!("v_cmp_eq_u32 vcc_lo, 4, {value} | s_cbranch_vccz .Lpast | v_mov_b32 v2, 1 | .Lpast:");
    assert_gives(8, &any("v0"), |_| 1);
    assert!(decompile(&read(kernel(&any("v0")).as_bytes())[0]).source.contains("__ballot_sync"));
    assert!(!decompile(&read(kernel(&any("s2")).as_bytes())[0]).source.contains("__ballot_sync"));
    // The count is the same for all the lanes in the loop, but not once they have left it.
    let counted = "s_mov_b32 s20, 0 | s_mov_b32 s21, 0 | .Lloop: | s_add_i32 s20, s20, 1 | v_mov_b32 v3, s20 | \
        v_cmp_gt_u32 vcc_lo, s20, v0 | s_or_b32 s21, vcc_lo, s21 | s_and_not1_b32 exec_lo, exec_lo, s21 | \
        s_cbranch_execnz .Lloop | s_or_b32 exec_lo, exec_lo, s21";
    assert_gives(8, &format!("{counted} | {}", any("v3")), |_| 1);
    assert_gives(8, &format!("{counted} | v_mov_b32 v2, s20"), |_| 8);
}

#[test]
fn what_is_not_known_is_refused_by_name_and_line() {
    for (instruction, part) in [
        ("v_frob_b32 v2, v1", "`v_frob_b32` is not supported"),
        ("v_mul_lo_u32 v2, v1, v1 clamp", "`clamp` is not supported"),
        ("v_add_nc_u32 v2, -v1, v1", "operand 2"),
        ("v_mov_b32 v2, v1, v1", "operand 3"),
        ("v_cmp_eq_u32 s[8:9], v1, v1", "operand 1"),
        ("s_cbranch_scc0 .Lnowhere", "target of this branch"),
        ("s_swappc_b64 s[30:31], s[2:3]", "calls through a pointer"),
        (".long 0x730a0b05", "`.long` is not supported"),
    ] {
        let message = refusal(kernel(instruction).as_bytes());
        assert!(message.contains(part) && message.contains("input:6:1"), "{message}");
    }
    let message = refusal(format!(".amdgcn_target \"amdgcn-amd-amdhsa--gfx908\"\n{}", kernel("s_nop 0")).as_bytes());
    assert!(message.contains("`gfx908` is not supported"), "{message}");
}

#[test]
fn halves_that_llvm_19_cannot_spell_are_read_from_its_listing() {
    let start = "v_mov_b32 v3, 0x40003c00";
    let invalid =
        "v_cvt_f32_f16_e32 v2, v131/*Invalid register, operand has 'VS_32_Lo128' register class*/// 0010: 7E041783";
    assert_gives(1, &format!("{start} | {invalid}"), |_| 2f32.to_bits());
    assert_gives(1, &format!("{start} | v_add_f16_e64 v2, v3, v3 // 0010: D5324802 00020703"), |_| 0x4200_0007);
}

#[test]
fn literals_that_later_listings_mark_are_numbers() {
    assert_gives(1, "s_add_u32 s20, lit(0x0), lit(0xffffffff) | v_mov_b32 v2, s20", |_| u32::MAX);
}

#[test]
fn the_page_lists_every_opcode() {
    let row = |(family, opcodes): (&str, Vec<&str>)| format!("| {family} | `{}` |\n", opcodes.join("` `"));
    let table: String = reloom_amdgpu::opcodes().into_iter().map(row).collect();
    assert!(include_str!("../../../../docs/amd-input.md").contains(&table), "docs/amd-input.md should have:\n{table}");
}

#[test]
fn a_list_of_the_kernels_own_is_not_taken_for_the_hosts() {
    let body = "v_mbcnt_lo_u32_b32 v3, -1, 0 | v_readfirstlane_b32 s20, v3 | v_mov_b32 v4, 0 | \
        global_load_b64 v[7:8], v4, s[2:3] offset:24 glc | v_mov_b32 v5, 1 | v_mov_b32 v6, s20 | \
        global_atomic_cmpswap_b64 v[5:6], v4, v[5:8], s[2:3] offset:24 glc | s_sendmsg sendmsg(MSG_INTERRUPT)";
    assert!(refusal(kernel(body).as_bytes()).contains("not on the runtime's buffer"));
}
