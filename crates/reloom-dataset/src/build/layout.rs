//! What the rows of a new data set are built for, and which columns they have.

use std::time::Duration;

use arrow_schema::DataType::Utf8;
use reloom::{CompileOptions, DecompileOptions, Form, Language};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::split::Split;
use crate::schema::{read, try_compiler};
use crate::table::Column;
use crate::{Question, Result, Schema, digest, predict};

/// What `build` and `generate` have in common.
pub struct Layout {
    pub schema: Schema,
    pub targets: Targets,
    /// Add the column `rolled_ptx`.
    pub rolled: bool,
    /// Add the column `split`.
    pub split: Option<Split>,
}

/// What to compile for. With any of the first three, rows say what they were built for.
#[derive(Clone, Debug, Serialize)]
pub struct Targets {
    /// For nvcc.
    pub architectures: Vec<String>,
    /// For clang.
    pub gpu: Option<String>,
    pub optimisations: Vec<u8>,
    pub nvcc_flags: Vec<String>,
    pub clang_flags: Vec<String>,
    /// For each run of a compiler.
    pub time_limit: Duration,
}

/// One way to build a pair.
pub struct Variation {
    pub nvcc: CompileOptions,
    pub clang: CompileOptions,
}

/// What the journal keeps of a row.
#[derive(Default, Serialize, Deserialize)]
pub struct Pair {
    /// What the variants of a kernel have in common.
    pub family: String,
    pub symbol: String,
    /// Of the CUDA that it is made from, without its place.
    pub source_digest: String,
    pub input: String,
    pub reference: String,
    pub input_arch: String,
    pub answer_arch: String,
    pub optimisation: Option<u8>,
    /// These are empty unless they were asked for.
    pub launch: String,
    pub rolled: String,
    pub check: String,
}

impl Layout {
    pub(super) fn variations(&self) -> Vec<Variation> {
        let Targets { architectures, gpu, optimisations, nvcc_flags, clang_flags, time_limit } = &self.targets;
        let usual = if self.schema == Schema::SassRdna3 { "sm_90" } else { "sm_80" };
        let architectures = if architectures.is_empty() { &[usual.to_owned()][..] } else { architectures };
        let levels = optimisations.iter().copied().map(Some).chain(optimisations.is_empty().then_some(None));
        let options = |architecture: &str, optimisation, flags: &[String]| {
            let mut options = CompileOptions::default();
            (options.architecture, options.optimisation) = (Some(architecture.into()), optimisation);
            (options.flags, options.time_limit) = (flags.into(), *time_limit);
            options
        };
        let variation = |architecture: &str, level| Variation {
            nvcc: options(architecture, level, nvcc_flags),
            clang: options(gpu.as_deref().unwrap_or(reloom::GPUS[0]), level, clang_flags),
        };
        architectures.iter().flat_map(|name| levels.clone().map(|level| variation(name, level))).collect()
    }

    pub(super) fn try_compilers(&self) -> Result<()> {
        self.variations().iter().try_for_each(|it| {
            try_compiler(self.schema.input_form(), &it.nvcc)?;
            if self.schema == Schema::PtxCuda { Ok(()) } else { try_compiler(Form::Amdgpu, &it.clang) }
        })
    }

    /// How a scorer builds answers: with no flags, and for what the row says.
    pub(super) fn answer_compiler(&self) -> CompileOptions {
        let mut options = CompileOptions::default();
        options.time_limit = self.targets.time_limit;
        options
    }

    /// Each of `more` is a column's name, and whether it is wanted.
    pub(super) fn columns(&self, more: &[(&'static str, bool)]) -> Vec<Column> {
        let published: &[&str] = match self.schema {
            Schema::PtxCuda => &["file", "name", "kernel", "input", "output"],
            Schema::SassRdna3 => &["file_id", "function_id", "cuda", "hip"],
            Schema::CudaHip => &["file_id", "function_id", "cuda_source", "hip_source"],
        };
        let has_architectures = !self.targets.architectures.is_empty() || self.targets.gpu.is_some();
        let optional = [("rolled_ptx", self.rolled)].into_iter().chain(more.iter().copied()).chain([
            ("input_arch", has_architectures),
            ("answer_arch", has_architectures),
            ("optimisation", !self.targets.optimisations.is_empty()),
        ]);
        let optional = optional.filter_map(|(name, is_wanted)| is_wanted.then_some(name));
        published.iter().copied().chain(optional).map(|name| (name, Utf8)).collect()
    }

    /// A pair with its two halves. `listing` is what nvcc made, and `input` what the row has.
    pub(super) fn pair(&self, variation: &Variation, listing: &str, input: String, reference: String) -> Pair {
        let [nvidia, amd] = [&variation.nvcc, &variation.clang].map(|it| it.architecture.clone().unwrap_or_default());
        let answer_arch = if self.schema == Schema::PtxCuda { nvidia.clone() } else { amd };
        let mut options = DecompileOptions::default();
        options.language = Language::Ptx;
        let code = if self.schema == Schema::CudaHip { listing } else { &input };
        let kernels = self.rolled.then(|| read(self.schema.input(), code, self.schema.input_form()).ok()).flatten();
        let rolled =
            kernels.and_then(|it| predict::decompile(&it, &options).ok()).map(|it| it.text).unwrap_or_default();
        let optimisation = variation.nvcc.optimisation;
        Pair { input, reference, input_arch: nvidia, answer_arch, optimisation, rolled, ..Pair::default() }
    }
}

impl Pair {
    pub(super) fn question(&self) -> Question {
        let settings = [&self.launch, &self.input_arch, &self.answer_arch].map(|it| Some(it.clone()));
        Question::new(Ok(self.input.clone()), Ok(self.reference.clone()), settings)
    }

    /// It has every column but `split` and `path`. The output takes those that are wanted.
    pub(super) fn row(&self, schema: Schema, number: u64) -> Value {
        json!({
            "file": self.family,
            "name": number.to_string(),
            "kernel": null,
            "file_id": format!("{}_O{}", &self.source_digest[..40], self.optimisation.unwrap_or(2)),
            "function_id": digest(&self.input)[..32],
            schema.input(): self.input,
            schema.reference(): self.reference,
            "rolled_ptx": self.rolled,
            "check": self.check,
            "launch": self.launch,
            "input_arch": self.input_arch,
            "answer_arch": self.answer_arch,
            "optimisation": self.optimisation.map(|level| format!("O{level}")),
        })
    }
}
