//! `reloom doctor`.

use reloom::{Diagnostic, Tool};

use crate::{Status, files};

pub fn main() -> Result<Status, Diagnostic> {
    let mut text = String::from("Decompiling, running and checking PTX need no outside tool.\n");
    for Tool { name, enables, install, path, version, .. } in reloom::tools() {
        text += &match (path, version) {
            (Some(path), Some(version)) => format!("\n{name}: found at {}\n  version: {version}\n", path.display()),
            (Some(path), None) => {
                format!("\n{name}: found at {}, but it does not run\n  install: {install}\n", path.display())
            }
            (None, _) => format!("\n{name}: missing\n  install: {install}\n"),
        };
        text += &format!("  enables: {enables}\n");
    }
    files::print(&text)?;
    Ok(Status::Done)
}
