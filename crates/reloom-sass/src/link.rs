//! Does a linker's work for code from `-rdc` or `-G`: joins a kernel with its callees, and places its variables.

use reloom_ir::Diagnostic;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::bind::Symbols;
use crate::listing::{Code, Section, Statement, Unit, callee, integer};
use crate::target::{DYNAMIC_ALIGNMENT, LITERAL_BANK, USER_BANK};

const BANK_BYTES: usize = 1 << 16;

/// A kernel with all that it calls.
pub struct Linked<'a> {
    /// Each callee comes after the kernel, under its name as a label.
    pub code: Code<'a>,
    /// Their banks of literals, one after another.
    pub literals: Vec<u8>,
}

impl<'a> Linked<'a> {
    pub fn new(symbols: &Symbols<'a>, kernel: &Code<'a>) -> Result<Self, Diagnostic> {
        let code = Code { name: kernel.name, line: kernel.line, origin: kernel.origin, ..Code::default() };
        let (mut linked, mut next) = (Self { code, literals: Vec::new() }, 0);
        linked.append(symbols, kernel)?;
        // Literals that the listing lacks would be mistaken for the kernel's.
        let is_whole =
            |code: &&Code| symbols.is_complete || !code.statements.iter().any(|it| it.text.contains("c[0x2]"));
        while let Some(statement) = linked.code.statements.get(next) {
            next += 1;
            let Some(name) = callee(statement.text).filter(|it| !linked.code.labels.contains_key(it)) else { continue };
            let found = symbols.unit.code.iter().find(|it| it.name == name).filter(is_whole);
            if let Some(code) = found.filter(|_| linked.literals.len() < BANK_BYTES) {
                linked.append(symbols, code)?;
            }
        }
        Ok(linked)
    }

    fn append(&mut self, symbols: &Symbols, code: &Code<'a>) -> Result<(), Diagnostic> {
        if let Some(damage) = &code.damage {
            return Err(damage.clone());
        }
        let (start, first_literal) = (self.code.statements.len(), self.literals.len().next_multiple_of(16));
        if let Some(section) = symbols.section(".nv.constant2", code.name) {
            self.literals.resize(first_literal, 0);
            self.literals.extend(section.with_labels(code, BANK_BYTES));
        }
        let labels = code.labels.iter().map(|(&label, &index)| (label, start + index));
        self.code.labels.extend(labels.chain([(code.name, start)]));
        let collectives: Option<FxHashSet<u32>> =
            symbols.info(code)?.map(|info| info.collectives.into_iter().collect());
        self.code.statements.extend(code.statements.iter().map(|statement| Statement {
            first_literal: first_literal as u32,
            is_collective: collectives.as_ref().map(|it| it.contains(&(statement.address as u32))),
            ..*statement
        }));
        Ok(())
    }
}

/// The text before, in and after `` `(symbol) `` or `` `((symbol + 0x4)) ``, with that number.
fn reference(text: &str) -> Option<(&str, &str, i64, &str)> {
    let (before, rest) = text.split_once("`(")?;
    let Some(sum) = rest.strip_prefix('(') else {
        return rest.split_once(')').map(|(name, after)| (before, name, 0, after));
    };
    let ((name, addend), after) =
        sum.split_once("))").and_then(|(sum, after)| Some((sum.split_once(" + ")?, after)))?;
    Some((before, name, integer(addend)?, after))
}

/// What a linker would write for the shared variables, constants and literals that relocatable code names. A shared
/// symbol counts from the kernel's own memory: the code adds what the driver keeps before that.
#[derive(Default)]
pub struct Placement {
    /// The new text of statements, by their index.
    texts: Vec<(usize, String)>,
    /// The size and alignment of static shared memory, if the code names any shared variable.
    pub shared: Option<(u64, u32)>,
}

impl Placement {
    pub fn of(unit: &Unit, code: &Code) -> Self {
        let references = code.statements.iter().enumerate().filter_map(|(at, it)| Some((at, reference(it.text)?)));
        let references: Vec<_> = references.filter(|(_, (_, name, ..))| !code.labels.contains_key(name)).collect();
        let names: FxHashSet<&str> = references.iter().map(|&(_, (_, name, ..))| name).collect();
        let (mut placement, mut offsets) = (Self::default(), FxHashMap::default());
        let is_shared = |section: &&Section| !names.is_empty() && section.name.contains(".shared");
        for section in unit.sections.iter().filter(is_shared) {
            for object in section.objects.iter().filter(|it| names.contains(it.name)) {
                let (end, align) = placement.shared.unwrap_or((0, 1));
                let offset = end.next_multiple_of(section.align.into());
                offsets.insert(object.name, offset);
                placement.shared = Some((offset + object.size, align.max(section.align)));
            }
        }
        let dynamic: Vec<&str> =
            unit.shared_names.iter().copied().filter(|it| names.contains(it) && !offsets.contains_key(it)).collect();
        for name in dynamic {
            let (end, align) = placement.shared.unwrap_or((0, 1));
            let size = end.next_multiple_of(DYNAMIC_ALIGNMENT.into());
            offsets.insert(name, size);
            placement.shared = Some((size, align.max(DYNAMIC_ALIGNMENT)));
        }
        let constants = unit.section(".nv.constant3").into_iter().flat_map(|section| &section.objects);
        offsets.extend(constants.filter(|it| names.contains(it.name)).map(|it| (it.name, it.offset)));
        let banks = unit.sections.iter().filter(|it| !names.is_empty() && it.name.starts_with(".nv.constant2."));
        let literals = banks.flat_map(|section| &section.objects).filter(|it| names.contains(it.name));
        let literals: FxHashMap<&str, u64> = literals.map(|it| (it.name, it.offset)).collect();
        offsets.extend(&literals);
        for (at, (before, name, addend, after)) in references {
            let Some(offset) = offsets.get(name).map(|it| it.wrapping_add_signed(addend)) else { continue };
            let bank = if literals.contains_key(name) { LITERAL_BANK } else { USER_BANK };
            let before = match before.rsplit_once("c[").filter(|(_, terms)| !terms.contains(']')) {
                Some((start, terms)) => format!("{start}c[{bank:#x}][{terms}"),
                None => before.into(),
            };
            placement.texts.push((at, format!("{before}{offset:#x}{after}")));
        }
        placement
    }

    pub fn apply<'a>(&'a self, code: &mut Code<'a>) {
        self.texts.iter().for_each(|(at, text)| code.statements[*at].text = text);
    }
}
