//! Finds the files of cases in folders, and reads them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use reloom::{Input, Kernel, Launch};

fn matching(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let root = glob::Pattern::escape(&folder.to_string_lossy());
    Ok(glob::glob(&format!("{root}/{pattern}"))?.collect::<Result<_, _>>()?)
}

/// The folder's files with this extension, by name.
pub fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    matching(folder, &format!("*.{extension}"))
}

/// As [`files_in`], and then those one level below.
pub fn files_in_or_below(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    Ok([files_in(folder, extension)?, matching(folder, &format!("*/*.{extension}"))?].concat())
}

/// The files that it names lie beside it.
pub fn read_launch(path: &Path) -> Result<Launch> {
    Ok(Launch::from_json(&path.to_string_lossy(), &fs::read(path)?, |name| fs::read(path.with_file_name(name)))?)
}

pub fn read_kernels(name: &str, bytes: &[u8]) -> Result<Vec<Kernel>> {
    Ok(Input::read(name, bytes)?.kernels(&Default::default())?)
}

pub fn read_kernel(text: &str) -> Result<Kernel> {
    Ok(read_kernels("case", text.as_bytes())?.remove(0))
}

/// That of the case whose launch is this file: the `.ptx` beside it, or else what nvcc makes of the `.cu`.
pub fn read_ptx(case: &Path) -> Result<String> {
    let (ptx, source) = (case.with_extension("ptx"), case.with_extension("cu"));
    let bytes = if ptx.exists() {
        fs::read(ptx)?
    } else {
        reloom_toolchain::compile_cuda(&fs::read(&source)?, &source, Some("sm_80"))?
    };
    Ok(String::from_utf8(bytes)?)
}

/// The launch file of each case in these folders.
pub fn launches_in(folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut cases = Vec::new();
    for folder in folders {
        let launches = files_in(folder, "json")?;
        ensure!(!launches.is_empty(), "`{}` holds no launch file", folder.display());
        cases.extend(launches);
    }
    cases.sort();
    Ok(cases)
}
