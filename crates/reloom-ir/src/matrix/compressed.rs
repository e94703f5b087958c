//! A warp's products whose factors are sparse, scaled in blocks, or narrower than 8 bits.

use serde::{Deserialize, Serialize};

use super::{Format, Fragment, Product, sum_name};
use crate::Type;
use crate::form::{Part, Slot, when};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CompressedProduct {
    /// `k` counts the elements that are left out too.
    pub product: Product,
    pub sparsity: Option<Sparsity>,
    pub scaling: Option<Scaling>,
}

/// Half of `a` is zeros, which are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sparsity {
    /// Which lanes have the metadata.
    pub selector: u8,
    pub is_ordered: bool,
}

/// Each row of `a` and column of `b` is cut into 1, 2 or 4 blocks, with a byte each that scales it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scaling {
    pub blocks: u8,
    /// A scale is an `E4M3` and not a power of two.
    pub has_fraction: bool,
}

impl CompressedProduct {
    fn is_narrow(self) -> bool {
        self.product.factors.iter().any(|it| matches!(it, Format::E3M2 | Format::E2M3 | Format::E2M1))
    }

    pub fn exists(self) -> bool {
        let Product { m, k, factors, sum, .. } = self.product;
        let k = k >> u8::from(self.sparsity.is_some());
        let are_bytes = factors.iter().all(|it| it.is_small_float() && it.bits() == 8);
        let fits = match self.scaling.map(|it| (it.blocks, it.has_fraction)) {
            Some((1, false)) => are_bytes && (k, sum) == (32, Type::F32),
            Some((2, false) | (4, _)) => factors == [Format::PackedE2M1; 2] && (k, sum) == (64, Type::F32),
            Some(_) => false,
            None if self.is_narrow() => are_bytes && k == 32 && matches!(sum, Type::F16 | Type::F32),
            None => self.sparsity.is_some() && sum != Type::F64 && Product { k, ..self.product }.exists(),
        };
        fits && m == 16 && (!self.product.saturates || sum == Type::I32)
    }

    /// Of `a`, `b` and the sum.
    pub fn fragments(self) -> [Fragment; 3] {
        let [a, b, sum] = self.product.fragments();
        [Fragment { length: a.length >> u8::from(self.sparsity.is_some()), ..a }, b, sum]
    }

    pub(super) fn name(self) -> String {
        let variety = [when(self.sparsity.is_some(), "_sparse"), when(self.scaling.is_some(), "_scaled")].concat();
        format!("mma{variety}_m16n8k{}_{}", self.product.k, self.product.factors[0].name())
    }

    pub(super) fn mnemonic(self) -> String {
        let Product { k, factors, sum, saturates, .. } = self.product;
        let ([a, b], sum) = (factors.map(Format::name), sum_name(sum));
        let sparse = self.sparsity.map_or("", |it| if it.is_ordered { ".sp::ordered_metadata" } else { ".sp" });
        let kind = match self.scaling.map(|it| it.blocks) {
            Some(1) => ".kind::mxf8f6f4.block_scale.scale_vec::1X",
            Some(2) => ".kind::mxf4nvf4.block_scale.scale_vec::2X",
            Some(_) => ".kind::mxf4nvf4.block_scale.scale_vec::4X",
            None if self.is_narrow() => ".kind::f8f6f4",
            None => when(saturates, ".satfinite"),
        };
        let scale = self.scaling.map_or("", |it| if it.has_fraction { ".ue4m3" } else { ".ue8m0" });
        format!("mma{sparse}.sync.aligned.m16n8k{k}.row.col{kind}.{sum}.{a}.{b}.{sum}{scale}")
    }

    pub(super) fn parts(self) -> Vec<Part> {
        let mut parts = vec![Part::Output, Part::Input(0), Part::Input(1), Part::Input(2)];
        if let Some(sparsity) = self.sparsity {
            parts.extend([Part::Operand(Slot::word("metadata")), Part::Literal(sparsity.selector.into())]);
        }
        let sides = [("scales_a", ["byte_a", "lane_a"]), ("scales_b", ["byte_b", "lane_b"])];
        for (scales, selectors) in sides.into_iter().filter(|_| self.scaling.is_some()) {
            let selectors = selectors.map(|name| Slot::value(name, Type::I16));
            parts.extend([Part::Operand(Slot::word(scales)), Part::Vector(selectors.into())]);
        }
        parts
    }
}
