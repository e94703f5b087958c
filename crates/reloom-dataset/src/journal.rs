//! The file in which finished results wait until the output is written.
//!
//! Each line is the digest of an item, a space, and its result as JSON. A kill can cut only the last line short.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use reloom::Diagnostic;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, cannot_read, cannot_write};

pub struct Journal {
    path: PathBuf,
    file: BufReader<File>,
    /// Where the lines that have been read end.
    position: u64,
}

impl Journal {
    pub fn path_for(output: &Path) -> Result<PathBuf> {
        let mut name = output.file_name().ok_or_else(|| cannot_write(output, "it has no name"))?.to_owned();
        name.push(".partial");
        Ok(output.with_file_name(name))
    }

    /// Opens or starts the journal of `output`, and keeps other runs out of it.
    pub fn beside(output: &Path) -> Result<Self> {
        let path = Self::path_for(output)?;
        let opened = File::options().read(true).append(true).create(true).open(&path);
        let file = opened.map_err(|error| cannot_write(output, error))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Err(cannot_write(output, "another run is writing it")),
            // Some network file systems have no locks.
            _ => Ok(Self { path, file: BufReader::new(file), position: 0 }),
        }
    }

    /// The next result, which must be of the item with this key. After the last, the journal is ready to be added to.
    pub fn replay<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        match self.next()? {
            Some((stored, result)) if stored == key => Ok(Some(result)),
            Some(_) => Err(self.foreign()),
            None => {
                self.file.get_ref().set_len(self.position).map_err(|error| cannot_write(&self.path, error))?;
                Ok(None)
            }
        }
    }

    /// Fails if results are left over from an input that was longer.
    pub fn expect_end(&mut self) -> Result<()> {
        self.next::<serde::de::IgnoredAny>()?.map_or(Ok(()), |_| Err(self.foreign()))
    }

    pub fn append(&mut self, key: &str, result: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(result).map_err(|error| cannot_write(&self.path, error))?;
        let line = format!("{key} {json}\n");
        self.file.get_mut().write_all(line.as_bytes()).map_err(|error| cannot_write(&self.path, error))
    }

    /// Every result, from the first.
    pub fn results<T: DeserializeOwned>(&mut self) -> Result<impl Iterator<Item = Result<T>>> {
        self.position = self.file.seek(SeekFrom::Start(0)).map_err(|error| cannot_read(&self.path, error))?;
        Ok(std::iter::from_fn(|| self.next().map(|entry| entry.map(|(_, result)| result)).transpose()))
    }

    pub fn remove(self) -> Result<()> {
        fs::remove_file(&self.path).map_err(|error| cannot_write(&self.path, error))
    }

    fn next<T: DeserializeOwned>(&mut self) -> Result<Option<(String, T)>> {
        let mut line = Vec::new();
        self.file.read_until(b'\n', &mut line).map_err(|error| cannot_read(&self.path, error))?;
        if !line.ends_with(b"\n") {
            return Ok(None);
        }
        self.position += line.len() as u64;
        let entry = str::from_utf8(&line).ok().and_then(|line| line.split_once(' '));
        let entry = entry.and_then(|(key, json)| Some((key.to_owned(), serde_json::from_str(json).ok()?)));
        entry.map(Some).ok_or_else(|| self.foreign())
    }

    fn foreign(&self) -> Diagnostic {
        Diagnostic::unusable(format!(
            "`{}` is from a run with other input or options, or of another version of reloom or its compilers",
            self.path.display()
        ))
        .with_help("repeat that run as it was to finish it, or remove the file to start again")
    }
}
