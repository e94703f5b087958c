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

#![warn(missing_docs)]

mod block_search;
mod check;
mod compile;
mod decompile;
mod diagnostic;
mod input;
mod launch;
mod lockstep;
mod resources;
mod run;
mod tools;
mod translate;
mod workers;

pub use block_search::check_with_reference;
pub use check::{Agreement, CheckOptions, Difference, Verdict, check, check_all};
pub use compile::{CompileOptions, assemble_amd, compile};
pub use decompile::{DecompileOptions, Decompiled, Language, Report, Unit, decompile, passes};
pub use diagnostic::{Diagnostic, Kind};
pub use input::{Form, Input, Kernel, Listed, Selection};
pub use launch::Launch;
pub use resources::Resources;
pub use run::{Array, RunOptions, RunOutput, run};
pub use tools::{Tool, set_tool_folders, tools};
pub use translate::{GPUS, TranslateOptions, Translated, Translation, translate};
pub use workers::with_threads;
