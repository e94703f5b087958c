//! Supplies the `.amdhsa_kernel` block that an answer lacks, without which its registers at the start are unknown.

/// Blocks under which the answer may be meant to run: the reference's, and those that LLVM makes for gfx1100 for a
/// kernel that reads the same ids as `sass`.
pub fn candidates(symbol: &str, sass: &str, reference: &str) -> Vec<String> {
    let given = reference.split_once(".amdhsa_kernel").and_then(|(_, rest)| rest.split_once('\n'));
    let given = given.and_then(|(_, rest)| rest.split_once(".end_amdhsa_kernel")).map(|(fields, _)| fields.to_owned());
    let reads = |register: &str| u32::from(sass.contains(register));
    let (block_y, block_z) = (reads("SR_CTAID.Y"), reads("SR_CTAID.Z"));
    let usual = [0, 1].map(|dispatch_pointer| {
        let fields = [
            ("group_segment_fixed_size", 64 << 10),
            ("private_segment_fixed_size", 16 << 10),
            // The block's ids end at s15.
            ("user_sgpr_count", 15 - block_y - block_z),
            ("user_sgpr_dispatch_ptr", dispatch_pointer),
            ("user_sgpr_kernarg_segment_ptr", 1),
            ("system_sgpr_workgroup_id_y", block_y),
            ("system_sgpr_workgroup_id_z", block_z),
            ("system_vgpr_workitem_id", reads("SR_TID.Y").max(2 * reads("SR_TID.Z"))),
            ("float_denorm_mode_32", 3),
        ];
        fields.map(|(name, value)| format!(".amdhsa_{name} {value}\n")).concat()
    });
    given
        .into_iter()
        .chain(usual)
        .map(|fields| format!("\n.amdhsa_kernel {symbol}\n{fields}\n.end_amdhsa_kernel\n"))
        .collect()
}
