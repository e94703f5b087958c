//! Makes the pairs of one source.

use reloom::{DecompileOptions, Diagnostic, Form, Kernel, Kind, Language, Verdict};
use serde::{Deserialize, Serialize};

use super::BuildOptions;
use super::sources::Source;
use crate::schema::read;
use crate::text::slices::Outline;
use crate::text::{amd, listings, sass};
use crate::{Result, Schema, brief, digest, predict};

#[derive(Serialize, Deserialize)]
pub struct Harvest {
    pub path: String,
    pub relative_path: String,
    /// Of the source, with its headers and without its place.
    pub digest: String,
    pub pairs: Vec<Pair>,
    pub failures: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Pair {
    pub name: String,
    pub symbol: String,
    pub input: String,
    pub reference: String,
    /// These two are empty unless they were asked for.
    pub rolled: String,
    pub check: String,
}

/// Source, and what nvcc made of it.
#[derive(Clone)]
struct Compiled {
    source: String,
    listing: String,
    kernels: Vec<Kernel>,
}

/// It is an error only if a tool is missing or does not run.
pub fn harvest(source: &Source, options: &BuildOptions) -> Result<Harvest> {
    let (path, relative_path) = (source.path.clone(), source.relative_path.clone());
    let mut harvest = Harvest { path, relative_path, digest: String::new(), pairs: Vec::new(), failures: Vec::new() };
    let outcome = source.text.as_deref().map_err(|why| Setback::Source(why.clone())).and_then(|text| {
        let outline = Outline::of(text);
        // The second attempt's messages have the lines of the files.
        let whole = compile(outline.whole(), options).or_else(|_| compile(text.into(), options))?;
        harvest.digest = digest(&whole.source);
        for kernel in &whole.kernels {
            match pair(kernel, &outline, &whole, options) {
                Ok(pair) => harvest.pairs.push(pair),
                Err(Setback::Source(why)) => harvest.failures.push(format!("`{}`: {why}", kernel.name())),
                Err(tools) => return Err(tools),
            }
        }
        Ok(())
    });
    match outcome {
        Err(Setback::Tools(error)) => return Err(error),
        Err(Setback::Source(why)) => harvest.failures.push(why),
        Ok(()) => {}
    }
    Ok(harvest)
}

enum Setback {
    Source(String),
    Tools(Diagnostic),
}

impl Setback {
    fn of_compiler(error: Diagnostic) -> Self {
        if error.kind() == Kind::Unusable { Self::Tools(error) } else { Self::of_reader(error) }
    }

    fn of_reader(error: Diagnostic) -> Self {
        Self::Source(brief(&error))
    }
}

fn compile(source: String, options: &BuildOptions) -> Result<Compiled, Setback> {
    let form = options.schema.input_form();
    let listing = reloom::compile(&source, form, &options.compiler).map_err(Setback::of_compiler)?;
    let kernels = match listing.contains(if form == Form::Ptx { ".entry" } else { "STO_CUDA_ENTRY" }) {
        true => read("nvcc's output", &listing, form).map_err(Setback::of_reader)?,
        false => Vec::new(),
    };
    Ok(Compiled { source, listing, kernels })
}

/// Both halves are built from the kernel's slice of the source, or from all of it if the slice does not stand alone.
fn pair(kernel: &Kernel, outline: &Outline, whole: &Compiled, options: &BuildOptions) -> Result<Pair, Setback> {
    let (name, schema) = (kernel.name(), options.schema);
    let slice = Some(outline.slice(&name)).filter(|it| *it != whole.source).map(|it| compile(it, options));
    let is_kernel = |it: &&Kernel| it.symbol() == kernel.symbol();
    let compiled = match &slice {
        Some(Ok(slice)) if slice.kernels.iter().any(|it| is_kernel(&it)) => slice,
        Some(Err(Setback::Tools(error))) => return Err(Setback::Tools(error.clone())),
        _ => whole,
    };
    let absent = |compiler: &str| Setback::Source(format!("it is not in {compiler}'s output"));
    let (input, reference, other_half) = match schema {
        Schema::PtxCuda => {
            let input = listings::ptx_kernel(&compiled.listing, kernel.symbol()).ok_or_else(|| absent("nvcc"))?;
            (input, compiled.source.clone(), Ok(compiled.kernels.clone()))
        }
        Schema::SassRdna3 => {
            let input = listings::bare_sass(&compiled.listing, kernel.symbol()).ok_or_else(|| absent("nvcc"))?;
            let assembly = reloom::compile(&compiled.source, Form::Amdgpu, &options.amd_compiler());
            let assembly = assembly.map_err(Setback::of_compiler)?;
            let kernels = read("clang's output", &assembly, Form::Amdgpu).map_err(Setback::of_reader)?;
            let function = kernel.partner(&kernels).and_then(|it| amd::function(&assembly, it.symbol()));
            let function = function.ok_or_else(|| absent("clang"))?;
            (input, function.to_owned(), read(schema.reference(), function, Form::Amdgpu))
        }
    };
    let (mut rolled, mut check) = (String::new(), String::new());
    let stored = (options.rolled || options.check).then(|| schema.read_input(&input).ok()).flatten();
    if let Some(stored) = stored.as_ref().filter(|_| options.rolled) {
        let mut settings = DecompileOptions::default();
        settings.language = Language::Ptx;
        rolled = predict::decompile(stored, &settings).map(|it| it.text).unwrap_or_default();
    }
    if options.check {
        let verdict = || {
            let (first, second) = (stored.as_ref()?.first()?, kernel.partner(other_half.as_ref().ok()?)?);
            match schema {
                Schema::PtxCuda => reloom::check(first, second, &Default::default()).ok(),
                Schema::SassRdna3 => {
                    let (verdict, _) =
                        reloom::check_with_reference(first, second, second, sass::axes(&input, "SR_TID")).ok()?;
                    Some(verdict)
                }
            }
        };
        check = verdict().as_ref().map_or("undecided", Verdict::word).into();
    }
    Ok(Pair { name, symbol: kernel.symbol().into(), input, reference, rolled, check })
}
