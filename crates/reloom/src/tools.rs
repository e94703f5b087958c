//! The outside tools that reloom can use.

use std::path::PathBuf;

use reloom_toolchain::Error;

use crate::Diagnostic;

/// How many lines of a compiler's messages an error repeats.
const MAX_MESSAGE_LINES: usize = 12;

/// An outside tool, and whether it was found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tool {
    /// The program's name.
    pub name: &'static str,
    /// What does not work without it.
    pub enables: &'static str,
    /// A command that installs it where it will be found.
    pub install: &'static str,
    /// Where it is.
    pub path: Option<PathBuf>,
    /// What it says its version is, if it runs.
    pub version: Option<String>,
}

/// Looks for each tool where its makers install it, where its `install` command does, and in `PATH`.
pub fn tools() -> Vec<Tool> {
    let describe = |tool: &reloom_toolchain::Tool| {
        let path = tool.find();
        let version = path.as_ref().and_then(|path| tool.version(path));
        Tool { name: tool.name, enables: tool.enables, install: tool.install, path, version }
    };
    reloom_toolchain::TOOLS.iter().map(describe).collect()
}

/// Has NVIDIA's programs looked for in these folders too, just after `PATH`. Only the first call counts.
pub fn set_tool_folders(folders: Vec<PathBuf>) {
    reloom_toolchain::OWN_WHEEL_FOLDERS.get_or_init(|| folders);
}

/// `task` follows "cannot".
pub(crate) fn failure(task: &str, error: Error) -> Diagnostic {
    let diagnostic = Diagnostic::unusable(format!("cannot {task}: {error}"));
    match error {
        Error::Missing(tool) => diagnostic.with_help(format!("install it with: {}", tool.install)),
        Error::Unconfined => {
            diagnostic.with_help("if you trust the answers, or are in a container, give `--allow-files`")
        }
        _ => diagnostic,
    }
}

pub(crate) fn first_messages(messages: &str) -> String {
    messages.lines().filter(|it| !it.trim().is_empty()).take(MAX_MESSAGE_LINES).collect::<Vec<_>>().join("\n")
}
