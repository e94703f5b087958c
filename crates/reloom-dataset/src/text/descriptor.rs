//! Supplies the `.amdhsa_kernel` block that an answer lacks, without which its registers at the start are unknown.

use super::{amd, sass};

/// Blocks under which `code` may be meant to run, the likeliest first: the reference's, and those that LLVM makes for gfx1100 for a
/// kernel that reads the same ids as `sass`.
pub fn candidates(code: &str, symbol: &str, sass: &str, reference: &str) -> Vec<String> {
    let given = reference.split_once(".amdhsa_kernel").and_then(|(_, rest)| rest.split_once('\n'));
    let given = given.and_then(|(_, rest)| rest.split_once(".end_amdhsa_kernel")).map(|(fields, _)| fields.to_owned());
    let [[_, block_y, block_z], [_, thread_y, thread_z]] =
        ["SR_CTAID", "SR_TID"].map(|it| sass::axes(sass, it).map(u32::from));
    // A pointer to the dispatch packet moves the one to the arguments up.
    let first_load = amd::statements(code).find(|it| it.starts_with("s_load_"));
    let is_moved = u32::from(first_load.is_some_and(|it| it.contains(", s[2:3],")));
    let usual = [is_moved, 1 - is_moved].map(|dispatch_pointer| {
        let fields = [
            ("group_segment_fixed_size", 64 << 10),
            ("private_segment_fixed_size", 16 << 10),
            // The block's ids end at s15.
            ("user_sgpr_count", 15 - block_y - block_z),
            ("user_sgpr_dispatch_ptr", dispatch_pointer),
            ("user_sgpr_kernarg_segment_ptr", 1),
            ("system_sgpr_workgroup_id_y", block_y),
            ("system_sgpr_workgroup_id_z", block_z),
            ("system_vgpr_workitem_id", thread_y.max(2 * thread_z)),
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
