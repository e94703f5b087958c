//! PTX modules from a list of one kernel a line.

use std::fmt::Write;

/// Every way of choosing among the alternatives in a line.
fn expand(line: &str) -> Vec<String> {
    let Some(open) = line.find('|').and_then(|bar| line[..bar].rfind('{')) else { return vec![line.into()] };
    let (choices, rest) = line[open + 1..].split_once('}').unwrap();
    choices.split('|').flat_map(|choice| expand(&format!("{}{choice}{rest}", &line[..open]))).collect()
}

/// Thread `x` of block `y` takes the values numbered `y`, `x` and `x + y + 5`.
fn kernel(index: usize, body: &str) -> String {
    let mut text = format!(
        ".visible .entry k{index}(.param .u64 edges, .param .u64 results) {{
        .reg .pred %p; .reg .b16 %h, %i, %j, %s; .reg .b32 %a, %b, %c, %d, %r, %t, %u, %x, %y, %z;
        .reg .b64 %A, %B, %C, %D, %R, %in, %out, %at;
        ld.param.u64 %in, [edges]; ld.param.u64 %out, [results];
        mov.u32 %x, %tid.x; mov.u32 %y, %ctaid.x; add.u32 %z, %x, %y; add.u32 %z, %z, 5; and.b32 %z, %z, 31;
        mad.lo.u32 %t, %y, 32, %x; mad.wide.u32 %out, %t, 16, %out;\n"
    );
    for (place, half, word, pair) in [("%y", "%h", "%a", "%A"), ("%x", "%i", "%b", "%B"), ("%z", "%j", "%c", "%C")] {
        let loads = format!("ld.global.b16 {half}, [%at+2]; ld.global.b32 {word}, [%at]; ld.global.b64 {pair}, [%at];");
        writeln!(text, "mad.wide.u32 %at, {place}, 8, %in; {loads}").unwrap();
    }
    text + "and.b32 %d, %b, -3; or.b32 %d, %d, 4; and.b64 %D, %B, -3; or.b64 %D, %D, 4;
        mov.b16 %s, 0; mov.b32 %r, 0; mov.b64 %R, 0;\n"
        + body
        + "\nst.global.b64 [%out], %R; st.global.b32 [%out+8], %r; st.global.b16 [%out+12], %s; ret; }\n"
}

/// The bodies of the kernels in a list that this architecture has.
pub fn bodies(list: &str, generation: u32) -> Vec<String> {
    let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let available = lines.filter_map(|line| match line.strip_prefix("sm_").and_then(|rest| rest.split_once(' ')) {
        Some((oldest, body)) => (generation >= oldest.parse().unwrap()).then_some(body),
        None => Some(line),
    });
    available.flat_map(expand).collect()
}

/// PTX with a kernel `k0`, `k1` and so on for each body.
pub fn module(bodies: &[String], generation: u32) -> String {
    let kernels: String = bodies.iter().enumerate().map(|(index, body)| kernel(index, body)).collect();
    format!(".version 8.8\n.target sm_{generation}\n.address_size 64\n{kernels}")
}
