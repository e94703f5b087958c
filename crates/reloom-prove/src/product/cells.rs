//! Accesses that are no effects: those to a function's own local arrays, and to constants at fixed addresses.

use reloom_ir::{Sign, Space, Type};
use smallvec::SmallVec;

use super::state::{Product, Proved, Site};
use super::trace::Place;
use crate::code::Cells;
use crate::outcome::Obligation;
use crate::term::{Term, Terms};

/// The word of which these are the pieces, from the lowest.
pub fn join(terms: &mut Terms, pieces: &[Term], bits_each: u32) -> Term {
    let Some((&last, lower)) = pieces.split_last().filter(|_| pieces.len() > 1) else { return pieces[0] };
    let whole = lower.iter().rev().fold(terms.round(last), |upper, &piece| {
        let low = terms.number(terms.round(piece), bits_each, Sign::Unsigned);
        terms.add_scaled(low, upper, 1 << bits_each)
    });
    terms.shorten(whole, bits_each * pieces.len() as u32)
}

/// `bytes` of a word, from byte `first`.
pub fn piece(terms: &mut Terms, word: Term, first: u32, bytes: u32) -> Term {
    let shifted = terms.floor(terms.round(word), 1 << (8 * first));
    terms.reduce(shifted, 8 * bytes)
}

pub fn integer_of(bytes: u32) -> Type {
    Type::integer(8 * bytes).unwrap_or(Type::I64)
}

impl Product<'_> {
    pub fn cells_at(&self, place: &Place) -> Option<Cells> {
        self.objects.all[place.region.object? as usize].cells
    }

    /// The place's offset in its object, if that is constant, aligned and within it.
    fn fixed_offset(&self, place: &Place) -> Option<u32> {
        let object = self.objects.all[place.region.object? as usize];
        let offset = u32::try_from(place.offset).ok().filter(|_| self.solver.terms[place.base].parts.len() == 1)?;
        (offset % place.bytes == 0 && u64::from(offset) + u64::from(place.bytes) <= object.size).then_some(offset)
    }

    /// What a load gives if it is at a fixed place in a parameter or in constant memory, where it cannot fault.
    pub fn constant_at(&mut self, place: &Place) -> Option<Term> {
        let offset =
            self.fixed_offset(place).filter(|_| matches!(place.region.space, Space::Constant | Space::Parameter))?;
        let (terms, bytes) = (&mut self.solver.terms, place.bytes.max(4));
        let address = terms.affine(place.base, 1, (offset - offset % bytes).into());
        let word = terms.contents(address, integer_of(bytes));
        Some(piece(terms, word, offset % bytes, place.bytes))
    }

    fn cell_range(&mut self, site: Site, cells: Cells, place: &Place) -> Proved<std::ops::Range<usize>> {
        let offset = self
            .fixed_offset(place)
            .filter(|_| place.bytes.is_multiple_of(cells.bytes_each) && cells.side == site.side);
        let range = offset.map(|it| (it / cells.bytes_each) as usize..((it + place.bytes) / cells.bytes_each) as usize);
        match range.filter(|it| it.end <= cells.count) {
            Some(range) => Ok(cells.first + range.start..cells.first + range.end),
            None => self.fail(Obligation::LocalIndex, site).map(|()| 0..0),
        }
    }

    pub fn read_cell(&mut self, site: Site, cell: usize, bytes: u32) -> Term {
        let unwritten =
            |terms: &mut Terms| Some(terms.fresh(crate::term::Name::Unknown, Terms::range_of(integer_of(bytes))));
        let value = self.state.threads[site.side].cells[cell].read(&mut self.solver.terms, site.guard, unwritten);
        let value = value.unwrap_or_else(|| self.unknown(integer_of(bytes)));
        self.align(site, value, 8 * bytes)
    }

    pub fn load_cells(&mut self, site: Site, cells: Cells, place: &Place) -> Proved<Term> {
        let range = self.cell_range(site, cells, place)?;
        let pieces: SmallVec<[Term; 8]> = range.map(|it| self.read_cell(site, it, cells.bytes_each)).collect();
        Ok(if pieces.is_empty() {
            self.unknown(Type::I8)
        } else {
            join(&mut self.solver.terms, &pieces, 8 * cells.bytes_each)
        })
    }

    pub fn store_cells(&mut self, site: Site, cells: Cells, place: &Place, value: Term) -> Proved {
        for (at, cell) in (0..).zip(self.cell_range(site, cells, place)?) {
            let terms = &mut self.solver.terms;
            let own = if place.bytes == cells.bytes_each {
                value
            } else {
                piece(terms, value, at * cells.bytes_each, cells.bytes_each)
            };
            self.state.threads[site.side].cells[cell].write(terms, site.guard, own);
        }
        Ok(())
    }
}
