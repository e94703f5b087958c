//! AMD's assembly and code objects behave as the source that they were built from, and as AMD's manual says.

mod cdna;
mod containers;
mod divisions;
mod hardware;
mod instructions;
mod kernels;
mod listings;
mod orders;
#[path = "../support/mod.rs"]
mod support;

use std::sync::LazyLock;

use reloom::{DecompileOptions, Input, Kernel, Launch, RunOutput, Verdict};
use reloom_toolchain::Product;
use serde_json::Value;

const SOURCE: &str = include_str!("kernels.cu");
static ASSEMBLY: LazyLock<String> = LazyLock::new(|| String::from_utf8(compile("gfx1100", Product::Assembly)).unwrap());
static CODE_OBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| compile("gfx1100", Product::CodeObject));

fn compile(gpu: &str, product: Product) -> Vec<u8> {
    reloom_toolchain::compile_hip(SOURCE.as_bytes(), gpu, product).unwrap_or_else(|error| panic!("{error}"))
}

fn read(bytes: &[u8]) -> Vec<Kernel> {
    support::read("input", bytes)
}

fn named<'a>(kernels: &'a [Kernel], name: &str) -> &'a Kernel {
    kernels.iter().find(|kernel| kernel.name() == name).unwrap_or_else(|| panic!("there is no `{name}`"))
}

fn launch(description: &Value) -> Launch {
    Launch::from_json("launch", description.to_string().as_bytes(), |_| unreachable!()).unwrap()
}

fn run(kernel: &Kernel, launch: &Launch) -> RunOutput {
    reloom::run(kernel, launch, &Default::default()).unwrap_or_else(|error| panic!("{}: {error}", kernel.name()))
}

struct Answer {
    source: String,
    /// Every error and warning.
    messages: String,
}

fn decompile(kernel: &Kernel) -> Answer {
    let decompiled = reloom::decompile(std::slice::from_ref(kernel), &DecompileOptions::default()).unwrap();
    let report = &decompiled.reports[0];
    let messages = report.error.iter().chain(&report.warnings).map(|it| format!("{it}\n")).collect();
    Answer { source: decompiled.units.into_iter().map(|unit| unit.source).collect(), messages }
}

/// Why the text, or its first kernel, cannot be read.
fn refusal(bytes: &[u8]) -> String {
    match Input::read("input", bytes).and_then(|input| input.kernels(&Default::default())) {
        Ok(kernels) => decompile(&kernels[0]).messages,
        Err(error) => error.to_string(),
    }
}

fn is_same(first: &Kernel, second: &Kernel) -> bool {
    matches!(reloom::check(first, second, &Default::default()).unwrap(), Verdict::Same(_))
}
