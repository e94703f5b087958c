//! Turns CUDA's device code into HIP source that stands alone.

use super::outline::{self, Item, Kind};
use super::slices::{Outline, is_vector};
use super::{cuda, headers};

/// Of two overloads that fit equally, clang takes the one with this.
const PREFERRED: &str = "__attribute__((enable_if(true, \"\"))) ";

/// HIP's header for one of CUDA's. Any other is kept.
fn counterpart(header: &str) -> Option<&'static str> {
    Some(match header {
        "cuda_fp16.h" => "hip/hip_fp16.h",
        "cuda_bf16.h" => "hip/hip_bfloat16.h",
        "cooperative_groups.h" | "cooperative_groups/reduce.h" => "hip/hip_cooperative_groups.h",
        "cuda.h" | "math_constants.h" => "hip/hip_runtime.h",
        _ if ["cuda_runtime", "device_", "vector_"].iter().any(|it| header.starts_with(it)) => "hip/hip_runtime.h",
        _ => return None,
    })
}

/// `additions` defines the names that HIP lacks. Those that the source uses go before it.
pub fn hip(source: &str, additions: &str) -> String {
    let (mut includes, mut body, mut copied) = (vec!["hip/hip_runtime.h"], String::new(), 0);
    for token in cuda::tokens(source) {
        if let Some(header) = headers::included(token.text).and_then(|(name, _)| counterpart(name)) {
            includes.extend(Some(header).filter(|it| !includes.contains(it)));
            body += &source[copied..token.start];
            copied = token.end() + usize::from(source[token.end()..].starts_with('\n'));
        }
    }
    body += &source[copied..];
    // HIP's vectors have operators of their own, and a source's may mean something else, such as a complex product.
    let is_rival = |it: &Item| it.kind == Kind::Operator && it.head().any(is_vector) && it.mentions[0] != "template";
    let rivals: Vec<usize> = outline::items(&body).iter().filter(|it| is_rival(it)).map(|it| it.start).collect();
    rivals.into_iter().rev().for_each(|at| body.insert_str(at, PREFERRED));
    // Their names, such as `reduce`, are common ones.
    let has_groups = includes.iter().any(|it| it.contains("cooperative_groups"));
    let additions = additions.split("namespace cooperative_groups").next().filter(|_| !has_groups).unwrap_or(additions);
    let includes: String = includes.iter().map(|it| format!("#include <{it}>\n")).collect();
    format!("{includes}{}\n{}", Outline::of(additions).needed_by(&body), body.trim_start())
}
