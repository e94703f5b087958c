//! What is worked out of the two functions before they run.

mod objects;
mod origins;
mod shape;
mod summary;

use cranelift_entity::PrimaryMap;
pub use objects::{Cells, Objects};
pub use origins::Origins;
use reloom_ir::Interface;
use reloom_ir::tree::Claims;
pub use shape::{Definition, LoopId, Shape, Stop};
pub use summary::{Clobber, Region, Summary};

use crate::term::Contraction;

/// One of the two functions.
pub struct Code<'a> {
    pub interface: &'a Interface,
    pub shape: Shape<'a>,
    pub summaries: PrimaryMap<LoopId, Summary>,
    pub claims: Option<&'a Claims>,
    pub contraction: Contraction,
}
