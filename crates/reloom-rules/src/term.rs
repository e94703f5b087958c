//! The language in which rules are written.

use std::cmp::Ordering;
use std::ops::{BitAnd, BitOr, BitXor, Not};

use reloom_ir::{Op, Relation, Sign, Type};

/// A rule's variables: `x`, `y`, `z`, `p` and `q` for any value, and `a`, `b` and `c` for a constant.
pub const SLOTS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub ty: Type,
    pub form: Form,
}

#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// A variable, by its slot. Where it stands twice in a pattern, the two values must be one node.
    Any(usize),
    /// A variable that matches only constants.
    Constant(usize),
    /// The bits that may be set in what a variable has matched. It is a constant, for conditions.
    PossibleBits(usize),
    Apply(Op, &'static [Term]),
}

/// What a variable has matched.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub op: Option<Op>,
    pub size: u32,
}

/// What a DAG holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Level {
    /// Recovery's expressions, which are to read as source.
    Source,
    /// The values of machine code, in which a reader has yet to find the back end's idioms.
    Machine,
}

#[derive(Clone, Copy)]
pub struct Rule {
    pub name: &'static str,
    /// Where it applies.
    pub levels: &'static [Level],
    pub pattern: Term,
    pub result: Term,
    /// A test of the pattern's constants.
    pub condition: Option<Term>,
    /// Two terms that must simplify to one node.
    pub equal: Option<[Term; 2]>,
    /// Whether the result is the better form. The rule is proved without it.
    pub pays: Option<fn([Shape; SLOTS]) -> bool>,
}

impl Rule {
    /// It applies to machine code too.
    pub(crate) fn everywhere(&mut self) -> &mut Self {
        self.levels = &[Level::Source, Level::Machine];
        self
    }

    pub(crate) fn when(&mut self, condition: Term) {
        self.condition = Some(condition);
    }

    pub(crate) fn given_equal(&mut self, a: Term, b: Term) -> &mut Self {
        self.equal = Some([a, b]);
        self
    }

    pub(crate) fn pays_if(&mut self, test: fn([Shape; SLOTS]) -> bool) {
        self.pays = Some(test);
    }
}

/// `x`, `y` and `z`.
pub(crate) fn values(ty: Type) -> [Term; 3] {
    [0, 1, 2].map(|slot| Term { ty, form: Form::Any(slot) })
}

/// `p` and `q`.
pub(crate) fn conditions() -> [Term; 2] {
    [3, 4].map(|slot| Term { ty: Type::Bool, form: Form::Any(slot) })
}

/// `a`, `b` and `c`.
pub(crate) fn constants(ty: Type) -> [Term; 3] {
    [5, 6, 7].map(|slot| Term { ty, form: Form::Constant(slot) })
}

/// The table lasts as long as the program, so terms are never freed, and may be copied.
pub(crate) fn apply(op: Op, ty: Type, operands: &[Term]) -> Term {
    Term { ty, form: Form::Apply(op, operands.to_vec().leak()) }
}

pub(crate) fn literal(ty: Type, bits: impl Into<u64>) -> Term {
    apply(Op::Constant(bits.into() & ty.mask()), ty, &[])
}

impl Term {
    pub fn operands(&self) -> &'static [Term] {
        if let Form::Apply(_, operands) = self.form { operands } else { &[] }
    }

    pub(crate) fn possible_bits(self) -> Term {
        let Form::Any(slot) = self.form else { unreachable!("only a variable has known bits") };
        Term { form: Form::PossibleBits(slot), ..self }
    }

    /// Whether it has none of a constant's bits.
    pub(crate) fn lacks(self, bits: Term) -> Term {
        (self.possible_bits() & bits).is(Relation::Eq, 0u8)
    }

    pub(crate) fn unary(self, op: Op) -> Term {
        apply(op, self.ty, &[self])
    }

    pub(crate) fn with(self, op: Op, other: Term) -> Term {
        apply(op, self.ty, &[self, other])
    }

    pub(crate) fn convert(self, op: Op, ty: Type) -> Term {
        apply(op, ty, &[self])
    }

    pub(crate) fn resize(self, ty: Type, sign: Sign) -> Term {
        match self.ty.bits().cmp(&ty.bits()) {
            Ordering::Less => self.convert(Op::Extend(sign), ty),
            Ordering::Equal => self,
            Ordering::Greater => self.convert(Op::Truncate, ty),
        }
    }

    pub(crate) fn compare(self, relation: Relation, sign: Sign, other: Term) -> Term {
        apply(Op::Compare(relation, sign), Type::Bool, &[self, other])
    }

    /// Compares with a number, as unsigned.
    pub(crate) fn is(self, relation: Relation, number: impl Into<u64>) -> Term {
        self.compare(relation, Sign::Unsigned, literal(self.ty, number))
    }

    pub(crate) fn select(self, then: Term, otherwise: Term) -> Term {
        apply(Op::Select, then.ty, &[self, then, otherwise])
    }
}

impl Not for Term {
    type Output = Term;

    fn not(self) -> Term {
        self.unary(Op::Not)
    }
}

impl BitAnd for Term {
    type Output = Term;

    fn bitand(self, other: Term) -> Term {
        self.with(Op::And, other)
    }
}

impl BitOr for Term {
    type Output = Term;

    fn bitor(self, other: Term) -> Term {
        self.with(Op::Or, other)
    }
}

impl BitXor for Term {
    type Output = Term;

    fn bitxor(self, other: Term) -> Term {
        self.with(Op::Xor, other)
    }
}
