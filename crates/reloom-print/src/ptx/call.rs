//! Parameters, results, calls and `printf`.

use reloom_ir::tree::Expr;
use reloom_ir::{FunctionId, Grouping, Interface, Op, Parameter, Passed, Sign, Symbol, Type};

use super::file::File;
use super::function::{Line, Writer};
use super::memory::bracketed;
use super::operand::Operand;
use crate::ptx_types::memory_type;

/// Where each value lies when they are packed at their natural alignments, and the size of them all.
fn packed(types: &[Type]) -> (Vec<u32>, u32) {
    let mut end = 0u32;
    let place = |ty: &Type| {
        end = end.next_multiple_of(ty.bytes()) + ty.bytes();
        end - ty.bytes()
    };
    (types.iter().map(place).collect(), end)
}

/// A `.param` variable of a call. The ABI has no scalar under 32 bits, and only one result.
fn slot(types: &[Type], align: Option<u32>, name: &str) -> String {
    match types {
        [ty] if ty.bits() >= 32 && align.is_none() => {
            format!(".param .{}{} {name}", if ty.is_float() { 'f' } else { 'b' }, ty.bits())
        }
        _ => {
            let align = align.or(types.iter().map(|ty| ty.bytes()).max()).unwrap_or(1);
            let (_, size) = packed(types);
            format!(".param .align {align} .b8 {name}[{}]", size.next_multiple_of(align))
        }
    }
}

struct Callee<'a> {
    /// A name or a register.
    target: &'a str,
    is_indirect: bool,
    results: &'a [Type],
    grouping: &'a Grouping,
}

impl File<'_> {
    pub(super) fn parameter_name(&self, index: u32) -> String {
        self.free_name(format!("param{index}"))
    }

    /// All that comes before a function's launch bounds, with `margin` before each parameter.
    pub(super) fn head(&mut self, id: FunctionId, margin: &str) -> String {
        let (function, name) = (&self.module.functions[id], self.spelling(Symbol::Function(id)));
        let interface = &function.interface;
        let passed = interface.grouping.passed(interface.parameters.len());
        let parameters = passed.into_iter().map(|Passed { scalars, align }| {
            let (index, name) = (scalars.start, self.parameter_name(scalars.start as u32));
            let declaration = match interface.parameters[index] {
                Parameter::Aggregate { size, align } => format!(".param .align {align} .b8 {name}[{size}]"),
                Parameter::Pointer if interface.is_kernel => format!(".param .u64 .ptr .align 1 {name}"),
                Parameter::Scalar(ty) if interface.is_kernel => format!(".param .{} {name}", memory_type(ty)),
                first => slot(&vec![first.ty().unwrap_or(Type::I64); scalars.len()], align, &name),
            };
            format!("{}{declaration}", if margin.is_empty() && index > 0 { " " } else { margin })
        });
        let parameters = parameters.collect::<Vec<_>>().join(",");
        let linkage = match function.body.defined() {
            None => ".extern ",
            // A copy of one of the compiler's own routines must not clash with the original.
            Some(_) if !interface.is_kernel && (name.starts_with("__") || name.contains('$')) => "",
            Some(_) => ".visible ",
        };
        let kind = match &interface.results[..] {
            _ if interface.is_kernel => ".entry".into(),
            [] => ".func".into(),
            results => {
                format!(".func ({})", slot(results, interface.grouping.result, &self.free_name("result".into())))
            }
        };
        format!("{linkage}{kind} {name}({parameters})")
    }
}

impl Writer<'_, '_> {
    pub(super) fn parameter(&mut self, index: u32, ty: Type) -> Operand {
        let mut aggregates = self.interface.grouping.arguments.iter().map(|it| &it.scalars);
        let first = aggregates.find(|it| it.contains(&(index as usize))).map_or(index, |it| it.start as u32);
        let source = bracketed(&self.file.parameter_name(first), ((index - first) * ty.bytes()).into());
        let held = if ty == Type::Bool { Type::I8 } else { ty };
        let value = self.invariant(&format!("ld.param.{}", memory_type(ty)), held, source);
        if ty == Type::Bool { self.invariant("setp.ne.s16", ty, format!("{value}, 0")) } else { value }
    }

    /// The values in the registers that `st` takes.
    fn passed(&mut self, exprs: &[Expr]) -> Vec<(Type, Operand)> {
        let pass = |&expr: &Expr| match (self.type_of(expr), self.value(expr)) {
            (Type::Bool, flag) => (Type::I8, self.convert(Op::Extend(Sign::Unsigned), Type::Bool, Type::I8, &[flag])),
            typed => typed,
        };
        exprs.iter().map(pass).collect()
    }

    fn store_packed(&mut self, space: &str, name: &str, values: &[(Type, Operand)]) {
        let types: Vec<Type> = values.iter().map(|&(ty, _)| ty).collect();
        let (offsets, _) = packed(&types);
        for (&(ty, value), offset) in values.iter().zip(offsets) {
            self.emit(format!("st.{space}.{} {}, {value}", memory_type(ty), bracketed(name, offset.into())));
        }
    }

    pub(super) fn leave(&mut self, results: &[Expr]) {
        let (values, name) = (self.passed(results), self.file.free_name("result".into()));
        self.store_packed("param", &name, &values);
        self.emit("ret".into());
    }

    /// `into` is empty if no result is used.
    pub(super) fn call(&mut self, id: FunctionId, operands: &[Expr], into: &[Operand]) {
        let (name, arguments) = (self.file.name(Symbol::Function(id)), self.passed(operands));
        let Interface { results, grouping, .. } = &self.file.module.functions[id].interface;
        self.call_sequence(Callee { target: &name, is_indirect: false, results, grouping }, &arguments, into);
    }

    pub(super) fn call_indirect(&mut self, grouping: &Grouping, operands: &[Expr], results: &[Type], into: &[Operand]) {
        let (target, arguments) = (self.register(operands[0]), self.passed(&operands[1..]));
        self.call_sequence(
            Callee { target: &target.to_string(), is_indirect: true, results, grouping },
            &arguments,
            into,
        );
    }

    pub(super) fn print(&mut self, operands: &[Expr], into: &[Operand]) {
        self.file.prints = true;
        let (format, values) = (self.value(operands[0]), self.passed(&operands[1..]));
        let mut buffer = Operand::literal(Type::I64, 0);
        if !values.is_empty() {
            let (_, size) = packed(&values.iter().map(|&(ty, _)| ty).collect::<Vec<_>>());
            let name = self.declare_local(size, 8);
            self.store_packed("local", &name, &values);
            buffer = self.compute_from("cvta.local.u64".into(), Type::I64, name, &[]);
        }
        let callee =
            Callee { target: "vprintf", is_indirect: false, results: &[Type::I32], grouping: &Grouping::default() };
        self.call_sequence(callee, &[(Type::I64, format), (Type::I64, buffer)], into);
    }

    fn call_sequence(&mut self, callee: Callee, scalars: &[(Type, Operand)], into: &[Operand]) {
        let Callee { target, is_indirect, results, grouping } = callee;
        let arguments = grouping.passed(scalars.len());
        let declaration = |argument: &Passed, name: &str| {
            let types: Vec<Type> = scalars[argument.scalars.clone()].iter().map(|&(ty, _)| ty).collect();
            slot(&types, argument.align, name)
        };
        let names: Vec<String> = (0..arguments.len()).map(|at| self.file.free_name(format!("argument{at}"))).collect();
        let returned = self.file.free_name("returned".into());
        self.push(Line::Directive("{".into()));
        for (name, argument) in names.iter().zip(&arguments) {
            self.push(Line::Directive(declaration(argument, name) + ";"));
            self.store_packed("param", name, &scalars[argument.scalars.clone()]);
        }
        let mut text = format!("call {target}, ({})", names.join(", "));
        if !results.is_empty() {
            self.push(Line::Directive(slot(results, grouping.result, &returned) + ";"));
            text.insert_str("call ".len(), &format!("({returned}), "));
        }
        if is_indirect {
            let name = self.file.free_name(format!("prototype{}", self.body.len()));
            let result =
                if results.is_empty() { String::new() } else { format!("({}) ", slot(results, grouping.result, "_")) };
            let parameters: Vec<String> = arguments.iter().map(|it| declaration(it, "_")).collect();
            self.push(Line::Directive(format!("{name}: .callprototype {result}_ ({});", parameters.join(", "))));
            text += &format!(", {name}");
        }
        self.emit(text);
        let (offsets, _) = packed(results);
        for ((&ty, offset), &register) in results.iter().zip(offsets).zip(into) {
            let held = if ty == Type::Bool { Operand::Register(self.temporary(Type::I8)) } else { register };
            self.emit(format!("ld.param.{} {held}, {}", memory_type(ty), bracketed(&returned, offset.into())));
            if ty == Type::Bool {
                self.emit(format!("setp.ne.s16 {register}, {held}, 0"));
            }
        }
        self.push(Line::Directive("}".into()));
    }
}
