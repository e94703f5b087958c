//! Whether two versions of a kernel are the same. Tests never show that, so none is run.

use reloom_ir::{Body, Global};
use reloom_mangling::readable;

use crate::check::proof;
use crate::copy::anonymous_fingerprint;
use crate::variables::is_state;
use crate::{Kernel, Verdict};

pub(super) struct Doubt {
    pub reason: String,
    /// They are known to differ.
    pub is_certain: bool,
}

fn doubt(reason: impl Into<String>) -> Doubt {
    Doubt { reason: reason.into(), is_certain: false }
}

/// Gives how it is known.
pub(super) fn decide(kernels: [&Kernel; 2], exact: bool) -> Result<String, Doubt> {
    for kernel in kernels {
        let mut bodies = kernel.functions().map(|id| &kernel.module().functions[id].body);
        if bodies.any(|it| matches!(it, Body::Refused(_))) {
            return Err(doubt("one cannot be read"));
        }
        kernel.check_hardware().map_err(|why| doubt(why.message()))?;
    }
    let [first, second] = kernels.map(|it| anonymous_fingerprint(it.module(), it.id.into(), &plain_name));
    if first == second {
        return Ok("identical operations".into());
    }
    if let Some(reason) = host_difference(kernels) {
        return Err(Doubt { reason, is_certain: true });
    }
    if kernels.iter().any(|it| it.globals().any(|(_, global)| !global.relocations.is_empty())) {
        return Err(doubt("no proof covers what the addresses in their variables lead to"));
    }
    // A proof holds only for the launches that are sound for its first kernel, so alone it would pass over a new guard.
    let forward = proof::prove(kernels, exact).map_err(|_| doubt("no proof shows them the same"))?;
    let backward = proof::prove([kernels[1], kernels[0]], exact)
        .map_err(|_| doubt("the second is proved to do what the first does, but not the reverse"))?;
    if forward.needs_small_indices || backward.needs_small_indices {
        return Err(doubt("they are proved the same only while no `int` index overflows"));
    }
    let mut agreement = forward.agreement;
    agreement.contraction |= backward.agreement.contraction;
    agreement.library |= backward.agreement.library;
    Ok(Verdict::Same(agreement).to_string().trim_start_matches("same: ").into())
}

pub(super) fn plain_name(symbol: &str) -> String {
    reloom_mangling::demangle(symbol).map_or(symbol.into(), |it| readable::unversioned(&it))
}

/// What a host would notice, and a proof about one launch does not cover.
fn host_difference(kernels: [&Kernel; 2]) -> Option<String> {
    let [first, second] = kernels.map(|it| it.function().interface.bounds.threads());
    if first != second {
        return Some("the launch bounds differ".into());
    }
    let [first, second] = kernels.map(|kernel| {
        kernel.globals().filter(|&(id, _)| is_state(kernel.module(), id)).map(|(_, it)| it).collect::<Vec<_>>()
    });
    let start =
        |it: &Global| (it.size, it.data[..it.data.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)].to_vec());
    let differs =
        |a: &&&Global| second.iter().any(|b| plain_name(&a.name) == plain_name(&b.name) && start(a) != start(b));
    first.iter().find(differs).map(|it| format!("`{}` has another size or first value", plain_name(&it.name)))
}
