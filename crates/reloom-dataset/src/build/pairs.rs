//! Makes the pairs of one source.

use std::rc::Rc;

use reloom::{CUDA_ON_HIP, Diagnostic, Form, Kernel, Kind};
use serde::{Deserialize, Serialize};

use super::BuildOptions;
use super::layout::{Pair, Variation};
use super::sources::Source;
use crate::schema::read;
use crate::text::slices::{Keep, Outline};
use crate::text::{amd, conditionals, hipify, listings};
use crate::{Outcome, Result, Schema, Scorer, blamed, brief, digest};

#[derive(Default, Serialize, Deserialize)]
pub struct Harvest {
    pub path: String,
    pub relative_path: String,
    /// Each with the CUDA that it is built from.
    pub pairs: Vec<(Pair, String)>,
    pub failures: Vec<String>,
    pub set_apart: Vec<String>,
}

/// Source, and what nvcc made of it.
struct Compiled {
    source: String,
    listing: String,
    kernels: Vec<Kernel>,
    /// Only where the listing is PTX.
    stages: Option<reloom::Compiled>,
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

    fn absent(compiler: &str) -> Self {
        Self::Source(format!("it is not in {compiler}'s output"))
    }
}

/// It is an error only if the machine or a tool fails.
pub fn harvest(source: &Source, options: &BuildOptions) -> Result<Harvest> {
    let (path, relative_path) = (source.path.clone(), source.relative_path.clone());
    let mut harvest = Harvest { path, relative_path, ..Harvest::default() };
    for variation in &options.layout.variations() {
        let text = source.text.as_deref().map_err(|why| Setback::Source(why.clone()));
        match text.and_then(|text| Build { source, options, variation }.file(text, &mut harvest)) {
            Err(Setback::Tools(error)) => return Err(error),
            Err(Setback::Source(why)) => harvest.failures.push(why),
            Ok(()) => {}
        }
    }
    harvest.failures.dedup();
    Ok(harvest)
}

/// The result for the first of the sources that gives one, or else why the first does not.
fn first_that<T>(mut sources: Vec<String>, build: impl Fn(String) -> Result<T, Setback>) -> Result<T, Setback> {
    sources.dedup();
    let mut first = None;
    for source in sources {
        match build(source) {
            Err(setback @ Setback::Source(_)) => _ = first.get_or_insert(setback),
            result => return result,
        }
    }
    Err(first.expect("there is a source"))
}

struct Build<'a> {
    source: &'a Source,
    options: &'a BuildOptions,
    variation: &'a Variation,
}

/// One source, read twice.
struct Outlines<'a> {
    /// With only the branches of its conditionals that nvcc takes.
    resolved: Outline<'a>,
    given: Outline<'a>,
}

impl Build<'_> {
    fn schema(&self) -> Schema {
        self.options.layout.schema
    }

    fn file(&self, text: &str, harvest: &mut Harvest) -> Result<(), Setback> {
        let (given, marked) = (Outline::of(text), conditionals::marked(text));
        let first = match marked {
            Some(marked) => self.compile(marked, Form::Ptx),
            None => self.compile(given.whole(), self.schema().input_form()),
        };
        // This attempt's messages have the lines of the files.
        let whole = Rc::new(first.map_err(|setback| self.compile(text.into(), Form::Ptx).err().unwrap_or(setback))?);
        let resolved = conditionals::resolved(text, whole.stages.as_ref().map_or("", |it| &it.expanded));
        let source_digest = digest(given.whole());
        let outlines = Outlines { resolved: Outline::of(&resolved), given };
        let scorer = Scorer::new(self.schema(), self.options.layout.answer_compiler());
        let own: Vec<Kernel> = whole.kernels.iter().filter(|it| outlines.resolved.has(&it.name())).cloned().collect();
        for kernels in own.chunks(if self.options.whole_files { own.len().max(1) } else { 1 }) {
            let name = kernels[0].name();
            let (mut pair, compiled) = match self.pair(kernels, &outlines, &whole) {
                Err(Setback::Source(why)) => {
                    harvest.failures.push(format!("`{name}`: {why}"));
                    continue;
                }
                result => result?,
            };
            pair.source_digest.clone_from(&source_digest);
            let nvcc = &self.variation.nvcc;
            let known = compiled.stages.as_ref().filter(|_| nvcc.flags.is_empty() && nvcc.optimisation.is_none());
            let known = known.map(|it| (compiled.source.as_str(), it));
            let score =
                scorer.score_with(&pair.question(), &Ok(pair.reference.clone()), known).map_err(Setback::Tools)?;
            pair.check = match score.verdict {
                Outcome::Right => "same",
                Outcome::Wrong => "different",
                _ => "undecided",
            }
            .into();
            match score.verdict == Outcome::Right || self.options.check {
                true => harvest.pairs.push((pair, compiled.source.clone())),
                false => harvest
                    .set_apart
                    .push(format!("`{name}` is set apart, as its reference is not right: {}", score.reason)),
            }
        }
        Ok(())
    }

    fn compile(&self, source: String, form: Form) -> Result<Compiled, Setback> {
        let nvcc = &self.variation.nvcc;
        let (listing, stages) = match form {
            Form::Ptx => reloom::compile_cuda(&source, nvcc).map(|it| (it.ptx.clone(), Some(it))),
            _ => reloom::compile(&source, form, nvcc).map(|listing| (listing, None)),
        }
        .map_err(Setback::of_compiler)?;
        let kernels = match listing.contains(if form == Form::Ptx { ".entry" } else { "STO_CUDA_ENTRY" }) {
            true => read("nvcc's output", &listing, form).map_err(Setback::of_reader)?,
            false => Vec::new(),
        };
        Ok(Compiled { source, listing, kernels, stages })
    }

    /// Both halves are built from the least of the source that stands alone.
    fn pair(
        &self,
        kernels: &[Kernel],
        outlines: &Outlines,
        whole: &Rc<Compiled>,
    ) -> Result<(Pair, Rc<Compiled>), Setback> {
        let Outlines { resolved, given } = outlines;
        let (schema, names): (_, Vec<String>) = (self.schema(), kernels.iter().map(Kernel::name).collect());
        let least = resolved.slice(&names, Keep::Least);
        let slices =
            vec![self.pruned(&least, &names)?, least, resolved.slice(&names, Keep::Doubtful), resolved.whole()];
        let (compiled, own) = first_that(slices, |slice| {
            let compiled =
                if slice == whole.source { whole.clone() } else { Rc::new(self.compile(slice, schema.input_form())?) };
            // The symbol of a static kernel has a hash of its file.
            let find =
                |kernel: &Kernel| kernel.partner(&compiled.kernels).filter(|it| it.name() == kernel.name()).cloned();
            let own: Vec<Kernel> = kernels.iter().map(find).collect::<Option<_>>().ok_or(Setback::absent("nvcc"))?;
            Ok((compiled, own))
        })?;
        let symbols: Vec<&str> = own.iter().map(Kernel::symbol).collect();
        let input = match schema {
            Schema::PtxCuda => listings::ptx_kernels(&compiled.listing, &symbols),
            Schema::SassRdna3 => listings::bare_sass(&compiled.listing, &symbols),
            Schema::CudaHip => Some(compiled.source.clone()),
        };
        let input = input.ok_or(Setback::absent("nvcc"))?;
        let reference = match schema {
            Schema::PtxCuda => compiled.source.clone(),
            // Where nvcc's branch has inline PTX, another may be portable.
            _ => first_that(vec![compiled.source.clone(), given.slice(&names, Keep::Doubtful)], |it| {
                self.for_amd(&it, &own)
            })?,
        };
        let mut pair = self.options.layout.pair(self.variation, &compiled.listing, input, reference);
        pair.family = names[0].split('<').next().unwrap_or_default().into();
        pair.symbol = if schema == Schema::CudaHip { pair.family.clone() } else { symbols[0].into() };
        let is_its = |name: &str| kernels.iter().any(|it| it.name() == name || it.symbol() == name);
        let launch = self
            .source
            .launch
            .as_ref()
            .filter(|(kernel, _)| kernel.as_deref().map_or(whole.kernels.len() == 1, is_its));
        pair.launch = launch.map(|(_, json)| json.clone()).unwrap_or_default();
        Ok((pair, compiled))
    }

    /// The slice without the overloads that it never calls, which a build for debugging shows.
    fn pruned(&self, slice: &str, kernels: &[String]) -> Result<String, Setback> {
        let (outline, mut nvcc) = (Outline::of(slice), self.variation.nvcc.clone());
        if !outline.has_overloads() {
            return Ok(slice.into());
        }
        (nvcc.unassembled, nvcc.optimisation) = (true, None);
        nvcc.flags.push("-G".into());
        let ptx = blamed(reloom::compile(&outline.whole(), Form::Ptx, &nvcc)).map_err(Setback::Tools)?;
        let Ok(ptx) = ptx else { return Ok(slice.into()) };
        Ok(Outline::of(&outline.without_idle_overloads(&listings::source_lines(&ptx))).slice(kernels, Keep::Least))
    }

    /// The reference, as HIP or as clang's assembly of that.
    fn for_amd(&self, cuda: &str, kernels: &[Kernel]) -> Result<String, Setback> {
        let hip = hipify::hip(cuda, CUDA_ON_HIP);
        let assembly = reloom::compile_hip(&hip, &self.variation.clang).map_err(Setback::of_compiler)?;
        match self.schema() {
            Schema::CudaHip => Ok(hip),
            _ if self.options.whole_files => Ok(assembly),
            _ => {
                let all = read("clang's output", &assembly, Form::Amdgpu).map_err(Setback::of_reader)?;
                let function = kernels[0].partner(&all).and_then(|it| amd::function(&assembly, it.symbol()));
                function.map(str::to_owned).ok_or(Setback::absent("clang"))
            }
        }
    }
}
