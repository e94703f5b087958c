//! Tells one build of reloom from another. The version number does not, between releases.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// What decides no row's result.
const BYSTANDERS: [&str; 4] = ["reloom-cli", "reloom-python", "reloom-view", "tests"];

fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        hasher.write(&fs::read(path)?);
        return Ok(());
    }
    entries(path)?.iter().try_for_each(|it| add(it, hasher))
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !BYSTANDERS.iter().any(|it| path.ends_with(it)));
    paths.sort();
    Ok(paths)
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in entries(Path::new(".."))?.iter().filter(|it| it.is_dir()) {
        for part in entries(folder)? {
            println!("cargo::rerun-if-changed={}", part.display());
            add(&part, &mut hasher)?;
        }
    }
    println!("cargo::rustc-env=RELOOM_SOURCES={:016x}", hasher.finish());
    Ok(())
}
