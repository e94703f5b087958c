//! Finds the files of cases in folders, and reads them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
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
