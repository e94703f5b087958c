//! A listing is read whole or refused: nothing in it is passed over.

use crate::{ASSEMBLY, decompile, read, refusal};

const KERNEL: &str = "_Z1kPi:
    s_load_b64 s[0:1], s[0:1], 0x0
    v_dual_mov_b32 v0, 0 :: v_dual_mov_b32 v1, 41
    s_waitcnt lgkmcnt(0)
    global_store_b32 v0, v1, s[0:1]
    s_endpgm\n";

#[track_caller]
fn assert_refused(text: &str, reason: &str) {
    let message = refusal(text.as_bytes());
    assert!(message.contains(reason), "{message}");
}

#[test]
fn text_round_a_kernel_is_welcome() {
    let text = format!("Please decompile this.\n```\n{KERNEL}```\nThank you ...");
    assert!(decompile(&read(text.as_bytes())[0]).source.contains("= 41"));
}

#[test]
fn code_that_is_left_out_or_left_over_is_refused() {
    assert_refused(&KERNEL.replace("s_waitcnt lgkmcnt(0)", "..."), "`...` is not supported");
    let (_, body) = KERNEL.split_once('\n').unwrap();
    assert_refused(&format!("{KERNEL}{body}"), "nothing leads to this code");
    assert_refused(&format!("{body}{KERNEL}"), "this instruction is in no function");
    let gap = "0000 <_Z1kv>:\ns_nop 0 // 0000: BF800000\ns_endpgm // 0008: BFB00000";
    assert_refused(gap, "the instruction at 0x4 should come here");
}

#[test]
fn descriptions_that_are_cut_short_or_not_understood_are_refused() {
    let up_to = |text| &ASSEMBLY[..ASSEMBLY.find(text).unwrap()];
    assert_refused(up_to(".amdhsa_float_denorm_mode_32"), "this `.amdhsa_kernel` block has no end");
    assert_refused(up_to(".max_flat_workgroup_size"), "this `.amdgpu_metadata` block has no end");
    for (old, new, reason) in [
        (".amdhsa_wavefront_size32", ".amdhsa_wavefront_size", "`.amdhsa_wavefront_size` is not supported"),
        ("float_round_mode_32 0", "float_round_mode_32 mode", "is not a number"),
        ("exception_int_div_zero 0", "exception_int_div_zero 1", "trap on arithmetic exceptions"),
        (".max_flat_workgroup_size", ".max_workgroup_size", "this line of the metadata is not understood"),
        ("global_buffer", "image", "arguments of the kind `image`"),
    ] {
        assert_refused(&ASSEMBLY.replace(old, new), reason);
    }
}

#[test]
fn damaged_data_is_refused() {
    assert_refused(&format!("{KERNEL}.data\nx:\n.long 1\n...\n.long 3\n"), "is not data");
    assert_refused(&format!("{KERNEL}.data\nx:\n.long 1\n.size x, 8\n"), "`x` has 4 bytes of data");
}
