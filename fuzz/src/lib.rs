//! What each fuzz target does with its input. A reader may refuse anything, but may not panic or give a broken graph.

use reloom::{DecompileOptions, Input, Language, Launch};
use reloom_ir::Diagnostic;
use reloom_ir::graph::{Module, verify};

fn text(bytes: &[u8], recognise: fn(&str) -> bool, read: fn(&str) -> Result<Vec<Module>, Diagnostic>) {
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
    text(bytes, reloom_ptx::is_ptx, reloom_ptx::read);
}

pub fn sass(bytes: &[u8]) {
    text(bytes, reloom_sass::is_sass, reloom_sass::read);
}

pub fn amdgpu(bytes: &[u8]) {
    text(bytes, reloom_amdgpu::is_amdgpu, reloom_amdgpu::read);
}

pub fn container(bytes: &[u8]) {
    for image in reloom_container::images(bytes).unwrap_or_default() {
        if let (Ok(kernels), Ok(contents)) = (image.kernels(bytes), image.contents(bytes)) {
            _ = (reloom_container::device_functions(&contents), reloom_container::check_names(&contents));
            _ = reloom_container::describe(&contents, &kernels.iter().map(|it| it.symbol.as_str()).collect());
        }
    }
}

/// A launch file, an array file, the IR's text form, and an input as far as its listing and its messages.
pub fn files(bytes: &[u8]) {
    let with_array = br#"{"grid": [1], "block": [1], "args": [{"buffer": "f32", "file": "array"}]}"#;
    for json in [bytes, with_array] {
        match Launch::from_json("launch", json, |_| Ok(bytes.to_vec())) {
            Ok(launch) => {
                let again = Launch::from_json("again", launch.to_json().as_bytes(), |_| unreachable!());
                assert_eq!(again.map(|it| it.to_json()), Ok(launch.to_json()));
            }
            Err(error) => _ = error.to_string(),
        }
    }
    _ = reloom_ir::graph::parse(&String::from_utf8_lossy(bytes));
    if reloom_container::is_container(bytes) {
        return;
    }
    match Input::read("input", bytes).and_then(|input| input.kernels(&Default::default())) {
        Ok(kernels) => kernels.iter().for_each(|it| _ = (it.listing(), it.resources().map_err(|why| why.to_string()))),
        Err(error) => _ = error.to_string(),
    }
}

/// A symbol, a format and the text for its `%s`, with zeros between, go through every stage in a small kernel.
pub fn names(bytes: &[u8]) {
    let mut parts = bytes.split(|&byte| byte == 0);
    let [symbol, format, text] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let symbol = String::from_utf8_lossy(symbol);
    _ = (reloom_amdgpu::cuda_symbol(&symbol), reloom_flow::layout::declared_size(&symbol));
    let symbol = symbol.replace(|it: char| !it.is_ascii_alphanumeric() && it != '$', "_");
    let string = |name: &str, bytes: &[u8]| {
        let values: String = bytes.iter().map(|byte| format!("{byte}, ")).collect();
        format!(".global .b8 {name}[{}] = {{{values}0}};", bytes.len() + 1)
    };
    let ptx = format!("{}\n{}\n{}", string("$str", format), string("$str1", text), include_str!("prints.ptx"));
    let input = Input::read("names", ptx.replace("SYMBOL", &symbol).as_bytes());
    let Ok(kernels) = input.and_then(|it| it.kernels(&Default::default())) else { return };
    _ = kernels[0].name();
    let mut options = DecompileOptions::default();
    options.language = [Language::Cuda, Language::Hip, Language::Ptx][bytes.len() % 3];
    for unit in reloom::decompile(&kernels, &options).expect("the options are valid").units {
        assert!(unit.source.bytes().all(|byte| matches!(byte, b'\n' | b'\t' | b' '..=b'~')), "{}", unit.source);
        unit.source_map();
    }
    let launch =
        br#"{"grid": [1], "block": [1], "args": [{"buffer": "u8", "count": 1}, {"scalar": "i32", "value": -7}]}"#;
    let launch = Launch::from_json("launch", launch, |_| unreachable!()).expect("the launch is valid");
    _ = reloom::run(&kernels[0], &launch, &Default::default());
}
