//! Finds the code in a model's reply.

/// The last fenced block that has `marker`, since drafts and quotations come first. A fence may be left open, or may
/// have been opened by the prompt.
pub fn code<'a>(reply: &'a str, marker: &str) -> &'a str {
    let parts = Some(split(reply, "```")).filter(|it| it.len() > 1).unwrap_or_else(|| split(reply, "~~~"));
    let last = |first: usize| parts.iter().skip(first).step_by(2).rfind(|it| it.contains(marker));
    match last(1) {
        Some(block) => without_language(block.trim_start_matches(['`', '~'])),
        None => last(0).or(parts.get(1)).unwrap_or(&reply),
    }
}

/// Comments have rulers and examples that only look like fences. Backticks may share a line with code or prose.
fn split<'a>(reply: &'a str, fence: &str) -> Vec<&'a str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut offset, mut is_in_comment) = (0, false);
    for line in reply.split_inclusive('\n') {
        let text = line.trim_start();
        is_in_comment |= text.starts_with("/*");
        let is_comment = is_in_comment || text.starts_with("//") || text.starts_with(';');
        if !is_comment && (fence == "```" || text.starts_with(fence)) {
            for (at, _) in line.match_indices(fence) {
                parts.push(&reply[start..offset + at]);
                start = offset + at + fence.len();
            }
        }
        is_in_comment &= !line.contains("*/");
        offset += line.len();
    }
    parts.push(&reply[start..]);
    parts
}

fn without_language(block: &str) -> &str {
    let is_language = |line: &str| line.trim().chars().all(|it| it.is_ascii_alphanumeric() || "+-".contains(it));
    block.split_once('\n').filter(|(first, _)| is_language(first)).map_or(block, |(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_the_code() {
        for reply in [
            "kernel();",
            "Here is the kernel:\n```cuda\nkernel();\n```\nThe kernel does nothing.",
            "```c++\r\nkernel();\r\n```",
            "````\nkernel();\n````",
            "~~~cpp\nkernel();\n~~~",
            "```kernel();```",
            "```cuda\nkernel(draft);\n```\nBetter:\n```cuda\nkernel();\n```\nBuild it:\n```sh\nnvcc a.cu\n```",
            "```cuda\nkernel();",
            "kernel();\n```",
        ] {
            assert_eq!(super::code(reply, "kernel").trim(), "kernel();", "{reply}");
        }
    }

    #[test]
    fn a_comment_has_no_fences() {
        for source in [
            "// ~~~~~~ Sum ~~~~~~\nkernel(); // ~~~\n",
            "/*\n~~~~~~\n*/\nhelper();\n/*\n~~~~~~\n*/\nkernel();\n",
            "helper();\n/// ```\n/// kernel<<<1, 1>>>();\n/// ```\nkernel();\n",
            "/**\n * ```cuda\n * kernel<<<1, 1>>>();\n * ```\n */\nkernel();\n",
        ] {
            assert_eq!(super::code(source, "kernel"), source);
            assert_eq!(super::code(&format!("Here:\n```cuda\n{source}```\n"), "kernel"), source);
        }
    }
}
