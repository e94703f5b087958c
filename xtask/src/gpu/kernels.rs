//! Whether kernels that are decompiled and built again give the originals' results on a GPU, and in their time.

use std::io::Write;

use anyhow::{Result, bail};
use rayon::prelude::*;
use reloom_ir::Type;
use reloom_ir::eval::to_f64;

use super::build::{Built, Case, Form};
use super::device::Device;
use super::host::Host;
use crate::statistics::median;

const MAX_MEDIAN_RATIO: f64 = 1.02;

/// Passes if every case gives the same results, and the median ratio of times is within the limit.
pub fn compare(device: &dyn Device, cases: &[Case], from: Form, report: &mut dyn Write) -> Result<bool> {
    let (generation, mut ratios) = (device.generation(), Vec::new());
    let built: Vec<_> = cases.par_iter().map(|it| it.build(generation, from)).collect();
    for (case, built) in cases.iter().zip(built) {
        let name = case.source.display();
        match built.and_then(|it| measure(device, &it)) {
            Ok([original, rebuilt]) => {
                let ratio = rebuilt / original;
                writeln!(report, "{name}: same, {:.2} us and {:.2} us, {ratio:.3}", original * 1e6, rebuilt * 1e6)?;
                ratios.push(ratio);
            }
            Err(error) => writeln!(report, "{name}: {error}")?,
        }
    }
    let (same, ratio) = (ratios.len(), median(ratios).unwrap_or(f64::NAN));
    writeln!(report, "{same} of {} give the same results", cases.len())?;
    writeln!(report, "median ratio of times {ratio:.3}, and the limit is {MAX_MEDIAN_RATIO}")?;
    Ok(same == cases.len() && ratio <= MAX_MEDIAN_RATIO)
}

/// The seconds that the original and the rebuilt kernel take. It is an error if their results or the executor's differ.
fn measure(device: &dyn Device, built: &Built) -> Result<[f64; 2]> {
    let (floats, run) = (Host::of(&built.launch)?.floats, |cubin| device.run(cubin, &built.symbol, &built.launch));
    let (expected, rebuilt) = (run(&built.original)?, run(&built.rebuilt)?);
    for (who, found) in [("the rebuilt kernel", Some(&rebuilt)), ("the executor", built.executed.as_ref())] {
        if let Some(place) = found.and_then(|it| first_difference(&floats, &expected, it)) {
            let varies = first_difference(&floats, &expected, &run(&built.original)?).is_some();
            let excuse = if varies { ", but the original's own runs differ too" } else { "" };
            bail!("{who} is different at {place}{excuse}");
        }
    }
    device.time([&built.original, &built.rebuilt], &built.symbol, &built.launch)
}

fn first_difference(floats: &[Option<Type>], expected: &[Vec<u8>], found: &[Vec<u8>]) -> Option<String> {
    floats.iter().zip(expected.iter().zip(found)).enumerate().find_map(|(number, (float, (expected, found)))| {
        let byte = match float {
            Some(ty) => first_far_float(*ty, expected, found)? * ty.bytes() as usize,
            None => expected.iter().zip(found).position(|(a, b)| a != b)?,
        };
        Some(format!("byte {byte} of buffer {number}"))
    })
}

/// nvcc may fuse the two differently, so floats have a tolerance, relative to their own size or their buffer's usual one.
pub fn first_far_float(ty: Type, expected: &[u8], found: &[u8]) -> Option<usize> {
    let tolerance = match ty {
        Type::F16 => 2e-3,
        Type::BF16 => 1.6e-2,
        Type::F32 => 1e-4,
        _ => 1e-11,
    };
    let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let [expected, found] =
        [expected, found].map(|it| it.chunks(ty.bytes() as usize).map(|it| to_f64(ty, bits(it))).collect::<Vec<_>>());
    let usual = median(expected.iter().filter(|it| it.is_normal()).map(|it| it.abs()).collect()).unwrap_or(0.0);
    expected.iter().zip(found).position(|(&a, b)| {
        let is_near = a.is_finite() && (a - b).abs() <= tolerance * a.abs().max(usual);
        !(a == b || is_near || (a.is_nan() && b.is_nan()))
    })
}
