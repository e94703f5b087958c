//! Hopper's products, which four warps make together from matrices in shared memory.
//!
//! Here one gives its sum at once. The hardware writes the registers at any time until a wait, so recovery keeps them
//! untouched until then.

use serde::{Deserialize, Serialize};

use super::{Format, Fragment, sum_name};
use crate::Type;
use crate::form::{Part, Slot, when};

/// `a` is 64 by `k`, of which each warp has 16 rows. The sum is laid out as `n / 8` of [`super::Product`]'s, side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GroupProduct {
    pub n: u16,
    pub k: u8,
    pub factors: [Format; 2],
    pub sum: Type,
    pub saturates: bool,
    /// Otherwise a descriptor says where it is, as for `b`.
    pub a_in_registers: bool,
    pub negated: [bool; 2],
    /// In memory, `k` is not the fastest index.
    pub transposed: [bool; 2],
    /// Whether it adds to the sum, if no operand says.
    pub accumulates: Option<bool>,
    /// If half of `a` is left out: which lanes have the metadata.
    pub sparsity: Option<u8>,
}

impl GroupProduct {
    pub fn exists(self) -> bool {
        use Format::*;
        let has_types = matches!(
            (self.factors, self.sum),
            ([F16, F16] | [E4M3 | E5M2, E4M3 | E5M2], Type::F16 | Type::F32)
                | ([BF16, BF16] | [TF32, TF32], Type::F32)
                | ([Byte(_), Byte(_)], Type::I32)
        );
        let (bits, is_integer) = (self.factors[0].bits(), self.sum == Type::I32);
        has_types
            && u32::from(self.k) * bits == 256 << u32::from(self.sparsity.is_some())
            && (8..=256).contains(&self.n)
            && self.n.is_multiple_of(8)
            && if is_integer { self.negated == [false; 2] } else { !self.saturates }
            && (bits == 16 || self.transposed == [false; 2])
            && !(self.a_in_registers && self.transposed[0])
    }

    pub fn sum_fragment(self) -> Fragment {
        match self.sum {
            Type::F16 => Fragment { ty: Type::I32, length: usize::from(self.n) / 4 },
            ty => Fragment { ty, length: usize::from(self.n) / 2 },
        }
    }

    pub(super) fn inputs(self) -> Vec<Fragment> {
        let a = self.a_in_registers.then_some(Fragment { ty: Type::I32, length: 4 });
        a.into_iter().chain((self.accumulates != Some(false)).then(|| self.sum_fragment())).collect()
    }

    pub(super) fn name(self) -> String {
        let Self { n, k, .. } = self;
        let first = when(self.accumulates == Some(false), "_first");
        format!("wgmma_m64n{n}k{k}_{}{}{first}", self.factors[0].name(), when(self.a_in_registers, "_rs"))
    }

    pub(super) fn mnemonic(self) -> String {
        let (Self { n, k, .. }, [a, b]) = (self, self.factors.map(Format::name));
        let (sparse, clamp) = (when(self.sparsity.is_some(), ".sp"), when(self.saturates, ".satfinite"));
        format!("wgmma.mma_async{sparse}.sync.aligned.m64n{n}k{k}{clamp}.{}.{a}.{b}", sum_name(self.sum))
    }

    pub(super) fn parts(self) -> Vec<Part> {
        let matrix = |name| Part::Operand(Slot::value(name, Type::I64));
        let mut parts = vec![Part::Output, if self.a_in_registers { Part::Input(0) } else { matrix("a") }, matrix("b")];
        if let Some(selector) = self.sparsity {
            parts.extend([Part::Operand(Slot::word("metadata")), Part::Literal(selector.into())]);
        }
        let asked = Part::Operand(Slot::value("accumulates", Type::Bool));
        parts.push(self.accumulates.map_or(asked, |it| Part::Literal(it.into())));
        if self.sum != Type::I32 {
            parts.extend(self.negated.map(|it| Part::Literal(if it { -1 } else { 1 })));
        }
        if self.factors[0].bits() == 16 {
            parts.extend(self.transposed[self.a_in_registers.into()..].iter().map(|&it| Part::Literal(it.into())));
        }
        parts
    }
}
