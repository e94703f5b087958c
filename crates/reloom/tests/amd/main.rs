//! HIP, and what clang makes of it for AMD's GPUs, behave as the input.

#[path = "../support/accuracy.rs"]
mod accuracy;
mod instructions;
mod kernels;
#[path = "../support/opcodes.rs"]
mod opcodes;
mod products;
mod refusals;
#[path = "../support/mod.rs"]
mod support;
mod waves;

use reloom::{DecompileOptions, Decompiled, Kernel, Language, TranslateOptions, Translated};

fn to_hip(kernels: &[Kernel], exact: bool) -> Decompiled {
    let mut options = DecompileOptions::default();
    (options.language, options.exact) = (Language::Hip, exact);
    reloom::decompile(kernels, &options).unwrap()
}

fn translate(kernels: &[Kernel], choose: impl FnOnce(&mut TranslateOptions)) -> Translated {
    let mut options = TranslateOptions::default();
    choose(&mut options);
    reloom::translate(kernels, &options).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn assert_none_failed(translated: &Translated) {
    let errors: Vec<String> = translated.reports.iter().filter_map(|it| Some(it.error.as_ref()?.to_string())).collect();
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}
