//! The variables that a module's data sections define.

use reloom_ir::graph::Module;
use reloom_ir::{Diagnostic, Global, Relocation, Space, Symbol};
use rustc_hash::FxHashMap;

use super::{Kernel, runtime};
use crate::listing::{Code, Info, Object, Section, Unit, callee};
use reloom_flow::layout::Region;
use reloom_flow::variable;

pub struct Symbols<'a> {
    pub unit: &'a Unit<'a>,
    pub is_complete: bool,
    /// The variables, and the runtime's functions.
    pub module: Module,
    /// The variables whose initial values source cannot give, such as the addresses of functions.
    pub unknown: Vec<&'a str>,
    /// The variables in bank 3.
    pub(super) constants: Vec<Region>,
    /// What each slot of bank 4 points to, and how far into it.
    pub(super) addresses: FxHashMap<u32, (Symbol, i64)>,
    sections: FxHashMap<&'a str, &'a Section<'a>>,
    by_name: FxHashMap<&'a str, Symbol>,
}

fn space_of(section: &Section) -> Option<Space> {
    match section.name {
        ".nv.global" | ".nv.global.init" => Some(Space::Global),
        ".nv.constant3" => Some(Space::Constant),
        _ => None,
    }
}

impl<'a> Symbols<'a> {
    pub fn declare(unit: &'a Unit<'a>) -> Self {
        let module = Module { target: unit.target.clone(), ..Module::default() };
        let sections = unit.sections.iter().map(|section| (section.name, section)).collect();
        let (unknown, constants, addresses, by_name) = Default::default();
        let mut symbols =
            Self { unit, is_complete: unit.is_complete(), module, unknown, constants, addresses, sections, by_name };
        let mut defined = Vec::new();
        for (section, space) in unit.sections.iter().filter_map(|section| Some((section, space_of(section)?))) {
            for &object @ Object { name, offset, size } in &section.objects {
                let align = section.align.min(1 << offset.trailing_zeros().min(16));
                let (data, is_managed) = (section.slice(offset, size).into(), unit.managed_names.contains(&name));
                let global = Global { data, is_managed, ..variable(name.into(), space, size, align) };
                let id = symbols.module.globals.push(global);
                symbols.by_name.insert(name, Symbol::Global(id));
                symbols.constants.extend(
                    (space == Space::Constant).then_some(Region { start: offset as i64, symbol: Symbol::Global(id) }),
                );
                defined.push((id, section, object));
            }
        }
        for (id, section, object) in defined {
            let first = section.references.partition_point(|it| it.offset < object.offset);
            for reference in section.references[first..].iter().take_while(|it| it.offset < object.offset + object.size)
            {
                let is_code = |name: &str| unit.code.iter().any(|code| code.name == name);
                let Some((name, addend)) = reference.address().filter(|(name, _)| !is_code(name)) else {
                    // Its value cannot be known, which is as if it were defined elsewhere.
                    let global = &mut symbols.module.globals[id];
                    (global.is_external, global.data, global.relocations) = (true, Vec::new(), Vec::new());
                    symbols.unknown.push(object.name);
                    break;
                };
                let relocation =
                    Relocation { offset: reference.offset - object.offset, target: symbols.named(name), addend };
                symbols.module.globals[id].relocations.push(relocation);
            }
        }
        for reference in symbols.unit.section(".nv.constant4").into_iter().flat_map(|section| &section.references) {
            if let Some((name, addend)) = reference.address() {
                let symbol = symbols.named(name);
                symbols.addresses.insert(reference.offset as u32, (symbol, addend));
            }
        }
        let callees = unit.code.iter().flat_map(|code| &code.statements).filter_map(|it| callee(it.text));
        callees.filter(|name| runtime::declaration(name).is_some()).for_each(|name| _ = symbols.named(name));
        symbols
    }

    pub(super) fn find(&self, name: &str) -> Option<Symbol> {
        self.by_name.get(name).copied()
    }

    /// What the listing does not define is declared.
    fn named(&mut self, name: &'a str) -> Symbol {
        *self.by_name.entry(name).or_insert_with(|| match runtime::declaration(name) {
            Some(function) => Symbol::Function(self.module.functions.push(function)),
            None => Symbol::Global(
                self.module.globals.push(Global { is_external: true, ..variable(name.into(), Space::Global, 0, 16) }),
            ),
        })
    }

    pub fn section(&self, prefix: &str, kernel: &str) -> Option<&'a Section<'a>> {
        self.sections.get(format!("{prefix}.{kernel}").as_str()).copied()
    }

    pub fn info(&self, code: &Code) -> Result<Option<Info>, Diagnostic> {
        self.section(".nv.info", code.name).map(|section| Info::read(section, code)).transpose()
    }

    /// The size and alignment of a kernel's static shared memory, if the listing says. A kernel that has only dynamic
    /// memory has a section too, which is empty.
    pub(super) fn shared(&self, kernel: &Kernel) -> Option<(u64, u32)> {
        let section = self.section(".nv.shared", kernel.name);
        let own = section.map(|it| (it.size.saturating_sub(kernel.target.shared_start.into()), it.align));
        kernel.placed_shared.or(own)
    }
}
