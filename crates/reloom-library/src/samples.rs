//! Compares a term with libm at some arguments. That can show that it is not a function, or that it resembles one. It
//! never shows that it is one.

use reloom_ir::{Type, eval};

use crate::call::Call;
use crate::term::{ARGUMENTS, Sampler, Term, Terms};

pub type Point = [f64; ARGUMENTS];

/// Every function but `acosh` is defined at each of these, and no two functions agree on all.
pub const ORDINARY: [Point; 5] = [[0.73, 0.31], [0.11, 0.87], [0.42, 0.17], [0.93, 0.59], [0.27, 0.08]];

/// With both their signs, these reach every branch of every body, and its subnormal results.
const MAGNITUDES: [f64; 28] = [
    0.0,
    1e-310,
    1e-42,
    8e-39,
    1e-20,
    0.004,
    0.3,
    0.5,
    0.97,
    1.0,
    2.0,
    3.0,
    7.3,
    9.7,
    13.5,
    26.1,
    35.5,
    41.0,
    88.5,
    95.0,
    135.0,
    720.0,
    1.1e5,
    7e9,
    2e17,
    3e38,
    1e300,
    f64::INFINITY,
];

/// An exponent may be zero, a fraction, odd, even or infinite.
const SECOND_ARGUMENTS: [f64; 5] = [0.0, 0.3, 3.0, 2.0, f64::INFINITY];

/// Arguments of every kind, for a body that takes this many.
pub fn points(arity: usize) -> Vec<Point> {
    let values: Vec<f64> = MAGNITUDES.into_iter().flat_map(|it| [it, -it]).chain([f64::NAN]).collect();
    if arity == 1 {
        return values.into_iter().map(|it| [it, 0.0]).collect();
    }
    let seconds = SECOND_ARGUMENTS.into_iter().flat_map(|it| [it, -it]).chain([f64::NAN]);
    seconds.flat_map(|b| values.iter().map(move |&a| [a, b])).collect()
}

/// The values of terms at one point.
pub struct Sample {
    pub arguments: [u64; ARGUMENTS],
    sampler: Sampler,
}

impl Sample {
    pub fn new(ty: Type, point: Point) -> Self {
        Self::of_types([ty; ARGUMENTS], point)
    }

    pub fn of_types(types: [Type; ARGUMENTS], point: Point) -> Self {
        let arguments = std::array::from_fn(|at| match types[at] {
            Type::I32 => (point[at] as i32 as u32).into(),
            ty => eval::from_f64(ty, point[at]),
        });
        Self { arguments, sampler: Sampler::new(arguments) }
    }

    pub fn value(&mut self, terms: &Terms, term: Term) -> Option<u64> {
        self.sampler.value(terms, term)
    }

    /// Whether the term is within `tolerance` units in the last place of the call.
    pub fn agrees(&mut self, terms: &Terms, term: Term, call: &Call, tolerance: u64) -> bool {
        let values = self.value(terms, term).zip(call.value(self.arguments));
        values.is_some_and(|(found, expected)| is_near(call.ty, found, expected, tolerance))
    }
}

pub fn is_near(ty: Type, a: u64, b: u64, tolerance: u64) -> bool {
    let (x, y) = (eval::to_f64(ty, a), eval::to_f64(ty, b));
    if x.is_finite() && y.is_finite() {
        return x == y || a.abs_diff(b) <= tolerance;
    }
    x == y || (x.is_nan() && y.is_nan())
}
