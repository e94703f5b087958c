//! Accounts for every effect of the input: each must be in the finished tree, or a pass must have said why it is not.
//!
//! An effect is known by its input line, which a statement keeps through recovery. A rerolled one has those of all its
//! copies.

use reloom_ir::graph::{Graph, Operation};
use reloom_ir::tree::{Statement, StatementKind};
use reloom_ir::{Access, Diagnostic, Effect, Space};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Ledger {
    effects: Vec<(u32, Effect)>,
    retired: FxHashSet<u32>,
}

impl Ledger {
    pub fn of(graph: &Graph) -> Self {
        let effects = graph.instructions().filter_map(|instruction| match &instruction.operation {
            Operation::Effect(effect) if is_observable(effect) => Some((instruction.line, effect.clone())),
            _ => None,
        });
        Self { effects: effects.collect(), retired: FxHashSet::default() }
    }

    /// For statements that are dropped because nothing reaches them, or because others do the same.
    pub fn retire(&mut self, statements: &[Statement]) {
        Statement::walk(statements, &mut |statement| {
            if matches!(statement.kind, StatementKind::Effect { .. }) {
                self.retired.extend(statement.lines.as_slice());
            }
        });
    }

    /// The first effect that is unaccounted for.
    pub fn verify<'s>(&self, statements: impl IntoIterator<Item = &'s Statement>) -> Result<(), Diagnostic> {
        let mut kept: FxHashMap<u32, Vec<&Effect>> = FxHashMap::default();
        for outermost in statements {
            Statement::walk(std::slice::from_ref(outermost), &mut |statement| {
                if let StatementKind::Effect { effect, .. } = &statement.kind {
                    // Effects of no line stand for each other.
                    let lines = statement.lines.as_slice().iter().copied().chain([0]);
                    lines.for_each(|line| kept.entry(line).or_default().push(effect));
                }
            });
        }
        let is_lost = |(line, effect): &&(u32, Effect)| {
            !self.retired.contains(line)
                && !kept.get(line).is_some_and(|all| all.iter().any(|it| stands_for(it, effect)))
        };
        match self.effects.iter().find(is_lost) {
            Some((line, effect)) => {
                Err(Diagnostic::at_line(*line, format!("this {} is lost or changed", name(effect))))
            }
            None => Ok(()),
        }
    }
}

fn is_observable(effect: &Effect) -> bool {
    match effect {
        Effect::Load(access) => !access.is_plain(),
        Effect::Store(access) => access.space != Space::Local,
        _ => *effect != Effect::ActiveMask,
    }
}

fn stands_for(kept: &Effect, original: &Effect) -> bool {
    // Recovery finds the space of a generic address, and the type of bits that are only moved.
    let essence = |access: &Access| Access { space: Space::Generic, ty: access.ty.as_integer(), ..*access };
    match (kept, original) {
        (Effect::Store(_), Effect::Store(original)) if original.is_plain() => true,
        (Effect::Load(a), Effect::Load(b)) | (Effect::Store(a), Effect::Store(b)) => essence(a) == essence(b),
        (Effect::Atomic(op, a), Effect::Atomic(other, b)) => (op, a.ty, essence(a)) == (other, b.ty, essence(b)),
        (Effect::Fragments(op), Effect::Matrix(other)) => op == other,
        _ => kept == original,
    }
}

fn name(effect: &Effect) -> String {
    format!("{effect:?}").split('(').next().unwrap_or_default().to_lowercase()
}

#[cfg(test)]
mod tests {
    use reloom_ir::{Lines, Ordering, Type};

    use super::*;

    #[test]
    fn an_effect_may_be_neither_lost_nor_torn() {
        let whole = Access { ordering: Ordering::Volatile, ..Access::plain(Space::Generic, Type::I64) };
        let mut ledger = Ledger { effects: vec![(7, Effect::Store(whole))], ..Ledger::default() };
        let store = |line, access| {
            let kind = StatementKind::Effect { effect: Effect::Store(access), operands: vec![], results: vec![] };
            [Statement { kind, lines: Lines::of(line) }]
        };
        assert!(ledger.verify(&store(7, Access { space: Space::Global, ty: Type::F64, ..whole })).is_ok());
        assert_eq!(ledger.verify(&[]).unwrap_err().position.line, 7);
        assert!(ledger.verify(&store(8, whole)).is_err());
        assert!(ledger.verify(&store(7, Access { ty: Type::I32, ..whole })).is_err());
        assert!(ledger.verify(&store(7, Access { ordering: Ordering::Weak, ..whole })).is_err());
        ledger.retire(&store(7, whole));
        assert!(ledger.verify(&[]).is_ok());
    }
}
