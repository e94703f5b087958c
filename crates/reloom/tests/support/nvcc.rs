//! nvcc for the tests, with its output kept between runs.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use reloom_toolchain::NVCC;

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let nvcc = NVCC.find().expect("the tests need nvcc, which `scripts/test` installs");
    NVCC.version(&nvcc).expect("nvcc runs")
});

pub fn ptx_file(path: &Path, source: &str, architecture: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (source, architecture, &*VERSION).hash(&mut hasher);
    for header in source.lines().filter_map(|line| line.strip_prefix("#include \"")?.strip_suffix('"')) {
        fs::read(path.with_file_name(header)).unwrap().hash(&mut hasher);
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let cached = folder.join(format!("{:016x}.ptx", hasher.finish()));
    if !cached.exists() {
        let ptx = reloom_toolchain::compile_cuda(source.as_bytes(), path, Some(architecture));
        let mut partial = tempfile::NamedTempFile::new_in(folder).unwrap();
        partial.write_all(&ptx.unwrap_or_else(|error| panic!("{error}\n{source}"))).unwrap();
        partial.persist(&cached).unwrap();
    }
    cached
}
