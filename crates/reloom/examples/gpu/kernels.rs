//! Whether kernels that are decompiled and built again give the originals' results on a GPU, and in their time.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use reloom::{Input, Launch, Selection};
use reloom_ir::Type;
use reloom_ir::eval::to_f64;
use reloom_toolchain::compile_cuda;

use crate::Result;
use crate::device::{Device, assemble, execute, median};
use crate::host::Host;

const MAX_MEDIAN_RATIO: f64 = 1.02;

/// What is decompiled.
#[derive(Clone, Copy)]
pub enum From {
    Ptx,
    Cubin,
}

pub struct Case {
    source: PathBuf,
    launch: PathBuf,
}

/// Each `NAME.cu` with a `NAME.json`, and each `source.cu` with a `case.json`, in the folders or one level below.
pub fn find(folders: &[PathBuf]) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for folder in folders {
        let (root, before) = (glob::Pattern::escape(&folder.to_string_lossy()), cases.len());
        for source in glob::glob(&format!("{root}/*.cu"))?.chain(glob::glob(&format!("{root}/*/*.cu"))?) {
            let source = source?;
            let launch = if source.ends_with("source.cu") {
                source.with_file_name("case.json")
            } else {
                source.with_extension("json")
            };
            cases.extend(launch.exists().then_some(Case { source, launch }));
        }
        if cases.len() == before {
            return Err(format!("`{}` holds no source with a launch file", folder.display()).into());
        }
    }
    Ok(cases)
}

/// Passes if every case gives the same results, and the median ratio of times is within the limit.
pub fn compare(device: &dyn Device, cases: &[Case], from: From, report: &mut dyn Write) -> Result<bool> {
    let mut ratios = Vec::new();
    for case in cases {
        let name = case.source.display();
        match measure(device, case, from) {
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

/// The seconds that the original and the rebuilt kernel take. It is an error if their results differ.
fn measure(device: &dyn Device, case: &Case, from: From) -> Result<[f64; 2]> {
    let build = |source: &[u8], path: &Path| -> Result<_> {
        let ptx = compile_cuda(source, path, Some(&format!("sm_{}", device.generation())))?;
        Ok((assemble(&ptx, device.generation())?, ptx))
    };
    let open = |name: &str| fs::read(case.launch.with_file_name(name));
    let launch = Launch::from_json(&case.launch.to_string_lossy(), &fs::read(&case.launch)?, open)?;
    let (original, ptx) = build(&fs::read(&case.source)?, &case.source)?;
    let mut selection = Selection::default();
    selection.kernel = launch.kernel().map(str::to_owned);
    let input = Input::read("the original", if let From::Ptx = from { &ptx } else { &original })?;
    let kernel = input.kernels(&selection)?.remove(0);
    // A fault on the GPU would spoil the context for every later case.
    execute(&kernel, &launch)?;
    let mut decompiled = reloom::decompile(std::slice::from_ref(&kernel), &Default::default())?;
    if let Some(error) = decompiled.reports.remove(0).error {
        return Err(error.into());
    }
    let rebuilt = build(decompiled.units[0].source.as_bytes(), Path::new("decompiled.cu"))?.0;

    let (floats, run) = (Host::of(&launch)?.floats, |cubin| device.run(cubin, kernel.symbol(), &launch));
    let expected = run(&original)?;
    if let Some(place) = first_difference(&floats, &expected, &run(&rebuilt)?) {
        let varies = first_difference(&floats, &expected, &run(&original)?).is_some();
        return Err(format!(
            "different at {place}{}",
            if varies { ", but the original's own runs differ too" } else { "" }
        )
        .into());
    }
    device.time([&original, &rebuilt], kernel.symbol(), &launch)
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
