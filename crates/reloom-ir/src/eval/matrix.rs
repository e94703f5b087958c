//! What the tensor cores compute.
//!
//! NVIDIA leaves the order and the rounding of a product's sums open. Here each element is a chain of fused
//! multiply-adds by rising `k`, in `F32` or `F64`.

use super::{fp8, from_f64, to_f64};
use crate::{Format, Fp8, Product, Sign, Type};

/// One register of each of a warp's lanes.
pub type Register = [u64; 32];

fn element(format: Format, register: u64, index: usize) -> f64 {
    let width = format.bits();
    let bits = register >> (index as u32 * width) & u64::MAX >> (64 - width);
    match format {
        Format::F16 => to_f64(Type::F16, bits),
        Format::BF16 => to_f64(Type::BF16, bits),
        Format::TF32 => to_f64(Type::F32, bits & !0x1fff),
        Format::F64 => to_f64(Type::F64, bits),
        Format::E4M3 => fp8::decode(Fp8::E4M3, bits),
        Format::E5M2 => fp8::decode(Fp8::E5M2, bits),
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
    let ([a, b, _], [down, _], k) = (product.fragments(), product.blocks(), usize::from(product.k));
    let left = rows(product.factors[0], &operands[..a.length], down);
    let right = rows(product.factors[1], &operands[a.length..][..b.length], 1);
    let mut sums = operands[a.length + b.length..].to_vec();
    for (lane, index) in (0..32).flat_map(|lane| (0..2 * down).map(move |index| (lane, index))) {
        let (row, column) = (index / 2 * 8 + lane / 4, lane % 4 * 2 + index % 2);
        let terms = left[row * k..][..k].iter().zip(&right[column * k..][..k]);
        let (register, shift) = if product.sum == Type::F16 { (index / 2, index % 2 * 16) } else { (index, 0) };
        let (slot, mask) = (&mut sums[register][lane], product.sum.mask());
        *slot = *slot & !(mask << shift) | (add_products(product, *slot >> shift & mask, terms) & mask) << shift;
    }
    sums
}

fn add_products<'a>(product: Product, start: u64, terms: impl Iterator<Item = (&'a f64, &'a f64)>) -> u64 {
    match product.sum {
        Type::I32 => {
            let total = terms.fold(Type::I32.signed(start), |sum, (a, b)| sum + (a * b) as i64);
            (if product.saturates { total.clamp(i32::MIN.into(), i32::MAX.into()) } else { total }) as u64
        }
        Type::F64 => from_f64(Type::F64, terms.fold(f64::from_bits(start), |sum, (a, b)| a.mul_add(*b, sum))),
        ty => {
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
