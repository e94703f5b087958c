//! Indices: sums of multiples of variables that count from 0.

use std::fmt;

#[derive(Clone, Debug, Default)]
pub struct Index {
    terms: Vec<Term>,
    constant: i64,
}

#[derive(Clone, Debug)]
struct Term {
    variable: String,
    /// How many values it takes.
    extent: i64,
    factor: i64,
}

impl Index {
    /// One that has a single value is 0.
    pub fn variable(name: impl Into<String>, extent: i64) -> Self {
        let term = Term { variable: name.into(), extent, factor: 1 };
        Self { terms: if extent > 1 { vec![term] } else { Vec::new() }, constant: 0 }
    }

    /// `self + other * factor`.
    pub fn plus(mut self, other: &Self, factor: i64) -> Self {
        for term in &other.terms {
            match self.terms.iter_mut().find(|it| it.variable == term.variable) {
                Some(own) => own.factor += term.factor * factor,
                None => self.terms.push(Term { factor: term.factor * factor, ..term.clone() }),
            }
        }
        self.offset(other.constant * factor)
    }

    pub fn offset(self, amount: i64) -> Self {
        Self { constant: self.constant + amount, ..self }
    }

    /// The place of an element in an array with these sizes, whose last index is the fastest.
    pub fn flat(indices: &[Self], sizes: &[i64]) -> Self {
        indices.iter().zip(sizes).fold(Self::default(), |outer, (index, &size)| index.clone().plus(&outer, size))
    }

    /// No factor is negative.
    pub fn largest(&self) -> i64 {
        self.constant + self.terms.iter().map(|it| it.factor * (it.extent - 1)).sum::<i64>()
    }

    /// Those of the tests that it lies from 0 to below `size` which may fail.
    pub fn guards(&self, size: i64) -> impl Iterator<Item = String> + use<> {
        let low = (self.constant < 0).then(|| format!("{self} >= 0"));
        low.into_iter().chain((self.largest() >= size).then(|| format!("{self} < {size}")))
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut terms: Vec<&Term> = self.terms.iter().collect();
        terms.sort_by_key(|it| -it.factor);
        let spell = |it: &Term| match it.factor {
            1 => it.variable.clone(),
            factor => format!("{} * {factor}", it.variable),
        };
        let sum = terms.into_iter().map(spell).collect::<Vec<_>>().join(" + ");
        match self.constant {
            constant if sum.is_empty() => write!(f, "{constant}"),
            0 => f.write_str(&sum),
            constant => write!(f, "{sum} {} {}", if constant < 0 { '-' } else { '+' }, constant.abs()),
        }
    }
}
