//! Finds the code in a model's reply.

/// The last fenced block that has `marker`, since drafts and quotations come first. A fence may be left open, or may
/// have been opened by the prompt.
pub fn code<'a>(reply: &'a str, marker: &str) -> &'a str {
    let fence = if reply.contains("```") { "```" } else { "~~~" };
    let parts: Vec<&str> = reply.split(fence).collect();
    let last = |first: usize| parts.iter().skip(first).step_by(2).rfind(|it| it.contains(marker));
    match last(1) {
        Some(block) => without_language(block.trim_start_matches(['`', '~'])),
        None => last(0).or(parts.get(1)).unwrap_or(&reply),
    }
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
}
