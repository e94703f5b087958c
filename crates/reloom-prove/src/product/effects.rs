//! Runs an instruction that has an effect: the first function records it, and the second must match it.

use reloom_ir::graph::{Instruction, Value};
use reloom_ir::{Access, Effect, Type};
use smallvec::SmallVec;

use super::cells::{join, piece};
use super::follow::Matches;
use super::index::{Address, claims_read_only};
use super::state::{Product, Proved, Site};
use super::trace::Event;
use crate::code::Clobber;
use crate::outcome::Obligation;
use crate::subject::FIRST;
use crate::term::{Name, Node, Term};

pub type Results = SmallVec<[Term; 4]>;

impl<'a> Product<'a> {
    pub fn effect(
        &mut self,
        site: Site,
        instruction: &'a Instruction,
        effect: &Effect,
        operands: &[Term],
    ) -> Proved<Results> {
        let operands = effect.split_policy(operands).0;
        let address = effect.access().map(|it| self.locate(site.side, it, operands[0]));
        if let Some(address) = &address {
            if site.side == FIRST {
                self.promise(site, address);
            } else if !self.keeps_restriction(effect, address) {
                self.fail(Obligation::Aliasing, site)?;
            }
        }
        match (effect, &address) {
            (Effect::Sleep, _) => Ok(Results::new()),
            // The second may be stronger than the first.
            (Effect::Fence(..), _) if site.side != FIRST && !self.expects(site.guard, instruction) => {
                Ok(Results::new())
            }
            (Effect::Load(access) | Effect::Store(access), Some(address))
                if !access.is_strong() || site.side != FIRST && !self.expects(site.guard, instruction) =>
            {
                self.weak_access(site, *access, address, instruction.operands[0], &operands[1..])
            }
            _ => {
                let types = &self.sides[site.side].shape.graph.values;
                let typed = operands
                    .iter()
                    .zip(&instruction.operands)
                    .map(|(&term, &value)| (self.solver.terms.round(term), types[value]));
                let operands = typed.skip(address.is_some().into()).collect();
                let results = instruction.results.iter().map(|&it| self.unknown(types[it])).collect();
                let event = Event { instruction: Some(instruction), operands, results, clobber: Clobber::of(effect) };
                self.event(site, event, address.as_ref().zip(instruction.operands.first().copied()))
            }
        }
    }

    pub fn event(&mut self, site: Site, event: Event<'a>, address: Option<(&Address, Value)>) -> Proved<Results> {
        if site.side == FIRST {
            let results = Results::from_slice(&event.results);
            self.lead_event(site, event, address.map(|it| it.0));
            return Ok(results);
        }
        let instruction = event.instruction;
        let (results, matches) = self.follow_event(site, event, address.map(|it| it.0))?;
        if let Some((_, value)) = address {
            self.cover_index(site, value, &matches);
        } else if let Some(Instruction { operation: reloom_ir::graph::Operation::Effect(effect), operands, .. }) =
            instruction
        {
            let shared =
                effect.addresses().into_iter().zip(operands).filter(|it| it.0.0.space == reloom_ir::Space::Shared);
            shared.for_each(|(_, &value)| self.cover_index(site, value, &matches));
        }
        Ok(results.into())
    }

    /// `__restrict__` says no more than the first function does only if every access through it is a read-only load.
    fn keeps_restriction(&self, effect: &Effect, address: &Address) -> bool {
        let (terms, claims) = (&self.solver.terms, self.sides[1].claims);
        let is_restricted = |atom| matches!(terms[atom], Node::Variable(Name::Parameter(index)) if claims.is_some_and(|it| it.restricted.contains(&index)));
        matches!(effect, Effect::Load(access) if claims_read_only(*access))
            || !terms[address.place.base].atoms().any(is_restricted)
    }

    /// A weak access counts as one for each word, so that a vector equals its lanes and two halves equal their pair.
    fn weak_access(
        &mut self,
        site: Site,
        access: Access,
        address: &Address,
        pointer: Value,
        stored: &[Term],
    ) -> Proved<Results> {
        let (lane, cells) = (access.ty.bytes(), self.cells_at(&address.place));
        let width = if cells.is_some() { lane } else { access.bytes().min(4).max(lane) };
        let (lanes_each, mut results) = ((width / lane) as usize, Results::new());
        for at in 0..access.bytes() / width {
            let part = address.part(&mut self.solver.terms, at * width, width);
            let own = stored.get(at as usize * lanes_each..).and_then(|it| it.get(..lanes_each));
            let value = own.map(|it| join(&mut self.solver.terms, it, access.ty.bits()));
            let loaded = match (cells, value) {
                (Some(cells), Some(value)) => self.store_cells(site, cells, &part.place, value).map(|()| None)?,
                (Some(cells), None) => Some(self.load_cells(site, cells, &part.place)?),
                (None, None) if let Some(constant) = self.constant_at(&part.place) => Some(constant),
                (None, _) => self.traced(
                    site,
                    &part,
                    pointer,
                    value.map(|it| self.solver.terms.round(it)),
                    claims_read_only(access),
                )?,
            };
            if let Some(word) = loaded {
                let lanes = (0..width / lane)
                    .map(|it| if width == lane { word } else { piece(&mut self.solver.terms, word, it * lane, lane) });
                results.extend(lanes);
            }
        }
        Ok(results)
    }

    /// A store if there is a value, or else a load.
    fn traced(
        &mut self,
        site: Site,
        address: &Address,
        pointer: Value,
        value: Option<Term>,
        is_read_only: bool,
    ) -> Proved<Option<Term>> {
        let (loaded, matches) = match (site.side, value) {
            (FIRST, None) => return Ok(Some(self.lead_load(site, address))),
            (FIRST, Some(value)) => {
                self.lead_store(site, address, value);
                return Ok(None);
            }
            (_, None) => {
                self.follow_load(site, address, is_read_only).map(|(value, matches)| (Some(value), matches))?
            }
            (_, Some(value)) => (None, self.follow_store(site, address, value)?),
        };
        if !self.is_aligned(address, &matches) {
            self.fail(Obligation::Alignment, site)?;
        }
        self.cover_index(site, pointer, &matches);
        Ok(loaded)
    }

    /// The first function's access shows that its address is aligned, and so may the address itself.
    fn is_aligned(&mut self, address: &Address, matches: &Matches) -> bool {
        let place = address.place;
        let has_lost = place
            .region
            .object
            .map(|it| self.objects.all[it as usize])
            .is_some_and(|it| it.has_lost_alignment && it.align < place.align);
        let is_shown = |index: usize| {
            self.state.trace.items[index]
                .place
                .is_some_and(|it| it.align >= place.align && (it.bytes == place.bytes || place.align == place.bytes))
        };
        !has_lost && matches.iter().all(|it| is_shown(it.index))
            || self.solver.terms.ones(place.address, Type::I32.bits()) & u64::from(place.align - 1) == 0
    }
}
