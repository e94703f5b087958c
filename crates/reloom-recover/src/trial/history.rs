//! The effects of a run. Each is named by its operands and by the earlier ones that it may not be moved past.

use reloom_ir::tree::{Expr, StatementKind};
use reloom_ir::{Access, Effect};
use rustc_hash::FxHashMap;

use super::{Run, Value, mix};

#[derive(Default)]
pub(super) struct Conflicts {
    /// Each effect that has run, with its first operand as it is written.
    sources: Vec<(Effect, Option<Expr>)>,
    numbers: FxHashMap<(Effect, Option<Expr>), usize>,
    /// For each load, whether each of those can change what it reads, as far as that has been asked.
    known: FxHashMap<(Access, Expr), Vec<Option<bool>>>,
}

#[derive(Default)]
pub(super) struct History {
    events: Vec<Event>,
    total: u64,
}

struct Event {
    identity: u64,
    source: usize,
    /// The size, address and value of a plain store.
    store: Option<(u32, Value, Value)>,
}

impl History {
    pub fn total(&self) -> u64 {
        self.total
    }
}

impl Run<'_, '_, '_> {
    /// Records an effect, and gives its identity.
    pub(super) fn perform(&mut self, effect: &Effect, operands: &[Expr]) -> u64 {
        let values: smallvec::SmallVec<[Value; 4]> = operands.iter().map(|&it| self.value(it)).collect();
        let (identity, store) = match *effect {
            Effect::Store(access) if !access.is_strong() => {
                let earlier = self.writers(access, operands[0], values[0]).0;
                (mix((access.bytes(), &values, earlier)), Some((access.bytes(), values[0], values[1])))
            }
            _ => (mix((effect, &values, self.history.total)), None),
        };
        let Conflicts { sources, numbers, .. } = &mut self.trial.conflicts;
        let source = *numbers.entry((effect.clone(), operands.first().copied())).or_insert_with_key(|key| {
            sources.push(key.clone());
            sources.len() - 1
        });
        self.history.total = self.history.total.wrapping_add(identity);
        self.history.events.push(Event { identity, source, store });
        identity
    }

    pub(super) fn load(&mut self, access: Access, address: Expr) -> Value {
        let at = self.value(address);
        let (writers, stored) = self.writers(access, address, at);
        let contents = || Value::arbitrary(mix((self.sample.seed, at, access.lanes, writers)), access.ty);
        stored.unwrap_or_else(contents)
    }

    /// The sum of the effects that may have written at an address, and what is there if that is certain.
    fn writers(&mut self, access: Access, address: Expr, at: Value) -> (u64, Option<Value>) {
        if self.history.events.is_empty() {
            return (0, None);
        }
        let (code, Conflicts { sources, known, .. }) = (&mut *self.trial.code, &mut self.trial.conflicts);
        let (known, ty, mut sum) = (known.entry((access, address)).or_default(), code.ty(address), 0u64);
        known.resize(sources.len(), None);
        for event in self.history.events.iter().rev() {
            let distance = event.store.and_then(|(_, start, _)| at.minus(start, ty).known()).map(|it| ty.signed(it));
            let bytes = event.store.map_or(0, |it| it.0);
            if distance.is_some_and(|it| it >= bytes.into() || it <= -i64::from(access.bytes())) {
                continue;
            } else if distance == Some(0) && bytes == access.bytes() {
                return (sum.wrapping_add(event.identity), event.store.filter(|_| sum == 0).map(|it| it.2));
            }
            let conflicts = *known[event.source].get_or_insert_with(|| {
                let (effect, operands) =
                    (sources[event.source].0.clone(), sources[event.source].1.into_iter().collect());
                let clobber = code.clobber(&StatementKind::Effect { effect, operands, results: Vec::new() }.into());
                let place = code.place(access, address);
                clobber.is_some_and(|it| code.changes(&it, &place))
            });
            if conflicts {
                sum = sum.wrapping_add(event.identity);
                if event.store.is_none() {
                    break;
                }
            }
        }
        (sum, None)
    }
}
