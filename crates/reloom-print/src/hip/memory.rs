//! HIP's orders, scopes and fences.

use reloom_ir::tree::SourceType;
use reloom_ir::{Access, Cache, Hints, Ordering, Scope};

use crate::file::File;
use crate::layout::Item;
use crate::qualifiers::QUALIFIERS;
use crate::types::LANES;

/// The access without NVIDIA's hints. One that code may count on to see what other blocks do still does.
pub fn expressible(access: Access) -> Access {
    let plain = Access { cache: Cache::Default, hints: Hints::NONE, ..access };
    match access.cache {
        _ if access.ordering != Ordering::Weak || !access.is_strong() => plain,
        Cache::GlobalLevel => Access { ordering: Ordering::Relaxed, scope: Scope::Device, ..plain },
        _ => Access { ordering: Ordering::Volatile, ..plain },
    }
}

fn order_name(ordering: Ordering) -> &'static str {
    match ordering {
        Ordering::Weak | Ordering::Volatile | Ordering::Relaxed => "RELAXED",
        Ordering::Acquire => "ACQUIRE",
        Ordering::Release => "RELEASE",
        Ordering::AcquireRelease => "ACQ_REL",
        Ordering::Sequential => "SEQ_CST",
    }
}

/// A cluster is widened to the device.
fn scope_name(scope: Scope) -> &'static str {
    match scope {
        Scope::Block => "workgroup",
        Scope::Cluster | Scope::Device => "agent",
        Scope::System => "system",
    }
}

/// The last two arguments of an atomic builtin.
pub fn order_and_scope(access: Access) -> String {
    format!("__ATOMIC_{}, __HIP_MEMORY_SCOPE_{}", order_name(access.ordering), scope_name(access.scope).to_uppercase())
}

impl File<'_> {
    /// The name of a function that is this fence.
    pub fn hip_fence(&mut self, ordering: Ordering, scope: Scope) -> String {
        let order = order_name(ordering);
        self.helper(&format!("fence_{}_{}", order.to_lowercase(), scope_name(scope)), |_, name| {
            let scope = if scope == Scope::System { "" } else { scope_name(scope) };
            let mut body = vec![Item::line(format!("__builtin_amdgcn_fence(__ATOMIC_{order}, \"{scope}\");"))];
            if ordering.acquires() {
                let why =
                    "// Without this LLVM may put later loads through the scalar cache, which no fence refreshes.";
                body.extend([why, "asm volatile(\"\" ::: \"memory\");"].map(Item::line));
            }
            Item::braced(format!("{QUALIFIERS} void {name}()"), body, "")
        })
    }

    /// The name of a function that applies the atomic `each` to every lane of a vector, which is all that PTX promises.
    pub fn lanewise_atomic(&mut self, each: &str, ty: &SourceType) -> String {
        let SourceType::Vector(scalar, lanes) = *ty else { return each.to_owned() };
        let (vector, lane) = (self.vector(scalar, lanes), self.scalar_name(scalar));
        self.casts_pointers = true;
        let olds: Vec<String> = (0..lanes.into())
            .map(|at: usize| format!("{each}(({lane}*)address + {at}, value.{})", LANES[at]))
            .collect();
        let parameters = format!("{0}* address, {0} value", vector.name);
        let value = format!("{}({})", vector.make, olds.join(", "));
        self.small_function(&format!("{each}_x{lanes}"), &vector.name, &parameters, &value)
    }
}
