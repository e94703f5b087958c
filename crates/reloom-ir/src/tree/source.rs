//! What is known of a function's source, from debug data or from a user.

use std::ops::RangeInclusive;

use super::{Declaration, Field};

/// None of it is trusted. It chooses names and types, and never what a function computes.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// One for each of the interface's parameters, or none. A type of `Void` is unknown.
    pub parameters: Vec<Declaration>,
    /// The function is of a debug build, so nothing in it is unrolled and the toolkit's wrappers are still calls.
    pub is_unoptimised: bool,
    pub values: Vec<NamedValue>,
    /// The variables that live in the function's first local array.
    pub frame: Vec<Field>,
    /// The input lines that came from each inlined function, in order.
    pub inlined: Vec<NamedValue>,
}

/// A name for what some input lines compute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedValue {
    pub lines: RangeInclusive<u32>,
    pub name: String,
}
