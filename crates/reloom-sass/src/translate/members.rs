//! Follows which lanes ptxas has brought together, since a collective in SASS has no mask.

use super::Translator;
use crate::listing::{File, Register};

/// The mask of the lanes that take part in collectives.
pub const MEMBERS: Register = Register { file: File::Hidden, index: 0 };

pub fn gather_whole_warp(t: &mut Translator) {
    let all = t.dag().word(u32::MAX);
    t.write(MEMBERS, all);
}
