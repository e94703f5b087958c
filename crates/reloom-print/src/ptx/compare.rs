//! Comparisons, and logic on their results.

use reloom_ir::tree::Expr;
use reloom_ir::{Op, Relation, Sign, Type};

use super::function::Writer;
use super::operand::Operand;
use crate::ptx_types::arithmetic_type;

fn relation_name(relation: Relation) -> &'static str {
    match relation {
        Relation::Eq => "eq",
        Relation::Ne => "ne",
        Relation::Lt => "lt",
        Relation::Le => "le",
        Relation::Gt => "gt",
        Relation::Ge => "ge",
    }
}

impl Writer<'_, '_> {
    /// `joined` is an operation of logic and its other side, which `setp` applies in the same instruction.
    pub(super) fn comparison(&mut self, op: Op, operands: &[Expr], joined: Option<(&str, Operand)>) -> Operand {
        let mut ty = self.type_of(operands[0]);
        let (test, flush, sign, mut values) = match op {
            Op::Compare(relation, sign) => {
                let values = self.values(operands).into_iter().map(|it| self.whole_byte(it, ty, sign)).collect();
                (relation_name(relation).to_owned(), false, sign, values)
            }
            Op::FCompare(test) => {
                let (flush, mut values) = self.unflushed(operands);
                if ty == Type::BF16 && !self.has(90) {
                    values.iter_mut().for_each(|value| *value = self.widened(*value, ty));
                    ty = Type::F32;
                }
                let values: Vec<_> = values.into_iter().map(|it| self.float_operand(it, ty)).collect();
                (
                    relation_name(test.relation).to_owned() + if test.unordered { "u" } else { "" },
                    flush,
                    Sign::Signed,
                    values,
                )
            }
            _ => unreachable!("it is a comparison"),
        };
        let logic = joined.map_or(String::new(), |(name, _)| format!(".{name}"));
        values.extend(joined.map(|(_, other)| other));
        let flush = if flush { ".ftz" } else { "" };
        self.compute(format!("setp.{test}{logic}{flush}.{}", arithmetic_type(ty, sign)), Type::Bool, &values)
    }

    pub(super) fn logic(&mut self, op: Op, operands: &[Expr]) -> Operand {
        let first = self.condition(operands[0]);
        let (name, needs_second) = match op {
            Op::And => ("and", Some(first)),
            Op::Or => ("or", Some(first.negated())),
            Op::Xor => ("xor", None),
            _ => return first.negated(),
        };
        let (second, node) = (operands[1], &self.tree.expressions[operands[1]]);
        match self.tree.expressions.op(second) {
            Some(test @ (Op::Compare(..) | Op::FCompare(_))) if !self.reads_memory(second) => {
                self.on_behalf_of(second, |this| this.comparison(test, &node.operands, Some((name, first))))
            }
            _ => {
                let second = match needs_second {
                    Some(condition) => self.value_if(condition, second),
                    None => self.value(second),
                };
                self.combine(name, first, second)
            }
        }
    }

    /// `and`, `or` or `xor` of two predicates.
    pub(super) fn combine(&mut self, name: &str, a: Operand, b: Operand) -> Operand {
        let operands = [a, b].map(|it| self.in_register(it));
        self.compute(format!("{name}.pred"), Type::Bool, &operands)
    }
}
