//! `run` and `check` on small CUDA kernels whose results follow from their source.

mod check;
mod corners;
mod races;
mod run;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::sync::LazyLock;

use reloom::{Kernel, Launch};

fn kernel(name: &str) -> &'static Kernel {
    static KERNELS: LazyLock<Vec<Kernel>> = LazyLock::new(|| {
        let sources = [
            ("run.cu", include_str!("run.cu")),
            ("check.cu", include_str!("check.cu")),
            ("corners.cu", include_str!("corners.cu")),
            ("races.cu", include_str!("races.cu")),
        ];
        sources.into_iter().flat_map(|(name, source)| support::build(Path::new(name), source, "sm_80")).collect()
    });
    KERNELS.iter().find(|kernel| kernel.name() == name).unwrap_or_else(|| panic!("there is no kernel `{name}`"))
}

fn launch(json: &str) -> Launch {
    Launch::from_json("the launch", json.as_bytes(), |name| std::fs::read(name))
        .unwrap_or_else(|error| panic!("{error}"))
}
