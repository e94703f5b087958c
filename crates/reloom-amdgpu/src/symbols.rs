//! The module's variables, and which variable or code an address is in.

use cranelift_entity::EntityRef;
use reloom_flow::variable;
use reloom_ir::graph::Module;
use reloom_ir::{Global, GlobalId, Relocation, Space, Symbol};
use rustc_hash::FxHashMap;

use crate::listing::{Address, Unit};

/// How far outside a variable an address may be and still be counted from it.
const MAX_STRAY_BYTES: u64 = 1 << 10;

pub struct Symbols<'a> {
    pub unit: &'a Unit<'a>,
    /// Has a variable for each of the unit's objects, in order.
    pub module: Module,
    /// For each variable that only holds the address of a managed one, that one.
    pub managed: FxHashMap<GlobalId, GlobalId>,
    objects: FxHashMap<&'a str, usize>,
    functions: FxHashMap<&'a str, usize>,
}

impl<'a> Symbols<'a> {
    pub fn declare(unit: &'a Unit<'a>) -> Self {
        let objects = unit.objects.iter().map(|object| object.name).zip(0..).collect();
        let functions = unit.functions.iter().map(|code| code.name).zip(0..).collect();
        let module = Module { target: unit.target.map(str::to_owned), ..Module::default() };
        let mut symbols = Self { unit, module, managed: FxHashMap::default(), objects, functions };
        for object in &unit.objects {
            let relocation = |&(offset, address)| {
                symbols.variable_at(address).map(|(id, addend)| Relocation {
                    offset,
                    target: Symbol::Global(id),
                    addend,
                })
            };
            let relocations: Option<Vec<_>> = object.pointers.iter().map(relocation).collect();
            // Accesses are up to 8 bytes wide, whatever the variable asks for.
            let global = variable(object.name.into(), Space::Global, object.size, object.align.max(8));
            symbols.module.globals.push(match relocations {
                Some(relocations) => Global { data: object.bytes.clone(), relocations, ..global },
                None => Global { is_external: true, ..global },
            });
        }
        symbols.join_managed();
        symbols
    }

    /// Of a managed `x`, HIP keeps the first value in `x.managed`, and has the runtime put the address in `x`.
    fn join_managed(&mut self) {
        for (index, object) in self.unit.objects.iter().enumerate() {
            let Some(name) = object.name.strip_suffix(".managed") else { continue };
            let Some(&holder) = self.objects.get(name).filter(|&&it| self.unit.objects[it].size == 8) else { continue };
            let (id, globals) = (GlobalId::new(index), &mut self.module.globals);
            (globals[id].name, globals[id].is_managed) = (name.into(), true);
            let holder = GlobalId::new(holder);
            (globals[holder].name, globals[holder].is_external) = (format!("{name}.address"), true);
            self.managed.insert(holder, id);
        }
    }

    /// The variable, and the offset into it.
    pub fn variable_at(&self, address: Address) -> Option<(GlobalId, i64)> {
        match address {
            Address::Named(name, offset) => Some((GlobalId::new(*self.objects.get(name)?), offset)),
            Address::TableEntry(_) => None,
            Address::Absolute(address) => self.unit.objects.iter().enumerate().find_map(|(index, object)| {
                let offset = address.checked_sub(object.address?).filter(|&offset| offset < object.size)?;
                Some((GlobalId::new(index), offset as i64))
            }),
        }
    }

    /// The nearest variable to an absolute address that is in none, and the distance from it.
    pub fn variable_near(&self, address: Address) -> Option<(GlobalId, i64)> {
        let Address::Absolute(address) = address else { return None };
        let named = self.unit.objects.iter().enumerate().filter(|(_, object)| !object.name.starts_with('.'));
        let distances =
            named.filter_map(|(index, it)| Some((GlobalId::new(index), address.wrapping_sub(it.address?) as i64)));
        distances.filter(|(_, it)| it.unsigned_abs() <= MAX_STRAY_BYTES).min_by_key(|(_, it)| it.unsigned_abs())
    }

    /// The function, and the statement in it. Labels are those of function `within`.
    pub fn code_at(&self, address: Address, within: usize) -> Option<(usize, usize)> {
        let functions = &self.unit.functions;
        let statement_at = |function: usize, address| {
            let found = functions[function].statements.binary_search_by_key(&Some(address), |it| it.address);
            Some((function, found.ok()?))
        };
        match address {
            Address::Named(name, 0) | Address::TableEntry(name) => match functions[within].labels.get(name) {
                Some(&statement) => Some((within, statement)),
                None => Some((*self.functions.get(name)?, 0)),
            },
            Address::Named(..) => None,
            Address::Absolute(address) => statement_at(within, address).or_else(|| {
                let is_entry = |&function: &usize| functions[function].statements[0].address == Some(address);
                if let Some(function) = (0..functions.len()).find(is_entry) {
                    return Some((function, 0));
                }
                let (entry, offset) = self.variable_at(Address::Absolute(address))?;
                let &(_, target) =
                    self.unit.objects[entry.index()].pointers.iter().find(|&&(at, _)| at == offset as u64)?;
                match target {
                    Address::Named(name, 0) => Some((*self.functions.get(name)?, 0)),
                    _ => None,
                }
            }),
        }
    }
}

/// Variables that only one kernel brings up, numbered on from the module's.
pub struct OwnVariables {
    first: usize,
    pub globals: Vec<Global>,
}

impl OwnVariables {
    pub fn new(symbols: &Symbols) -> Self {
        Self { first: symbols.module.globals.len(), globals: Vec::new() }
    }

    /// Says too whether it is new.
    pub fn declare(&mut self, global: Global) -> (Symbol, bool) {
        let known = self.globals.iter().position(|it| *it == global);
        let index = known.unwrap_or(self.globals.len());
        self.globals.extend(known.is_none().then_some(global));
        (Symbol::Global(GlobalId::new(self.first + index)), known.is_none())
    }
}
