//! What the tensor cores compute.
//!
//! NVIDIA leaves the order and the rounding of a product's sums open. Here each element is a chain of fused
//! multiply-adds by rising `k`, in `F32` or `F64`.

use super::{fp8, from_f64, to_f64};
use crate::{CompressedProduct, Format, Fp8, Product, Scaling, Sign, Type};

/// One register of each of a warp's lanes.
pub type Register = [u64; 32];

/// The one with this index among those that a register holds.
pub fn element(format: Format, register: u64, index: usize) -> f64 {
    let width = format.bits();
    let bits = register >> (index as u32 * width) & u64::MAX >> (64 - width);
    match format {
        Format::F16 => to_f64(Type::F16, bits),
        Format::BF16 => to_f64(Type::BF16, bits),
        Format::TF32 => to_f64(Type::F32, bits & !0x1fff),
        Format::F64 => to_f64(Type::F64, bits),
        Format::E4M3 => fp8::decode(Fp8::E4M3, bits),
        Format::E5M2 => fp8::decode(Fp8::E5M2, bits),
        Format::E3M2 => fp8::decode(Fp8::E3M2, bits),
        Format::E2M3 => fp8::decode(Fp8::E2M3, bits),
        Format::E2M1 => fp8::decode(Fp8::E2M1, bits >> 2),
        Format::PackedE2M1 => fp8::decode(Fp8::E2M1, bits),
        Format::Byte(Sign::Signed) | Format::Nibble(Sign::Signed) => {
            ((bits << (64 - width)) as i64 >> (64 - width)) as f64
        }
        Format::Byte(_) | Format::Nibble(_) => bits as f64,
    }
}

/// The rows of a factor that has this many blocks down, one after another.
fn rows(format: Format, registers: &[Register], down: usize) -> Vec<f64> {
    let mut elements = Vec::with_capacity(registers.len() * 32 * format.per_register());
    for row in 0..8 * down {
        for block in registers.iter().skip(row / 8).step_by(down) {
            for &register in &block[row % 8 * 4..][..4] {
                elements.extend((0..format.per_register()).map(|index| element(format, register, index)));
            }
        }
    }
    elements
}

/// `operands` are the registers of `a`, `b` and `c` in a row.
pub fn multiply(product: Product, operands: &[Register]) -> Vec<Register> {
    multiply_scaled(product, operands, |_| {})
}

/// The operands are the product's scalars, and then as for [`multiply`]. A sparse one has no definition here.
pub fn multiply_compressed(compressed: CompressedProduct, operands: &[Register]) -> Option<Vec<Register>> {
    let CompressedProduct { product, sparsity: None, scaling } = compressed else { return None };
    let Some(Scaling { blocks, has_fraction }) = scaling else { return Some(multiply(product, operands)) };
    let (scalars, registers) = operands.split_at(6);
    let (k, length) = (usize::from(product.k), usize::from(product.k / blocks));
    let scale = |factors: [&mut [f64]; 2]| {
        for (side, (factor, given)) in factors.into_iter().zip(scalars.chunks(3)).enumerate() {
            let [first_byte, selector] = [1, 2].map(|at| given[at][0] as usize % 4);
            for (at, value) in factor.iter_mut().enumerate() {
                // Two of each four lanes have the scales of two rows of `a`, and one has those of a column of `b`.
                let (row, block) = (at / k, at % k / length);
                let lane = row % 8 * 4 + if side == 0 { selector % 2 * 2 + row / 8 } else { selector };
                *value *= match given[0][lane] >> (8 * (first_byte + block)) & 0xff {
                    bits if has_fraction => fp8::decode(Fp8::E4M3, bits & 0x7f),
                    0xff => f64::NAN,
                    exponent => libm::ldexp(1.0, exponent as i32 - 127),
                };
            }
        }
    };
    Some(multiply_scaled(product, registers, scale))
}

fn multiply_scaled(product: Product, operands: &[Register], scale: impl FnOnce([&mut [f64]; 2])) -> Vec<Register> {
    let ([a, b, _], [down, _], k) = (product.fragments(), product.blocks(), usize::from(product.k));
    let mut left = rows(product.factors[0], &operands[..a.length], down);
    let mut right = rows(product.factors[1], &operands[a.length..][..b.length], 1);
    scale([&mut left, &mut right]);
    let mut sums = operands[a.length + b.length..].to_vec();
    for (lane, index) in (0..32).flat_map(|lane| (0..2 * down).map(move |index| (lane, index))) {
        let (row, column) = (index / 2 * 8 + lane / 4, lane % 4 * 2 + index % 2);
        let terms = left[row * k..][..k].iter().zip(&right[column * k..][..k]);
        let (register, shift) = if product.sum == Type::F16 { (index / 2, index % 2 * 16) } else { (index, 0) };
        let (slot, mask) = (&mut sums[register][lane], product.sum.mask());
        *slot = *slot & !(mask << shift)
            | (add_products(product.sum, product.saturates, *slot >> shift & mask, terms) & mask) << shift;
    }
    sums
}

/// One element of a sum.
pub fn add_products<'a>(ty: Type, saturates: bool, start: u64, terms: impl Iterator<Item = (&'a f64, &'a f64)>) -> u64 {
    match ty {
        Type::I32 => {
            let total = terms.fold(Type::I32.signed(start), |sum, (a, b)| sum + (a * b) as i64);
            (if saturates { total.clamp(i32::MIN.into(), i32::MAX.into()) } else { total }) as u64
        }
        Type::F64 => from_f64(Type::F64, terms.fold(f64::from_bits(start), |sum, (a, b)| a.mul_add(*b, sum))),
        _ => {
            let total = terms.fold(to_f64(ty, start) as f32, |sum, (&a, &b)| (a as f32).mul_add(b as f32, sum));
            from_f64(ty, total.into())
        }
    }
}

/// Of a block of 16-bit elements.
pub fn transpose(block: &Register) -> Register {
    let at = |row: usize, column: usize| block[row * 4 + column / 2] >> (column % 2 * 16) & 0xffff;
    std::array::from_fn(|lane| at(lane % 4 * 2, lane / 4) | at(lane % 4 * 2 + 1, lane / 4) << 16)
}
