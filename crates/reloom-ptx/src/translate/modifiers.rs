//! The modifiers of one instruction, taken one by one and in any order.

use reloom_ir::{Rounding, Scope};
use smallvec::SmallVec;

use super::{Fault, Translated, require};
use crate::syntax::{DataType, Instruction};

#[derive(Default)]
pub struct Modifiers<'a>(SmallVec<[&'a str; 8]>);

impl<'a> Modifiers<'a> {
    pub(super) fn of(instruction: &Instruction<'a>) -> Self {
        Self(instruction.modifiers[..].into())
    }

    /// Takes the first modifier that `meaning` knows.
    pub(super) fn take<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (at, found) = self.0.iter().enumerate().find_map(|(at, modifier)| Some((at, meaning(modifier)?)))?;
        self.0.remove(at);
        Some(found)
    }

    pub(super) fn flag(&mut self, name: &str) -> bool {
        self.choice(&[(name, ())]).is_some()
    }

    pub(super) fn choice<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        self.take(|modifier| table.iter().find(|&&(name, _)| name == modifier).map(|&(_, meaning)| meaning))
    }

    /// As [`Self::choice`], where a name may be several modifiers with dots between. The first that is all there counts.
    pub(super) fn phrase<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        let &(name, meaning) = table.iter().find(|(name, _)| name.split('.').all(|word| self.0.contains(&word)))?;
        name.split('.').for_each(|word| _ = self.flag(word));
        Some(meaning)
    }

    pub(super) fn required<T: Copy>(&mut self, table: &[(&str, T)]) -> Translated<T> {
        self.choice(table).ok_or(Fault::Unsupported)
    }

    /// The first of the types that are left.
    pub(super) fn data_type(&mut self) -> Translated<DataType> {
        self.take(DataType::named).ok_or(Fault::Unsupported)
    }

    /// As [`Self::data_type`], if it is not packed.
    pub(super) fn scalar(&mut self) -> Translated<DataType> {
        let data = self.data_type()?;
        require(data.lanes == 1).map(|()| data)
    }

    /// As [`Self::scalar`], if it is an integer of one of these widths.
    pub(super) fn integer(&mut self, widths: &[u32]) -> Translated<DataType> {
        let data = self.scalar()?;
        require(data.ty.is_integer() && widths.contains(&data.ty.bits())).map(|()| data)
    }

    pub(super) fn rounding(&mut self) -> Option<Rounding> {
        self.choice(&[("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)])
    }

    pub(super) fn scope(&mut self) -> Option<Scope> {
        self.choice(&[
            ("cta", Scope::Block),
            ("cluster", Scope::Cluster),
            ("gpu", Scope::Device),
            ("sys", Scope::System),
        ])
    }

    /// The `N` of `.vN`, or 1.
    pub(super) fn vector(&mut self) -> usize {
        self.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    pub(super) fn finish(&self) -> Translated {
        require(self.0.is_empty())
    }
}
