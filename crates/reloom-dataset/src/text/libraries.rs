//! Which of the standard headers and of CUDA's some code needs, going by its names.

use std::collections::HashSet;

use super::headers;
use super::outline::{self, Kind};

/// The spellings of a header, the usual one first, and whether a name is one of its own.
type Library = (&'static [&'static str], fn(&str) -> bool);

const LIBRARIES: [Library; 16] = [
    (&["cassert", "assert.h"], |it| it == "assert"),
    (&["cfloat", "float.h"], |it| it.starts_with("FLT_") || it.starts_with("DBL_")),
    (&["cstdint", "stdint.h", "inttypes.h", "cinttypes"], |it| {
        let is_type = it.trim_start_matches('u').starts_with("int") && it.ends_with("_t");
        let limit = it.trim_start_matches('U').strip_prefix("INT");
        is_type || it == "SIZE_MAX" || limit.is_some_and(|it| it.starts_with(['8', '1', '3', '6']))
    }),
    (&["cstdio", "stdio.h"], |it| it == "printf"),
    (&["limits"], |it| it == "numeric_limits"),
    (&["type_traits"], |it| {
        ["is_same", "is_integral", "is_floating_point", "enable_if"].iter().any(|own| it.starts_with(own))
    }),
    (&["cooperative_groups.h"], |it| it == "cooperative_groups"),
    (&["cuComplex.h"], |it| it.contains("cu") && it.ends_with("Complex")),
    (&["cuda_bf16.h"], |it| it.contains("bfloat16") && !it.starts_with("hip")),
    (&["cuda_fp16.h"], |it| {
        matches!(it, "half" | "half2" | "make_half2") || (it.starts_with("__") && it.contains("half"))
    }),
    (&["cuda_fp8.h"], |it| it.starts_with("__nv_") && it.contains("fp8")),
    (&["cuda_pipeline.h", "cuda_pipeline_primitives.h"], |it| it.starts_with("__pipeline_")),
    (&["curand_kernel.h"], |it| it.starts_with("curand")),
    (&["math_constants.h"], |it| it.starts_with("CUDART_") && it != "CUDART_VERSION"),
    (&["mma.h"], |it| it == "nvcuda"),
    (&["cuda.h"], |it| it.starts_with("CUtensorMap")),
];

fn directive(header: &str) -> String {
    format!("#include <{header}>")
}

fn used<'a>(
    mentioned: &'a HashSet<&str>,
    declared: &'a HashSet<&str>,
) -> impl Iterator<Item = &'static [&'static str]> + 'a {
    let is_used = |(_, owns): &&Library| mentioned.difference(declared).any(|name| owns(name));
    LIBRARIES.iter().filter(is_used).map(|&(spellings, _)| spellings)
}

/// The directives for code with these names, spelt as in `given`. One of those that is in a folder, such as
/// `cub/cub.cuh`, stays if the code names the folder.
pub fn includes(mentioned: &HashSet<&str>, declared: &HashSet<&str>, given: &[&str]) -> Vec<String> {
    let known =
        used(mentioned, declared).map(|all| all.iter().copied().find(|it| given.contains(it)).unwrap_or(all[0]));
    let is_named = |header: &&str| match header.split_once('/') {
        Some(("cooperative_groups", "reduce.h")) => {
            mentioned.contains("cooperative_groups") && mentioned.contains("reduce")
        }
        Some((folder, _)) => mentioned.contains(folder),
        None => false,
    };
    let mut seen = HashSet::new();
    known.chain(given.iter().copied().filter(is_named)).filter(|it| seen.insert(*it)).map(directive).collect()
}

/// The source with the headers that it uses and does not include. Published answers start at `__global__`.
pub fn with_headers(source: &str) -> String {
    let items = outline::items(source);
    let mentioned = items.iter().flat_map(|it| &it.mentions).copied().collect();
    let declared = items.iter().flat_map(|it| &it.names).copied().collect();
    let given = items.iter().filter(|it| it.kind == Kind::Include).filter_map(|it| headers::included(it.text));
    let given: Vec<&str> = given.map(|(name, _)| name).collect();
    let missing = used(&mentioned, &declared).filter(|all| !all.iter().any(|it| given.contains(it)));
    let lines: String = missing.map(|all| directive(all[0]) + "\n").collect();
    if lines.is_empty() { source.into() } else { format!("{lines}#line 1\n{source}") }
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds_only_what_is_missing() {
        let source =
            "#include <stdio.h>\ntypedef int int32_t;\n__global__ void k(half* p, int32_t n) { printf(\"FLT_MAX\"); }";
        assert_eq!(super::with_headers(source), format!("#include <cuda_fp16.h>\n#line 1\n{source}"));
    }
}
