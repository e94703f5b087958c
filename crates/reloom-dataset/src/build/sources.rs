//! Finds `.cu` files, and reads each with its own headers written out, so that a row needs no other file.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use reloom::Launch;
use serde::Serialize;
use walkdir::WalkDir;

use super::BuildOptions;
use crate::table::keep_apart;
use crate::text::{cuda, headers};
use crate::{Result, brief, cannot_read};

const MAX_SOURCE_BYTES: u64 = 16 << 20;
const MAX_NESTING: usize = 64;

#[derive(Serialize)]
pub struct Source {
    pub path: String,
    /// From the folder that was named, so that it is the same wherever that is.
    pub relative_path: String,
    /// It has `#line` directives, so that messages name the right place.
    pub text: Result<String, String>,
    /// The kernel that its launch file names, and that file with any arrays written out.
    pub launch: Option<(Option<String>, String)>,
}

/// Each file that was named, and the `.cu` files under each folder, with the root that led to it.
fn find(roots: &[PathBuf]) -> impl Iterator<Item = (&Path, walkdir::Result<PathBuf>)> {
    let is_source = |it: &walkdir::DirEntry| {
        it.file_type().is_file() && (it.depth() == 0 || it.path().extension().is_some_and(|it| it == "cu"))
    };
    roots.iter().flat_map(move |root| {
        let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        let entries = entries.filter_entry(|it| it.depth() == 0 || !it.file_name().to_string_lossy().starts_with('.'));
        let sources = entries.filter(move |it| it.as_ref().map_or(true, is_source));
        sources.map(move |it| (root.as_path(), it.map(walkdir::DirEntry::into_path)))
    })
}

/// How many there are. It is an error if one of them is where `output` goes.
pub fn count(roots: &[PathBuf], output: &Path) -> Result<u64> {
    roots.iter().try_for_each(|root| root.metadata().map(drop).map_err(|error| cannot_read(root, error)))?;
    keep_apart(output, find(roots).filter_map(|(_, found)| found.ok()))?;
    Ok(find(roots).count() as u64)
}

pub fn read(roots: &[PathBuf], options: &BuildOptions) -> impl Iterator<Item = Source> {
    let define = |it: &String| {
        let (name, value) = it.split_once('=').unwrap_or((it, "1"));
        format!("#define {name} {value}\n")
    };
    let definitions: String = options.definitions.iter().map(define).collect();
    find(roots).map(move |(root, found)| {
        let include_folders = &options.include_folders;
        let mut reader = Reader { include_folders, guarded: HashSet::new(), text: definitions.clone() };
        let (path, text) = match &found {
            Ok(path) => (path.as_path(), reader.add(path, 0).map(|()| reader.text)),
            Err(error) => (error.path().unwrap_or(root), Err(error.to_string())),
        };
        let (text, launch) = match options.launches.as_ref().map_or(Ok(None), |name| launch(path, name)) {
            Ok(launch) => (text, launch.map(|it| (it.kernel().map(str::to_owned), it.to_json()))),
            Err(error) => (Err(format!("in its launch file: {}", brief(&error))), None),
        };
        let relative = path.strip_prefix(root).ok().filter(|it| !it.as_os_str().is_empty()).unwrap_or(path);
        Source { path: path.display().to_string(), relative_path: relative.display().to_string(), text, launch }
    })
}

/// The launch in the file of this name beside the source, if there is such a file.
fn launch(source: &Path, name: &str) -> Result<Option<Launch>> {
    let path = source.with_file_name(name.replace('*', &source.file_stem().unwrap_or_default().to_string_lossy()));
    if !path.exists() {
        return Ok(None);
    }
    let json = fs::read(&path).map_err(|error| cannot_read(&path, error))?;
    Launch::from_json(&path.display().to_string(), &json, |array| fs::read(path.with_file_name(array))).map(Some)
}

struct Reader<'a> {
    include_folders: &'a [PathBuf],
    /// Headers that have been written out, and that would add nothing a second time.
    guarded: HashSet<PathBuf>,
    text: String,
}

impl Reader<'_> {
    fn add(&mut self, path: &Path, depth: usize) -> Result<(), String> {
        let failed = |error| cannot_read(path, error).message().to_owned();
        let identity = fs::canonicalize(path).map_err(failed)?;
        if self.guarded.contains(&identity) {
            return Ok(());
        } else if depth > MAX_NESTING {
            return Err(format!("headers nest more than {MAX_NESTING} deep at `{}`", path.display()));
        } else if self.text.len() as u64 + fs::metadata(path).map_err(failed)?.len() > MAX_SOURCE_BYTES {
            return Err("with its headers it is past the limit of 16 MiB a source".into());
        }
        let bytes = fs::read(path).map_err(failed)?;
        let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let name = path.to_string_lossy().replace(['\\', '"', '\n'], "/");
        if headers::is_guarded(&text) {
            self.guarded.insert(identity);
        }
        self.text += &format!("#line 1 \"{name}\"\n");
        let mut copied = 0;
        for directive in cuda::tokens(&text).filter(|it| it.is_directive()) {
            let header = self.header(directive.text, path);
            if header.is_some() || headers::is_pragma_once(directive.text) {
                self.text += &text[copied..directive.start];
                copied = directive.end();
            }
            if let Some(header) = header {
                self.add(&header, depth + 1)?;
                self.text += &format!("\n#line {} \"{name}\"", text[..copied].lines().count() + 1);
            }
        }
        self.text += &text[copied..];
        Ok(())
    }

    /// The file that the directive includes, unless it is for the compiler to find.
    fn header(&self, directive: &str, includer: &Path) -> Option<PathBuf> {
        let (name, is_quoted) = headers::included(directive)?;
        let folders = includer.parent().filter(|_| is_quoted).into_iter();
        let folders = folders.chain(self.include_folders.iter().map(PathBuf::as_path));
        folders.map(|folder| folder.join(name)).find(|it| it.is_file())
    }
}
