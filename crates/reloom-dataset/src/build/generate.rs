//! Builds a data set from random kernels. A row depends only on its seed, so shards need not know of each other.

use std::ops::Range;
use std::path::Path;

use reloom::{CUDA_ON_HIP, Diagnostic};
use reloom_generate::{Sample, general, tensor};
use serde_json::json;

use super::layout::{Layout, Pair, Variation};
use super::split::hash;
use crate::journal::Journal;
use crate::pipeline::Job;
use crate::score::passes_launch;
use crate::table::Output;
use crate::text::likeness::Likeness;
use crate::text::slices::{Keep, Outline};
use crate::text::{amd, hipify, listings};
use crate::{Outcome, Result, Schema, Scorer, Workers, blamed, digest};

/// So many kernels share a run of the compiler, most of which would go on its headers. They are always those from a
/// multiple of this, since labels tell a kernel's place in its file.
const BATCH: u64 = 16;
/// How many kernels are drawn for a seed, before it is taken that no reference will be right.
const MAX_DRAWS: u64 = 50;

/// What to generate.
pub struct GenerateOptions {
    /// Batches of rows take its architectures and levels in turn.
    pub layout: Layout,
    /// One for each row.
    pub seeds: Range<u64>,
    /// The share of general kernels. The rest are tensor operators.
    pub general_fraction: f64,
}

/// Writes a row for each seed.
pub fn generate(output: &Path, options: &GenerateOptions, workers: Workers) -> Result<()> {
    let GenerateOptions { layout, seeds, general_fraction } = options;
    let columns = layout.columns(&[("split", layout.split.is_some()), ("launch", true)]);
    let target = Output::plan(output, None, &columns)?;
    layout.try_compilers()?;
    let (mut journal, variations) = (Journal::beside(output)?, layout.variations());
    let batches = seeds.start / BATCH..seeds.end.div_ceil(BATCH);
    let wanted = |batch: u64| (batch * BATCH).max(seeds.start)..(batch + 1).saturating_mul(BATCH).min(seeds.end);
    let work = |seeds: &Range<u64>| {
        let variation = &variations[(seeds.start / BATCH % variations.len() as u64) as usize];
        Generator { options, variation }.batch(seeds.clone())
    };
    let settings = ("generate", layout.schema, &layout.targets, layout.rolled, general_fraction);
    let job = Job { settings, total: batches.end - batches.start, journal: Some(&mut journal), work };
    workers.run(job, batches.map(|it| Ok(wanted(it))), |_| {})?;
    let row = |Row { seed, pair, skeleton }: Row| {
        let mut row = pair.row(layout.schema, seed);
        row["split"] = json!(layout.split.as_ref().map(|it| it.side(hash(&format!("{} {skeleton}", it.seed)))));
        Ok(row)
    };
    target.write(journal.results::<Vec<Row>>()?.flat_map(|rows| match rows {
        Ok(rows) => rows.into_iter().map(row).collect(),
        Err(error) => vec![Err(error)],
    }))?;
    journal.remove()
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Row {
    seed: u64,
    pair: Pair,
    /// Kernels that differ only in their sizes have the same.
    skeleton: u64,
}

fn is_general(seed: u64, general_fraction: f64) -> bool {
    f64::from(hash(&format!("kind {seed}")) as u32) / 2f64.powi(32) < general_fraction
}

/// The kernel for a seed. Another draw gives another of the same kind.
fn sample(seed: u64, draw: u64, general_fraction: f64, schema: Schema) -> Sample {
    let (bits, tag) = (hash(&format!("kernel {seed} {draw}")), seed.to_string());
    if !is_general(seed, general_fraction) {
        return tensor::sample(bits as u64, &tag);
    }
    let size = 2 + (bits >> 64) as u32 % 7;
    let settings = general::Settings { size, is_fast_math: false, is_plain: schema != Schema::PtxCuda };
    reloom_generate::case::Case { tag, ..general::case(bits as u64, settings) }.sample()
}

/// The source with what it needs of its prelude.
fn standalone(sample: &Sample) -> String {
    Outline::of(&format!("{}{}", sample.prelude, sample.source)).slice(std::slice::from_ref(&sample.name), Keep::Least)
}

struct Generator<'a> {
    options: &'a GenerateOptions,
    variation: &'a Variation,
}

/// What the compilers made of a file of kernels.
#[derive(Default)]
struct Listings {
    nvidia: String,
    amd: String,
}

impl Generator<'_> {
    fn batch(&self, seeds: Range<u64>) -> Result<Vec<Row>> {
        let (first, schema) = (seeds.start / BATCH * BATCH, self.options.layout.schema);
        let draw = |seed: u64, number| sample(seed, number, self.options.general_fraction, schema);
        let samples: Vec<Sample> = (0..BATCH).map(|at| draw(first + at, 0)).collect();
        let together = self.compile(&samples)?;
        let row = |seed: u64| {
            let mut row = self.row(seed, &samples[(seed - first) as usize], &together)?;
            for number in 1..MAX_DRAWS {
                if row.is_none() {
                    let sample = [draw(seed, number)];
                    row = self.row(seed, &sample[0], &self.compile(&sample)?)?;
                }
            }
            row.ok_or_else(|| {
                Diagnostic::unusable(format!(
                    "none of {MAX_DRAWS} kernels for the seed {seed} has a reference that is right"
                ))
                .with_help("the flags or the targets may give code that reloom does not read")
            })
        };
        seeds.map(row).collect()
    }

    /// If a compiler fails, the listings lack the kernels.
    fn compile(&self, samples: &[Sample]) -> Result<Listings> {
        let (schema, mut nvcc) = (self.options.layout.schema, self.variation.nvcc.clone());
        let mut preludes: Vec<&str> = samples.iter().map(|it| it.prelude).collect();
        preludes.sort_unstable();
        preludes.dedup();
        let file: String = preludes.into_iter().chain(samples.iter().map(|it| it.source.as_str())).collect();
        let mut listings = Listings::default();
        nvcc.unassembled = true;
        listings.nvidia = blamed(reloom::compile(&file, schema.input_form(), &nvcc))?.unwrap_or_default();
        if schema == Schema::SassRdna3 {
            let assembly = reloom::compile_hip(&hipify::hip(&file, CUDA_ON_HIP), &self.variation.clang);
            listings.amd = blamed(assembly)?.unwrap_or_default();
        }
        Ok(listings)
    }

    /// There is none if its reference is not right.
    fn row(&self, seed: u64, sample: &Sample, listings: &Listings) -> Result<Option<Row>> {
        let (layout, source) = (&self.options.layout, standalone(sample));
        let halves = || {
            let symbol = listings::symbol(&listings.nvidia, &sample.name)?;
            let ptx = || listings::ptx_kernels(&listings.nvidia, &[symbol]);
            Some(match layout.schema {
                Schema::PtxCuda => (String::new(), ptx()?, source.clone()),
                Schema::CudaHip => (ptx()?, source.clone(), hipify::hip(&source, CUDA_ON_HIP)),
                Schema::SassRdna3 => {
                    let function = amd::function(&listings.amd, listings::symbol(&listings.amd, &sample.name)?)?;
                    (String::new(), listings::bare_sass(&listings.nvidia, &[symbol])?, function.into())
                }
            })
        };
        let Some((listing, input, reference)) = halves() else { return Ok(None) };
        let pair = Pair {
            family: sample.family.clone(),
            source_digest: digest(&source),
            launch: sample.launch.to_string(),
            ..layout.pair(self.variation, &listing, input, reference)
        };
        let (nvcc, compiler) = (&self.variation.nvcc, layout.answer_compiler());
        // Random conditions may never hold. A tensor operator has none, and takes longer to run than to build.
        let may_idle = is_general(seed, self.options.general_fraction);
        let is_right = match layout.schema == Schema::PtxCuda && (!nvcc.flags.is_empty() || nvcc.optimisation.is_some())
        {
            // A scorer builds the reference without them, and so gets other PTX.
            true => {
                Scorer::new(layout.schema, compiler).score(&pair.question(), &Ok(source.clone()))?.verdict
                    == Outcome::Right
            }
            false => passes_launch(layout.schema, &pair.question(), &compiler, may_idle)?,
        };
        Ok(is_right.then(|| Row { seed, pair, skeleton: Likeness::of(&source).skeleton }))
    }
}

#[cfg(test)]
mod tests {
    use crate::Schema;
    use crate::text::likeness::{Likeness, Neighbours};

    #[test]
    fn few_kernels_are_near_duplicates() {
        let count = 2000;
        let mut neighbours = Neighbours::default();
        let sources = (0..count).map(|seed| super::sample(seed, 0, 0.2, Schema::PtxCuda).source);
        let near = sources.filter(|it| !neighbours.add(Likeness::of(it)).is_empty()).count();
        assert!(near * 100 < count as usize, "{near}");
    }
}
