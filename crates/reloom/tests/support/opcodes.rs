//! Kernels that each run an instruction or two on every pair of 32 edge values, from a list of one kernel a line.

#[path = "one_liners.rs"]
mod one_liners;

pub use one_liners::{bodies, module};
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

pub fn edges() -> Vec<u64> {
    WORDS.iter().zip(UPPER_WORDS).map(|(&low, high)| u64::from(high) << 32 | u64::from(low)).collect()
}

/// Its second buffer gets 16 bytes from each thread: `%R`, `%r` and `%s`.
pub fn launch(edges: &[u64]) -> Launch {
    let arguments = json!([{"buffer": "u64", "count": 32, "values": edges}, {"buffer": "u32", "count": 4096}]);
    let launch = json!({"grid": [32, 1, 1], "block": [32, 1, 1], "args": arguments}).to_string();
    Launch::from_json("edges", launch.as_bytes(), |_| unreachable!()).unwrap()
}
