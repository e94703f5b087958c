//! What a module declares: the interfaces of its functions, and its variables with their contents.

use cranelift_entity::PrimaryMap;
use reloom_ir::graph::{self, Module};
use reloom_ir::{
    Body, Diagnostic, FunctionId, Global, Grouping, Interface, Parameter, Passed, Position, Relocation, Space, Symbol,
    Type,
};
use rustc_hash::FxHashMap;

use crate::syntax::{DataType, Function, InitialValue, StateSpace, Token, Unit, Variable};

/// The most that PTX allows a kernel.
const MAX_PARAMETER_BYTES: u64 = 32_764;

/// A symbol, or why code that names it cannot be read.
type Resolved = Result<Symbol, Diagnostic>;

pub struct Symbols<'a> {
    pub unit: &'a Unit<'a>,
    /// The definition of each function, or else its first declaration.
    pub functions: PrimaryMap<FunctionId, &'a Function<'a>>,
    pub by_name: FxHashMap<&'a str, Resolved>,
    /// The variables declared inside functions, by the position of their names.
    pub statics: FxHashMap<Position, Resolved>,
}

impl<'a> Symbols<'a> {
    /// The module, with every body still missing. `gap_budget` is its share of [`crate::MAX_GAP_BYTES`].
    pub fn declare(unit: &'a Unit<'a>, gap_budget: u64) -> (Module, Self) {
        let mut module = Module { target: unit.target.map(str::to_owned), ..Module::default() };
        let (functions, by_name, statics) = Default::default();
        let mut symbols = Self { unit, functions, by_name, statics };
        symbols.declare_functions(&mut module);
        symbols.declare_variables(&mut module, gap_budget);
        (module, symbols)
    }

    fn declare_functions(&mut self, module: &mut Module) {
        let only_declared = |function: &Function| matches!(function.body, Ok(None));
        for function in &self.unit.functions {
            match self.by_name.get(function.name.text) {
                Some(_) if only_declared(function) => {}
                Some(&Ok(Symbol::Function(id))) if only_declared(self.functions[id]) => self.functions[id] = function,
                known => {
                    let is_ambiguous = known.is_some() && !function.is_kernel;
                    let symbol = Symbol::Function(self.functions.push(function));
                    let symbol = if is_ambiguous { Err(defined_twice(function.name)) } else { Ok(symbol) };
                    self.by_name.insert(function.name.text, symbol);
                }
            }
        }
        for (alias, target) in &self.unit.aliases {
            if let Some(symbol) = self.by_name.get(target) {
                self.by_name.insert(alias, symbol.clone());
            }
        }
        for function in self.functions.values() {
            let interface = interface(function);
            module.functions.push(graph::Function { interface, body: Body::External, warnings: Vec::new() });
        }
    }

    fn declare_variables(&mut self, module: &mut Module, mut gap_budget: u64) {
        let inner = self.unit.functions.iter().flat_map(|function| &function.statics).map(|it| (it, true));
        let mut declared = Vec::new();
        for (variable, is_inner) in self.unit.variables.iter().map(|it| (it, false)).chain(inner) {
            let id = match (global(variable), self.by_name.get(variable.name.text)) {
                (Err(error), _) => Err(error),
                (Ok(global), Some(&Ok(Symbol::Global(id)))) if !is_inner => match global.is_external {
                    true => Ok(id),
                    false if module.globals[id].is_external => {
                        module.globals[id] = global;
                        Ok(id)
                    }
                    false => Err(defined_twice(variable.name)),
                },
                (Ok(global), _) => Ok(module.globals.push(global)),
            };
            declared.extend(id.iter().map(|&id| (id, variable, is_inner)));
            self.bind(variable, is_inner, id.map(Symbol::Global));
        }
        let mut failed = FxHashMap::default();
        for &(id, variable, _) in &declared {
            if let Err(error) = self.initialise(&mut module.globals[id], variable, &mut gap_budget) {
                failed.insert(Symbol::Global(id), error);
            }
        }
        // A variable is no more usable than those that it points at.
        let mut pointed_from: FxHashMap<Symbol, Vec<Symbol>> = FxHashMap::default();
        for (id, global) in &module.globals {
            global
                .relocations
                .iter()
                .for_each(|it| pointed_from.entry(it.target).or_default().push(Symbol::Global(id)));
        }
        let mut pending: Vec<Symbol> = failed.keys().copied().collect();
        while let Some(symbol) = pending.pop() {
            for user in pointed_from.remove(&symbol).unwrap_or_default() {
                let error = failed[&symbol].clone();
                failed.entry(user).or_insert(error);
                pending.push(user);
            }
        }
        for (id, variable, is_inner) in declared {
            if let Some(error) = failed.get(&Symbol::Global(id)) {
                self.bind(variable, is_inner, Err(error.clone()));
            }
        }
    }

    fn bind(&mut self, variable: &Variable<'a>, is_inner: bool, symbol: Resolved) {
        if is_inner {
            self.statics.insert(variable.name.position, symbol);
        } else {
            self.by_name.insert(variable.name.text, symbol);
        }
    }

    fn initialise(&self, global: &mut Global, variable: &Variable, gap_budget: &mut u64) -> Result<(), Diagnostic> {
        let fault = |why: &str| variable.name.error(format!("the initialiser of `{}` {why}", variable.name.text));
        let Some(ty) = variable.data.and_then(DataType::whole) else {
            return if variable.initial.is_empty() { Ok(()) } else { Err(fault("has a type that is not supported")) };
        };
        let mut address_bytes = 0;
        for initial in &variable.initial {
            let offset = initial.index.saturating_mul(ty.bytes().into());
            let gap = offset.checked_sub(global.data.len() as u64).ok_or_else(|| fault("repeats an element"))?;
            *gap_budget =
                gap_budget.checked_sub(gap).ok_or_else(|| fault("is past the limit of 64 MiB of gaps a file"))?;
            let bits = match initial.value {
                InitialValue::Literal(literal) => literal.bits(ty).ok_or_else(|| fault("has the wrong type"))?,
                InitialValue::Address { symbol, addend, mask } => {
                    let target =
                        self.by_name.get(symbol).ok_or_else(|| fault(&format!("needs `{symbol}`")))?.clone()?;
                    let byte = u64::from(mask.map_or(0, |mask| mask.trailing_zeros() / 8));
                    let relocation = Relocation { offset: offset.wrapping_sub(byte), target, addend: addend as i64 };
                    let is_whole = ty == Type::I64 && mask.is_none();
                    let is_byte = ty == Type::I8 && byte < 8 && mask == Some(0xff << (8 * byte));
                    if !(is_whole || is_byte) || (byte > 0 && global.relocations.last() != Some(&relocation)) {
                        return Err(fault("holds part of an address"));
                    }
                    global.relocations.extend((byte == 0).then_some(relocation));
                    address_bytes += ty.bytes() as usize;
                    0
                }
            };
            global.data.resize(offset as usize, 0);
            global.data.extend(&bits.to_le_bytes()[..ty.bytes() as usize]);
        }
        if address_bytes == global.relocations.len() * 8 || variable.initial.is_empty() {
            Ok(())
        } else {
            Err(fault("holds part of an address"))
        }
    }
}

fn defined_twice(name: Token) -> Diagnostic {
    name.error(format!("`{}` is defined twice", name.text)).with_help("a `.version` starts another module")
}

fn global(variable: &Variable) -> Result<Global, Diagnostic> {
    let name = variable.name;
    let Some(data) = variable.data else {
        let error = name.error(format!("`{}` is a texture or surface reference, which CUDA no longer has", name.text));
        return Err(error.with_help("only texture and surface objects are supported"));
    };
    let space = match variable.space {
        StateSpace::Shared => Space::Shared,
        StateSpace::Constant => Space::Constant,
        _ => Space::Global,
    };
    Ok(Global {
        name: name.text.to_owned(),
        space,
        size: variable.size,
        align: variable.align,
        element: data.whole().filter(|&ty| !matches!(ty, Type::I8 | Type::Bool)),
        is_external: variable.is_external,
        is_managed: variable.is_managed,
        data: Vec::new(),
        relocations: Vec::new(),
    })
}

fn interface(function: &Function) -> Interface {
    // A parameter that cannot be split is reported when the body, or a call, is read.
    let types = |variable| pieces(variable).unwrap_or_default().into_iter().map(|(_, ty)| ty);
    let mut parameters = Vec::new();
    for variable in &function.parameters {
        match scalar_type(variable) {
            Some(Type::I64) if variable.is_pointer => parameters.push(Parameter::Pointer),
            None if function.is_kernel => {
                parameters.push(Parameter::Aggregate { size: variable.size as u32, align: variable.align });
            }
            _ => parameters.extend(types(variable).map(Parameter::Scalar)),
        }
    }
    Interface {
        name: function.name.text.to_owned(),
        is_kernel: function.is_kernel,
        parameters,
        results: function.results.iter().flat_map(types).collect(),
        grouping: if function.is_kernel {
            Grouping::default()
        } else {
            grouping(&function.parameters, &function.results)
        },
        bounds: function.bounds,
        line: function.name.position.line,
        ..Interface::default()
    }
}

/// How a function with these parameters and results is called.
pub fn grouping(parameters: &[Variable], results: &[Variable]) -> Grouping {
    let align = |variable: &Variable| scalar_type(variable).is_none().then_some(variable.align);
    let mut arguments = Vec::new();
    if parameters.iter().any(|it| align(it).is_some()) {
        let mut end = 0;
        for variable in parameters {
            let start = end;
            end += pieces(variable).map_or(0, |pieces| pieces.len());
            arguments.push(Passed { scalars: start..end, align: align(variable) });
        }
    }
    Grouping { arguments, result: if let [only] = results { align(only) } else { None } }
}

/// The variable's type, if it is one naturally aligned value.
pub fn scalar_type(variable: &Variable) -> Option<Type> {
    let ty = variable.data?.whole()?;
    (!variable.is_array && variable.vector == 1 && variable.align <= ty.bytes()).then_some(ty)
}

pub fn is_vector_register(variable: &Variable) -> bool {
    variable.space == StateSpace::Register && variable.vector > 1 && !variable.is_array
}

/// The `(offset, type)` of each scalar that a parameter or result is passed as.
pub fn pieces(variable: &Variable) -> Result<Vec<(u32, Type)>, Diagnostic> {
    if let Some(ty) = scalar_type(variable) {
        return Ok(vec![(0, ty)]);
    }
    if let Some(ty) = variable.data.and_then(DataType::whole).filter(|_| is_vector_register(variable)) {
        return Ok((0..variable.vector).map(|lane| (lane * ty.bytes(), ty)).collect());
    }
    if variable.data.is_none() || variable.size == 0 || variable.size > MAX_PARAMETER_BYTES {
        let message = format!("`{}` must be data of 1 to {MAX_PARAMETER_BYTES} bytes", variable.name.text);
        return Err(variable.name.error(message));
    }
    let size = variable.size as u32;
    let unit = variable.align.min(8).min(1 << size.trailing_zeros());
    let ty = Type::integer(unit * 8).unwrap_or(Type::I8);
    Ok((0..size).step_by(unit as usize).map(|offset| (offset, ty)).collect())
}
