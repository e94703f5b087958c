//! Evaluates expressions into registers.
//!
//! Only a load can fault. So both arms of a choice are computed, and the loads in each carry its condition as a guard.

use reloom_ir::tree::{Expr, Kind};
use reloom_ir::{Axis, Builtin, ClusterValue, Op, Type};

use super::function::Writer;
use super::operand::{Bank, Operand};

fn special_register(builtin: Builtin) -> String {
    let along = |name: &str, axis: Axis| format!("{name}.{}", ["x", "y", "z"][axis as usize]);
    match builtin {
        Builtin::ThreadIndex(axis) => along("%tid", axis),
        Builtin::BlockIndex(axis) => along("%ctaid", axis),
        Builtin::BlockSize(axis) => along("%ntid", axis),
        Builtin::GridSize(axis) => along("%nctaid", axis),
        Builtin::Lane => "%laneid".into(),
        Builtin::DynamicSharedSize => "%dynamic_smem_size".into(),
        Builtin::GridWorkspace { is_high } => if is_high { "%envreg1" } else { "%envreg2" }.into(),
        Builtin::Cluster(value) => format!("%{}", value.register()),
    }
}

impl Writer<'_, '_> {
    pub(super) fn type_of(&self, expr: Expr) -> Type {
        self.tree.expressions[expr].ty
    }

    /// A register or a literal.
    pub(super) fn value(&mut self, expr: Expr) -> Operand {
        match self.lanes(expr)[0] {
            negated @ Operand::Negated(_) => self.in_register(negated),
            value => value,
        }
    }

    pub(super) fn values(&mut self, exprs: &[Expr]) -> Vec<Operand> {
        exprs.iter().map(|&expr| self.value(expr)).collect()
    }

    pub(super) fn register(&mut self, expr: Expr) -> Operand {
        let value = self.value(expr);
        self.in_register(value)
    }

    /// A predicate or its complement.
    pub(super) fn condition(&mut self, expr: Expr) -> Operand {
        match self.lanes(expr)[0] {
            literal @ Operand::Literal(..) => self.in_register(literal),
            condition => condition,
        }
    }

    pub(super) fn lanes(&mut self, expr: Expr) -> Vec<Operand> {
        if let Some(lanes) = self.evaluated.get(&expr) {
            return lanes.clone();
        }
        let lanes = self.on_behalf_of(expr, |this| this.evaluate(expr));
        self.evaluated.insert(expr, lanes.clone());
        lanes
    }

    /// Gives the instructions that `write` adds the origin of `expr`, if it has one.
    pub(super) fn on_behalf_of<T>(&mut self, expr: Expr, write: impl FnOnce(&mut Self) -> T) -> T {
        let own = self.tree.expressions.lines(expr);
        let outer = (own.first() != 0).then(|| std::mem::replace(&mut self.origin, own.clone()));
        let result = write(self);
        if let Some(outer) = outer {
            self.origin = outer;
        }
        result
    }

    fn evaluate(&mut self, expr: Expr) -> Vec<Operand> {
        let node = &self.tree.expressions[expr];
        match node.kind {
            Kind::Variable(variable) => self.variable(variable),
            Kind::Load(access) => self.load(access, &node.operands, None),
            Kind::Vector => self.values(&node.operands),
            Kind::Lane(lane) => vec![self.lanes(node.operands[0])[usize::from(lane)]],
            Kind::Element(_) | Kind::Member(_) => vec![self.pointer(expr)],
            Kind::Op(op) => vec![self.operation(op, node.ty, &node.operands)],
        }
    }

    fn operation(&mut self, op: Op, ty: Type, operands: &[Expr]) -> Operand {
        use Op::*;
        match op {
            Constant(bits) => Operand::Literal(ty, bits),
            Undefined => Operand::Literal(ty, 0),
            Parameter(index) => self.parameter(index, ty),
            Address(symbol) => self.symbol_address(symbol),
            Builtin(builtin @ reloom_ir::Builtin::Cluster(ClusterValue::IsExplicit)) => {
                let flag = self.invariant("mov.pred", Type::Bool, special_register(builtin));
                self.invariant("selp.u32", ty, format!("1, 0, {flag}"))
            }
            Builtin(builtin) => self.invariant("mov.u32", ty, special_register(builtin)),
            Select => self.choose(ty, operands[0], [operands[1], operands[2]]),
            And | Or | Xor | Not if ty == Type::Bool => self.logic(op, operands),
            Compare(..) | FCompare(_) => self.comparison(op, operands, None),
            Extend(_) | Truncate | Bitcast | Pack | IntToFloat(..) | FloatToInt(..) | FloatToFloat(_)
            | FloatToFp8(_) | Fp8ToHalf(_) | SharedToGeneric | GenericToShared | IsShared | IsLocal
            | ClusterToGeneric | InBlock => {
                let values = self.values(operands);
                self.convert(op, self.type_of(operands[0]), ty, &values)
            }
            _ if ty.is_float() => self.float_expression(op, ty, operands),
            _ => self.integer_expression(op, ty, operands),
        }
    }

    pub(super) fn reads_memory(&mut self, expr: Expr) -> bool {
        if let Some(&known) = self.reads_memory.get(&expr) {
            return known;
        }
        let node = &self.tree.expressions[expr];
        let found = matches!(node.kind, Kind::Load(_)) || node.operands.iter().any(|&it| self.reads_memory(it));
        self.reads_memory.insert(expr, found);
        found
    }

    /// Runs `write` so that its loads happen only if the condition holds.
    fn guarded<T>(&mut self, condition: Operand, write: impl FnOnce(&mut Self) -> T) -> T {
        let guard = self.guard.map_or(condition, |outer| self.combine("and", outer, condition));
        let (outer, evaluated) = (self.guard.replace(guard), self.evaluated.clone());
        let result = write(self);
        (self.guard, self.evaluated) = (outer, evaluated);
        result
    }

    /// The value of `expr` if the condition holds, and anything if not.
    pub(super) fn value_if(&mut self, condition: Operand, expr: Expr) -> Operand {
        if self.reads_memory(expr) { self.guarded(condition, |this| this.value(expr)) } else { self.value(expr) }
    }

    fn choose(&mut self, ty: Type, condition: Expr, arms: [Expr; 2]) -> Operand {
        let condition = self.condition(condition);
        let conditions = [condition, condition.negated()];
        for (side, arm) in arms.into_iter().enumerate() {
            let node = &self.tree.expressions[arm];
            if let (Kind::Load(access), false) = (node.kind, self.evaluated.contains_key(&arm)) {
                let (default, result) = (self.value_if(conditions[1 - side], arms[1 - side]), self.temporary(ty));
                let result = Operand::Register(result);
                self.copy(result, default);
                self.guarded(conditions[side], |this| {
                    this.on_behalf_of(arm, |this| this.load(access, &node.operands, Some(vec![result])))
                });
                return result;
            }
        }
        let [then, otherwise] = [0, 1].map(|side| self.value_if(conditions[side], arms[side]));
        self.select(ty, condition, then, otherwise)
    }

    pub(super) fn select(&mut self, ty: Type, condition: Operand, then: Operand, otherwise: Operand) -> Operand {
        match condition {
            _ if ty == Type::Bool => {
                let sides = [self.combine("and", condition, then), self.combine("and", condition.negated(), otherwise)];
                self.combine("or", sides[0], sides[1])
            }
            Operand::Negated(_) => self.select(ty, condition.negated(), otherwise, then),
            _ => {
                let condition = self.in_register(condition);
                self.compute(format!("selp.{}", Bank::of(ty).type_name()), ty, &[then, otherwise, condition])
            }
        }
    }
}
