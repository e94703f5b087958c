//! Whether a launch that is written for one kernel starts another. A check on a CPU gives each what it asks for.

use reloom_ir::Interface;

use crate::{CheckOptions, Kernel, Launch};

impl Kernel {
    /// Why a launch that is written for `model` may not start this kernel. The words go on from "it". Both are PTX.
    pub fn launch_obstacle(&self, model: &Kernel) -> Option<String> {
        const MAX_THREADS: u32 = 1024;
        let [own, other] = [self, model].map(|it| &it.function().interface);
        let [threads, wanted] = [own, other].map(|it| it.bounds.threads().unwrap_or(MAX_THREADS).min(MAX_THREADS));
        let is_dynamic = |kernel: &Kernel| kernel.resources().is_ok_and(|it| it.has_dynamic_shared);
        let clusters = |it: &Interface| (it.bounds.cluster, it.bounds.needs_cluster, it.bounds.max_cluster_blocks);
        Some(match own.bounds.required_threads {
            _ if threads < wanted => format!("allows {threads} threads a block, and not {wanted}"),
            Some([x, y, z]) if own.bounds.required_threads != other.bounds.required_threads => {
                format!("allows only blocks of {x} x {y} x {z} threads")
            }
            _ if clusters(own) != clusters(other) && clusters(own) != Default::default() => {
                "needs other clusters".into()
            }
            _ if self.is_cooperative() && !model.is_cooperative() => "needs a cooperative launch".into(),
            _ if is_dynamic(self) && !is_dynamic(model) => "needs dynamic shared memory, and is given none".into(),
            _ if sizes(own) == sizes(other) && offsets(own) != offsets(other) => {
                "has its parameters at other offsets".into()
            }
            _ => return None,
        })
    }
}

fn sizes(interface: &Interface) -> Vec<u32> {
    interface.parameters.iter().map(|it| it.layout().0).collect()
}

fn offsets(interface: &Interface) -> Vec<u64> {
    let place = |end: &mut u64, (size, align): (u32, u32)| {
        let start = end.next_multiple_of(align.max(1).into());
        *end = start + u64::from(size);
        Some(start)
    };
    interface.parameters.iter().map(|it| it.layout()).scan(0, place).collect()
}

impl Launch {
    /// The threads of a block along each axis.
    pub fn block(&self) -> [u32; 3] {
        self.inner.block
    }
}

impl CheckOptions {
    /// The same, but every launch that is made has a block of this shape.
    pub fn with_block(self, block: [u32; 3]) -> Self {
        Self { block: Some(block), ..self }
    }
}
