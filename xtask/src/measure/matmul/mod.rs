//! Times a 512 x 512 x 512 tiled matrix product in the executor against the plain C loop. It needs gcc and nvcc.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use reloom::{Input, Kernel, Launch, RunOptions};
use serde_json::json;

const SIZE: usize = 512;
const ROUNDS: usize = 9;

#[derive(Debug)]
struct Sample {
    seconds: f64,
    /// Of the product's elements.
    sum: f64,
}

pub fn run() -> Result<()> {
    let (sources, scratch) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src/measure/matmul"), tempfile::tempdir()?);
    let plain = scratch.path().join("plain");
    if !Command::new("gcc").arg("-O2").arg(sources.join("plain.c")).arg("-o").arg(&plain).status()?.success() {
        bail!("gcc failed");
    }
    let input = Input::compile(&sources.join("tiled.cu"), include_bytes!("tiled.cu"), Some("sm_80"))?;
    let (kernel, launch) = (input.kernels(&Default::default())?.remove(0), launch()?);

    // The four take turns, so that other load on the machine falls on all alike.
    let mut best = [f64::INFINITY; 4];
    for _ in 0..ROUNDS {
        let tiled = |threads, races| run_tiled(&kernel, &launch, threads, races);
        let samples = [run_plain(&plain)?, tiled(1, false)?, tiled(2, false)?, tiled(1, true)?];
        if samples.iter().any(|sample| sample.sum != samples[0].sum) {
            bail!("the results differ: {samples:?}");
        }
        best = std::array::from_fn(|index| best[index].min(samples[index].seconds));
    }
    let [plain, one, two, watched] = best;
    println!("best of {ROUNDS}");
    println!("C, gcc -O2         {plain:.3} s");
    println!("reloom, 1 thread   {one:.3} s   {:.2} times the time of C", one / plain);
    println!("reloom, 2 threads  {two:.3} s   {:.2} times the speed of 1 thread", one / two);
    println!("finding races      {watched:.3} s   {:.2} times the time of 1 thread", watched / one);
    Ok(())
}

fn launch() -> Result<Launch> {
    let matrix = |period: usize| json!({ "buffer": "f32", "values": (0..SIZE * SIZE).map(|it| it % period).collect::<Vec<_>>() });
    let arguments = json!([matrix(7), matrix(5), matrix(1), { "scalar": "i32", "value": SIZE }]);
    let launch = json!({ "grid": [SIZE / 16, SIZE / 16], "block": [16, 16], "args": arguments });
    Ok(Launch::from_json("the launch", launch.to_string().as_bytes(), |name| std::fs::read(name))?)
}

fn run_plain(program: &Path) -> Result<Sample> {
    let output = String::from_utf8(Command::new(program).output()?.stdout)?;
    let (seconds, sum) = output.trim().split_once(' ').context("the C program printed no result")?;
    Ok(Sample { seconds: seconds.parse()?, sum: sum.parse()? })
}

fn run_tiled(kernel: &Kernel, launch: &Launch, threads: usize, races: bool) -> Result<Sample> {
    let mut options = RunOptions::default();
    options.races = races;
    let start = Instant::now();
    let output = reloom::with_threads(NonZeroUsize::try_from(threads)?, || reloom::run(kernel, launch, &options))??;
    let seconds = start.elapsed().as_secs_f64();
    let product = output.buffers[2].as_ref().context("the result is missing")?;
    let (words, _) = product.bytes().as_chunks();
    Ok(Sample { seconds, sum: words.iter().map(|&bytes| f64::from(f32::from_le_bytes(bytes))).sum() })
}
