//! Kernels that each run an instruction or two on every pair of 32 edge values, from a list of one kernel a line.

use std::fmt::Write;

use reloom::Launch;
use serde_json::json;

pub const INSTRUCTIONS: &str = include_str!("../sass/instructions.txt");

const WORDS: [u32; 32] = [
    0,
    1,
    2,
    7,
    31,
    32,
    33,
    64,
    0xff,
    0x8000,
    0xffff,
    0x0001_3c00,
    0x007f_ffff,
    0x0080_0000,
    0x1234_5678,
    0x3c00_bc01,
    0x3f00_0000,
    0x3f80_0000,
    0x4020_0000,
    0x42fe_0001,
    0x4f00_0000,
    0x7e80_0001,
    0x7f7f_ffff,
    0x7f80_0000,
    0x7fff_ffff,
    0x8000_0000,
    0x8000_0001,
    0xbfc0_0000,
    0xc300_8000,
    0xff80_0000,
    0xffff_fff9,
    0xffff_ffff,
];
/// The upper words of doubles. Each pair has one of these over one of `WORDS`.
const UPPER_WORDS: [u32; 32] = [
    0,
    0,
    1,
    0,
    0x000f_ffff,
    0x0010_0000,
    0x0360_0000,
    0x3fe0_0000,
    0,
    0x3ff0_0000,
    0x4004_0000,
    0x41e0_0000,
    0x43e0_0000,
    0x7fef_ffff,
    0x1234_5678,
    0x7ff8_0000,
    0xbff8_0000,
    0xc1e0_0000,
    0x8000_0000,
    0xffff_ffff,
    1,
    0x4008_0000,
    0x3690_0000,
    0x47ef_ffff,
    0,
    0,
    0xffff_ffff,
    0xc004_0000,
    0x8000_0001,
    0xffef_ffff,
    0xffff_ffff,
    0xffff_ffff,
];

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

pub fn edges() -> Vec<u64> {
    WORDS.iter().zip(UPPER_WORDS).map(|(&low, high)| u64::from(high) << 32 | u64::from(low)).collect()
}

/// Its second buffer gets 16 bytes from each thread: `%R`, `%r` and `%s`.
pub fn launch(edges: &[u64]) -> Launch {
    let arguments = json!([{"buffer": "u64", "count": 32, "values": edges}, {"buffer": "u32", "count": 4096}]);
    let launch = json!({"grid": [32, 1, 1], "block": [32, 1, 1], "args": arguments}).to_string();
    Launch::from_json("edges", launch.as_bytes(), |_| unreachable!()).unwrap()
}
