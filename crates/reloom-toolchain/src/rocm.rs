//! Finds LLVM's programs, and ROCm or the two pieces of it that building device code needs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::{Tool, variable};

/// Tried in this order. The device libraries that `ROCM` installs are bitcode of the first.
const LLVM_VERSIONS: [u32; 4] = [19, 20, 21, 22];
const INSTALL_LLVM: &str = "sudo apt-get install --no-install-recommends clang-19 lld-19 llvm-19";
const INSTALL_LATER_LLVM: &str = "sudo apt-get install --no-install-recommends clang-22 lld-22 llvm-22";
/// Only under this name does the linker tell its version.
const LINKER: &str = "ld.lld";

pub const CLANG: Tool = Tool { name: "clang", enables: "`translate`", install: INSTALL_LLVM, locate: llvm_program };

pub const LLD: Tool =
    Tool { name: "lld", enables: "code objects from `translate`", install: INSTALL_LLVM, locate: linker };

pub const ROCM: Tool = Tool {
    name: "ROCm",
    enables: "`translate`, which needs only HIP's device header and AMD's device libraries from it",
    install: "micromamba create -y -p ~/.local/share/reloom/rocm -c conda-forge --no-deps hip-runtime-amd=6.3.3 rocm-device-libs=6.4.3",
    locate: |_| Some(Installation::find()?.root),
};

/// A folder with HIP's header and the device libraries.
pub(crate) struct Installation {
    pub root: PathBuf,
    pub header: Header,
    pub device_libraries: PathBuf,
}

pub(crate) enum Header {
    /// The library that holds all of HIP's device headers as one, for compiling at run time.
    Embedded(PathBuf),
    /// The folder above `hip/hip_runtime.h`.
    Files(PathBuf),
}

fn roots() -> impl Iterator<Item = PathBuf> {
    let named = ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(variable);
    let in_home = env::home_dir().map(|home| home.join(".local/share/reloom/rocm"));
    named.chain(["/opt/rocm".into()]).chain(variable("CONDA_PREFIX")).chain(in_home)
}

fn first_match(root: &Path, patterns: &[&str]) -> Option<PathBuf> {
    let root = glob::Pattern::escape(&root.to_string_lossy());
    patterns.iter().find_map(|pattern| glob::glob(&format!("{root}/{pattern}")).ok()?.flatten().next())
}

impl Installation {
    pub fn find() -> Option<Self> {
        roots().find_map(|root| Self::at(std::path::absolute(root).ok()?))
    }

    fn at(root: PathBuf) -> Option<Self> {
        let library = first_match(&root, &["amdgcn/bitcode/ocml.bc", "lib/amdgcn/bitcode/ocml.bc"])?;
        // The embedded header needs no C++ library for the host, and is much quicker to parse.
        let header = first_match(&root, &["lib/libhiprtc-builtins.so*"]).map(Header::Embedded).or_else(|| {
            root.join("include/hip/hip_runtime.h").is_file().then(|| Header::Files(root.join("include")))
        })?;
        Some(Self { device_libraries: library.with_file_name(""), header, root })
    }
}

/// The version of HIP that is installed in `root`.
pub(crate) fn version(root: &Path) -> String {
    let files = first_match(root, &["lib/libamdhip64.so.*.*"]);
    let number = files.and_then(|path| path.to_str()?.rsplit_once(".so.").map(|(_, version)| version.to_owned()));
    number.map_or("unknown".into(), |number| format!("HIP {number}"))
}

impl Tool {
    /// This program of LLVM's, in a version that knows the GPU.
    pub(crate) fn for_gpu(self, gpu: &str) -> Self {
        match gpu {
            "gfx950" => Self { install: INSTALL_LATER_LLVM, locate: later_llvm_program, ..self },
            _ => self,
        }
    }
}

/// ROCm's own copy of one of LLVM's programs, and then those in `PATH`, with or without a version in their names.
fn llvm_programs(name: &str) -> impl Iterator<Item = PathBuf> {
    let own = roots().flat_map(move |root| ["llvm/bin", "lib/llvm/bin"].map(|folder| root.join(folder).join(name)));
    let versioned = LLVM_VERSIONS.map(|version| format!("{name}-{version}").into());
    own.chain(versioned).chain([name.into()]).filter_map(|program| which::which(program).ok())
}

pub(crate) fn llvm_program(name: &str) -> Option<PathBuf> {
    llvm_programs(name).next()
}

/// One beside a clang that knows gfx950. That is from version 20, and earlier in ROCm's own.
fn later_llvm_program(name: &str) -> Option<PathBuf> {
    static CLANG_PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let arguments = ["-cc1", "-triple", "amdgcn-amd-amdhsa", "-target-cpu", "gfx950", "-fsyntax-only"];
        llvm_programs(CLANG.name).find(|it| CLANG.output(Command::new(it).args(arguments)).is_ok())
    });
    beside(CLANG_PATH.as_ref()?, if name == LLD.name { LINKER } else { name })
}

fn beside(clang: &Path, name: &str) -> Option<PathBuf> {
    which::which(clang.canonicalize().ok()?.with_file_name(name)).ok()
}

/// clang looks beside itself first.
fn linker(_: &str) -> Option<PathBuf> {
    CLANG.find().and_then(|clang| beside(&clang, LINKER)).or_else(|| which::which(LINKER).ok())
}
