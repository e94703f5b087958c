//! A user's names for what is in some kernels.

use std::sync::Arc;

use reloom_ir::Position;

use crate::{Diagnostic, Kernel, Kind, Part};

/// A names file, which declares kernels with their structs as CUDA does, and renames variables. Clones share it.
///
/// ```
/// let names = reloom::Names::read("matmul.h", b"
///     __global__ void matmul(const float* a, const float* b, float* product);
///     #pragma rename matmul sum=total")?;
/// let input = reloom::Input::read("matmul.ptx", include_bytes!("../../../examples/matmul.ptx"))?;
/// let mut options = reloom::DecompileOptions::default();
/// options.names = Some(names);
/// let source = &reloom::decompile(&input.kernels(&Default::default())?, &options)?.units[0].source;
/// assert!(source.contains("product[") && source.contains("float total"));
/// # Ok::<(), reloom::Diagnostic>(())
/// ```
#[derive(Clone, Debug)]
pub struct Names(Arc<Contents>, Option<Arc<[Diagnostic]>>);

#[derive(Debug)]
struct Contents {
    name: String,
    text: String,
    parsed: reloom_source::names::Names,
}

impl Names {
    /// Diagnostics call the file `name`.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
        let mut contents = Contents { name: name.into(), text, parsed: Default::default() };
        contents.parsed = reloom_source::names::parse(&contents.text).map_err(|why| {
            let located = contents.locate(Kind::Unusable, why.position, &why.message);
            why.help.iter().fold(located, Diagnostic::with_help)
        })?;
        Ok(Self(Arc::new(contents), None))
    }

    /// For kernels that are decompiled a part at a time: a name is then missed only if none of the parts has it.
    pub fn among(&self, parts: &[Part]) -> Self {
        let kernels: Vec<Kernel> = parts.iter().flat_map(|it| it.matching.copies.clone()).collect();
        Self(self.0.clone(), Some(self.strays(&kernels).into()))
    }

    pub(crate) fn parsed(&self) -> &reloom_source::names::Names {
        &self.0.parsed
    }

    pub(crate) fn warning(&self, position: Position, message: &str) -> Diagnostic {
        self.0.locate(Kind::Warning, position, message)
    }

    /// A warning for each name in it that none of the kernels has.
    pub(crate) fn strays(&self, kernels: &[Kernel]) -> Vec<Diagnostic> {
        if let Some(known) = &self.1 {
            return known.to_vec();
        }
        let parsed = self.parsed();
        let noted = parsed.notes.iter().map(|it| (&it.kernel, it.position));
        let declared = parsed.prototypes.iter().map(|it| (&it.kernel, it.position));
        let mut all: Vec<_> =
            declared.chain(parsed.renamings.iter().map(|it| (&it.kernel, it.position))).chain(noted).collect();
        all.sort();
        all.dedup_by_key(|(name, _)| *name);
        all.retain(|(name, _)| !kernels.iter().any(|it| it.answers_to(name)));
        all.into_iter().map(|(name, at)| self.warning(at, &format!("no chosen kernel is called `{name}`"))).collect()
    }
}

impl Contents {
    fn locate(&self, kind: Kind, position: Position, message: &str) -> Diagnostic {
        let line = self.text.lines().nth(position.line.saturating_sub(1) as usize).unwrap_or_default();
        Diagnostic::new(kind, message).at(&self.name, position, line)
    }
}

impl Kernel {
    /// Whether this is its symbol, or its name without template arguments and with as many namespaces as it likes.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let (own, symbol) = (self.original().name(), self.original().symbol());
        let plain = own.split('<').next().unwrap_or_default();
        symbol == name || plain.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with([':', ' ']))
    }
}
