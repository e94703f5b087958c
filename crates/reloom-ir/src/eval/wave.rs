//! What AMD's matrix cores compute. As for NVIDIA's, each element is a chain of fused multiply-adds by rising `k`.

use super::{fp8, matrix, to_f64};
use crate::{Cores, Element, Fp8, Sign, Type, WaveProduct};

/// One register of each lane of a wave. `None` is a value that is not defined.
pub type Register = [Option<u32>; 64];

fn decode(element: Element, bits: u64) -> f64 {
    match element {
        Element::F16 => to_f64(Type::F16, bits),
        Element::BF16 => to_f64(Type::BF16, bits),
        Element::F32 => to_f64(Type::F32, bits),
        Element::Byte(Sign::Signed) | Element::Nibble(Sign::Signed) => {
            ((bits << (64 - element.bits())) as i64 >> (64 - element.bits())) as f64
        }
        Element::Byte(_) | Element::Nibble(_) => bits as f64,
        Element::Fp8(format) => fp8::decode(format, bits),
        Element::FiniteFp8(_) if bits == 0x80 => f64::NAN,
        Element::FiniteFp8(format) => {
            let (fraction_bits, bias) = if format == Fp8::E4M3 { (3, 8) } else { (2, 16) };
            let (exponent, fraction) =
                ((bits as i32 & 0x7f) >> fraction_bits, bits as i32 & ((1 << fraction_bits) - 1));
            let significand = fraction + (i32::from(exponent != 0) << fraction_bits);
            let magnitude = libm::ldexp(significand.into(), exponent.max(1) - bias - fraction_bits);
            if bits & 0x80 == 0 { magnitude } else { -magnitude }
        }
    }
}

fn flushes(product: WaveProduct) -> bool {
    product.cores == Cores::Cdna2 && product.factors[0].bits() == 16
}

fn flushed(value: f64, least: f64) -> f64 {
    if value.abs() < least { 0f64.copysign(value) } else { value }
}

/// Each row of each block, unless some of it is not defined.
fn rows(product: WaveProduct, element: Element, registers: &[Register]) -> Vec<Option<Vec<f64>>> {
    let least = match element {
        _ if !flushes(product) => 0.0,
        Element::F16 => libm::ldexp(1.0, -14),
        _ => f32::MIN_POSITIVE.into(),
    };
    let read = |block: usize, row: usize, k: usize| {
        let (lane, index) = product.factor_slot(block, row, k);
        let (register, start) = (&registers[index * element.bits() / 32], index * element.bits() % 32);
        let word = register[lane].filter(|_| product.cores != Cores::Rdna3 || register[lane + 16] == register[lane])?;
        Some(flushed(decode(element, u64::from(word >> start) & ((1 << element.bits()) - 1)), least))
    };
    let size = usize::from(product.size);
    let row = |at: usize| (0..product.k.into()).map(|k| read(at / size, at % size, k)).collect();
    (0..size * usize::from(product.blocks)).map(row).collect()
}

/// `operands` are the registers of `a`, `b` and `c` in a row.
pub fn multiply(product: WaveProduct, operands: &[Register]) -> Vec<Register> {
    let (words, size) = (product.factor_words(), usize::from(product.size));
    let [left, right] = [0, 1].map(|side| rows(product, product.factors[side], &operands[side * words..][..words]));
    let mut sums = operands[2 * words..].to_vec();
    for block in 0..product.blocks.into() {
        for (row, column) in (0..size).flat_map(|row| (0..size).map(move |column| (row, column))) {
            let (lane, register) = product.sum_slot(block, row, column);
            let factors =
                left[product.left_block(block) * size + row].as_ref().zip(right[block * size + column].as_ref());
            let slot = &mut sums[register][lane];
            *slot = slot.zip(factors).map(|(start, (a, b))| element(product, start, a, b));
        }
    }
    sums
}

/// One element of a sum.
fn element(product: WaveProduct, start: u32, a: &[f64], b: &[f64]) -> u32 {
    let flush = |bits: u32| match flushes(product) {
        true => (flushed(f32::from_bits(bits).into(), f32::MIN_POSITIVE.into()) as f32).to_bits(),
        false => bits,
    };
    flush(matrix::add_products(product.sum(), product.saturates, flush(start).into(), a.iter().zip(b)) as u32)
}
