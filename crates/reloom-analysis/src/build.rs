//! Makes expressions in their simplest local form, so that no pass has to meet `x + 0` or `!!c`.
//!
//! The rules are [`reloom_rules`]'s, but for those about vectors and address spaces.

use cranelift_entity::EntityRef;
use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Op, Relation, Sign, Type, eval};
use reloom_rules::Level;

use crate::code::Code;

impl reloom_rules::Dag for Code<'_> {
    type Value = Expr;
    const LEVEL: Level = Level::Source;

    fn ty(&self, value: Expr) -> Type {
        self[value].ty
    }

    fn op(&self, value: Expr) -> Option<Op> {
        self.op_of(value)
    }

    fn operands(&self, value: Expr) -> &[Expr] {
        &self[value].operands
    }

    fn size(&self, value: Expr) -> u32 {
        self.summary(value).size
    }

    fn possible_bits(&self, value: Expr) -> u64 {
        self.summary(value).possible_bits
    }

    fn make(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Expr {
        Code::make(self, Kind::Op(op), ty, operands)
    }
}

impl Code<'_> {
    pub fn make(&mut self, kind: Kind, ty: Type, operands: &[Expr]) -> Expr {
        let simpler = match (kind, operands) {
            (Kind::Op(op), [_, ..]) => {
                return self.fold(op, ty, operands).unwrap_or_else(|| self.simplest(op, ty, operands));
            }
            (Kind::Lane(lane), &[vector]) if self[vector].kind == Kind::Vector => {
                Some(self[vector].operands[lane as usize])
            }
            (Kind::Vector, _) => self.whole_vector(operands),
            _ => None,
        };
        simpler.unwrap_or_else(|| self.intern(kind, ty, operands))
    }

    /// Most nodes have been made before, and the rules need not be tried on them again.
    fn simplest(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Expr {
        let known = self.tree.expressions.find(Kind::Op(op), ty, operands).filter(|&it| self.summary(it).is_simplest);
        known.or_else(|| self.simplify(op, ty, operands)).unwrap_or_else(|| {
            let node = self.intern(Kind::Op(op), ty, operands);
            self.summaries[node.index()].is_simplest = true;
            node
        })
    }

    pub fn op(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Expr {
        self.make(Kind::Op(op), ty, operands)
    }

    pub fn binary(&mut self, op: Op, a: Expr, b: Expr) -> Expr {
        self.op(op, self.ty(a), &[a, b])
    }

    pub fn offset(&mut self, value: Expr, amount: i128) -> Expr {
        let amount = self.constant(self.ty(value), amount);
        self.binary(Op::Add, value, amount)
    }

    pub fn scale(&mut self, value: Expr, factor: i128) -> Expr {
        let factor = self.constant(self.ty(value), factor);
        self.binary(Op::Mul, value, factor)
    }

    pub fn not(&mut self, value: Expr) -> Expr {
        self.op(Op::Not, self.ty(value), &[value])
    }

    pub fn all(&mut self, conditions: impl IntoIterator<Item = Expr>) -> Expr {
        let truth = self.truth(true);
        conditions.into_iter().fold(truth, |all, next| self.binary(Op::And, all, next))
    }

    pub fn compare(&mut self, relation: Relation, sign: Sign, a: Expr, b: Expr) -> Expr {
        self.op(Op::Compare(relation, sign), Type::Bool, &[a, b])
    }

    pub fn select(&mut self, condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        self.op(Op::Select, self.ty(then), &[condition, then, otherwise])
    }

    /// An integer at another width.
    pub fn resize(&mut self, value: Expr, ty: Type, sign: Sign) -> Expr {
        match self.ty(value).bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less => self.op(Op::Extend(sign), ty, &[value]),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.op(Op::Truncate, ty, &[value]),
        }
    }

    pub fn bitcast(&mut self, value: Expr, ty: Type) -> Expr {
        self.op(Op::Bitcast, ty, &[value])
    }

    fn whole_vector(&self, lanes: &[Expr]) -> Option<Expr> {
        let vector = *self[lanes[0]].operands.first()?;
        let in_place = |(lane, &it): (u8, &Expr)| self[it].kind == Kind::Lane(lane) && self[it].operands[0] == vector;
        (usize::from(self.lanes(vector)) == lanes.len() && (0..).zip(lanes).all(in_place)).then_some(vector)
    }

    fn fold(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Option<Expr> {
        let mut bits = [0; 3];
        for (slot, &operand) in bits.iter_mut().zip(operands) {
            *slot = self.as_bits(operand)?;
        }
        let from = self.ty(*operands.first()?);
        let unspecified = match op {
            Op::Div(_) | Op::Rem(_) => bits[1] == 0,
            _ => matches!(op, Op::Approximate { .. } | Op::Library(_)),
        };
        let result = eval::eval(op, ty, from, bits).filter(|_| !unspecified)?;
        Some(self.constant(ty, result))
    }

    fn simplify(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Option<Expr> {
        match (op, operands) {
            (Op::GenericToShared, &[generic]) => self.operands_of(generic, Op::SharedToGeneric).map(|[it]| it),
            (Op::SharedToGeneric, &[shared]) => self.operands_of(shared, Op::GenericToShared).map(|[it]| it),
            _ => reloom_rules::simplify(self, op, ty, operands),
        }
    }
}
