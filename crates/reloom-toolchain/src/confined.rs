//! Keeps a compiler from reading any file but its own, whatever the source asks for.
//!
//! A source has many ways to name a file (`#include` of a macro, `#line`, `.incbin`), so the kernel is asked to refuse.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use crate::{CLANG, Error, HOST_COMPILER, NVCC, ROCM};

/// Where an installation has its programs, libraries and headers. Its root may be `/usr` or a home folder.
const PARTS: [&str; 9] =
    ["bin", "include", "lib", "lib64", "libexec", "nvvm", "targets", "amdgcn", "x86_64-conda-linux-gnu"];

static READABLE: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let programs =
        [NVCC.find(), nvcc_behind_wrapper(), HOST_COMPILER.find(), CLANG.find(), CLANG.for_gpu("gfx950").find()];
    let programs = programs.into_iter().flatten();
    let roots = programs.filter_map(|it| Some(fs::canonicalize(it).ok()?.parent()?.parent()?.to_owned()));
    let roots = roots.chain(ROCM.find()).chain(["/", "/usr"].map(PathBuf::from));
    let libraries = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    roots
        .flat_map(|root| PARTS.map(|part| root.join(part)))
        .chain(env::split_paths(&libraries).filter(|it| it.is_absolute()))
        .chain(["/etc/ld.so.cache", "/usr/local/include"].map(PathBuf::from))
        .collect()
});

/// Distributions put a script in `PATH`, and the toolkit elsewhere.
fn nvcc_behind_wrapper() -> Option<PathBuf> {
    let output = Command::new(NVCC.find()?).args(["--dryrun", "-E", "kernel.cu"]).output().ok()?;
    let text = String::from_utf8_lossy(&output.stderr);
    text.lines().find_map(|it| it.strip_prefix("#$ _HERE_=")).map(|folder| Path::new(folder).join("nvcc"))
}

/// Calls `work` on a thread that, like the programs that it starts, may write only in `scratch`.
#[cfg(target_os = "linux")]
pub(crate) fn within<T: Send>(scratch: &Path, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    use landlock::{
        ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus,
        path_beneath_rules,
    };

    let (readable, all) = (&*READABLE, AccessFs::from_all(ABI::V1));
    let restrict = || -> Result<RulesetStatus, RulesetError> {
        let rules = Ruleset::default().handle_access(all)?.create()?;
        let rules = rules.add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V1)))?;
        let rules = rules.add_rules(path_beneath_rules([scratch, Path::new("/dev/null")], all))?;
        Ok(rules.restrict_self()?.ruleset)
    };
    let confined = || match restrict() {
        Ok(RulesetStatus::NotEnforced) => Err(Error::Unconfined),
        Ok(_) => Ok(work()),
        Err(error) => Err(Error::Machine(format!("a compiler cannot be confined: {error}"))),
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, confined);
        let thread = thread.map_err(|error| Error::Io("a compiler", error))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn within<T>(_: &Path, _: impl FnOnce() -> T) -> Result<T, Error> {
    Err(Error::Unconfined)
}
