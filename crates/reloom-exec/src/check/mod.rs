//! Says whether two kernels behave alike, by running both under the same launches.

mod corners;
mod decisions;
mod effects;
mod generate;
mod guards;
mod inputs;
mod search;
mod shapes;
mod suspicion;
mod trial;
mod variants;
mod verdict;

use reloom_ir::graph::Module;
use reloom_ir::{Diagnostic, FunctionId};

use self::search::Search;
pub use self::suspicion::Suspicion;
pub use self::trial::OVERFLOW;
use self::trial::Side;
pub use self::verdict::{Cause, CheckOptions, Closeness, Doubt, Evidence, Excuse, Verdict};
use crate::Misfit;

#[derive(Clone, Debug, thiserror::Error)]
pub enum CheckError {
    /// The kernel on this side, 0 or 1, cannot be run at all.
    #[error("{1}")]
    Refused(usize, Diagnostic),
    #[error(transparent)]
    Misfit(Misfit),
}

/// Compares the second kernel with the first, which is taken to be right.
pub fn check(kernels: [(&Module, FunctionId); 2], options: &CheckOptions) -> Result<Verdict, CheckError> {
    let side = |index: usize| {
        let (module, kernel) = kernels[index];
        Side::new(module, kernel).map_err(|why| CheckError::Refused(index, why))
    };
    let sides = [side(0)?, side(1)?];
    let sizes = sides.each_ref().map(|it| {
        it.program.interface.parameters.iter().map(|it| it.layout()).map(|(size, _)| size).collect::<Vec<_>>()
    });
    if sizes[0] != sizes[1] {
        return Ok(Verdict::Undecided(
            format!("the kernels take different parameters, of {:?} and {:?} bytes", sizes[0], sizes[1]).into(),
        ));
    }
    if let [Some(first), Some(second)] = sides.each_ref().map(|it| it.program.interface.bounds.threads())
        && second < first
        && options.launch.is_none()
    {
        return Ok(Verdict::Undecided(
            format!("the first kernel allows {first} threads a block, and the second only {second}").into(),
        ));
    }
    if let Some(launch) = &options.launch {
        launch.bind(&sides[0].program.interface).map_err(CheckError::Misfit)?;
    }
    Ok(Search::new(&sides, options).conduct())
}
