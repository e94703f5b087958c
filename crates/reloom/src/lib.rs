//! Decompiles GPU kernels, runs them on a CPU, and checks that two agree.
//!
//! Read an [`Input`], choose its [`Kernel`]s, and hand them to [`decompile`], [`translate`], [`run`] or [`check`].
//!
//! ```
//! let ptx = "
//!     .visible .entry fill(.param .u64 out) {
//!         .reg .b64 %rd<2>;
//!         ld.param.u64 %rd1, [out];
//!         st.global.u32 [%rd1], 7;
//!         ret;
//!     }";
//! let kernels = reloom::Input::read("fill.ptx", ptx.as_bytes())?.kernels(&Default::default())?;
//! let decompiled = reloom::decompile(&kernels, &Default::default())?;
//! assert!(decompiled.units[0].source.contains("__global__ void fill("));
//! # Ok::<(), reloom::Diagnostic>(())
//! ```
//!
//! | To | Call | It needs |
//! |---|---|---|
//! | See what a file holds | [`Input::list`] | |
//! | Choose kernels | [`Input::kernels`] | nvdisasm for a cubin, and llvm-objdump for AMD's code object |
//! | Go through a large library in little memory | [`Input::parts`], [`in_turn`] | |
//! | Get CUDA, HIP or rolled PTX | [`decompile`] | |
//! | Give them your own names and structs | [`Names`] | |
//! | Tie source to instructions | [`Unit::source_map`] | |
//! | Read a kernel's launch bound, shared memory and barriers | [`Kernel::resources`] | |
//! | Build for an AMD GPU | [`translate`] | clang and ROCm's device libraries |
//! | Port a whole library, with a manifest and a C++ header | [`Package`] | The same |
//! | Run a kernel on the CPU | [`run`] | |
//! | Compare two kernels | [`check`] | |
//! | See what changed between two versions | [`Diff`] | |
//! | Build CUDA source into one of the inputs | [`compile`] | nvcc, or clang for AMD's assembly |
//!
//! An `Err` means that nothing could be done. A kernel that fails by itself has its error in its [`Report`], and the
//! others stand. Options and results may gain fields, so start options from `Default` and then set what you need.
//! Work is spread over every core, or as [`with_threads`] says, and no result depends on how.

#![warn(missing_docs)]

mod approximations;
mod check;
mod compile;
mod copy;
mod decompile;
mod diagnostic;
mod diff;
mod files;
mod gpu;
mod input;
mod labels;
mod launch;
mod link;
mod names;
mod resources;
mod run;
mod source_map;
mod substitute;
mod tokens;
mod tools;
mod translate;
mod variables;
mod workers;

pub use approximations::Approximations;
pub use check::{
    Agreement, Cause, CheckOptions, Difference, Doubt, Evidence, Verdict, check, check_all, check_with_reference,
};
pub use compile::{CUDA_ON_HIP, CompileOptions, Compiled, assemble_amd, compile, compile_cuda, compile_hip};
pub use decompile::{DecompileOptions, Decompiled, Language, Report, Unit, decompile, decompile_to_each, passes};
pub use diagnostic::{Diagnostic, Kind};
pub use diff::{Change, Diff, DiffOptions, DiffRow, Outcome, Texts};
pub use files::Layout;
pub use gpu::GPUS;
pub use input::{Form, Input, InputLine, Kernel, Listed, ListedVariable, Part, Selection};
pub use labels::{Label, labels};
pub use launch::Launch;
pub use names::Names;
pub use resources::Resources;
pub use run::{Array, RunOptions, RunOutput, run};
pub use source_map::{SourceLoop, SourceMap};
pub use tools::{Tool, set_tool_folders, tools};
pub use translate::{Package, PackagedModule, TranslateOptions, Translated, Translation, translate};
pub use workers::{in_turn, with_threads};
