//! The attributes that ptxas records for each function in `.nv.info.<function>`.

use reloom_ir::{Diagnostic, LaunchBounds};

use super::{Code, Section};

const SIZED_FORMAT: u8 = 4;
/// Room for an offset of every instruction, many times over.
const MAX_BYTES: usize = 1 << 26;

const MAX_THREADS: u8 = 0x05;
const PARAMETER_BANK: u8 = 0x0a;
const REQUIRED_THREADS: u8 = 0x10;
const PARAMETER: u8 = 0x17;
const MAX_REGISTERS: u8 = 0x1b;
const COLLECTIVES: u8 = 0x28;
const CLUSTER: u8 = 0x3d;
const NEEDS_CLUSTER: u8 = 0x3e;
const MAX_CLUSTER_BLOCKS: u8 = 0x3f;
const LARGE_PARAMETER: u8 = 0x45;
const BLOCKS_ARE_CLUSTERS: u8 = 0x5b;
/// The last that CUDA 13.5 has. Those up to it that are not named above say what the code uses, where tools find
/// certain instructions, and what the driver must set aside, all of which a compiler works out again.
const LAST_KNOWN: u8 = 0x6e;

const MOST_REGISTERS: u32 = 255;
const REGISTER_STEP: u32 = 8;
const SCHEDULERS: u32 = 4;
/// How many registers each lane of a scheduler's warps has between them.
const REGISTERS_A_SCHEDULER: u32 = 512;
const MOST_BLOCKS: u32 = 32;

#[derive(Default)]
pub struct Info {
    /// `(offset, size)` of each, in order.
    pub parameters: Vec<(u32, u32)>,
    /// Where in bank 0 they start.
    pub first_parameter: Option<u32>,
    pub bounds: LaunchBounds,
    /// The addresses of the instructions that stand for PTX's warp collectives.
    pub collectives: Vec<u32>,
}

impl Info {
    pub fn read(section: &Section, code: &Code) -> Result<Self, Diagnostic> {
        let error = |why: String| Diagnostic::at_line(section.line, why);
        let (mut info, all) = (Self::default(), section.with_labels(code, MAX_BYTES));
        let (mut bytes, mut registers) = (&all[..], MOST_REGISTERS);
        while !bytes.is_empty() {
            let cut_short = || error(format!("`{}` ends inside an attribute", section.name));
            let (&[format, attribute, low, high], rest) = bytes.split_first_chunk().ok_or_else(cut_short)?;
            let short = u16::from_le_bytes([low, high]);
            let size = if format == SIZED_FORMAT { short.into() } else { 0 };
            let (value, rest) = rest.split_at_checked(size).ok_or_else(cut_short)?;
            let (words, _) = value.as_chunks();
            let words: Vec<u32> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
            match (attribute, &words[..]) {
                (MAX_THREADS, &[x, y, z]) => info.bounds.max_threads = Some([x, y, z]),
                (REQUIRED_THREADS, &[x, y, z]) => info.bounds.required_threads = Some([x, y, z]),
                (MAX_REGISTERS, []) => registers = short.into(),
                (CLUSTER, &[x, y, z]) => info.bounds.cluster = Some([x, y, z]),
                (NEEDS_CLUSTER, []) => info.bounds.needs_cluster = true,
                (MAX_CLUSTER_BLOCKS, &[count]) => info.bounds.max_cluster_blocks = Some(count),
                (PARAMETER, &[_, place, kind]) => info.parameters.push((place >> 16, kind >> 18)),
                (LARGE_PARAMETER, &[_, place, kind]) => info.parameters.push((place >> 16, kind & 0xffff)),
                (PARAMETER_BANK, &[_, range]) => info.first_parameter = Some(range & 0xffff),
                (COLLECTIVES, addresses) => info.collectives.extend(addresses),
                (BLOCKS_ARE_CLUSTERS, _) => return Err(error("a grid that counts clusters is not supported".into())),
                (MAX_THREADS | REQUIRED_THREADS | MAX_REGISTERS | CLUSTER | NEEDS_CLUSTER | MAX_CLUSTER_BLOCKS, _)
                | (PARAMETER | LARGE_PARAMETER | PARAMETER_BANK, _) => {
                    return Err(error(format!("attribute {attribute:#x} of `{}` has the wrong size", code.name)));
                }
                (..=LAST_KNOWN, _) => {}
                _ => return Err(error(format!("attribute {attribute:#x} of `{}` is not known", code.name))),
            }
            bytes = rest;
        }
        info.parameters.sort_unstable();
        explain_registers(&mut info.bounds, registers);
        Ok(info)
    }
}

/// The registers that a thread can have if this many blocks are to share a multiprocessor.
fn registers_for(threads: u32, blocks: u32) -> u32 {
    let warps = (threads.div_ceil(32) * blocks).div_ceil(SCHEDULERS).max(1);
    (REGISTERS_A_SCHEDULER / warps / REGISTER_STEP * REGISTER_STEP).min(MOST_REGISTERS)
}

/// ptxas keeps only the cap on registers that the bounds come to. This finds the plainest bound that gives it.
fn explain_registers(bounds: &mut LaunchBounds, registers: u32) {
    let gives_cap = |threads| (1..=MOST_BLOCKS).find(|&blocks| registers_for(threads, blocks) == registers);
    match bounds.threads().and_then(gives_cap) {
        Some(blocks) => bounds.min_blocks = (blocks > 1).then_some(blocks),
        None => bounds.max_registers = (registers < MOST_REGISTERS).then_some(registers),
    }
}
