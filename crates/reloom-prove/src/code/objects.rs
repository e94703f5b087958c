//! The memory that has names, numbered so that counterparts in the two functions are one object.

use cranelift_entity::EntityRef;
use reloom_ir::{Global, GlobalId, Interface, LocalId, Parameter, Space, Symbol};
use rustc_hash::FxHashMap;

use super::origins::Origins;
use super::shape::Shape;
use crate::subject::{FIRST, SECOND};

/// A larger local array is not kept element by element.
const MOST_CELLS: u32 = 1 << 14;

/// A local array that only one function has. Its elements are variables, and its accesses no effects.
#[derive(Clone, Copy)]
pub struct Cells {
    pub side: usize,
    /// The index of its first cell among those of its function.
    pub first: usize,
    pub count: usize,
    pub bytes_each: u32,
}

#[derive(Clone, Copy)]
pub struct Object {
    pub space: Space,
    pub size: u64,
    /// What both functions guarantee.
    pub align: u32,
    /// The first function guarantees more, so an access that is aligned in it need not be in the second.
    pub has_lost_alignment: bool,
    pub cells: Option<Cells>,
}

#[derive(Default)]
pub struct Objects {
    pub all: Vec<Object>,
    ids: FxHashMap<(usize, Symbol), u32>,
    pub cell_counts: [usize; 2],
}

impl Objects {
    pub fn id(&self, side: usize, symbol: Symbol) -> Option<u32> {
        self.ids.get(&(side, symbol)).copied()
    }

    /// One object under each of these names.
    pub fn add(&mut self, names: impl IntoIterator<Item = (usize, Symbol)>, space: Space, size: u64, aligns: [u32; 2]) {
        self.ids.extend(names.into_iter().map(|it| (it, self.all.len() as u32)));
        // Only a power of two is an alignment.
        let align = 1 << aligns[FIRST].min(aligns[SECOND]).max(1).trailing_zeros().min(12);
        self.all.push(Object { space, size, align, has_lost_alignment: aligns[SECOND] < aligns[FIRST], cells: None });
    }

    /// All arrays of dynamic shared memory start at one address.
    pub fn add_globals(&mut self, mentioned: [Vec<(GlobalId, &Global)>; 2], partners: &FxHashMap<GlobalId, GlobalId>) {
        let is_dynamic = |it: &Global| it.space == Space::Shared && it.is_external;
        let dynamic = |side: usize| mentioned[side].iter().filter(|it| is_dynamic(it.1)).map(move |it| (side, it));
        let aligns = [FIRST, SECOND].map(|side| dynamic(side).map(|(_, it)| it.1.align).max().unwrap_or(u32::MAX));
        let names = dynamic(FIRST).chain(dynamic(SECOND)).map(|(side, it)| (side, it.0.into()));
        self.add(names, Space::Shared, 0, aligns);
        for &(id, global) in mentioned[SECOND].iter().filter(|it| !is_dynamic(it.1)) {
            let partner = mentioned[FIRST].iter().find(|it| Some(&it.0) == partners.get(&id));
            let names = partner.map(|it| (FIRST, it.0.into())).into_iter().chain([(SECOND, id.into())]);
            self.add(names, global.space, global.size, [partner.map_or(global.align, |it| it.1.align), global.align]);
        }
        for &(id, global) in &mentioned[FIRST] {
            if self.id(FIRST, id.into()).is_none() {
                self.add([(FIRST, id.into())], global.space, global.size, [global.align; 2]);
            }
        }
    }

    pub fn add_parameters(&mut self, interface: &Interface) {
        for (index, parameter) in (0..).zip(&interface.parameters) {
            if let Parameter::Aggregate { size, align } = *parameter {
                let names = [FIRST, SECOND].map(|side| (side, Symbol::Parameter(index)));
                self.add(names, Space::Parameter, size.into(), [align; 2]);
            }
        }
    }

    /// An array that both functions index by variables is memory like any other. The rest become cells.
    pub fn add_locals(&mut self, shapes: [&Shape; 2], origins: [&Origins; 2]) {
        let locals = shapes.map(|it| &it.graph.locals);
        for (id, local) in locals[FIRST].iter().filter(|it| origins[FIRST].locals[it.0].is_dynamic) {
            let is_free =
                |it: LocalId| self.id(SECOND, Symbol::Local(it)).is_none() && locals[SECOND][it].size == local.size;
            let free = locals[SECOND].keys().filter(|&it| is_free(it));
            if let Some(partner) =
                free.min_by_key(|&it| (!origins[SECOND].locals[it].is_dynamic, it.index().abs_diff(id.index())))
            {
                let names = [(FIRST, Symbol::Local(id)), (SECOND, Symbol::Local(partner))];
                self.add(names, Space::Local, local.size.into(), [local.align, locals[SECOND][partner].align]);
            }
        }
        for side in [FIRST, SECOND] {
            for (id, local) in locals[side] {
                if self.id(side, Symbol::Local(id)).is_some() {
                    continue;
                }
                self.add([(side, Symbol::Local(id))], Space::Local, local.size.into(), [local.align; 2]);
                let bytes_each = origins[side].locals[id].narrowest.unwrap_or(1);
                let count = Some(local.size / bytes_each).filter(|&it| it <= MOST_CELLS).unwrap_or(0) as usize;
                if let Some(object) = self.all.last_mut() {
                    object.cells = Some(Cells { side, first: self.cell_counts[side], count, bytes_each });
                }
                self.cell_counts[side] += count;
            }
        }
    }
}
