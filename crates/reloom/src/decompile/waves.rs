//! Fails the kernels that count on other waves than they would get.

use reloom_ir::graph::Operation;
use reloom_ir::{Cores, Effect, WaveOp};

use super::lockstep::{self, Blocks};
use super::{DecompileOptions, Language, Report};
use crate::workers::contain;
use crate::{Diagnostic, Form, Kernel, Kind, gpu};

/// Says whether HIP for no GPU in particular has a kernel that is only right on waves of 32 lanes.
pub(super) fn fit(reports: &mut [Report], options: &DecompileOptions) -> bool {
    let (cores, mut needs_narrow_waves) = (options.gpu.as_deref().map(gpu::cores), false);
    for Report { kernel, error, warnings, .. } in reports.iter_mut().filter(|it| it.error.is_none()) {
        *error = foreign_operation(kernel, options.language, cores);
        if options.language != Language::Hip || error.is_some() {
            continue;
        }
        // AMD's own code already runs in step, on as many lanes as it was built for.
        if kernel.form() != Form::Amdgpu && hazard(kernel, 32, Blocks::Any).is_some() {
            *error = hazard(kernel, 32, Blocks::WholeWarps);
            let message = format!(
                "launch `{}` with a multiple of 32 threads along x, and under 2^31 along the grid's x",
                kernel.name()
            );
            let warning = Diagnostic::new(Kind::Warning, message)
                .with_help("lanes that meet could otherwise be on different paths");
            warnings.extend(error.is_none().then(|| kernel.blame(warning)));
        }
        if error.is_none() && !kernel.function().interface.has_wide_waves {
            match cores.map(Cores::lanes) {
                Some(32) => {}
                Some(_) => *error = hazard(kernel, 64, Blocks::Any),
                None => needs_narrow_waves |= hazard(kernel, 64, Blocks::Any).is_some(),
            }
        }
    }
    needs_narrow_waves
}

fn hazard(kernel: &Kernel, lanes: u32, blocks: Blocks) -> Option<Diagnostic> {
    let hazard = contain(|| lockstep::hazard(kernel.module(), kernel.id, lanes, blocks));
    hazard.map_or_else(|bug| Some(kernel.blame(bug)), |it| Some(kernel.input.locate(Kind::Failed, &it?)))
}

/// The first operation of AMD's waves that the language or the GPU lacks.
fn foreign_operation(kernel: &Kernel, language: Language, cores: Option<Cores>) -> Option<Diagnostic> {
    let graphs = kernel.functions().filter_map(|id| kernel.module().functions[id].body.defined());
    graphs.flat_map(|graph| graph.instructions()).find_map(|instruction| {
        let Operation::Effect(Effect::Wave(op)) = instruction.operation else { return None };
        let (is_there, what) = match op {
            WaveOp::Multiply(product) => {
                (cores.is_none_or(|it| it == product.cores), "the matrix cores that it was built for")
            }
            _ => (cores.is_none_or(|it| it.lanes() == 64), "a wave of 64 lanes"),
        };
        let why = reloom_ir::Diagnostic::at_line(instruction.line, format!("this needs {what}"));
        let why = why.with_help("`decompile --to hip` gives source for such a GPU");
        (language != Language::Hip || !is_there).then(|| kernel.input.locate(Kind::Failed, &why))
    })
}
