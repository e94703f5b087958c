#![no_main]

// The crate that this is part of would bring Arrow and Parquet with it.
#[path = "../../crates/reloom-dataset/src/text/mod.rs"]
mod text;

use text::{amd, cuda, descriptor, directives, fences, headers, listings, sass, slices};

fn cell(text: &str) {
    let outline = slices::Outline::of(text);
    _ = (outline.whole(), outline.slice("k<1>"), cuda::size(text), fences::code(text, "__global__"));
    _ = (headers::is_guarded(text), headers::included(text), headers::is_pragma_once(text));
    _ = (listings::ptx_kernel(text, "k"), listings::bare_sass(text, "k"), listings::anonymous(text, "k"));
    _ = (amd::function(text, "k"), amd::undefined(text).count(), amd::has_descriptor(text));
    _ = (amd::instruction_count(text), sass::axes(text, "SR_TID"), descriptor::candidates(text, "k", text, text));
    _ = (directives::unfollowed(text), directives::without_launch_bound(text));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    reloom_fuzz::files(bytes);
    cell(&String::from_utf8_lossy(bytes));
});
