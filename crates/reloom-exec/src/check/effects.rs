//! Compares what two runs stored and printed.

use reloom_ir::Type;
use reloom_ir::eval::to_f64;
use rustc_hash::FxHashMap;

use super::verdict::Closeness;
use crate::address::{MAX_BUFFERS, buffer_address, region_of, variable_address};
use crate::memory::{PAGE_BYTES, Page, read_bits};
use crate::printf::{Call, Value};
use crate::{Outcome, Program};

/// How far apart two floats may be, relative to the larger of their own size and what is usual in their buffer.
pub(super) fn tolerance(ty: Type) -> f64 {
    match ty {
        Type::F16 => 2e-3,
        Type::BF16 => 1.6e-2,
        Type::F32 => 1e-5,
        Type::F64 => 1e-12,
        _ => 0.0,
    }
}

/// Zero for two NaNs or two zeros, and infinite where nothing finite separates the two.
pub(super) fn distance(ty: Type, a: u64, b: u64) -> f64 {
    if !ty.is_float() {
        return ty.signed(a.wrapping_sub(b)).unsigned_abs() as f64;
    }
    let (a, b) = (to_f64(ty, a), to_f64(ty, b));
    match (a.is_nan(), b.is_nan()) {
        (true, true) => 0.0,
        (false, false) if a == b => 0.0,
        (false, false) => (a - b).abs(),
        _ => f64::INFINITY,
    }
}

/// A value in memory on which two runs disagree.
#[derive(Clone, Copy)]
pub(super) struct Mismatch {
    pub ty: Type,
    /// Where it is in each run.
    pub addresses: [u64; 2],
    pub values: [u64; 2],
    /// The size that a tolerance is relative to.
    pub scale: f64,
}

impl Mismatch {
    pub fn read(&self, side: usize, outcome: &Outcome) -> u64 {
        let at = self.addresses[side] as usize % PAGE_BYTES;
        read_bits(&outcome.memory.page(self.addresses[side] - at as u64).bytes[at..at + self.ty.bytes() as usize])
    }
}

#[derive(Default)]
pub(super) struct Comparison {
    /// In the order of their addresses.
    pub mismatches: Vec<Mismatch>,
    /// The first calls that differ.
    pub prints: Option<[Option<Call>; 2]>,
    /// A variable that one side stored to and the other does not have.
    pub lone_variable: Option<String>,
    /// Of the values that agree.
    pub closeness: Closeness,
}

impl Comparison {
    pub fn agrees(&self) -> bool {
        self.mismatches.is_empty() && self.prints.is_none() && self.lone_variable.is_none()
    }
}

/// For each variable of `program`, the number of its counterpart in `other`: the one of that name, or else, since
/// compilers rename private variables, the next of that size that has none.
fn counterparts(program: &Program, other: &Program) -> Vec<Option<usize>> {
    let (own, others) = (&program.layout.variables, &other.layout.variables);
    let mut spare: Vec<usize> =
        (0..others.len()).filter(|&it| own.iter().all(|own| own.name != others[it].name)).collect();
    let counterpart = own.iter().map(|variable| {
        others.iter().position(|it| it.name == variable.name).or_else(|| {
            let at = spare.iter().position(|&it| others[it].size == variable.size)?;
            Some(spare.remove(at))
        })
    });
    counterpart.collect()
}

pub(super) fn compare(outcomes: [&Outcome; 2], is_exact: bool) -> Comparison {
    let mut comparison = Comparison::default();
    let mut pages = Vec::new();
    for side in 0..2 {
        let (own, other) = (&outcomes[side].memory, &outcomes[1 - side].memory);
        let counterparts = counterparts(own.program, other.program);
        for &address in own.dirty.keys() {
            let (region, offset) = region_of(address);
            let start = match region.checked_sub(MAX_BUFFERS).map(|number| (number, counterparts[number])) {
                None => buffer_address(region),
                Some((_, Some(counterpart))) => variable_address(counterpart),
                Some((number, None)) => {
                    comparison.lone_variable =
                        comparison.lone_variable.take().max(Some(own.program.layout.variables[number].name.clone()));
                    continue;
                }
            };
            let mut addresses = [start.wrapping_add_signed(offset); 2];
            addresses[side] = address;
            pages.push(addresses);
        }
    }
    pages.sort_unstable();
    pages.dedup();
    let mut usual_sizes = FxHashMap::default();
    for addresses in pages {
        let [a, b] = [0, 1].map(|side| {
            let memory = &outcomes[side].memory;
            memory.dirty.get(&addresses[side]).cloned().unwrap_or_else(|| memory.page(addresses[side]))
        });
        for (at, ty, values) in unequal_values(&a, &b) {
            let mut mismatch = Mismatch { ty, addresses: addresses.map(|it| it + at as u64), values, scale: 0.0 };
            if ty.is_float() {
                let (region, _) = region_of(addresses[0]);
                let usual = *usual_sizes.entry((region, ty)).or_insert_with(|| usual_size(outcomes[0], region, ty));
                mismatch.scale =
                    Some(to_f64(ty, values[0]).abs()).filter(|it| it.is_finite()).unwrap_or(0.0).max(usual);
            }
            let apart = distance(ty, values[0], values[1]);
            if ty.is_float() && !is_exact && apart <= tolerance(ty) * mismatch.scale {
                comparison.closeness.tolerate(tolerance(ty), apart);
            } else {
                comparison.mismatches.push(mismatch);
            }
        }
    }
    compare_prints(outcomes, is_exact, &mut comparison);
    comparison
}

/// The offset, the type and both sides of each value that differs, other than in which NaN it is.
fn unequal_values(a: &Page, b: &Page) -> Vec<(usize, Type, [u64; 2])> {
    let (mut found, mut next) = (Vec::new(), if a.bytes == b.bytes { PAGE_BYTES } else { 0 });
    while let Some(first) = (next..PAGE_BYTES).find(|&at| a.bytes[at] != b.bytes[at]) {
        let types = || [a.stored[first], b.stored[first]].into_iter().flatten();
        let ty = types().find(|ty| ty.is_float()).or(types().next()).unwrap_or(Type::I8);
        let start = first - first % ty.bytes() as usize;
        next = start + ty.bytes() as usize;
        let values = [a, b].map(|page| read_bits(&page.bytes[start..next]));
        if !(ty.is_float() && values.iter().all(|&bits| to_f64(ty, bits).is_nan())) {
            found.push((start, ty, values));
        }
    }
    found
}

/// The median size of the floats stored in a region, without zeros.
fn usual_size(outcome: &Outcome, region: usize, ty: Type) -> f64 {
    let pages =
        outcome.memory.dirty.iter().filter(|(address, _)| matches!(region_of(**address), (own, _) if own == region));
    let size = ty.bytes() as usize;
    let cells = pages.flat_map(|(_, page)| page.bytes.chunks(size).zip(page.stored.chunks(size)));
    let values = cells.filter(|(_, stored)| stored[0] == Some(ty)).map(|(bytes, _)| to_f64(ty, read_bits(bytes)).abs());
    let mut sizes: Vec<f64> = values.filter(|it| it.is_normal()).collect();
    match sizes.len() {
        0 => 0.0,
        count => {
            let (_, median, _) = sizes.select_nth_unstable_by((count - 1) / 2, f64::total_cmp);
            *median
        }
    }
}

/// Each thread's calls are in order, but threads are not.
fn compare_prints(outcomes: [&Outcome; 2], is_exact: bool, comparison: &mut Comparison) {
    let [a, b] = outcomes.map(|outcome| {
        let mut calls: Vec<&Call> = outcome.prints().iter().collect();
        calls.sort_by_key(|call| (call.block, call.thread));
        calls
    });
    // What is printed as a double was often computed as a float.
    let allowed = tolerance(Type::F32);
    let mut is_close = |pair: (&Value, &Value)| match pair {
        (a, b) if a == b => true,
        (&Value::Bits(Type::F64, a), &Value::Bits(Type::F64, b)) => {
            let (size, apart) = (f64::from_bits(a).abs(), distance(Type::F64, a, b));
            let is_close = !is_exact && size.is_finite() && apart <= allowed * size;
            if is_close {
                comparison.closeness.tolerate(allowed, apart);
            }
            is_close || size.is_nan() && apart == 0.0
        }
        _ => false,
    };
    let first = (0..a.len().max(b.len())).map(|index| [a.get(index), b.get(index)]).find(|pair| match pair {
        [Some(a), Some(b)] => {
            (a.block, a.thread, &a.format, a.arguments.len()) != (b.block, b.thread, &b.format, b.arguments.len())
                || !a.arguments.iter().zip(&b.arguments).all(&mut is_close)
        }
        _ => true,
    });
    comparison.prints = first.map(|pair| pair.map(|call| call.copied().cloned()));
}
