//! Which instruction set a function is written in, and how many lanes its waves have.

use super::{Code, Descriptor, Unit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Family {
    #[default]
    Rdna,
    /// gfx90a.
    Cdna2,
    /// gfx940 to gfx950.
    Cdna3,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    pub family: Family,
    /// A wave has 64 lanes, so that a mask takes a pair of registers.
    pub is_wide: bool,
}

impl Family {
    /// `None` if its code is not read.
    pub fn of(target: &str) -> Option<Self> {
        match target {
            "gfx90a" => Some(Family::Cdna2),
            "gfx940" | "gfx941" | "gfx942" | "gfx950" | "gfx9-4-generic" => Some(Family::Cdna3),
            _ => ["gfx11", "gfx120", "gfx12-"].iter().any(|it| target.starts_with(it)).then_some(Family::Rdna),
        }
    }
}

impl Dialect {
    pub fn is_cdna(self) -> bool {
        self.family != Family::Rdna
    }

    pub fn lanes(self) -> u32 {
        32 << u32::from(self.is_wide)
    }

    /// How many registers a mask takes.
    pub fn mask_words(self) -> u16 {
        1 + u16::from(self.is_wide)
    }
}

/// Older GPUs have CDNA's opcodes and start a kernel differently, so only a target or a descriptor can show CDNA.
fn family(unit: &Unit) -> Family {
    let has = |field| unit.descriptors.values().any(|it| it.contains_key(field));
    match unit.target {
        Some(target) => Family::of(target).unwrap_or_default(),
        None if has("accum_offset") && has("enable_private_segment") => Family::Cdna3,
        None if has("accum_offset") => Family::Cdna2,
        None => Family::Rdna,
    }
}

fn has_wide_masks(code: &Code) -> bool {
    code.statements.iter().any(|it| {
        let is_masking = it.text.starts_with("v_") && it.text.split([' ', ',']).any(|word| word == "vcc");
        is_masking || it.text.contains("saveexec_b64") || it.text.contains("_b64 exec,")
    })
}

/// Marks every statement of the unit.
pub fn assign(unit: &mut Unit) {
    let family = family(unit);
    let asks_wide = |descriptor: &Descriptor| descriptor.get("wavefront_size32").is_some_and(|it| it.value == Some(0));
    let are_others_wide = match unit.descriptors.is_empty() {
        true => unit.functions.iter().any(has_wide_masks),
        false => unit.descriptors.values().any(asks_wide),
    };
    for code in &mut unit.functions {
        let is_wide = family != Family::Rdna || unit.descriptors.get(code.name).map_or(are_others_wide, asks_wide);
        code.statements.iter_mut().for_each(|it| it.dialect = Dialect { family, is_wide });
    }
}
