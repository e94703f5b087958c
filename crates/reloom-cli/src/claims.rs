//! Keeps each output of a command off its inputs and its other outputs, under whatever names they go.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use reloom::Diagnostic;

/// As many as Linux follows.
const MAX_LINKS: u32 = 40;

/// The files that a command reads or is going to write. It claims them all before it writes any.
#[derive(Default)]
pub struct Claims(HashSet<Identity>);

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    #[cfg(unix)]
    Inode { device: u64, number: u64 },
    /// For a file that is not there yet.
    Path(PathBuf),
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

impl Claims {
    pub fn of_inputs<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let paths = paths.into_iter().map(|path| if is_standard_stream(path) { Path::new("/dev/stdin") } else { path });
        // Writing takes nothing from a terminal or a socket that is also read.
        let stored = paths.filter(|path| fs::metadata(path).map_or(true, |it| it.is_file()));
        Self(stored.map(Identity::of).collect())
    }

    /// `-` is standard output.
    pub fn output(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let (file, name) = match is_standard_stream(path) {
            true => (Path::new("/dev/stdout"), "standard output".into()),
            false => (path, format!("`{}`", path.display())),
        };
        if self.0.insert(Identity::of(file)) {
            return Ok(());
        }
        Err(Diagnostic::unusable(format!("{name} is already an input or an output")).with_help("name another place"))
    }
}

impl Identity {
    fn of(path: &Path) -> Self {
        let resolved = resolve(path, &mut { MAX_LINKS });
        #[cfg(unix)]
        if let Ok(metadata) = fs::metadata(path).or_else(|_| fs::metadata(&resolved)) {
            use std::os::unix::fs::MetadataExt;
            return Identity::Inode { device: metadata.dev(), number: metadata.ino() };
        }
        Identity::Path(resolved)
    }
}

/// As `fs::canonicalize`, but also where folders are still to be made, or a link leads to a file that is.
fn resolve(path: &Path, links_left: &mut u32) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if let Ok(target) = fs::read_link(&resolved)
            && *links_left > 0
        {
            *links_left -= 1;
            resolved = resolve(&resolved.with_file_name("").join(target), links_left);
        }
    }
    resolved
}
