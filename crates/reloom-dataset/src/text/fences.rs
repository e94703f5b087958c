//! Cuts Markdown at its fences.

/// The text inside fences, and the text outside them. A fence may be left open, or may have been opened by the prompt.
pub fn parts(reply: &str) -> [Vec<&str>; 2] {
    let parts = Some(split(reply, "```")).filter(|it| it.len() > 1).unwrap_or_else(|| split(reply, "~~~"));
    let inside = parts.iter().skip(1).step_by(2).map(|it| without_language(it.trim_start_matches(['`', '~'])));
    [inside.collect(), parts.iter().step_by(2).copied().collect()]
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
    let is_language = |line: &str| {
        // A file's name or a title may follow it.
        let word = line.trim().split([' ', ':']).next().unwrap_or_default();
        let is_known = ["c", "cpp", "c++", "cu", "cuda", "hip", "asm"].contains(&word.to_ascii_lowercase().as_str());
        is_known || line.trim().chars().all(|it| it.is_ascii_alphanumeric() || "+-".contains(it))
    };
    block.split_once('\n').filter(|(first, _)| is_language(first)).map_or(block, |(_, rest)| rest)
}
