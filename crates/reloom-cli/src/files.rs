//! Reads inputs and writes results.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf, is_separator};

use reloom::{Diagnostic, Input, Kernel, Launch, Part, Selection};

use crate::claims::Claims;
pub use crate::claims::is_standard_stream;
use crate::messages::Copies;
use crate::progress;

const MAX_FILE_BYTES: u64 = 4 << 30;
/// Leaves room for a number and an extension within the 255 bytes that file systems allow.
const MAX_STEM_BYTES: usize = 200;

pub fn names_folder(path: &Path) -> bool {
    path.to_string_lossy().ends_with(is_separator) || path.is_dir()
}

pub fn display_name(path: &Path) -> String {
    if is_standard_stream(path) { "<stdin>".into() } else { path.display().to_string() }
}

fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other("it is past the limit of 4 GiB a file");
    let (source, size): (Box<dyn Read>, _) = match is_standard_stream(path) {
        true => (Box::new(io::stdin()), 0),
        false => (Box::new(File::open(path)?), fs::metadata(path)?.len()),
    };
    if size > MAX_FILE_BYTES {
        return Err(too_large());
    }
    let mut bytes = reloom_memory::with_capacity(size as usize)?;
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(too_large());
    }
    Ok(bytes)
}

pub fn read(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    read_limited(path).map_err(|error| Diagnostic::unusable(format!("cannot read `{}`: {error}", display_name(path))))
}

pub fn read_input(path: &Path) -> Result<Input, Diagnostic> {
    let bytes = read(path)?;
    progress::during("reading", || Input::from_bytes(&display_name(path), bytes))
}

/// Says which copies it took, if it had a choice.
fn choose(path: &Path, input: &Input, selection: &Selection) -> Result<Vec<Kernel>, Diagnostic> {
    let kernels = progress::during("reading kernels", || input.kernels(selection))?;
    if has_choice(input, selection) {
        Copies::of(&kernels).show(Some(&display_name(path)));
    }
    Ok(kernels)
}

pub fn has_choice(input: &Input, selection: &Selection) -> bool {
    (selection.architecture.is_none() || selection.form.is_none()) && input.has_several_copies()
}

/// Also says whether there is a choice of copies.
pub fn read_parts(path: &Path, selection: &Selection) -> Result<(Vec<Part>, bool), Diagnostic> {
    let input = read_input(path)?;
    Ok((progress::during("reading", || input.parts(selection))?, has_choice(&input, selection)))
}

pub fn read_kernels(path: &Path, selection: &Selection) -> Result<Vec<Kernel>, Diagnostic> {
    choose(path, &read_input(path)?, selection)
}

pub fn is_cuda(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu"))
}

/// A `.cu` file is built for the chosen architecture, or else for `architecture`, and leaves no form to choose.
pub fn read_or_build(path: &Path, selection: &mut Selection, architecture: Option<&str>) -> Result<Input, Diagnostic> {
    if !is_cuda(path) {
        return read_input(path);
    }
    selection.form = None;
    Input::compile(path, &read(path)?, selection.architecture.as_deref().or(architecture))
}

pub fn read_or_build_kernels(
    path: &Path,
    selection: &Selection,
    architecture: Option<&str>,
) -> Result<Vec<Kernel>, Diagnostic> {
    let mut selection = selection.clone();
    choose(path, &read_or_build(path, &mut selection, architecture)?, &selection)
}

/// Also gives every file that was read for it.
pub fn read_launch(path: &Path) -> Result<(Launch, Vec<PathBuf>), Diagnostic> {
    let files = RefCell::new(vec![path.to_owned()]);
    let launch = Launch::from_json(&display_name(path), &read(path)?, |name| {
        let file = path.with_file_name("").join(name);
        files.borrow_mut().push(file.clone());
        read_limited(&file)
    })?;
    Ok((launch, files.into_inner()))
}

pub fn cannot_write(path: &Path, error: io::Error) -> Diagnostic {
    Diagnostic::unusable(format!("cannot write `{}`: {error}", path.display()))
}

/// A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> Result<(), Diagnostic> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(cannot_write(Path::new("<stdout>"), error)),
        _ => Ok(()),
    }
}

pub fn create_folder(path: &Path) -> Result<(), Diagnostic> {
    fs::create_dir_all(path).map_err(|error| cannot_write(path, error))
}

/// A folder with a file for each kernel, or for several that belong together, under the symbol of the first.
pub struct Folder<'a> {
    path: &'a Path,
    extension: &'a str,
    names: FileNames,
}

/// The files that are claimed for some kernels and not yet written, by their symbols.
#[derive(Clone)]
pub struct Claimed<'a> {
    folder: &'a Path,
    free: HashMap<String, VecDeque<PathBuf>>,
}

impl<'a> Folder<'a> {
    pub fn new(path: &'a Path, extension: &'a str) -> Self {
        Self { path, extension, names: FileNames::default() }
    }

    /// All are claimed before any is written, so that no name depends on which kernels are done first.
    pub fn claim(&mut self, symbols: Vec<String>, claims: &mut Claims) -> Result<Claimed<'a>, Diagnostic> {
        let mut free: HashMap<_, VecDeque<_>> = HashMap::new();
        for symbol in symbols {
            let file = self.path.join(self.names.next(&symbol, self.extension));
            claims.output(&file)?;
            free.entry(symbol).or_default().push_back(file);
        }
        Ok(Claimed { folder: self.path, free })
    }
}

impl Claimed<'_> {
    /// Also gives a note for each kernel but the first.
    pub fn write(&mut self, kernels: &[Kernel], bytes: &[u8]) -> Result<(PathBuf, Vec<String>), Diagnostic> {
        let path =
            self.free.get_mut(kernels[0].symbol()).and_then(VecDeque::pop_front).expect("each kernel has a claim");
        create_folder(self.folder)?;
        write(&path, bytes)?;
        let place =
            |it: &Kernel| format!("note: `{}` is in `{}`, whose kernels share variables", it.name(), path.display());
        let notes = kernels[1..].iter().map(place).collect();
        Ok((path, notes))
    }
}

/// To standard output without a path, or for `-`.
pub fn write_or_print(path: Option<&Path>, text: &str) -> Result<(), Diagnostic> {
    match path.filter(|path| !is_standard_stream(path)) {
        Some(path) => write(path, text.as_bytes()),
        None => print(text),
    }
}

/// Leaves either the old file or the whole new one.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    replace(path, bytes).map_err(|error| cannot_write(path, error))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    let target = match &existing {
        // A device or a pipe must not be renamed over.
        Some(metadata) if !metadata.is_file() => return fs::write(path, bytes),
        Some(_) => fs::canonicalize(path)?,
        None => std::path::absolute(path)?,
    };
    let folder = target.parent().unwrap_or(Path::new("."));
    let mut partial = tempfile::Builder::new().prefix(".reloom").make_in(folder, |path| File::create_new(path))?;
    partial.write_all(bytes)?;
    if let Some(metadata) = existing {
        partial.as_file().set_permissions(metadata.permissions())?;
    }
    partial.persist(&target)?;
    Ok(())
}

/// Makes file names from symbols: safe, short, and distinct even where case does not count.
#[derive(Default)]
struct FileNames(HashMap<String, u32>);

impl FileNames {
    fn next(&mut self, symbol: &str, extension: &str) -> String {
        let safe = symbol.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' });
        let stem: String = if symbol.is_empty() { "_".into() } else { safe.take(MAX_STEM_BYTES).collect() };
        match *self.0.entry(stem.to_ascii_lowercase()).and_modify(|count| *count += 1).or_insert(1) {
            1 => format!("{stem}.{extension}"),
            number => format!("{stem}-{number}.{extension}"),
        }
    }
}
