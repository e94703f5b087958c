//! What each fuzz target does with its input. A reader may refuse anything, but may not panic or give a broken graph.

// The crate that this is part of would bring Arrow and Parquet with it.
#[path = "../../crates/reloom-dataset/src/text/mod.rs"]
mod text;

use reloom::{DecompileOptions, Input, Language, Launch};
use reloom_ir::Diagnostic;
use reloom_ir::graph::{Module, verify};

fn listing(bytes: &[u8], recognise: fn(&str) -> bool, read: fn(&str) -> Result<Vec<Module>, Diagnostic>) {
    // On this thread, since handing each input to another takes longer than reading it. Only the first call counts.
    _ = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global();
    let text = String::from_utf8_lossy(bytes);
    recognise(&text);
    for module in read(&text).unwrap_or_default() {
        for function in module.functions.values() {
            let verdict = function.body.defined().map(|graph| verify(&module, &function.interface, graph));
            assert_eq!(verdict.and_then(Result::err), None);
        }
    }
}

pub fn ptx(bytes: &[u8]) {
    listing(bytes, reloom_ptx::is_ptx, reloom_ptx::read);
}

pub fn sass(bytes: &[u8]) {
    listing(bytes, reloom_sass::is_sass, reloom_sass::read);
}

pub fn amdgpu(bytes: &[u8]) {
    listing(bytes, reloom_amdgpu::is_amdgpu, reloom_amdgpu::read);
}

pub fn container(bytes: &[u8]) {
    for file in reloom_container::open(bytes.to_vec()).unwrap_or_default() {
        for image in &file.images {
            _ = image.symbols(&file.bytes);
            let (Ok(inventory), Ok(contents)) = (image.inventory(&file.bytes), image.contents(&file.bytes)) else {
                continue;
            };
            _ = (reloom_container::device_functions(&contents), reloom_container::check_names(&contents));
            _ = reloom_container::describe(&contents, &inventory.kernels.iter().map(|it| &*it.symbol).collect());
            reloom_container::with_bodies(&contents, |symbol, _| symbol.len() % 2 == 0);
        }
    }
}

/// The library turns a panic into an error, which is no refusal.
fn show(error: &reloom::Diagnostic) {
    assert!(!error.to_string().starts_with("error: internal error"), "{error}");
}

/// A launch file, an array file, the IR's text form, and an input as far as its listing.
pub fn files(bytes: &[u8]) {
    launch(bytes);
    _ = reloom_ir::graph::parse(&String::from_utf8_lossy(bytes));
    if reloom_container::is_container(bytes) {
        return;
    }
    match Input::read("input", bytes).and_then(|input| input.kernels(&Default::default())) {
        Ok(kernels) => kernels.iter().for_each(|it| _ = (it.listing(), it.resources().inspect_err(show))),
        Err(error) => show(&error),
    }
}

fn launch(bytes: &[u8]) {
    let with_array = br#"{"grid": [1], "block": [1], "args": [{"buffer": "f32", "file": "array"}]}"#;
    for json in [bytes, with_array] {
        if let Ok(launch) = Launch::from_json("launch", json, |_| Ok(bytes.to_vec())).inspect_err(show) {
            let again = Launch::from_json("again", launch.to_json().as_bytes(), |_| unreachable!());
            assert_eq!(again.map(|it| it.to_json()), Ok(launch.to_json()));
        }
    }
}

/// The source, listings and replies in a data set's cells.
pub fn cells(bytes: &[u8]) {
    use text::slices::{Keep, Outline};
    use text::{amd, conditionals, cuda, descriptor, directives, headers, hipify, inline_assembly, libraries};
    use text::{likeness, listings, replies, sass};

    let (text, names) = (&*String::from_utf8_lossy(bytes), ["k<1>".to_owned(), "other".to_owned()]);
    let outline = Outline::of(text);
    _ = (outline.whole(), [Keep::Least, Keep::Doubtful].map(|keep| outline.slice(&names, keep)), cuda::size(text));
    _ = (replies::source(text, &names), replies::assembly(text), inline_assembly::objection(text, text));
    _ = (conditionals::marked(text), conditionals::resolved(text, text), hipify::hip(text, text));
    _ = (libraries::with_headers(text), likeness::Neighbours::default().add(likeness::Likeness::of(text)));
    _ = (listings::symbol(text, "k"), listings::has_ptx_kernel(text, "k", text));
    _ = (outline.has("n::k"), outline.has_overloads(), outline.without_idle_overloads(&listings::source_lines(text)));
    _ = (amd::exports(text, "k"), amd::inline_instructions(text));
    _ = (headers::is_guarded(text), headers::included(text), headers::is_pragma_once(text));
    _ = (listings::ptx_kernels(text, &["k"]), listings::bare_sass(text, &["k"]), listings::anonymous(text, "k"));
    _ = (amd::function(text, "k"), amd::undefined(text).count(), amd::has_descriptor(text));
    _ = (amd::instruction_count(text), sass::axes(text, "SR_TID"), descriptor::candidates(text, "k", text, text));
    _ = (directives::unfollowed(text), directives::without_launch_bound(text));
}

/// The parsers of mangled symbols and of formats, alone. That is far faster than in [`names`].
pub fn symbols(bytes: &[u8]) {
    for part in bytes.split(|&byte| byte == 0) {
        let symbol = String::from_utf8_lossy(part);
        _ = (reloom_mangling::name(&symbol), reloom_mangling::cuda_symbol(&symbol));
        _ = (reloom_flow::layout::declared_size(&symbol), reloom_ir::printf::conversions(part));
    }
}

/// A symbol, a format and the text for its `%s`, with zeros between, go through every stage in a small kernel.
pub fn names(bytes: &[u8]) {
    let mut parts = bytes.split(|&byte| byte == 0);
    let [symbol, format, text] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let symbol = String::from_utf8_lossy(symbol).replace(|it: char| !it.is_ascii_alphanumeric() && it != '$', "_");
    let string = |name: &str, bytes: &[u8]| {
        let values: String = bytes.iter().map(|byte| format!("{byte}, ")).collect();
        format!(".global .b8 {name}[{}] = {{{values}0}};", bytes.len() + 1)
    };
    let ptx = format!("{}\n{}\n{}", string("$str", format), string("$str1", text), include_str!("prints.ptx"));
    let input = Input::read("names", ptx.replace("SYMBOL", &symbol).as_bytes());
    let Ok(kernels) = input.and_then(|it| it.kernels(&Default::default())).inspect_err(show) else { return };
    _ = kernels[0].name();
    let mut options = DecompileOptions::default();
    options.language = [Language::Cuda, Language::Hip, Language::Ptx][bytes.len() % 3];
    let decompiled = reloom::decompile(&kernels, &options).expect("the options are valid");
    decompiled.reports.iter().flat_map(|it| &it.error).for_each(show);
    for unit in decompiled.units {
        assert!(unit.source.bytes().all(|byte| matches!(byte, b'\n' | b'\t' | b' '..=b'~')), "{}", unit.source);
        unit.source_map();
    }
    let launch =
        br#"{"grid": [1], "block": [1], "args": [{"buffer": "u8", "count": 1}, {"scalar": "i32", "value": -7}]}"#;
    let launch = Launch::from_json("launch", launch, |_| unreachable!()).expect("the launch is valid");
    _ = reloom::run(&kernels[0], &launch, &Default::default()).inspect_err(show);
}
