//! Finds NVIDIA's programs.

use std::env;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::variable;

/// The `bin` folders of NVIDIA's wheels in the Python that has loaded this library, which nothing else points to.
pub static OWN_WHEEL_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Looks in `CUDA_HOME`, `PATH`, NVIDIA's Python wheels and the toolkit's usual folder, in that order.
pub fn cuda_program(name: &str) -> Option<PathBuf> {
    let within = |folder: PathBuf| which::which(folder.join(name)).ok();
    let home = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable).find_map(|root| within(root.join("bin")));
    home.or_else(|| which::which(name).ok())
        .or_else(|| OWN_WHEEL_FOLDERS.get()?.iter().cloned().find_map(within))
        .or_else(|| wheel_folders().find_map(within))
        .or_else(|| within("/usr/local/cuda/bin".into()))
}

/// The `bin` folders of NVIDIA's wheels, in each Python installation that the environment points to.
fn wheel_folders() -> impl Iterator<Item = PathBuf> {
    let programs = [env::current_exe().ok(), which::which("python3").ok()];
    let beside_programs = programs.into_iter().filter_map(|program| Some(program?.parent()?.parent()?.to_owned()));
    let in_home = env::home_dir().into_iter().flat_map(|home| [home.join(".local/share/reloom"), home.join(".local")]);
    let prefixes =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).chain(beside_programs).chain(in_home);
    prefixes.chain(["/usr/local".into()]).flat_map(|prefix| {
        let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
        glob::glob(&format!("{prefix}/lib/python3*/*-packages/nvidia/*/bin")).into_iter().flatten().flatten()
    })
}
