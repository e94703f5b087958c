//! Floating-point operations, as uninterpreted functions up to commutation, neutral operands, the place of a sign, and
//! contraction.
//!
//! A product that a compiler may fuse is another atom than the rounded one, and only an addition that may fuse sees it.
//! So `fma(a, b, c)` and a plain `a * b + c` are one term, and `__fmul_rn(a, b) + c` is another.

use std::f32::consts::{LN_2, LOG2_10, LOG2_E, LOG10_2};

use reloom_ir::eval::from_f64;
use reloom_ir::{Approximation, FloatMode, FloatRelation, LibraryFunction, Op, Relation, Rounding, Sign, Type};

use super::arena::{Function, Node, Term, Terms};
use super::range::Range;

/// What a side's multiplications and additions mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contraction {
    /// A compiler chooses what it fuses, and `fma` is one such choice.
    Free,
    /// `fma` is an operation of its own, and a compiler may still fuse the others.
    Possible,
    /// Nothing but `fma` is fused.
    Never,
}

/// An operation on floats of one type.
struct Floats<'a> {
    terms: &'a mut Terms,
    ty: Type,
    contraction: Contraction,
}

impl Terms {
    /// Any operation with operands. `from` is the type of the first.
    pub fn operation(&mut self, op: Op, ty: Type, from: Type, operands: &[Term], contraction: Contraction) -> Term {
        let mut values = [0; 3];
        let mut are_constant = !matches!(op, Op::Library(_) | Op::Approximate { .. } | Op::Select);
        for (at, &operand) in operands.iter().enumerate() {
            let mask = if at == 1 && matches!(op, Op::Shl | Op::Shr(_)) { Type::I32.mask() } else { from.mask() };
            values[at] = self[operand].constant as u64 & mask;
            are_constant &= self[operand].parts.is_empty();
        }
        let is_undefined = matches!(op, Op::Div(_) | Op::Rem(_)) && values[1] == 0;
        if are_constant
            && !is_undefined
            && let Some(bits) = reloom_ir::eval::eval(op, ty, from, values)
        {
            return self.word(ty, bits);
        }
        if matches!(op, Op::Bitcast | Op::Select) || !from.is_float() {
            let round = |at: usize| operands.get(at).map_or(operands[0], |&it| self.round(it));
            let rounded = [0, 1, 2].map(round);
            let operands = if matches!(op, Op::Bitcast | Op::Select) { operands } else { &rounded[..operands.len()] };
            if let Some(result) = self.integer_operation(op, ty, from, operands) {
                return result;
            }
        }
        Floats { terms: self, ty, contraction }.operation(op, from, operands)
    }

    /// A constant, from its bits.
    pub fn word(&mut self, ty: Type, bits: u64) -> Term {
        self.constant(if ty == Type::Bool { bits.into() } else { ty.signed(bits).into() })
    }

    /// The float without a negation around it, and whether it had one.
    pub fn without_sign(&mut self, value: Term, ty: Type) -> (Term, bool) {
        let value = self.reduce(value, ty.bits());
        match (self.node(value), self.as_constant(value)) {
            (Some(Node::Apply(Function::Op { op: Op::FNeg, ty: own, .. }, operands)), _) if *own == ty => {
                (operands[0], true)
            }
            (_, Some(bits @ ..0)) => (self.constant(bits + (1 << (ty.bits() - 1))), true),
            _ => (value, false),
        }
    }
}

impl Floats<'_> {
    fn operation(&mut self, op: Op, from: Type, operands: &[Term]) -> Term {
        let [a, b, c] = [0, 1, 2].map(|at| operands[at.min(operands.len() - 1)]);
        match op {
            Op::FNeg => self.negate(a),
            Op::FAdd(mode) => self.add(mode, a, b),
            Op::FSub(mode) => {
                let opposite = self.negate(b);
                self.add(mode, a, opposite)
            }
            Op::FMul(mode) => self.multiply(mode, a, b),
            Op::Fma(mode) if self.contraction == Contraction::Free && mode.rounding == Rounding::Nearest => {
                let mode = FloatMode { contract: true, ..mode };
                let product = self.multiply(mode, a, b);
                self.add(mode, product, c)
            }
            Op::Fma(mode) => {
                let [(a, first), (b, second)] = [a, b].map(|it| self.terms.without_sign(self.terms.round(it), self.ty));
                let leading = if first == second { a.min(b) } else { self.negate(a.min(b)) };
                self.apply(Op::Fma(FloatMode { contract: false, ..mode }), &[leading, a.max(b), c])
            }
            Op::FDiv(mode) => self.odd(Op::FDiv(FloatMode { contract: false, ..mode }), mode, a, b),
            Op::FSqrt(mode) => self.apply(Op::FSqrt(FloatMode { contract: false, ..mode }), operands),
            Op::FAbs | Op::Flush => {
                let a = if op == Op::FAbs { self.terms.without_sign(a, self.ty).0 } else { a };
                let own = Function::Op { op, ty: self.ty, from };
                if matches!(self.terms.node(a), Some(Node::Apply(it, _)) if *it == own) {
                    a
                } else {
                    self.apply(op, &[a])
                }
            }
            Op::FCompare(relation) => self.compare(relation, from, a, b),
            Op::IntToFloat(sign, rounding) => {
                let number = self.terms.number(a, from.bits(), sign);
                let fits = self.terms.range(number).is_within(Terms::range_of(Type::I64));
                let op = Op::IntToFloat(if fits { Sign::Signed } else { sign }, rounding);
                self.terms.opaque(op, self.ty, Type::I64, &[number], Range::ALL)
            }
            Op::FloatToFloat(_) if (from, self.ty) == (Type::BF16, Type::F32) => {
                let widened = self.terms.affine(self.terms.round(a), 1 << 16, 0);
                self.terms.reduce(widened, 32)
            }
            Op::FloatToFloat(_) if from.bits() < self.ty.bits() => {
                self.convert(Op::FloatToFloat(Rounding::Nearest), from, a)
            }
            Op::Library(function) => self.library(function, a, b).unwrap_or_else(|| self.apply(op, operands)),
            _ if from != self.ty => self.convert(op, from, a),
            _ => self.apply(op, operands),
        }
    }

    fn convert(&mut self, op: Op, from: Type, value: Term) -> Term {
        self.terms.opaque(op, self.ty, from, &[self.terms.round(value)], Range::ALL)
    }

    fn apply(&mut self, op: Op, operands: &[Term]) -> Term {
        let rounded: smallvec::SmallVec<[Term; 4]> = operands.iter().map(|&it| self.terms.round(it)).collect();
        self.terms.opaque(op, self.ty, self.ty, &rounded, Range::ALL)
    }

    fn negate(&mut self, value: Term) -> Term {
        let opposite = match (self.terms.without_sign(value, self.ty), self.terms.as_constant(value)) {
            ((inner, true), _) => inner,
            (_, Some(bits)) => self.terms.word(self.ty, bits as u64 ^ 1 << (self.ty.bits() - 1)),
            _ => self.terms.opaque(Op::FNeg, self.ty, self.ty, &[value], Range::ALL),
        };
        let rounded = self.terms.round(value);
        if rounded != value {
            let rounded = self.negate(rounded);
            self.terms.rounded.insert(opposite, rounded);
        }
        opposite
    }

    fn fuses(&self, mode: FloatMode) -> bool {
        mode.contract && mode.rounding == Rounding::Nearest && self.contraction != Contraction::Never
    }

    /// The other operand, if one is this neutral element and the mode changes no value. Before sm_90, `bfloat16` is
    /// added and multiplied by an `fma` with one.
    fn beside_neutral(&mut self, mode: FloatMode, [a, b]: [Term; 2], neutral: f64) -> Option<Term> {
        if (FloatMode { contract: true, ..mode }) != FloatMode::PLAIN {
            return None;
        }
        let neutral = self.terms.word(self.ty, from_f64(self.ty, neutral));
        let other = [(a, b), (b, a)].into_iter().find(|&(own, _)| own == neutral)?.1;
        Some(self.terms.round(other))
    }

    fn add(&mut self, mode: FloatMode, a: Term, b: Term) -> Term {
        if let Some(other) = self.beside_neutral(mode, [a, b], -0.0) {
            return other;
        }
        let op = Op::FAdd(FloatMode { contract: false, ..mode });
        if self.fuses(mode) {
            self.terms.opaque(op, self.ty, self.ty, &[a, b], Range::ALL)
        } else {
            self.apply(op, &[a, b])
        }
    }

    fn multiply(&mut self, mode: FloatMode, a: Term, b: Term) -> Term {
        if let Some(other) = self.beside_neutral(mode, [a, b], 1.0) {
            return other;
        }
        let rounded = self.odd(Op::FMul(FloatMode { contract: false, ..mode }), mode, a, b);
        if !self.fuses(mode) {
            return rounded;
        }
        let product = self.odd(Op::FMul(mode), mode, a, b);
        let [bare, bare_rounded] = [product, rounded].map(|it| self.terms.without_sign(it, self.ty).0);
        self.terms.rounded.extend([(product, rounded), (bare, bare_rounded)]);
        product
    }

    /// A product or a quotient, whose sign goes outside unless it is rounded up or down.
    fn odd(&mut self, op: Op, mode: FloatMode, a: Term, b: Term) -> Term {
        if matches!(mode.rounding, Rounding::Down | Rounding::Up) {
            return self.apply(op, &[a, b]);
        }
        let [(a, first), (b, second)] = [a, b].map(|it| self.terms.without_sign(self.terms.round(it), self.ty));
        let magnitude = self.apply(op, &[a, b]);
        if first == second { magnitude } else { self.negate(magnitude) }
    }

    fn compare(&mut self, test: FloatRelation, from: Type, a: Term, b: Term) -> Term {
        let ordered = if test.unordered { test.negated() } else { test };
        let (relation, operands) = match ordered.relation {
            Relation::Gt | Relation::Ge => (ordered.relation.swapped(), [b, a]),
            relation => (relation, [a, b]),
        };
        // `isnan` is built as a comparison of the magnitude with infinity, or of the value with itself.
        let infinity = self.terms.word(from, from_f64(from, f64::INFINITY));
        let magnitude = Function::Op { op: Op::FAbs, ty: from, from };
        let (relation, operands) = match self.terms.node(operands[0]) {
            Some(Node::Apply(it, inner)) if *it == magnitude && (relation, operands[1]) == (Relation::Le, infinity) => {
                (Relation::Eq, [inner[0]; 2])
            }
            _ => (relation, operands),
        };
        let op = Op::FCompare(FloatRelation { relation, unordered: false });
        let result = self.terms.opaque(op, Type::Bool, from, &operands.map(|it| self.terms.round(it)), Range::FLAG);
        let holds = self.terms.truth(result);
        self.terms.flag(holds.is(!test.unordered))
    }

    /// The functions that CUDA defines as two or three instructions.
    fn library(&mut self, function: LibraryFunction, x: Term, y: Term) -> Option<Term> {
        use Approximation::{Cos, Divide, Exp2, Log2, Sin};
        if function == LibraryFunction::Round {
            let half = self.terms.word(self.ty, from_f64(self.ty, 0.5));
            let bias = self.apply(Op::CopySign, &[half, x]);
            let sum = self.add(FloatMode { rounding: Rounding::Zero, ..FloatMode::STRICT }, x, bias);
            return Some(self.apply(Op::RoundToWhole(Rounding::Zero), &[sum]));
        }
        let approximate = |this: &mut Self, function, operands: &[Term]| {
            this.apply(Op::Approximate { function, flush: false }, operands)
        };
        let scale = |this: &mut Self, value, factor: f32| {
            let factor = this.terms.word(Type::F32, factor.to_bits().into());
            this.multiply(FloatMode::PLAIN, value, factor)
        };
        let exponent = match function {
            _ if self.ty != Type::F32 => return None,
            LibraryFunction::Exp2 => x,
            LibraryFunction::FastExp => scale(self, x, LOG2_E),
            LibraryFunction::FastExp10 => scale(self, x, LOG2_10),
            LibraryFunction::FastPow => {
                let log = approximate(self, Log2, &[x]);
                self.multiply(FloatMode::PLAIN, y, log)
            }
            LibraryFunction::FastLog | LibraryFunction::FastLog10 => {
                let log = approximate(self, Log2, &[x]);
                return Some(scale(self, log, if function == LibraryFunction::FastLog { LN_2 } else { LOG10_2 }));
            }
            LibraryFunction::FastTan => {
                let sides = [Sin, Cos].map(|it| approximate(self, it, &[x]));
                return Some(approximate(self, Divide, &sides));
            }
            _ => return None,
        };
        Some(approximate(self, Exp2, &[exponent]))
    }
}
