//! What each fuzz target does with its input. A reader may refuse anything, but may not panic or give a broken graph.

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
            reloom_container::device_functions(&contents);
            _ = reloom_container::describe(&contents, &kernels.iter().map(|it| it.symbol.as_str()).collect());
        }
    }
}
