//! The attributes that bound a kernel's threads, registers and clusters.

use reloom_ir::LaunchBounds;

/// A multiprocessor has four schedulers, each with this many registers, which a warp takes in eights for each lane.
const REGISTERS_PER_SCHEDULER: u32 = 16_384;
const SCHEDULERS: u32 = 4;
const MAX_REGISTERS: u32 = 255;

/// The most registers with which this many blocks fit on a multiprocessor.
fn register_limit(threads: u32, blocks: u32) -> u32 {
    let warps = threads.div_ceil(32).saturating_mul(blocks).div_ceil(SCHEDULERS).max(1);
    (REGISTERS_PER_SCHEDULER / warps / 32 / 8 * 8).min(MAX_REGISTERS)
}

/// ptxas ignores a count of blocks that has more threads than this.
fn resident_threads(generation: u32) -> u32 {
    match generation {
        75 => 1024,
        ..=80 | 90 | 100 | 103 => 2048,
        _ => 1536,
    }
}

/// nvcc takes `__launch_bounds__` or `__maxnreg__` and not both, so a count of blocks stands for a bound on registers
/// where one can. Otherwise that bound stays, which `setmaxnreg` needs, and launches with more threads are let through.
fn threads_and_registers(bounds: &LaunchBounds, generation: u32) -> Option<String> {
    let (threads, mut blocks) = (bounds.threads(), bounds.min_blocks);
    if let Some(registers) = bounds.max_registers.filter(|&it| it < MAX_REGISTERS) {
        let most = Some(format!("__maxnreg__({registers})"));
        let Some(threads) = threads.filter(|&it| it > 0) else { return most };
        let implied = register_limit(threads, blocks.unwrap_or(1));
        if implied >= registers {
            let mut counts = blocks.unwrap_or(1)..=resident_threads(generation) / threads;
            let Some(count) = counts.find(|&it| register_limit(threads, it) == registers) else { return most };
            blocks = Some(count);
        }
    }
    let mut arguments = vec![threads, blocks.filter(|_| threads.is_some()), bounds.max_cluster_blocks];
    while arguments.pop_if(|last| last.is_none()).is_some() {}
    let arguments: Vec<String> = arguments.into_iter().map(|it| it.unwrap_or(0).to_string()).collect();
    (!arguments.is_empty()).then(|| format!("__launch_bounds__({})", arguments.join(", ")))
}

pub fn attributes(bounds: &LaunchBounds, generation: u32) -> Vec<String> {
    let cluster = match bounds.cluster {
        Some([x, y, z]) => Some(format!("__cluster_dims__({x}, {y}, {z})")),
        None => bounds.needs_cluster.then(|| "__cluster_dims__()".into()),
    };
    threads_and_registers(bounds, generation).into_iter().chain(cluster).collect()
}
