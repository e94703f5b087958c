//! The effects of a run. Each is named by its operands and by the earlier ones that it may not be moved past, so two
//! runs with the same names did the same, in whatever order.

use reloom_analysis::{Clobber, Linear, Place, Range};
use reloom_ir::tree::{Expr, Statement};
use reloom_ir::{Access, Effect, Op, Sign, Type};

use super::value::Key;
use super::{Mode, OTHER_LOADS, Proved, Prover, State, Widths};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct EventKey {
    /// `None` stands for whatever some iterations of a loop wrote.
    effect: Option<Effect>,
    operands: Vec<Linear>,
    guards: Vec<Linear>,
    follows: Vec<u32>,
}

#[derive(Clone)]
pub(super) struct Event {
    name: u32,
    clobber: Option<Clobber>,
    stored: Option<Box<Stored>>,
}

/// What a plain store left.
#[derive(Clone)]
struct Stored {
    access: Access,
    address: Linear,
    value: Linear,
    guards: Vec<Linear>,
}

impl State {
    pub(super) fn effects(&self) -> Vec<u32> {
        let mut names: Vec<u32> = self.history.iter().map(|it| it.name).collect();
        names.sort_unstable();
        names
    }
}

impl Prover<'_, '_> {
    /// Records an effect, and gives its name.
    pub(super) fn perform(&mut self, statement: &Statement, effect: &Effect, operands: &[Expr]) -> Proved<u32> {
        let mut values: Vec<Linear> = operands.iter().map(|&it| self.value(it)).collect::<Proved<_>>()?;
        for ((access, _), value) in effect.addresses().into_iter().zip(&mut values) {
            *value = self.address(value, access);
        }
        let mut guards = self.guards.clone();
        guards.sort_unstable();
        guards.dedup();
        let (effect, follows, stored) = match *effect {
            Effect::Store(access) if !access.is_strong() => {
                let stored =
                    Stored { access, address: values[0].clone(), value: values[1].clone(), guards: guards.clone() };
                let place = self.source.place(access, operands[0]);
                let (follows, _) = self.writers(access, &place, &values[0]);
                (Effect::Store(Access { ty: access.ty.as_integer(), ..access }), follows, Some(Box::new(stored)))
            }
            _ => (effect.clone(), self.state.effects(), None),
        };
        let name = self.name(EventKey { effect: Some(effect), operands: values, guards, follows });
        self.state.history.push(Event { name, clobber: self.source.clobber(statement), stored });
        Ok(name)
    }

    fn name(&mut self, key: EventKey) -> u32 {
        let next = self.events.len() as u32;
        *self.events.entry(key).or_insert(next)
    }

    /// Events that stand for any number of runs of the statements.
    pub(super) fn unknown_effects(&mut self, statements: &[Statement]) -> Vec<Event> {
        let each = |clobber: Clobber| {
            let follows = vec![self.events.len() as u32];
            let key = EventKey { effect: None, operands: Vec::new(), guards: Vec::new(), follows };
            let next = self.events.len() as u32;
            Event { name: *self.events.entry(key).or_insert(next), clobber: Some(clobber), stored: None }
        };
        self.source.clobbers(statements).into_iter().map(each).collect()
    }

    pub(super) fn load(&mut self, access: Access, place: Expr, address: &Linear) -> Proved<Linear> {
        let address = self.address(address, access);
        self.load_at(access, access, place, address)
    }

    /// `access` is `whole` or one of its lanes, since a compiler may have joined the loads of several copies.
    fn load_at(&mut self, access: Access, whole: Access, place: Expr, address: Linear) -> Proved<Linear> {
        let reached = self.source.place(whole, place);
        let (writers, stored) = self.writers(access, &reached, &address);
        if let Some(value) = stored {
            return Ok(value);
        }
        // The size goes above the address's own bits.
        let key = address.clone().shifted(i128::from(access.bytes()) << 64);
        self.risk(&key)?;
        if access.lanes > 1 {
            let (lane, size) = (Access { lanes: 1, ..access }, i128::from(access.ty.bytes()));
            let each = |at: u8| self.load_at(lane, whole, place, address.clone().shifted(i128::from(at) * size));
            let lanes = (0..access.lanes).map(each).collect::<Proved<_>>()?;
            return Ok(self.vector(access.ty, lanes));
        }
        Ok(self.symbol(Key::Memory(access.bytes() << 4 | access.space as u32, address, writers), access.ty, None))
    }

    /// Notes a load or a division, which could fault. The plain loop may make only those that the unrolled code does.
    pub(super) fn risk(&mut self, what: &Linear) -> Proved {
        if self.mode == Mode::Hint {
            return Ok(());
        }
        let is_risked = self.is_risked(what, &self.guards);
        self.certain.extend((!self.guards.is_empty()).then(|| what.clone()));
        if !is_risked && self.follower.is_some() {
            self.case.risked.entry(what.clone()).or_default().push(self.guards.clone());
        } else if !is_risked && !self.is_checked {
            self.owed.push((what.clone(), self.guards.clone()));
        }
        if is_risked || !self.is_checked {
            return Ok(());
        }
        let word = self.terms.modulo(what, Type::I32);
        let is_near = self.case.risked.keys().any(|it| self.terms.modulo(it, Type::I32) == word);
        Err(if is_near { "one loop would load at another width, or under another guard" } else { OTHER_LOADS })
    }

    /// What both arms of a branch risk is risked whichever way it goes. The arms' entries start at these two marks.
    pub(super) fn join_risks(&mut self, [first, second]: [usize; 2]) -> Proved {
        let (otherwise, mut both) = (self.certain.split_off(second), self.certain.split_off(first));
        both.retain(|it| otherwise.contains(it));
        both.iter().try_for_each(|it| self.risk(it))
    }

    pub(super) fn is_risked(&self, what: &Linear, guards: &[Linear]) -> bool {
        self.case.risked.get(what).is_some_and(|all| all.iter().any(|own| own.iter().all(|it| guards.contains(it))))
    }

    /// The effects that may have written at an address, and what is there if that is certain.
    fn writers(&mut self, access: Access, place: &Place, address: &Linear) -> (Vec<u32>, Option<Linear>) {
        if self.state.history.is_empty() {
            return (Vec::new(), None);
        }
        let (ty, mut names) = (access.space.address_type(), Vec::new());
        let mut value = None;
        for event in self.state.history.iter().rev() {
            if !event.clobber.as_ref().is_some_and(|it| self.source.changes(it, place)) {
                continue;
            }
            let stored = event.stored.as_deref().filter(|it| it.access.space.address_type() == ty);
            if let Some(stored) = stored {
                let distance = self.terms.modulo(&address.clone().minus(&stored.address), Type::I32).as_constant();
                if distance.is_some_and(|it| it >= stored.access.bytes().into() || -it >= access.bytes().into()) {
                    continue;
                }
            }
            names.push(event.name);
            let covers = |it: &&Stored| {
                (&it.address, it.access.bytes(), it.access.lanes) == (address, access.bytes(), access.lanes)
                    && it.guards.iter().all(|guard| self.guards.contains(guard))
            };
            if let Some(stored) = stored.filter(covers) {
                value = (names.len() == 1).then(|| stored.value.clone());
                break;
            }
        }
        names.sort_unstable();
        (names, value)
    }

    /// The normal form of an address, with what the promise says of the unrolled code's indices.
    fn address(&mut self, address: &Linear, access: Access) -> Linear {
        let mut normal = address.clone();
        match self.mode {
            Mode::Hint => return self.terms.modulo(address, Type::I32),
            Mode::RunAhead { .. } => return normal,
            Mode::Remainder if self.source.options.exact => return normal,
            Mode::Remainder => {}
        }
        for (atom, factor) in address.terms() {
            if let Some(value) = self.index_value(atom).or_else(|| self.product_value(atom)) {
                normal = normal.plus(&Linear::atom(atom), -factor).plus(&value, factor);
            }
        }
        normal.wrapped(access.space.address_type())
    }

    /// The same for a stride and a count that were extended before they were multiplied.
    fn product_value(&mut self, atom: Expr) -> Option<Linear> {
        let factors: [Expr; 2] = self.terms.operands_of(atom, Op::Mul).filter(|_| self.widths == Widths::Long)?;
        let [a, b] = factors.map(|it| self.index_value(it).or_else(|| self.product_value(it)));
        if self.terms.ty(atom) != Type::I64 || a.is_none() && b.is_none() {
            return None;
        }
        let [a, b] = [(a, factors[0]), (b, factors[1])].map(|(own, it)| own.unwrap_or_else(|| self.terms.sum(it)));
        Some(self.terms.product(&a, &b, Type::I64))
    }

    /// What an extended word of an address is taken for, so that the copies' spellings of one index agree.
    fn index_value(&mut self, atom: Expr) -> Option<Linear> {
        let (word, sign) = self.terms.as_wrapped(atom).filter(|&(word, _)| self.terms.ty(word) == Type::I32)?;
        let value = self.terms.sum(word);
        if self.plain_indices.contains(&atom) {
            if !self.is_checked {
                self.case.indices.insert(value.without_constant());
            }
            if self.follower.is_some()
                && self.guards.is_empty()
                && self.case.known.mentions(atom)
                && self.terms.true_value(atom).is_some_and(|it| self.terms.range_of_sum(&it).low >= 0)
            {
                self.case.known.assume_bound(&mut self.terms, Linear::atom(atom));
            }
            if self.case.indices.contains(&value.without_constant()) {
                return Some(value);
            }
        }
        let is_walked = match sign {
            Sign::Signed => self.terms.is_scaled_modestly(&value),
            Sign::Unsigned => self.terms.is_plain_index(&value),
        };
        if self.widths == Widths::Long && is_walked {
            return Some(value);
        }
        // A compiler moves a small constant between an index and its address.
        let rest = Some(value.without_constant()).filter(|_| Range::just(value.constant).is_small())?;
        Some(self.terms.wrapped(&rest, Type::I32, sign).shifted(value.constant))
    }
}
