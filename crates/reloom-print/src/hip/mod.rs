//! HIP's vocabulary, where it is not CUDA's.
//!
//! HIP has many of CUDA's names with another meaning: `__fmul_rn` may be fused, `__saturatef` keeps NaN, `__half2int_rn`
//! truncates. Only the names that agree are used. `helpers.hip` has functions for the rest.

mod float;
mod memory;

pub use memory::{expressible, order_and_scope};
use reloom_ir::tree::{Scalar, SourceType};
use reloom_ir::{AtomicOp, Interface, Op, Scope, Type};

use crate::code::Code;
use crate::file::File;
use crate::layout::Item;
use crate::options::Hip;

pub const HEADER: &str = "hip/hip_runtime.h";
const HELPERS: &str = include_str!("helpers.hip");
const ONLY_WIDE_WAVES: &str = "\
#if defined(__HIP_DEVICE_COMPILE__) && !defined(__GFX9__) && __AMDGCN_WAVEFRONT_SIZE != 64
#error This code needs waves of 64 lanes.
#endif";
pub const MAX_THREADS: u32 = 1024;

impl Hip {
    /// Whether HIP has CUDA's function for this operation on a `__half2`. Its arithmetic may always be fused.
    pub(crate) fn packs(self, op: Op) -> bool {
        match op {
            Op::FAdd(mode) | Op::FSub(mode) | Op::FMul(mode) => mode.contract && !self.exact,
            _ => matches!(op, Op::Fma(_) | Op::FNeg | Op::FAbs),
        }
    }
}

fn helper_source(name: &str) -> Option<&'static str> {
    HELPERS.split("\n//: ").skip(1).find_map(|piece| piece.strip_prefix(name)?.strip_prefix('\n')).map(str::trim_end)
}

/// Device functions may be inlined, since a call costs AMD's GPUs a stack in memory.
pub fn function_prefix(interface: &Interface, result: &str) -> String {
    match interface.bounds.threads() {
        _ if !interface.is_kernel => format!("__device__ {result}"),
        // A second argument would count waves, where CUDA's counts blocks.
        Some(threads) => format!("__global__ void __launch_bounds__({})", threads.min(MAX_THREADS)),
        None => "__global__ void".into(),
    }
}

/// Whether a parameter of this type gives the same symbol as in CUDA. HIP's vectors are instances of a template.
pub fn mangles_alike(ty: &SourceType) -> bool {
    match ty {
        SourceType::Scalar(scalar) => scalar.ty != Type::BF16,
        SourceType::Vector(scalar, lanes) => (scalar.ty, *lanes) == (Type::F16, 2),
        _ => ty.element().is_none_or(mangles_alike),
    }
}

/// The helper for an atomic that HIP lacks, at least in this scope.
pub fn atomic_helper(op: AtomicOp, ty: Type, scope: Scope) -> Option<&'static str> {
    let lacks_counter = ty != Type::I32 || scope == Scope::System;
    match (op, ty) {
        (AtomicOp::Add, Type::F16) => Some("atomic_add_half"),
        (AtomicOp::Add, Type::BF16) => Some("atomic_add_bfloat16"),
        (AtomicOp::CompareExchange, Type::I8 | Type::I16) => Some("atomic_swap_if"),
        (AtomicOp::Increment, _) if lacks_counter => Some("atomic_increment"),
        (AtomicOp::Decrement, _) if lacks_counter => Some("atomic_decrement"),
        _ => None,
    }
}

impl File<'_> {
    /// The name that a function of `helpers.hip` has in this file.
    pub fn hip_helper(&mut self, wish: &str) -> String {
        self.helper(wish, |file, name| {
            let source = helper_source(wish).expect("`helpers.hip` has every helper that the printer names");
            Item::Verbatim(source.lines().map(|line| file.resolve(line, wish, name)).collect::<Vec<_>>().join("\n"))
        })
    }

    /// A line of the helper `own`, with the names that helpers got.
    fn resolve(&mut self, line: &str, own: &str, own_name: &str) -> String {
        if line.trim_start().starts_with("//") {
            return line.to_owned();
        }
        let is_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
        let mut text = String::new();
        for token in line.split_inclusive(|it| !is_word(it)) {
            let word = token.trim_end_matches(|it| !is_word(it));
            match word {
                _ if word == own => text += own_name,
                _ if helper_source(word).is_some() => text += &self.hip_helper(word),
                _ => text += word,
            }
            text += &token[word.len()..];
        }
        text
    }

    pub fn call_helper(&mut self, wish: &str, arguments: impl IntoIterator<Item = Code>, result: Scalar) -> Code {
        Code::call(&self.hip_helper(wish), arguments, result)
    }

    /// What follows the includes.
    pub fn hip_preamble(&self) -> Vec<Item> {
        let Some(hip) = self.hip else { return Vec::new() };
        let lines = [
            (self.casts_pointers, "// Build with -fno-strict-aliasing: memory is accessed as more than one type."),
            (hip.exact, "#pragma clang fp contract(off)"),
            (hip.needs_narrow_waves, "#ifdef __GFX9__\n#error This code needs waves of 32 lanes.\n#endif"),
            (self.needs_wide_waves, ONLY_WIDE_WAVES),
        ];
        lines.into_iter().filter(|&(is_needed, _)| is_needed).map(|(_, line)| Item::Verbatim(line.into())).collect()
    }
}
