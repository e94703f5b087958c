//! The attributes that ptxas records for each kernel in `.nv.info.<kernel>`.

use reloom_ir::LaunchBounds;

const SIZED_FORMAT: u8 = 4;

const MAX_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
const PARAMETER: u8 = 0x17;
const CLUSTER: u8 = 0x3d;
const LARGE_PARAMETER: u8 = 0x45;
const PARAMETER_BANK: u8 = 0x0a;

#[derive(Default)]
pub struct Info {
    /// `(offset, size)` of each, in order.
    pub parameters: Vec<(u32, u32)>,
    /// Where in bank 0 they start.
    pub first_parameter: Option<u32>,
    pub bounds: LaunchBounds,
}

impl Info {
    pub fn read(mut bytes: &[u8]) -> Self {
        let mut info = Self::default();
        while let [format, attribute, low, high, rest @ ..] = bytes {
            let size = if *format == SIZED_FORMAT { u16::from_le_bytes([*low, *high]).into() } else { 0 };
            let Some((value, rest)) = rest.split_at_checked(size) else { break };
            let words: Vec<u32> = value.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
            match (*attribute, &words[..]) {
                (MAX_THREADS, &[x, y, z]) => info.bounds.max_threads = Some([x, y, z]),
                (REQUIRED_THREADS, &[x, y, z]) => info.bounds.required_threads = Some([x, y, z]),
                (CLUSTER, &[x, y, z]) => info.bounds.cluster = Some([x, y, z]),
                (PARAMETER, &[_, place, kind]) => info.parameters.push((place >> 16, kind >> 18)),
                (LARGE_PARAMETER, &[_, place, kind]) => info.parameters.push((place >> 16, kind & 0xffff)),
                (PARAMETER_BANK, &[_, range]) => info.first_parameter = Some(range & 0xffff),
                _ => {}
            }
            bytes = rest;
        }
        info.parameters.sort_unstable();
        info
    }
}
