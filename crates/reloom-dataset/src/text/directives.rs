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
    let is_bound = |line: &str| [".maxntid", ".reqntid"].iter().any(|it| line.trim_start().starts_with(it));
    let code: String = code.split_inclusive('\n').map(|line| if is_bound(line) { "\n" } else { line }).collect();
    // The reader passes over keys of AMD's metadata that it does not know.
    code.replace("_workgroup_size:", "_workgroup_size_unused:")
}
