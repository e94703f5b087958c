//! The integer expressions that give arrays their lengths.

use reloom_ir::Diagnostic;

use super::cursor::{Parsed, Parser};

/// From the loosest.
const OPERATORS: [&[&str]; 4] = [&["|"], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];

impl Parser<'_> {
    pub fn positive(&mut self) -> Parsed<u32> {
        let position = self.peek().position;
        let value = u32::try_from(self.constant()?).ok().filter(|&it| it > 0);
        value.ok_or_else(|| Diagnostic::new(position, "this must be a positive number of 32 bits"))
    }

    pub fn constant(&mut self) -> Parsed<i64> {
        self.operation(0)
    }

    fn operation(&mut self, level: usize) -> Parsed<i64> {
        let Some(operators) = OPERATORS.get(level) else { return self.nested(Self::operand) };
        let mut value = self.operation(level + 1)?;
        while operators.contains(&self.peek().text) {
            let (operator, other) = (self.next(), self.operation(level + 1)?);
            let power = || 2_i64.checked_pow(other.try_into().ok()?);
            let result = match operator.text {
                "|" => Some(value | other),
                "<<" => power().and_then(|it| value.checked_mul(it)),
                ">>" => power().map(|it| value.div_euclid(it)),
                "+" => value.checked_add(other),
                "-" => value.checked_sub(other),
                "*" => value.checked_mul(other),
                "/" => value.checked_div(other),
                _ => value.checked_rem(other),
            };
            value = result.ok_or_else(|| Diagnostic::new(operator.position, "this overflows, or divides by zero"))?;
        }
        Ok(value)
    }

    fn operand(&mut self) -> Parsed<i64> {
        let position = self.peek().position;
        if self.eat("(") {
            let value = self.constant()?;
            return self.expect(")").map(|()| value);
        } else if self.eat("-") {
            return self.nested(Self::operand).map(i64::saturating_neg);
        } else if self.is_at_name() {
            let name = self.last_name()?;
            let unknown = || Diagnostic::new(position, format!("there is no integer constant `{name}`"));
            return self.constants.get(name).copied().ok_or_else(unknown);
        }
        let digits = self.peek().text.trim_end_matches(['u', 'U', 'l', 'L']);
        let value = match digits.strip_prefix("0x") {
            Some(digits) => i64::from_str_radix(digits, 16),
            None => i64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
        };
        value.map_err(|_| self.unexpected("an integer")).inspect(|_| _ = self.next())
    }
}
