//! Declares parameters, arrays and pointers from how they are used, and writes each address to suit its declaration.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use reloom_analysis::{Code, Linear, Substitution, expressions_in};
use reloom_ir::tree::{Declaration, Expr, Kind, Record, Signature, SourceType, Statement, StatementKind};
use reloom_ir::{Access, Effect, Global, GlobalId, Op, Ordering, Parameter, Sign, Space, Symbol, Type, graph};

use super::mangling::{Declared, variable_name};
use super::usage::Usage;

/// The uses of what several functions share.
#[derive(Default)]
pub struct SharedUsage {
    globals: SecondaryMap<GlobalId, Usage>,
    /// How many functions access each.
    users: SecondaryMap<GlobalId, u32>,
    records: BTreeMap<String, (Usage, Option<(u32, u32)>)>,
    /// The structs that debug data or a user defines.
    given: BTreeMap<String, Arc<Record>>,
}

/// The types of what several functions share.
#[derive(Default)]
pub struct SharedTypes {
    pub globals: PrimaryMap<GlobalId, Declaration>,
    records: BTreeMap<String, Arc<Record>>,
    /// The static shared arrays that no code loads from.
    unread: Vec<GlobalId>,
    /// Those that one function alone accesses, which may choose their dimensions.
    pub private: Vec<GlobalId>,
}

/// The pointer, or the address, through which a parameter is accessed.
fn handle(code: &mut Code, index: usize) -> Expr {
    let op = match code.interface.parameters[index].ty() {
        Some(_) => Op::Parameter(index as u32),
        None => Op::Address(Symbol::Parameter(index as u32)),
    };
    code.op(op, code.interface.parameters[index].ty().unwrap_or(Type::I64), &[])
}

/// Whether a table's words, as floats, would be subnormal where they are not zero.
fn holds_small_integers(data: &[u8]) -> bool {
    let words = data.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it));
    let mut others = words.filter(|it| it.to_bits() != 0).peekable();
    others.peek().is_some() && others.all(f32::is_subnormal)
}

impl SharedUsage {
    pub fn add(&mut self, code: &mut Code, declared: &Declared, usages: &BTreeMap<Expr, Usage>) {
        for (&base, usage) in usages {
            if let Some(Op::Address(Symbol::Global(id))) = code.op_of(base) {
                self.globals[id].merge(usage);
                self.users[id] += 1;
            }
        }
        let frame = code.source().into_iter().flat_map(|it| &it.frame).map(|it| &it.ty);
        for ty in declared.parameters.iter().flatten().chain(frame) {
            ty.for_each_record(&mut |it| it.size > 0 && self.given.insert(it.name.clone(), it.clone()).is_none());
        }
        for (index, ty) in declared.parameters.iter().enumerate() {
            let Some(SourceType::Record(record)) = ty.as_ref().map(|ty| ty.element().unwrap_or(ty)) else { continue };
            let (known, layout) = self.records.entry(record.name.clone()).or_default();
            usages.get(&handle(code, index)).into_iter().for_each(|usage| known.merge(usage));
            if let Parameter::Aggregate { size, align } = code.interface.parameters[index] {
                *layout = Some((size, align));
            }
        }
    }

    /// `needed` holds what the functions refer to. Only those globals are worth demangling.
    pub fn decide(self, module: &graph::Module, needed: &BTreeSet<Symbol>) -> SharedTypes {
        let declare = |(id, global): (GlobalId, &Global)| {
            let name = if global.name.starts_with("_Z") && needed.contains(&Symbol::Global(id)) {
                variable_name(&global.name)
            } else {
                global.name.clone()
            };
            let usage = &self.globals[id];
            let element = match global.element {
                _ if !global.relocations.is_empty() => SourceType::scalar(Type::I64, Sign::Unsigned),
                Some(ty) if usage.is_empty() || ty.is_float() => SourceType::scalar(ty, Sign::Signed),
                _ => match usage.element() {
                    SourceType::Scalar(it) if it.ty == Type::F32 && holds_small_integers(&global.data) => {
                        SourceType::scalar(Type::I32, Sign::Signed)
                    }
                    element => element,
                },
            };
            let is_unsized = global.is_external && (global.space == Space::Shared || global.size == 0);
            Declaration { name, ty: object_type(element, if is_unsized { 0 } else { global.size }, usage) }
        };
        let record = |(name, (usage, layout)): (&String, &(Usage, _))| {
            let layout: Option<(u32, u32)> = *layout;
            let record = match self.given.get(name).filter(|it| layout.is_none_or(|(size, _)| it.size == size.into())) {
                // Debug data does not have `__align__`.
                Some(given) => Record { align: layout.map_or(given.align, |(_, align)| align), ..(**given).clone() },
                None => usage.record(name.clone(), layout),
            };
            (name.clone(), Arc::new(record))
        };
        let is_unread = |(id, global): &(GlobalId, &Global)| {
            global.space == Space::Shared && !global.is_external && !self.globals[*id].is_read
        };
        let is_private = |(id, global): &(GlobalId, &Global)| {
            global.space == Space::Shared && !global.is_external && self.users[*id] == 1
        };
        SharedTypes {
            private: module.globals.iter().filter(is_private).map(|(id, _)| id).collect(),
            unread: module.globals.iter().filter(is_unread).map(|(id, _)| id).collect(),
            globals: module.globals.iter().map(declare).collect(),
            records: self.records.iter().map(record).collect(),
        }
    }
}

fn object_type(element: SourceType, size: u64, usage: &Usage) -> SourceType {
    let element =
        if size.is_multiple_of(element.size()) { element } else { SourceType::scalar(Type::I8, Sign::Unsigned) };
    let length = size / element.size();
    if length == 1 && !usage.is_indexed() { element } else { SourceType::Array(Box::new(element), length) }
}

impl SharedTypes {
    /// A compiler would delete an array that is only written, and the kernel would ask for less shared memory.
    pub fn keep_unread_arrays(&self, code: &Code, statements: &mut [Statement]) {
        let nodes = code.reachable(expressions_in(statements));
        let is_unread = |base: Expr| {
            let is_taken = nodes.iter().any(|&it| {
                code[it].operands.contains(&base) && !matches!(code[it].kind, Kind::Element(_) | Kind::Member(_))
            });
            matches!(code.op_of(base), Some(Op::Address(Symbol::Global(id))) if self.unread.contains(&id)) && !is_taken
        };
        let unread: Vec<Expr> = nodes
            .iter()
            .copied()
            .filter(|&it| matches!(code.op_of(it), Some(Op::Address(_))) && is_unread(it))
            .collect();
        Statement::walk_mut(statements, &mut |statement| {
            if let StatementKind::Effect { effect: Effect::Store(access), operands, .. } = &mut statement.kind
                && access.is_plain()
                && code.pointer_under(operands[0]).is_some_and(|it| unread.contains(&it))
            {
                access.ordering = Ordering::Volatile;
            }
        });
    }

    fn complete(&self, ty: &SourceType) -> SourceType {
        match ty {
            SourceType::Record(record) => SourceType::Record(self.records.get(&record.name).unwrap_or(record).clone()),
            SourceType::Pointer { to, is_const } => {
                SourceType::Pointer { to: Box::new(self.complete(to)), is_const: *is_const }
            }
            _ => ty.clone(),
        }
    }
}

/// What each pointer points at, or each symbol is.
#[derive(Default)]
pub struct Objects {
    /// With whether it is one of many, and so is reached by an index.
    types: BTreeMap<Expr, (SourceType, bool)>,
}

pub fn declare(
    code: &mut Code,
    statements: &[Statement],
    declared: &Declared,
    usages: &BTreeMap<Expr, Usage>,
    shared: &SharedTypes,
) -> Objects {
    let unused = Usage::default();
    let mut objects = Objects::default();
    let mut signature = Signature { plain_name: declared.plain_name.clone(), ..Signature::default() };
    signature.comment = declared.demangled.clone().filter(|_| declared.plain_name.is_none());
    let escaping = escaping(code, statements);
    for (index, &parameter) in code.interface.parameters.iter().enumerate() {
        let handle = handle(code, index);
        let usage = usages.get(&handle).unwrap_or(&unused);
        let is_read_only = !usage.is_written && !escaping.contains(&handle);
        let ty = match (&declared.parameters[index], parameter) {
            (Some(ty), _) => shared.complete(ty),
            (None, Parameter::Aggregate { size, align }) => {
                let name = format!("Parameter{index}_{}", code.interface.line);
                SourceType::Record(Arc::new(usage.record(name, Some((size, align)))))
            }
            (None, _) if code.holds_pointer(handle) => {
                let to = if usage.is_empty() { SourceType::Void } else { usage.element() };
                SourceType::Pointer { to: Box::new(to), is_const: is_read_only && !usage.is_empty() }
            }
            (None, _) => SourceType::scalar(code.ty(handle), Sign::Signed),
        };
        if ty.element().is_some() && is_read_only && !usage.is_empty() && !usage.has_ordinary_access {
            signature.restricted.push(index as u32);
        }
        objects.add(handle, &ty);
        let name = match &ty {
            SourceType::Pointer { .. } if usage.is_written => "output",
            SourceType::Pointer { .. } if usage.is_empty() => "pointer",
            SourceType::Pointer { .. } => "input",
            SourceType::Scalar(scalar) if scalar.ty == Type::Bool => "flag",
            SourceType::Scalar(scalar) if scalar.ty.is_integer() => "n",
            SourceType::Scalar(_) => "scalar",
            _ => "params",
        };
        signature.parameters.push(Declaration { name: name.into(), ty });
    }
    let mut counts: BTreeMap<String, u32> = BTreeMap::new();
    let stems: Vec<String> = signature.parameters.iter().map(|it| it.name.clone()).collect();
    for parameter in &mut signature.parameters {
        let count = counts.entry(parameter.name.clone()).or_default();
        if stems.iter().filter(|it| **it == parameter.name).count() > 1 || parameter.ty.element().is_some() {
            parameter.name += &count.to_string();
        }
        *count += 1;
    }
    let given = code.source().into_iter().flat_map(|it| &it.parameters);
    for (parameter, given) in signature.parameters.iter_mut().zip(given).filter(|(_, it)| !it.name.is_empty()) {
        parameter.name.clone_from(&given.name);
    }
    code.tree.signature = signature;

    for id in code.tree.locals.keys() {
        let address = code.op(Op::Address(Symbol::Local(id)), Type::I64, &[]);
        let (usage, array) = (usages.get(&address).unwrap_or(&unused), &mut code.tree.locals[id]);
        if array.declaration.ty == SourceType::Void {
            array.declaration.ty = object_type(usage.element(), array.layout.size.into(), usage);
        }
        objects.add(address, &array.declaration.ty.clone());
    }
    for (&base, usage) in usages {
        match code[base].kind {
            Kind::Op(Op::Address(Symbol::Global(id))) => objects.add_symbol(base, &shared.globals[id].ty),
            Kind::Variable(variable) if code.ty(base) == Type::I64 => {
                code.tree.variables[variable].pointee = Some(usage.element());
                objects.types.insert(base, (usage.element(), true));
            }
            Kind::Load(_) => _ = objects.types.insert(base, (usage.element(), true)),
            _ => {}
        }
    }
    objects
}

/// The pointers that are used other than to access memory.
fn escaping(code: &Code, statements: &[Statement]) -> Vec<Expr> {
    let mut values = Vec::new();
    Statement::walk(statements, &mut |statement| {
        let addresses =
            if let StatementKind::Effect { effect, .. } = &statement.kind { effect.addresses().len() } else { 0 };
        values.extend(statement.expressions().into_iter().skip(addresses));
    });
    for expr in code.reachable(expressions_in(statements)) {
        let is_address = matches!(code[expr].kind, Kind::Load(_) | Kind::Element(_) | Kind::Member(_));
        values.extend(code[expr].operands.iter().skip(is_address.into()));
    }
    let base = |it: Expr| if matches!(code[it].kind, Kind::Element(_)) { code[it].operands[0] } else { it };
    values.into_iter().map(base).filter(|&it| code.holds_pointer(it)).collect()
}

impl Objects {
    fn add(&mut self, handle: Expr, ty: &SourceType) {
        self.types.insert(handle, ty.element().map_or((ty.clone(), false), |element| (element.clone(), true)));
    }

    fn add_symbol(&mut self, address: Expr, ty: &SourceType) {
        match ty {
            SourceType::Pointer { .. } => _ = self.types.insert(address, (ty.clone(), false)),
            _ => self.add(address, ty),
        }
    }

    /// The scalar that the declarations put at an address.
    pub fn scalar_at(&self, code: &mut Code, address: Expr) -> Option<Type> {
        let (base, offset) = code.split_address(address)?;
        let mut ty = &self.types.get(&base)?.0;
        if let SourceType::Record(record) = ty {
            let at = offset.constant.checked_rem_euclid(record.size.into())? as u64;
            ty = &record.fields.iter().find(|it| (it.offset..it.offset + it.ty.size()).contains(&at))?.ty;
        }
        scalar_of(ty)
    }

    pub fn write_addresses(&self, code: &mut Code, statements: &mut [Statement]) {
        let mut done = Substitution::default();
        Statement::walk_mut(statements, &mut |statement| {
            let access = match &statement.kind {
                StatementKind::Effect { effect, .. } => effect.access(),
                _ => None,
            };
            for (position, expr) in statement.expressions_mut().into_iter().enumerate() {
                *expr = self.write(code, *expr, access.filter(|_| position == 0), &mut done);
            }
        });
    }

    fn write(&self, code: &mut Code, expr: Expr, access: Option<Access>, done: &mut Substitution) -> Expr {
        if let Some(&known) = done.get(expr).filter(|_| access.is_none()) {
            return known;
        }
        let own = matches!(code[expr].kind, Kind::Element(_)).then(|| self.address(code, expr, access)).flatten();
        let inner = |code: &mut Code, it: Expr| match code[it].kind {
            Kind::Load(access) => Some(access),
            _ => None,
        };
        let written = match own {
            Some(Path { base, element, member, in_member }) => {
                let base = self.write(code, base, None, done);
                let mut index = |code: &mut Code, array: Expr, step: Option<Subscript>| {
                    step.map_or(array, |it| {
                        let index = self.write(code, it.index, None, done);
                        code.element(array, it.size, index)
                    })
                };
                let element = index(code, base, element);
                let member =
                    member.map_or(element, |offset| code.intern(Kind::Member(offset), code.ty(base), &[element]));
                index(code, member, in_member)
            }
            None => {
                let access = inner(code, expr);
                code.map_operands(expr, |code, operand| self.write(code, operand, access, done))
            }
        };
        if access.is_none() {
            done.insert(expr, written);
        }
        code.inherit(expr, written)
    }

    fn address(&self, code: &mut Code, address: Expr, access: Option<Access>) -> Option<Path> {
        let (base, offset) = code.split_address(address)?;
        let (ty, is_indexed) = self.types.get(&base)?;
        let size = i128::from(Some(ty.size()).filter(|&it| it > 0)?);
        let has_members = matches!(ty, SourceType::Record(_) | SourceType::Vector(..));
        let within = if has_members { offset.constant.rem_euclid(size) } else { 0 };
        let is_part = has_members
            && access.is_some_and(|it| i128::from(it.bytes()) < size || matches!(ty, SourceType::Record(_)));
        let mut member = (is_part || within != 0).then_some(within as u32);
        if code[address].kind == Kind::Element(size as u32) && member.is_none() && *is_indexed {
            return None;
        }
        let (mut offset, mut in_member) = (offset.shifted(-within), None);
        let walk = offset.only(|_, factor| !is_indexed || factor % size != 0);
        if let Some((start, subscript)) = in_array(code, base, ty, &walk.without_constant().shifted(within)) {
            (offset, member, in_member) = (offset.minus(&walk.without_constant()), Some(start), Some(subscript));
        }
        let index: Linear = code.exact_quotient(&offset, size)?;
        if !is_indexed {
            return (index.as_constant() == Some(0)).then_some(Path { base, element: None, member, in_member });
        }
        Some(Path { base, element: Some(Subscript::new(code, base, size as u32, &index)), member, in_member })
    }
}

/// `base[element].member[in_member]`.
struct Path {
    base: Expr,
    element: Option<Subscript>,
    member: Option<u32>,
    in_member: Option<Subscript>,
}

#[derive(Clone, Copy)]
struct Subscript {
    size: u32,
    index: Expr,
}

impl Subscript {
    fn new(code: &mut Code, base: Expr, size: u32, index: &Linear) -> Self {
        let element = code.element_at(base, size, index);
        Self { size, index: code[element].operands[1] }
    }
}

/// The start of the array in a struct that a varying offset never leaves, and the index in it.
fn in_array(code: &mut Code, base: Expr, ty: &SourceType, offset: &Linear) -> Option<(u32, Subscript)> {
    let SourceType::Record(record) = Some(ty).filter(|_| !offset.is_constant())? else { return None };
    let range = code.range_of_sum(offset);
    let field = record
        .fields
        .iter()
        .find(|it| range.low >= it.offset.into() && range.high < (it.offset + it.ty.size()).into())?;
    let SourceType::Array(element, _) = &field.ty else { return None };
    let index = offset.clone().shifted(-i128::from(field.offset)).divided(element.size().into())?;
    Some((field.offset as u32, Subscript::new(code, base, element.size() as u32, &index)))
}

pub fn scalar_of(ty: &SourceType) -> Option<Type> {
    match ty {
        SourceType::Scalar(scalar) | SourceType::Vector(scalar, _) => Some(scalar.ty),
        SourceType::Array(element, _) => scalar_of(element),
        _ => None,
    }
}
