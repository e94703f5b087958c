//! Keeps an answer's directives from steering its check.

use super::amd;

/// The assembler obeys these and reloom's reader does not, so the two would see different text.
const REWRITING: [&str; 6] = [".if", ".macro", ".rep", ".irp", ".include", ".incbin"];

/// Up to the last instruction, any other directive may add code that the reader does not see.
const FOLLOWED: &str = ".text .section .p2align .globl .global .protected .hidden .weak .type .size .set .long \
    .amdgcn_target .end_amdhsa_kernel .file .loc";

/// The first line of AMD's assembly that may make it assemble to something other than what reloom reads.
pub fn unfollowed(assembly: &str) -> Option<&str> {
    let statements: Vec<&str> = amd::statements(assembly).filter(|it| !is_label(it)).collect();
    let code_end = statements.iter().rposition(|it| it.starts_with("s_")).unwrap_or(0);
    let is_unfollowed = |&(at, line): &(usize, &str)| {
        let word = line.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
        if at < code_end {
            let is_followed = FOLLOWED.split(' ').any(|it| it == word);
            word.starts_with('.') && !is_followed && !word.starts_with(".amdhsa_") && !word.starts_with(".cfi_")
        } else {
            word == ".end" || REWRITING.iter().any(|it| word.starts_with(it))
        }
    };
    statements.into_iter().enumerate().find(is_unfollowed).map(|(_, line)| line)
}

fn is_label(statement: &str) -> bool {
    statement.ends_with(':') && !statement.contains(char::is_whitespace)
}

/// A check makes only blocks that both kernels allow, so a narrow bound would hide the threads that an answer gets wrong.
pub fn without_launch_bound(code: &str) -> String {
    // The reader of AMD's metadata passes over hints.
    code.replace(".max_flat_workgroup_size:", ".workgroup_size_hint_most:")
        .replace(".reqd_workgroup_size:", ".workgroup_size_hint_required:")
}

#[cfg(test)]
mod tests {
    #[test]
    fn assembly_with_metadata_is_still_read_without_its_bound() {
        let assembly = "\t.amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"\n\t.text\nidle:\n\ts_endpgm
            .amdhsa_kernel idle\n.amdhsa_wavefront_size32 1\n.end_amdhsa_kernel\n.amdgpu_metadata
---\namdhsa.kernels:\n  - .name: idle\n    .max_flat_workgroup_size: 64\n    .reqd_workgroup_size: [64, 1, 1]
...\n.end_amdgpu_metadata\n";
        let bound = |text: &str| {
            let kernels = reloom::Input::read("idle.s", text.as_bytes()).unwrap().kernels(&Default::default()).unwrap();
            kernels[0].resources().unwrap().max_threads
        };
        assert_eq!([bound(assembly), bound(&super::without_launch_bound(assembly))], [Some(64), None]);
    }
}
