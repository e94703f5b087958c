//! CDNA's own instructions and rules, and waves of 64 lanes, against what AMD's manuals say.

use reloom::{DecompileOptions, Language};
use serde_json::json;

use crate::{decompile, is_same, launch, read};

/// `v0` is the thread, `v1` is 100 more, and `v2` starts as 7 and is the result. The body starts on line 7.
fn kernel(gpu: &str, body: &str) -> String {
    format!(
        "_Z1kPj:\ns_load_dwordx2 s[2:3], s[0:1], 0x0\ns_waitcnt lgkmcnt(0)\nv_add_u32 v1, 100, v0\nv_mov_b32 v2, 7\ns_nop 4\n\
         {}\ns_nop 15\ns_nop 7\ns_waitcnt lgkmcnt(0)\nv_lshlrev_b32 v0, 2, v0\nglobal_store_dword v0, v2, s[2:3]\ns_endpgm\n\
         .amdgcn_target \"amdgcn-amd-amdhsa--{gpu}\"\n",
        body.replace(" | ", "\n")
    )
}

fn results(text: &str, threads: u32) -> Result<Vec<u32>, String> {
    let launch = launch(&json!({"grid": [1], "block": [threads], "args": [{"buffer": "u32", "count": threads}]}));
    let output = reloom::run(&read(text.as_bytes())[0], &launch, &Default::default()).map_err(|it| it.to_string())?;
    Ok(output.buffers[0].as_ref().unwrap().bytes().as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)).collect())
}

#[track_caller]
fn assert_gives(threads: u32, body: &str, expected: impl Fn(u32) -> u32) {
    assert_eq!(results(&kernel("gfx942", body), threads), Ok((0..threads).map(expected).collect()), "{body}");
}

#[test]
fn single_instructions() {
    let parts = |rest: &str| format!("v_mov_b32 v3, 0x1280ff02 | v_mov_b32 v2, 0x55667788 | v_add_u32_sdwa v2, {rest}");
    for (body, expected) in [
        (&*parts("v3, v3 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:BYTE_1 src1_sel:WORD_1"), 0x137f),
        (&parts("sext(v3), v3 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_2 src1_sel:BYTE_0"), 0xffff_8200),
        (&parts("v3, v3 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:WORD_0 src1_sel:WORD_0"), 0xfe04_7788),
        ("v_mov_b32 v2, 0x50007 | v_add_u16 v2, v2, v2", 14),
        ("v_mov_b32 v2, 0x50007 | v_mad_u16 v2, v2, v2, v2", 0x5_0038),
        ("v_mov_b32 v2, 0x50007 | v_mad_legacy_u16 v2, v2, v2, v2", 0x38),
        ("v_mov_b64 v[4:5], -1 | v_lshl_add_u64 v[2:3], v[4:5], 3, 20", 12),
        (
            "v_mov_b32 v4, 2.0 | v_mov_b32 v5, 4.0 | v_pk_mul_f32 v[2:3], v[4:5], 0.5 op_sel:[1,0] op_sel_hi:[0,0]",
            2f32.to_bits(),
        ),
        ("v_mov_b32 v3, 9 | v_pk_mov_b32 v[2:3], v[2:3], v[2:3] op_sel:[1,0] | v_sub_u32 v2, v2, v3", 2),
        ("v_accvgpr_write_b32 a200, v2 | v_mov_b32 v2, 0 | v_accvgpr_read_b32 v2, a200", 7),
        ("v_mov_b32 v3, 0x01ff | v_dot4c_i32_i8 v2, v3, v3", 9),
        ("v_mad_i64_i32 v[4:5], vcc, -3, v2, 5 | v_cndmask_b32 v2, 0, v2, vcc", 7),
        (
            "v_mov_b32 v4, 1 | v_mov_b32 v5, 2 | s_set_gpr_idx_on 1, gpr_idx(SRC0) | v_mov_b32 v2, v4 | s_set_gpr_idx_off",
            2,
        ),
        ("v_mov_b32 v3, 0 | ds_write_b32 v3, v2 | ds_cmpst_b32 v3, v2, v3 | ds_read_b32 v2, v3", 0),
    ] {
        assert_gives(1, body, |_| expected);
    }
}

#[test]
fn lanes_reach_the_other_warp_of_their_wave() {
    let dpp = |control: &str| format!("v_mov_b32_dpp v2, v1 {control} bank_mask:0xf");
    assert_gives(128, &dpp("wave_shr:1 row_mask:0xf"), |it| if it % 64 == 0 { 7 } else { it + 99 });
    assert_gives(64, &dpp("wave_rol:1 row_mask:0xf"), |it| (it + 1) % 64 + 100);
    assert_gives(64, &dpp("row_bcast:15 row_mask:0xa"), |it| if it / 16 % 2 == 0 { 7 } else { it / 16 * 16 + 99 });
    assert_gives(64, &dpp("row_bcast:31 row_mask:0xc"), |it| if it < 32 { 7 } else { 131 });
    assert_gives(64, "ds_swizzle_b32 v2, v1 offset:swizzle(BROADCAST,32,3)", |it| it / 32 * 32 + 103);
    assert_gives(96, "v_lshl_add_u32 v3, v0, 2, 64 | ds_bpermute_b32 v2, v3, v1", |it| match it {
        ..64 => (it + 16) % 64 + 100,
        64..80 => it + 116,
        _ => 0,
    });
    assert_gives(64, "v_readlane_b32 s20, v1, 41 | s_nop 1 | v_writelane_b32 v2, s20, 35", |it| {
        if it == 35 { 141 } else { 7 }
    });
    let count =
        "v_cmp_lt_u32 vcc, 29, v0 | s_nop 1 | v_mbcnt_lo_u32_b32 v2, vcc_lo, 0 | v_mbcnt_hi_u32_b32 v2, vcc_hi, v2";
    assert_gives(128, count, |it| if it < 64 { it.saturating_sub(30) } else { it - 64 });
}

#[test]
fn each_word_of_a_mask_is_for_one_warp() {
    let masked = |set: &str| {
        format!("{set} | s_and_saveexec_b64 s[10:11], s[8:9] | v_mov_b32 v2, v1 | s_mov_b64 exec, s[10:11]")
    };
    let on = |is_on: fn(u32) -> bool| move |it| if is_on(it) { it + 100 } else { 7 };
    assert_gives(64, &masked("s_mov_b32 s8, 1 | s_mov_b32 s9, 6"), on(|it| matches!(it, 0 | 33 | 34)));
    assert_gives(
        64,
        &masked("v_cmp_gt_u32 vcc, 35, v0 | s_mov_b32 s8, vcc_hi | s_mov_b32 s9, vcc_lo"),
        on(|it| !(3..32).contains(&it)),
    );
    assert_gives(64, &masked("v_cmp_gt_u32 s[8:9], 35, v0 | s_mov_b32 s8, 0"), on(|it| (32..35).contains(&it)));
    let any = "v_cmp_eq_u32 vcc, 40, v0 | s_cbranch_vccz .Lpast | v_mov_b32 v2, v1 | .Lpast:";
    assert_gives(128, any, on(|it| it < 64));
}

#[test]
fn lanes_that_are_off_come_along_on_a_long_jump() {
    let body = "v_cmp_gt_u32 vcc, 3, v0 | s_and_saveexec_b64 s[10:11], vcc | s_cbranch_execnz .Lon | s_getpc_b64 s[12:13] | \
        .Lpost_getpc0: | s_add_u32 s12, s12, (.Lpast-.Lpost_getpc0)&4294967295 | \
        s_addc_u32 s13, s13, (.Lpast-.Lpost_getpc0)>>32 | s_setpc_b64 s[12:13] | .Lon: | v_mov_b32 v2, v1 | .Lpast: | \
        s_mov_b64 exec, s[10:11]";
    assert_gives(128, body, |it| if it < 3 { it + 100 } else { 7 });
}

/// Each lane gives its number as an element of `a`, and its column's as one of `b`, so a sum says where it is from.
#[test]
fn mfma_has_the_layout_of_the_manual() {
    let body = |shape: &str, size: u32, count: u32, register: u32, modifiers: &str| {
        format!(
            "v_and_b32 v3, {}, v0 | v_cvt_f32_u32 v4, v0 | v_add_u32 v3, 1, v3 | v_cvt_f32_u32 v5, v3 | s_nop 1 | \
             v_mfma_f32_{shape}_f32 a[0:{}], v4, v5, 0 {modifiers} | s_nop 15 | s_nop 3 | v_accvgpr_read_b32 v2, a{register} | v_cvt_u32_f32 v2, v2",
            size - 1,
            count - 1
        )
    };
    // Both lanes of a row add to each sum, and hold its number and 32 more.
    assert_gives(64, &body("32x32x2", 32, 16, 6, ""), |it| (2 * (10 + it / 32 * 4) + 32) * (it % 32 + 1));
    assert_gives(64, &body("16x16x1_4b", 16, 16, 9, ""), |it| (32 + it / 16 * 4 + 1) * (it % 16 + 1));
    assert_gives(64, &body("4x4x1_16b", 4, 4, 2, ""), |it| (it / 4 * 4 + 2) * (it % 4 + 1));
    assert_gives(64, &body("4x4x1_16b", 4, 4, 2, "cbsz:2 abid:1"), |it| (it / 16 * 16 + 6) * (it % 4 + 1));
}

#[test]
fn loads_and_stores_share_a_counter_and_results_take_wait_states() {
    let product = "v_mov_b32 v3, 0 | s_nop 1 | v_mfma_f32_4x4x1_16b_f32 v[4:7], v3, v3, 0 | # | v_mov_b32 v2, v5";
    let fourteen = "ds_swizzle_b32 v3, v1 offset:swizzle(SWAP,1) | ".repeat(14);
    let unnamed =
        format!("ds_swizzle_b32 v2, v1 offset:swizzle(SWAP,1) | {fourteen} # | s_waitcnt vmcnt(0) | v_mov_b32 v2, v2");
    for (body, right, wrong, reason) in [
        (&*unnamed, "ds_swizzle_b32 v3, v1 offset:swizzle(SWAP,1)", "s_nop 0", "no wait for the"),
        (
            "v_mov_b32 v3, 0 | global_load_dword v2, v3, s[2:3] | global_store_dword v3, v1, s[2:3] | s_waitcnt # | v_mov_b32 v2, v2",
            "vmcnt(1)",
            "0x4000",
            "no wait for the load on line 8",
        ),
        (
            "v_mov_b32 v1, 1 | # | v_mov_b32_dpp v2, v1 row_shr:1 row_mask:0xf bank_mask:0xf",
            "s_nop 1",
            "s_nop 0",
            "2 wait states",
        ),
        ("v_rcp_f32 v3, v1 | # v_mov_b32 v2, v3", "s_nop 0 |", "", "1 wait states"),
        ("v_readfirstlane_b32 s8, v1 | # | v_readlane_b32 s9, v1, s8", "s_nop 3", "s_nop 2", "4 wait states"),
        (product, "s_nop 3", "s_nop 2", "`v5` is used too soon after line 9"),
    ] {
        let [right, wrong] = [right, wrong].map(|it| results(&kernel("gfx942", &body.replace('#', it)), 64));
        assert_eq!(right.err(), None);
        assert!(wrong.as_ref().is_err_and(|it| it.contains(reason)), "{wrong:?}");
    }
}

#[test]
fn what_crosses_warps_is_only_written_as_hip() {
    let within = read(kernel("gfx942", "ds_swizzle_b32 v2, v1 offset:swizzle(SWAP,4)").as_bytes());
    assert!(decompile(&within[0]).source.contains("__shfl"));
    let across = read(kernel("gfx942", "v_readlane_b32 s20, v1, 41 | s_nop 1 | v_mov_b32 v2, s20").as_bytes());
    assert!(decompile(&across[0]).messages.contains("needs a wave of 64 lanes"));
    let mut options = DecompileOptions::default();
    options.language = Language::Hip;
    let source = reloom::decompile(&across, &options).unwrap().units.remove(0).source;
    let build = |gpu| reloom_toolchain::compile_hip(source.as_bytes(), gpu, reloom_toolchain::Product::Assembly);
    assert!(is_same(&across[0], &read(&build("gfx942").unwrap())[0]), "{source}");
    assert!(build("gfx1100").is_err());
}

#[test]
fn the_page_lists_every_respelling() {
    let table: String = reloom_amdgpu::RENAMED.iter().map(|(own, rdna)| format!("| `{own}` | `{rdna}` |\n")).collect();
    assert!(include_str!("../../../../docs/amd-input.md").contains(&table), "docs/amd-input.md should have:\n{table}");
}
