//! Parameters, results, calls and `printf`.

use reloom_ir::tree::Expr;
use reloom_ir::{FunctionId, Op, Parameter, Sign, Symbol, Type};

use super::file::File;
use super::function::{Line, Writer};
use super::memory::bracketed;
use super::operand::{Operand, memory_type};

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
fn slot(types: &[Type], name: &str) -> String {
    match types {
        [ty] if ty.bits() >= 32 => {
            format!(".param .{}{} {name}", if ty.is_float() { 'f' } else { 'b' }, ty.bits())
        }
        _ => {
            let align = types.iter().map(|ty| ty.bytes()).max().unwrap_or(1);
            format!(".param .align {align} .b8 {name}[{}]", packed(types).1.next_multiple_of(align))
        }
    }
}

impl File<'_> {
    pub(super) fn parameter_name(&self, index: u32) -> String {
        self.free_name(format!("param{index}"))
    }

    /// All that comes before a function's launch bounds, with `margin` before each parameter.
    pub(super) fn head(&mut self, id: FunctionId, margin: &str) -> String {
        let (function, name) = (&self.module.functions[id], self.spelling(Symbol::Function(id)));
        let interface = &function.interface;
        let parameters = (0..).zip(&interface.parameters).map(|(index, parameter)| {
            let name = self.parameter_name(index);
            let declaration = match *parameter {
                Parameter::Aggregate { size, align } => format!(".param .align {align} .b8 {name}[{size}]"),
                Parameter::Pointer if interface.is_kernel => format!(".param .u64 .ptr .align 1 {name}"),
                Parameter::Scalar(ty) if interface.is_kernel => format!(".param .{} {name}", memory_type(ty)),
                Parameter::Pointer => slot(&[Type::I64], &name),
                Parameter::Scalar(ty) => slot(&[ty], &name),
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
            results => format!(".func ({})", slot(results, &self.free_name("result".into()))),
        };
        format!("{linkage}{kind} {name}({parameters})")
    }
}

impl Writer<'_, '_> {
    pub(super) fn parameter(&mut self, index: u32, ty: Type) -> Operand {
        let source = bracketed(&self.file.parameter_name(index), 0);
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
        let types: Vec<Type> = values.iter().map(|it| it.0).collect();
        for (&(ty, value), offset) in values.iter().zip(packed(&types).0) {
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
        self.call_sequence(&name, false, &arguments, &self.file.module.functions[id].interface.results, into);
    }

    pub(super) fn call_indirect(&mut self, operands: &[Expr], results: &[Type], into: &[Operand]) {
        let (target, arguments) = (self.register(operands[0]), self.passed(&operands[1..]));
        self.call_sequence(&target.to_string(), true, &arguments, results, into);
    }

    pub(super) fn print(&mut self, operands: &[Expr], into: &[Operand]) {
        self.file.prints = true;
        let (format, values) = (self.value(operands[0]), self.passed(&operands[1..]));
        let mut buffer = Operand::literal(Type::I64, 0);
        if !values.is_empty() {
            let name = self.declare_local(packed(&values.iter().map(|it| it.0).collect::<Vec<_>>()).1, 8);
            self.store_packed("local", &name, &values);
            buffer = self.compute_from("cvta.local.u64".into(), Type::I64, name, &[]);
        }
        self.call_sequence("vprintf", false, &[(Type::I64, format), (Type::I64, buffer)], &[Type::I32], into);
    }

    fn call_sequence(
        &mut self,
        target: &str,
        is_indirect: bool,
        arguments: &[(Type, Operand)],
        results: &[Type],
        into: &[Operand],
    ) {
        let names: Vec<String> = (0..arguments.len()).map(|at| self.file.free_name(format!("argument{at}"))).collect();
        let returned = self.file.free_name("returned".into());
        self.push(Line::Directive("{".into()));
        for (name, argument) in names.iter().zip(arguments) {
            self.push(Line::Directive(slot(&[argument.0], name) + ";"));
            self.store_packed("param", name, &[*argument]);
        }
        let mut text = format!("call {target}, ({})", names.join(", "));
        if !results.is_empty() {
            self.push(Line::Directive(slot(results, &returned) + ";"));
            text.insert_str("call ".len(), &format!("({returned}), "));
        }
        if is_indirect {
            let name = self.file.free_name(format!("prototype{}", self.body.len()));
            let result = if results.is_empty() { String::new() } else { format!("({}) ", slot(results, "_")) };
            let parameters: Vec<String> = arguments.iter().map(|it| slot(&[it.0], "_")).collect();
            self.push(Line::Directive(format!("{name}: .callprototype {result}_ ({});", parameters.join(", "))));
            text += &format!(", {name}");
        }
        self.emit(text);
        for ((&ty, offset), &register) in results.iter().zip(packed(results).0).zip(into) {
            let held = if ty == Type::Bool { Operand::Register(self.temporary(Type::I8)) } else { register };
            self.emit(format!("ld.param.{} {held}, {}", memory_type(ty), bracketed(&returned, offset.into())));
            if ty == Type::Bool {
                self.emit(format!("setp.ne.s16 {register}, {held}, 0"));
            }
        }
        self.push(Line::Directive("}".into()));
    }
}
