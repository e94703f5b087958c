//! Does a linker's work for code from `-rdc` or `-G`: joins a kernel with its callees, and places its variables.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::bind::DYNAMIC_ALIGNMENT;
use crate::listing::{Code, Section, Unit, integer};

fn callee(text: &str) -> Option<&str> {
    text.split_once("CALL.ABS")?.1.split_once("`(")?.1.split(')').next()
}

/// The kernel with each of those after it, under its name as a label. `None` if it calls none.
pub fn with_callees<'a>(unit: &Unit<'a>, kernel: &Code<'a>) -> Option<Code<'a>> {
    // A function's own bank of literals would be mistaken for the kernel's.
    let is_portable = |code: &&Code| !code.statements.iter().any(|it| it.text.contains("c[0x2]"));
    let find = |name: &str| unit.code.iter().find(|it| it.name == name).filter(is_portable);
    kernel.statements.iter().find_map(|it| find(callee(it.text)?))?;
    let (mut linked, mut next) = (kernel.clone(), 0);
    while let Some(statement) = linked.statements.get(next) {
        if let Some(code) = callee(statement.text).filter(|it| !linked.labels.contains_key(it)).and_then(find) {
            let start = linked.statements.len();
            linked
                .labels
                .extend(code.labels.iter().map(|(&label, &index)| (label, start + index)).chain([(code.name, start)]));
            linked.statements.extend_from_slice(&code.statements);
        }
        next += 1;
    }
    Some(linked)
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

/// What a linker would write for the shared and constant variables that relocatable code names.
#[derive(Default)]
pub struct Placement {
    /// The new text of statements, by their index.
    texts: Vec<(usize, String)>,
    /// The size and alignment of static shared memory, if the code names any shared variable.
    pub shared: Option<(u64, u32)>,
}

impl Placement {
    pub fn of(unit: &Unit, code: &Code, shared_start: u32) -> Self {
        let references = code.statements.iter().enumerate().filter_map(|(at, it)| Some((at, reference(it.text)?)));
        let references: Vec<_> = references.filter(|(_, it)| !code.labels.contains_key(it.1)).collect();
        let names: FxHashSet<&str> = references.iter().map(|(_, it)| it.1).collect();
        let (mut placement, mut offsets) = (Self::default(), FxHashMap::default());
        let is_shared = |section: &&Section| !names.is_empty() && section.name.contains(".shared");
        for section in unit.sections.iter().filter(is_shared) {
            for object in section.objects.iter().filter(|it| names.contains(it.name)) {
                let (end, align) = placement.shared.unwrap_or((0, 1));
                let offset = end.next_multiple_of(section.align.into());
                offsets.insert(object.name, offset + u64::from(shared_start));
                placement.shared = Some((offset + object.size, align.max(section.align)));
            }
        }
        let dynamic: Vec<&str> =
            unit.shared_names.iter().copied().filter(|it| names.contains(it) && !offsets.contains_key(it)).collect();
        for name in dynamic {
            let (end, align) = placement.shared.unwrap_or((0, 1));
            let size = end.next_multiple_of(DYNAMIC_ALIGNMENT.into());
            offsets.insert(name, size + u64::from(shared_start));
            placement.shared = Some((size, align.max(DYNAMIC_ALIGNMENT)));
        }
        let constants = unit.section(".nv.constant3").into_iter().flat_map(|section| &section.objects);
        offsets.extend(constants.filter(|it| names.contains(it.name)).map(|it| (it.name, it.offset)));
        for (at, (before, name, addend, after)) in references {
            let Some(offset) = offsets.get(name).map(|it| it.wrapping_add_signed(addend)) else { continue };
            let bank = if before.ends_with("c[") { "0x3][" } else { "" };
            placement.texts.push((at, format!("{before}{bank}{offset:#x}{after}")));
        }
        placement
    }

    /// `None` if the code needs no change.
    pub fn apply<'a>(&'a self, code: &Code<'a>) -> Option<Code<'a>> {
        let mut placed = (!self.texts.is_empty()).then(|| code.clone())?;
        self.texts.iter().for_each(|(at, text)| placed.statements[*at].text = text);
        Some(placed)
    }
}
