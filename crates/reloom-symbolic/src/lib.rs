//! Normal forms of words, in which a reader compares a sequence of machine code with the template of a known one.
//!
//! A template is a function on [`Word`]s, [`Pair`]s and [`Float`]s, and a [`Reading`] gives the same of a flow's values.
//! Equal forms prove equal bits for all inputs. Unequal ones prove nothing.
//!
//! | Code | Its form | What that hides |
//! |---|---|---|
//! | Logic, masks and selects | A decision diagram | Predication, truth tables, the order of tests |
//! | Sums, carries and comparisons | A linear form over the integers, with floors | How a sum is split into carry chains |
//! | Products and floating point | An atom, named by its operands' forms | The order and the signs of factors |
//!
//! Constants are folded throughout, as a compiler does when it specialises a subroutine. So a template that is given
//! constants computes its result, which is how templates are tested.

mod diagram;
mod float;
mod linear;
mod pair;
mod reading;
mod word;

use std::cell::RefCell;

pub use float::Float;
pub use pair::Pair;
pub use reading::Reading;
pub use word::Word;

use crate::diagram::{Atom, Diagram, Diagrams};

/// Holds the forms of one comparison.
#[derive(Default)]
pub struct Forms {
    diagrams: RefCell<Diagrams>,
    sums: RefCell<linear::Sums>,
}

impl Forms {
    pub fn constant(&self, bits: u32) -> Word<'_> {
        self.word(Diagram::Leaf(bits))
    }

    pub fn truth(&self, holds: bool) -> Word<'_> {
        self.constant(if holds { u32::MAX } else { 0 })
    }

    pub fn pair(&self, bits: u64) -> Pair<'_> {
        Pair { low: self.constant(bits as u32), high: self.constant((bits >> 32) as u32) }
    }

    /// A word that may be anything, and that no earlier form depends on.
    pub fn unknown(&self) -> Word<'_> {
        let number = self.diagrams.borrow().atom_count();
        self.atom(Atom::Unknown(number), u32::MAX)
    }

    fn word(&self, diagram: Diagram) -> Word<'_> {
        Word { forms: self, diagram }
    }

    /// No bit of it is set outside `mask`.
    fn atom(&self, atom: Atom, mask: u32) -> Word<'_> {
        self.word(self.diagrams.borrow_mut().word(atom, mask))
    }

    fn condition(&self, atom: Atom) -> Word<'_> {
        self.word(self.diagrams.borrow_mut().condition(atom))
    }
}
