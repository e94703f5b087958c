//! The normal form of quotients. Shifts, masks, extensions and multiplications by reciprocals all become these.

use smallvec::smallvec;

use super::arena::{Function, Node, Term, Terms};
use super::range::{Range, floor_div, gcd, nearest_div};
use super::sum::Sum;

/// A quotient by this or more is the wrap or the sign of a word, less any common factor.
/// It stays apart from the quotients inside the word.
pub const SMALLEST_WRAP: i128 = 1 << 22;
/// Each rule hands a simpler quotient on. This bounds that, should two ever undo each other.
const DEEPEST_REWRITE: u32 = 48;
/// Leaves room in a [`Sum`] for the factors that a nested quotient is scaled by.
const LARGEST_DIVISOR: i128 = 1 << 104;
/// A factor whose odd part is smaller than this is no reciprocal.
const SMALLEST_RECIPROCAL: i128 = 17;
/// From this divisor on, a product that is not yet a quotient may become one after a further shift.
const SMALLEST_HIGH_HALF: i128 = 1 << 16;

impl Terms {
    /// The quotient by a positive divisor, rounded down.
    pub fn floor(&mut self, dividend: Term, divisor: i128) -> Term {
        let (own, range) = (self.range(dividend), self.range(dividend).floor(divisor));
        if divisor == 1 || self.is_exhausted() {
            return dividend;
        }
        if let Some(value) = range.as_point() {
            return self.constant(value);
        }
        if own.width() == 1 {
            return self.affine(dividend, 1, range.low - own.low);
        }
        if let Some(&known) = self.floors.get(&(dividend, divisor)) {
            return self.tighten(known, range);
        }
        if self.nesting > DEEPEST_REWRITE {
            return self.atom(Node::Floor(dividend, divisor), range);
        }
        self.nesting += 1;
        let sum = self[dividend].clone();
        let quotient = self
            .as_sign_of_source(dividend, divisor)
            .or_else(|| self.undo_reciprocal(dividend, divisor))
            .or_else(|| self.as_sign(dividend, divisor))
            .or_else(|| self.complete_reciprocal(&sum, divisor))
            .or_else(|| self.split_multiples(&sum, divisor))
            .or_else(|| self.cancel_factor(&sum, divisor))
            .or_else(|| self.merge_nested(dividend, divisor))
            .or_else(|| self.lead_with_plus(dividend, divisor))
            .unwrap_or_else(|| self.atom(Node::Floor(dividend, divisor), range));
        self.nesting -= 1;
        self.floors.insert((dividend, divisor), quotient);
        if quotient > dividend && own.low < 0 {
            self.dividends.entry(quotient).or_insert(dividend);
        }
        self.tighten(quotient, range)
    }

    /// What is left by [`Self::floor`].
    pub fn modulo(&mut self, dividend: Term, divisor: i128) -> Term {
        let quotient = self.floor(dividend, divisor);
        let remainder = self.add_scaled(dividend, quotient, -divisor);
        self.tighten(remainder, Range::new(0, divisor - 1))
    }

    /// 1 for a negative number of at most 64 bits, and 0 for any other.
    pub fn is_negative(&mut self, number: Term) -> Term {
        let fill = self.floor(number, sign_divisor(self.range(number)).unwrap_or(1 << 64));
        self.affine(fill, -1, 0)
    }

    /// One less for a negative number, which turns rounding down into rounding up.
    fn lower_if_negative(&mut self, number: Term) -> Term {
        let negative = self.is_negative(number);
        let lowered = self.subtract(number, negative);
        if lowered > number {
            self.dividends.insert(lowered, number);
        }
        lowered
    }

    /// The quotient of two numbers of at most 64 bits, rounded towards zero.
    pub fn divide(&mut self, dividend: Term, divisor: Term) -> Term {
        let (own, other) = (self.range(dividend), self.range(divisor));
        let Some(by) = self.as_constant(divisor).filter(|&it| it != 0) else {
            let range = match (own.low >= 0, other.low >= 0) {
                (true, true) => Range::new(0, own.high / other.low.max(1)),
                (false, true) => own.union(Range::point(0)),
                _ => Range::new(-own.magnitude(), own.magnitude()),
            };
            return self.atom(Node::Apply(Function::Quotient, smallvec![dividend, divisor]), range);
        };
        let (negative, lowered) = (self.is_negative(dividend), self.lower_if_negative(dividend));
        let floor = self.floor(lowered, by.abs());
        let quotient = self.add(floor, negative);
        self.tighten(quotient, Range::new(own.low / by.abs(), own.high / by.abs()));
        self.affine(quotient, by.signum(), 0)
    }

    /// What is left by [`Self::divide`], unless it is too long to write out.
    pub fn remainder(&mut self, dividend: Term, divisor: Term, quotient: Term) -> Option<Term> {
        let multiple = self.multiply(quotient, divisor)?;
        let (remainder, by) = (self.subtract(dividend, multiple), self.range(divisor));
        let below = if by.contains(0) { Range::ALL } else { Range::new(1 - by.magnitude(), by.magnitude() - 1) };
        Some(self.tighten(remainder, self.range(dividend).union(Range::point(0)).intersect(below)))
    }

    /// One atom that equals the term, so that a product with a long constant has a single factor.
    pub fn as_one_atom(&mut self, term: Term) -> Term {
        self.atom(Node::Floor(term, 1), self.range(term))
    }

    /// A quotient has the sign of its dividend, and a multiple that of what it multiplies. This leads away from the
    /// simpler term, so it is not tried inside another rule.
    fn as_sign_of_source(&mut self, number: Term, divisor: i128) -> Option<Term> {
        let mut source =
            Some(number).filter(|&it| self.nesting == 1 && self.range(it).floor(divisor) == Range::new(-1, 0))?;
        while let Some(&dividend) = self.dividends.get(&source) {
            source = dividend;
        }
        let common = gcd(self[source].content(), self[source].constant);
        let unit = self.intern_within(self[source].divided(common), self.range(source).divided(common));
        let unit = if let Some(&Node::Floor(whole, 1)) = self.node(unit) { whole } else { unit };
        let usual = sign_divisor(self.range(unit))
            .filter(|_| source != number && unit != number && !self.dividends.contains_key(&unit))?;
        Some(self.floor(unit, usual))
    }

    /// `x + (x < 0 ? bias : 0)`, as a signed division by a power of two starts. It cannot overflow.
    pub(super) fn add_bias(&mut self, word: Term, bias: Term, bits: u32) -> Option<Term> {
        let range = self.range(bias);
        let is_bias = range.low == 0
            && range.high < 1 << (bits - 1)
            && self[bias].content() == range.high
            && self[bias].parts.len() <= 3;
        if !is_bias || !self[bias].atoms().any(|it| matches!(self[it], Node::Floor(_, SMALLEST_WRAP..))) {
            return None;
        }
        let number = self.number(word, bits, reloom_ir::Sign::Signed);
        let (negative, own) = (self.is_negative(number), self.range(number));
        if self.affine(negative, range.high, 0) != bias {
            return None;
        }
        let sum = self.add(number, bias);
        Some(self.tighten(sum, Range::new(own.low, own.high.max(range.high))))
    }

    /// A quotient that is -1 or 0 only says the sign, whatever the divisor.
    fn as_sign(&mut self, dividend: Term, divisor: i128) -> Option<Term> {
        let range = self.range(dividend);
        let usual = sign_divisor(range).filter(|&it| it != divisor && range.floor(divisor) == Range::new(-1, 0))?;
        Some(self.floor(dividend, usual))
    }

    /// `(x - high) / 2`, where `high` is `m * x >> n`, is `((2^n + m) * x >> n + 1) - high`. That is how a reciprocal
    /// goes on that is too long for a word.
    fn complete_reciprocal(&mut self, sum: &Sum, divisor: i128) -> Option<Term> {
        let high = sum.parts.last().filter(|it| divisor == 2 && it.factor == -1)?.atom;
        let Node::Floor(product, by @ SMALLEST_HIGH_HALF..) = self[high] else { return None };
        let (number, factor) = (sum.without(high), self[product].content());
        if number.scaled(factor) != self[product] || number.scaled(by).has_overflowed {
            return None;
        }
        let number = self.intern_within(number, self.range(product).divided(factor));
        let whole = self.add_scaled(product, number, by);
        let half = self.floor(whole, 2 * by);
        Some(self.subtract(half, self.atoms[high].term))
    }

    /// `(14 * a + b) / 7` is `2 * a + b / 7`.
    fn split_multiples(&mut self, sum: &Sum, divisor: i128) -> Option<Term> {
        let whole = sum.map(|it| nearest_div(it.factor, divisor)).with_constant(floor_div(sum.constant, divisor));
        if whole == Sum::default() {
            return None;
        }
        let dividend = self.intern(sum.clone());
        let whole = self.intern(whole);
        let rest = self.add_scaled(dividend, whole, -divisor);
        let quotient = self.floor(rest, divisor);
        Some(self.add(whole, quotient))
    }

    /// `(4 * a + b) / 12` is `a / 3` if `b` is from 0 to 3.
    fn cancel_factor(&mut self, sum: &Sum, divisor: i128) -> Option<Term> {
        let mut factors: Vec<i128> = sum.parts.iter().map(|it| it.factor.abs()).collect();
        factors.sort_unstable();
        let mut common = divisor;
        for factor in factors.into_iter().rev() {
            let before = common;
            common = gcd(before, factor);
            if common == 1 {
                break;
            }
            let small = sum.map(|it| if it.factor % common == 0 { 0 } else { it.factor });
            let large = sum.plus(&small, -1).divided(common);
            let with_carry = match self.bounds(&small).floor(common).as_point() {
                _ if common == before => None,
                Some(carry) => Some(large.shifted(carry)),
                // The small parts may be a remainder, whose quotient is among the large ones.
                None if large.atoms().any(|it| matches!(self[it], Node::Floor(..))) => {
                    let small = self.intern(small);
                    let carry = self.floor(small, common);
                    Some(large.plus(&self[carry], 1)).filter(|it| it.parts.len() < large.parts.len())
                }
                None => None,
            };
            if let Some(large) = with_carry {
                let large = self.intern(large);
                return Some(self.floor(large, divisor / common));
            }
        }
        None
    }

    /// `(a / 7 + b) / 2` is `(a + 7 * b) / 14`.
    fn merge_nested(&mut self, dividend: Term, divisor: i128) -> Option<Term> {
        let sum = &self[dividend];
        let (part, inner, by) = sum.parts.iter().rev().find_map(|part| match self[part.atom] {
            Node::Floor(inner, by) if part.factor.abs() == 1 && !self.is_wrap(inner, by) => Some((*part, inner, by)),
            _ => None,
        })?;
        let is_shift = by == 1 || by >= SMALLEST_WRAP && sum.parts.len() == 1 && sum.constant == 0 && divisor < by;
        let both =
            divisor.checked_mul(by).filter(|&it| it <= LARGEST_DIVISOR && (divisor < SMALLEST_WRAP || is_shift))?;
        let rounding = if part.factor < 0 { by - 1 } else { 0 };
        let mut rest = sum.without(part.atom);
        // A reciprocal that is too long for a word is a high half plus the number itself.
        if let [own] = self[inner].parts[..]
            && let Node::Floor(whole, 1) = self[own.atom]
            && rest == self[whole]
        {
            rest = own.atom.into();
        }
        let merged = rest.combined(by, &self[inner], part.factor).shifted(rounding);
        if merged.has_overflowed {
            return None;
        }
        let merged = self.intern_within(merged, self.range(dividend).scaled(by).plus(Range::new(0, by - 1)));
        Some(self.floor(merged, both))
    }

    /// A sign or a carry, and not the high half of a product.
    fn is_wrap(&self, dividend: Term, divisor: i128) -> bool {
        divisor >= SMALLEST_WRAP && odd_part(self[dividend].content()) < SMALLEST_RECIPROCAL
    }

    /// `(b - a) / 7` is `-((a - b + 6) / 7)`. A factor of half the divisor has no sign.
    fn lead_with_plus(&mut self, dividend: Term, divisor: i128) -> Option<Term> {
        self[dividend].parts.iter().find(|it| 2 * it.factor != divisor).filter(|it| it.factor < 0)?;
        let opposite = self.affine(dividend, -1, divisor - 1);
        let quotient = self.floor(opposite, divisor);
        Some(self.affine(quotient, -1, 0))
    }

    /// `x * 0x38e38e39 >> 33` is `x / 9`, if the error stays below one step over all of the range of `x`.
    fn undo_reciprocal(&mut self, dividend: Term, divisor: i128) -> Option<Term> {
        let sum = self[dividend].clone();
        let scale = sum.content();
        if divisor.count_ones() != 1 || scale >= divisor || odd_part(scale) < SMALLEST_RECIPROCAL {
            return None;
        }
        let unit = sum.clone().with_constant(0).divided(scale);
        let range = self.range(dividend).plus(Range::point(-sum.constant)).divided(scale).intersect(self.bounds(&unit));
        // The convergents of the continued fraction of `scale / divisor`.
        let (mut rest, mut previous, mut ratio) = ((divisor, scale), (1, 0), (0_i128, 1_i128));
        while rest.1 != 0 && range.is_bounded() {
            let whole = rest.0 / rest.1;
            rest = (rest.1, rest.0 - whole * rest.1);
            (previous, ratio) = (ratio, (whole * ratio.0 + previous.0, whole * ratio.1 + previous.1));
            if rest.1 == 0 || ratio.1 > 1 << 40 {
                break;
            }
            let product = Product { scale, constant: sum.constant, divisor, range };
            if let Some(offset) = product.offset_for(ratio.0, ratio.1) {
                let unit = match unit.parts[..] {
                    [part] if let (1, Node::Floor(whole, 1)) = (part.factor, &self[part.atom]) => *whole,
                    _ => self.intern_within(unit, range),
                };
                let number = self.affine(unit, ratio.0, offset);
                let lowered = self.lower_if_negative(number);
                return Some(self.floor(lowered, ratio.1));
            }
        }
        if divisor < SMALLEST_HIGH_HALF {
            return None;
        }
        let high = self.atom(Node::Floor(dividend, divisor), self.range(dividend).floor(divisor));
        if sum.constant == 0 && range.low >= 0 && matches!(divisor.ilog2(), 32 | 64) {
            let number = self.intern_within(unit, range);
            self.lift_difference(number, high, divisor.ilog2());
        }
        Some(high)
    }

    /// A reciprocal that is too long for a word goes on with the number less its high half, which cannot wrap.
    fn lift_difference(&mut self, number: Term, high: Term, bits: u32) {
        let word = if let Some(&Node::Floor(whole, 1)) = self.node(number) { whole } else { number };
        let [word, difference] = [word, number].map(|it| self.subtract(it, high));
        self.tighten(difference, Range::new(0, self.range(number).high));
        let word = self.reduce(word, bits);
        self.lifts.insert((word, bits), difference);
    }
}

/// `(scale * x + constant) / divisor`, for `x` in a range.
struct Product {
    scale: i128,
    constant: i128,
    divisor: i128,
    range: Range,
}

impl Product {
    /// The `offset` for which, with `y = above * x + offset`, this is `y / below`, or `(y - 1) / below` if `y < 0`.
    fn offset_for(&self, above: i128, below: i128) -> Option<i128> {
        if self.scale % above != 0 {
            return None;
        }
        let scaled = self.constant.checked_mul(below)?;
        let offset = nearest_div(scaled, self.divisor);
        sign_divisor(self.range.scaled(above).plus(Range::point(offset)))?;
        let slope = self.scale.checked_mul(below)?.checked_sub(self.divisor.checked_mul(above)?)?;
        let error = |x: Range| x.scaled(slope).plus(Range::point(scaled - offset * self.divisor));
        let first = -floor_div(offset, above);
        let negative = Range::new(self.range.low, self.range.high.min(first - 1));
        let others = Range::new(self.range.low.max(first), self.range.high);
        let fits = |x: Range, low: i128| x.low > x.high || error(x).is_within(Range::new(low, low + self.divisor - 1));
        (fits(negative, -self.divisor) && fits(others, 0)).then_some(offset)
    }
}

fn odd_part(number: i128) -> i128 {
    number.checked_shr(number.trailing_zeros()).unwrap_or(0)
}

fn sign_divisor(range: Range) -> Option<i128> {
    [1 << 32, 1 << 64].into_iter().find(|&it| range.is_within(Range::new(-it, it - 1)))
}
