//! The digests of the bodies that toolkits give their functions. `cargo xtask catalogue` adds to `catalogue.txt`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::call::{Call, Operand};
use crate::term::Digest;

/// The first 128 bits of a body's SHA-256 digest.
pub type Key = u128;

pub(crate) fn key(digest: &Digest) -> Key {
    Key::from_be_bytes(*digest.first_chunk().expect("a digest has 256 bits"))
}

/// In text, each call is a line, and the keys of its bodies are the indented lines after it.
#[derive(Default)]
pub struct Catalogue {
    calls: Vec<Call>,
    bodies: FxHashMap<Key, usize>,
}

impl Catalogue {
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Catalogue> =
            LazyLock::new(|| Catalogue::parse(include_str!("../catalogue.txt")).expect("the catalogue is well formed"));
        &BUILT_IN
    }

    /// The error is the first line that is malformed.
    pub fn parse(text: &str) -> Result<Self, &str> {
        let mut this = Self::default();
        for line in text.lines().filter(|it| !it.starts_with('#')) {
            match line.strip_prefix(' ') {
                Some(digits) => {
                    let key = Key::from_str_radix(digits, 16).map_err(|_| line)?;
                    this.bodies.insert(key, this.calls.len().checked_sub(1).ok_or(line)?);
                }
                None => this.calls.push(Call::parse(line).ok_or(line)?),
            }
        }
        Ok(this)
    }

    pub fn get(&self, key: Key) -> Option<&Call> {
        Some(&self.calls[*self.bodies.get(&key)?])
    }

    /// Says whether that changed anything. Where two calls have one body, the one that assumes less stays.
    pub fn insert(&mut self, key: Key, call: &Call) -> bool {
        let assumptions = |it: &Call| it.operands.iter().filter(|it| matches!(it, Operand::Normal(_))).count();
        if self.get(key).is_some_and(|known| assumptions(known) <= assumptions(call)) {
            return false;
        }
        let index = self.calls.iter().position(|it| it == call).unwrap_or_else(|| {
            self.calls.push(call.clone());
            self.calls.len() - 1
        });
        self.bodies.insert(key, index);
        true
    }
}

impl fmt::Display for Catalogue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut sections: BTreeMap<String, Vec<Key>> = BTreeMap::new();
        for (&key, &index) in &self.bodies {
            sections.entry(self.calls[index].to_string()).or_default().push(key);
        }
        writeln!(f, "# Written by `cargo xtask catalogue`. See docs/library.md.")?;
        for (call, mut keys) in sections {
            keys.sort_unstable();
            writeln!(f, "{call}")?;
            keys.iter().try_for_each(|key| writeln!(f, " {key:032x}"))?;
        }
        Ok(())
    }
}
