//! The integer operations of the IR, as terms.

use reloom_ir::{Op, Relation, Sign, Type};

use super::arena::{Name, Node, Term, Terms};
use super::logic::Prop;
use super::range::Range;

impl Terms {
    /// `None` for an operation that is not on integers or plain bits.
    pub fn integer_operation(&mut self, op: Op, ty: Type, from: Type, operands: &[Term]) -> Option<Term> {
        let [a, b, c] = [0, 1, 2].map(|at| operands[at.min(operands.len() - 1)]);
        let bits = from.bits();
        let result = match op {
            Op::Bitcast => return Some(a),
            Op::Select => {
                let condition = self.truth(a);
                let [b, c] = if ty.is_integer() { self.as_compared(condition, [b, c], ty.bits()) } else { [b, c] };
                return Some(self.choose(condition, b, c));
            }
            Op::And | Op::Or | Op::Xor | Op::Not if ty == Type::Bool => {
                let (p, q) = (self.truth(a), self.truth(b));
                let prop = match op {
                    Op::And => self.logic.and(p, q),
                    Op::Or => self.logic.or(p, q),
                    Op::Xor => self.logic.xor(p, q),
                    _ => !p,
                };
                return Some(self.flag(prop));
            }
            Op::Compare(relation, sign) => {
                let prop = self.compare(relation, sign, bits, a, b);
                return Some(self.flag(prop));
            }
            Op::Add => {
                self.add_bias(a, b, bits).or_else(|| self.add_bias(b, a, bits)).unwrap_or_else(|| self.add(a, b))
            }
            Op::Sub => self.subtract(a, b),
            Op::Neg => self.affine(a, -1, 0),
            Op::Not => self.affine(a, -1, -1),
            Op::Mul => self.word_product(ty, a, b),
            Op::MulHigh(sign) => self.high_half(ty, sign, a, b),
            Op::Div(sign) | Op::Rem(sign) => self.division(op, ty, sign, a, b),
            Op::Abs => {
                let number = self.number(a, bits, Sign::Signed);
                let (is_natural, opposite) = (self.at_least_zero(number), self.affine(number, -1, 0));
                let magnitude = self.choose(is_natural, number, opposite);
                self.tighten(magnitude, Range::NATURAL)
            }
            Op::Min(sign) | Op::Max(sign) => self.extremum(op == Op::Min(sign), bits, sign, a, b),
            Op::And | Op::Or | Op::Xor => self.bitwise(op, ty, a, b),
            Op::Shl | Op::Shr(_) => self.shift(op, ty, a, b),
            Op::FunnelLeft | Op::FunnelRight => self.funnel(op, [a, b, c]),
            Op::PopCount | Op::LeadingZeros => self.opaque(op, ty, from, operands, Range::new(0, bits.into())),
            Op::BitReverse => self.opaque(op, ty, from, operands, Range::ALL),
            Op::BytePermute => self.permute([a, b, c]),
            Op::Dot4(left, right) => (0..4).fold(c, |sum, byte| {
                let [x, y] = [(a, left), (b, right)].map(|(word, sign)| {
                    let field = self.field(word, 8 * byte, 8);
                    self.number(field, 8, sign)
                });
                let product = self.word_product(ty, x, y);
                self.add(sum, product)
            }),
            Op::Extend(sign) if from == Type::Bool => self.affine(a, if sign == Sign::Signed { -1 } else { 1 }, 0),
            Op::Extend(sign) => self.number(a, bits, sign),
            Op::Truncate => a,
            Op::Pack => {
                let low = self.number(a, bits, Sign::Unsigned);
                // An upper half that nothing wrote is zero, as it is when it runs.
                let is_undefined = matches!(self.node(b), Some(Node::Variable(Name::Undefined(_))));
                self.add_scaled(low, b, i128::from(!is_undefined) << bits)
            }
            _ => return None,
        };
        Some(self.shorten(result, ty.bits()))
    }

    pub fn compare(&mut self, relation: Relation, sign: Sign, bits: u32, a: Term, b: Term) -> Prop {
        if matches!(relation, Relation::Eq | Relation::Ne) {
            return self.words_equal(a, b, bits).is(relation == Relation::Eq);
        }
        let [a, b] = [a, b].map(|it| self.number(it, bits, sign));
        match relation {
            Relation::Le | Relation::Gt => self.at_most(a, b).is(relation == Relation::Le),
            _ => self.at_most(b, a).is(relation == Relation::Ge),
        }
    }

    pub fn word_product(&mut self, ty: Type, a: Term, b: Term) -> Term {
        if let Some(exact) = self.multiply(a, b) {
            return exact;
        }
        let [a, b] = [a, b].map(|it| self.reduce(it, ty.bits()));
        for (word, factor) in [(a, self.as_constant(b)), (b, self.as_constant(a))] {
            if let Some(factor) = factor {
                let times = |it: i128| ty.signed(it.wrapping_mul(factor) as u64).into();
                return self.intern(self[word].map(|it| times(it.factor)).with_constant(times(self[word].constant)));
            }
        }
        self.multiply(a, b).unwrap_or_else(|| self.opaque(Op::Mul, ty, ty, &[a, b], Range::ALL))
    }

    fn high_half(&mut self, ty: Type, sign: Sign, a: Term, b: Term) -> Term {
        let [x, y] = [a, b].map(|it| self.number(it, ty.bits(), sign));
        let (x, y) = if self.as_constant(x).is_some() { (y, x) } else { (x, y) };
        let high = match self.as_constant(y) {
            // A reciprocal with its top bit set is negative, and the compiler adds `x` to make up for that.
            Some(factor) => {
                let whole = if ty == Type::I64 { self.as_one_atom(x) } else { x };
                let product = self.affine(whole, factor.rem_euclid(1 << ty.bits()), 0);
                let high = self.floor(product, 1 << ty.bits());
                self.tighten(high, self.range(x).union(Range::point(0)));
                self.add_scaled(high, x, -i128::from(factor < 0))
            }
            None => match self.multiply(x, y).filter(|&it| self.range(it).is_bounded()) {
                Some(product) => self.floor(product, 1 << ty.bits()),
                None => return self.opaque(Op::MulHigh(sign), ty, ty, &[a, b], Range::ALL),
            },
        };
        let whole = Range::of_word(ty.bits(), sign);
        self.tighten(high, if sign == Sign::Signed { whole.floor(2).plus(Range::FLAG) } else { whole })
    }

    fn division(&mut self, op: Op, ty: Type, sign: Sign, a: Term, b: Term) -> Term {
        let [dividend, divisor] = [a, b].map(|it| self.number(it, ty.bits(), sign));
        let quotient = self.divide(dividend, divisor);
        // Code that works the remainder out from the quotient finds its range here.
        let remainder = self.remainder(dividend, divisor, quotient);
        if let Some(remainder) = remainder {
            let reduced = self.reduce(remainder, ty.bits());
            self.lifts.insert((reduced, ty.bits()), remainder);
        }
        if op == Op::Div(sign) {
            return quotient;
        }
        remainder.unwrap_or_else(|| {
            let multiple = self.word_product(ty, quotient, divisor);
            self.subtract(dividend, multiple)
        })
    }

    fn extremum(&mut self, is_least: bool, bits: u32, sign: Sign, a: Term, b: Term) -> Term {
        let [a, b] = [a, b].map(|it| self.number(it, bits, sign));
        // Both orders of the operands choose the same one at a tie.
        let (a, b) =
            if self[a].plus(&self[b], -1).parts.first().is_some_and(|it| it.factor < 0) { (b, a) } else { (a, b) };
        let (x, y, in_order) = (self.range(a), self.range(b), self.at_most(a, b));
        let end = if is_least { i128::min } else { i128::max };
        let chosen = self.choose(in_order.is(is_least), a, b);
        self.tighten(chosen, Range::new(end(x.low, y.low), end(x.high, y.high)))
    }

    fn shift(&mut self, op: Op, ty: Type, word: Term, count: Term) -> Term {
        let (bits, count) = (ty.bits(), self.number(count, 32, Sign::Unsigned));
        let Some(places) = self.as_constant(count).map(|it| it.min(bits.into()) as u32) else {
            let Op::Shr(sign) = op else { return self.opaque(op, ty, ty, &[word, count], Range::ALL) };
            let number = self.number(word, bits, sign);
            let range = Some(self.range(number).union(Range::point(0))).filter(|it| it.is_within(Self::range_of(ty)));
            return self.opaque(op, ty, ty, &[word, count], range.unwrap_or(Range::ALL));
        };
        match op {
            Op::Shr(_) if places == 0 => word,
            Op::Shr(Sign::Unsigned) if places == bits - 1 => {
                let number = self.number(word, bits, Sign::Signed);
                self.is_negative(number)
            }
            Op::Shr(sign) => {
                let number = self.number(word, bits, sign);
                self.floor(number, 1 << places)
            }
            _ => {
                let scale = self.constant(1 << places);
                let (ones, shifted) = (self.ones(word, bits), self.word_product(ty, word, scale));
                self.with_ones(shifted, bits, ones.unbounded_shl(places))
            }
        }
    }

    fn funnel(&mut self, op: Op, operands @ [low, high, count]: [Term; 3]) -> Term {
        let Some(places) = self.as_constant(count).map(|it| it.rem_euclid(32) as u32) else {
            return self.opaque(op, Type::I32, Type::I32, &operands, Range::ALL);
        };
        let dropped = if op == Op::FunnelLeft { 32 - places } else { places };
        let low = self.number(low, 32, Sign::Unsigned);
        let kept = self.floor(low, 1 << dropped);
        self.add_scaled(kept, high, 1 << (32 - dropped))
    }

    fn permute(&mut self, operands: [Term; 3]) -> Term {
        let Some(selector) = self.as_constant(operands[2]) else {
            return self.opaque(Op::BytePermute, Type::I32, Type::I32, &operands, Range::ALL);
        };
        (0..4).fold(self.constant(0), |sum, at| {
            let byte = (selector >> (4 * at) & 7) as u32;
            let field = self.field(operands[byte as usize / 4], byte % 4 * 8, 8);
            self.add_scaled(sum, field, 1 << (8 * at))
        })
    }
}
