//! Fits a column of constants, one for each copy, as a function of the loop counters.

use reloom_analysis::{Code, Linear, Range, Substitution};
use reloom_ir::tree::{Expr, Variable};
use reloom_ir::{Op, Sign, Type};

/// A stride is read from two copies that have the value, at most this many steps apart.
const WIDEST_GAP: usize = 8;
/// Unrelated divisors are believed only if the longest repeats this often.
const FEWEST_PERIODS: i128 = 3;
/// Any two values double, and an `int` holds only so many doublings.
const DOUBLINGS: std::ops::Range<usize> = 3..30;

/// One for each copy; `None` where the copy does not have that part, so that anything will do.
pub(super) type Copies<T> = Vec<Option<T>>;

/// A mixed-radix counter over the copies, innermost digit first.
pub(super) struct Nest {
    pub digits: Vec<Digit>,
    /// The number of the copy.
    pub flat: Linear,
}

#[derive(Clone, Copy)]
pub(super) struct Digit {
    pub counter: Variable,
    pub read: Expr,
    pub radix: usize,
    /// How many copies pass for each of its steps.
    pub period: usize,
}

impl Digit {
    pub fn value_in(&self, copy: usize) -> i128 {
        (copy / self.period % self.radix) as i128
    }
}

impl Nest {
    pub fn new(code: &mut Code, radices: &[usize]) -> Self {
        let (mut digits, mut flat, mut period) = (Vec::new(), Linear::default(), 1);
        for &radix in radices {
            let counter = code.counter(Type::I32, Range::below(radix as i128));
            digits.push(Digit { counter, read: code.read(counter), radix, period });
            flat.add_term(code.read(counter), period as i128);
            period *= radix;
        }
        Self { digits, flat }
    }

    /// `expr` as it is in one copy.
    pub fn instantiate(&self, code: &mut Code, expr: Expr, copy: usize) -> Expr {
        let mut values: Substitution = self.digits.iter().map(|it| (it.read, code.int(it.value_in(copy)))).collect();
        code.substitute(expr, &mut values)
    }

    /// Whether the digits stand in the sum only as atoms of their own.
    pub fn is_affine(&self, code: &Code, sum: &Linear) -> bool {
        let compound = sum.atoms().filter(|&atom| !code[atom].operands.is_empty());
        code.variables_in(compound).iter().all(|&variable| self.digits.iter().all(|it| it.counter != variable))
    }

    /// An affine sum as it is in one copy.
    pub fn evaluate(&self, sum: &Linear, copy: usize) -> Linear {
        let mut value = sum.clone();
        for digit in &self.digits {
            let factor = sum.factor_of(digit.read);
            value.add_term(digit.read, -factor);
            value.constant += factor * digit.value_in(copy);
        }
        value
    }

    /// A constant plus a multiple of each digit.
    pub fn affine(&self, column: &Copies<i128>) -> Option<Linear> {
        let mut strides = Vec::new();
        for digit in &self.digits {
            let rise = |copy: usize, steps: usize| {
                let later = (copy / digit.period % digit.radix + steps < digit.radix)
                    .then(|| column[copy + steps * digit.period])??;
                Some((later - column[copy]?) / steps as i128)
            };
            strides.push(
                (1..digit.radix.min(WIDEST_GAP))
                    .find_map(|steps| (0..column.len()).find_map(|copy| rise(copy, steps)))
                    .unwrap_or(0),
            );
        }
        let offset =
            |copy: usize| self.digits.iter().zip(&strides).map(|(it, stride)| it.value_in(copy) * stride).sum::<i128>();
        let mut starts = column.iter().enumerate().filter_map(|(copy, value)| Some((*value)? - offset(copy)));
        let start = starts.next()?;
        let mut sum = Linear::from(start);
        self.digits.iter().zip(&strides).for_each(|(it, &stride)| sum.add_term(it.read, stride));
        starts.all(|it| it == start).then_some(sum)
    }

    /// Affine, or halving or doubling, or made of quotients of the copy's number.
    pub fn any(&self, code: &mut Code, column: &Copies<i128>) -> Option<Linear> {
        if let Some(affine) = self.affine(column) {
            return Some(affine);
        }
        let values: Vec<i128> = column.iter().map_while(|it| *it).collect();
        let (formula, divisors) = match self.geometric(code, &values) {
            Some(power) => return Some(power),
            None => code.formula_for(&values, &self.flat)?,
        };
        // Enough quotients fit anything, and explain nothing.
        let (count, largest) = (values.len() as i128, divisors.iter().copied().max().filter(|&it| it > 1)?);
        let is_nested = divisors.iter().all(|a| divisors.iter().all(|b| a % b == 0 || b % a == 0));
        (2 * divisors.len() <= values.len() && count >= if is_nested { largest + 2 } else { FEWEST_PERIODS * largest })
            .then_some(formula)
    }

    fn geometric(&self, code: &mut Code, values: &[i128]) -> Option<Linear> {
        let count = Some(values.len()).filter(|it| DOUBLINGS.contains(it) && self.digits.len() == 1)?;
        let (first, last) = (values[1] - values[0], values[count - 1] - values[count - 2]);
        let (halves, unit) = if first.abs() > last.abs() { (true, -last) } else { (false, first) };
        let power = |copy: usize| 1i128 << if halves { count - 1 - copy } else { copy };
        let start = values[0] - unit * power(0);
        if !(0..count).all(|copy| values[copy] == start + unit * power(copy)) {
            return None;
        }
        let scale = if unit.abs().count_ones() == 1 && unit.abs() * power(0).max(power(count - 1)) < 1 << 30 {
            unit.abs()
        } else {
            1
        };
        let initial = code.int(power(0) * scale);
        let stride = code.binary(if halves { Op::Shr(Sign::Signed) } else { Op::Shl }, initial, self.digits[0].read);
        Some(Linear::from(start).plus(&Linear::atom(stride), unit / scale))
    }
}

/// The radices, innermost first, under which every column is affine; the last is what is left over if none are.
pub(super) fn radices(columns: &[Vec<i128>], count: usize) -> Vec<usize> {
    let (mut radices, mut period) = (Vec::new(), 1);
    while period < count {
        let left = count / period;
        let is_affine = |radix: usize, column: &Vec<i128>| {
            let stride = column[period] - column[0];
            (1..left).all(|group| group % radix == 0 || column[group * period] - column[(group - 1) * period] == stride)
        };
        let radix = (2..=left)
            .rev()
            .find(|&radix| left.is_multiple_of(radix) && columns.iter().all(|it| is_affine(radix, it)))
            .unwrap_or(left);
        radices.push(radix);
        period *= radix;
    }
    radices
}

/// Whether some nest of loops, each with a stride of its own, gives these values.
pub(super) fn is_regular(column: &[i128]) -> bool {
    let (radices, mut period) = (radices(&[column.to_vec()], column.len()), 1);
    radices.into_iter().all(|radix| {
        let step = period;
        period *= radix;
        (step..column.len())
            .all(|at| (at / step).is_multiple_of(radix) || column[at] - column[at - step] == column[step] - column[0])
    })
}
