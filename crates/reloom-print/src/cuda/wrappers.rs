//! Small functions for the accesses and fences that CUDA has no name for, each one PTX instruction.

use reloom_ir::tree::{Scalar, SourceType};
use reloom_ir::{Access, AtomicOp, Cache, Hints, Ordering, Scope, Sign, Space, Type};

use super::{constraint, scope_suffix};
use crate::file::File;
use crate::hip;
use crate::layout::Item;
use crate::mnemonic::{self, Direction};
use crate::qualifiers::QUALIFIERS;
use crate::types::{self, LANES};

/// The most bytes that one `volatile` integer holds.
const WIDEST_INTEGER: u32 = 8;

pub fn shared_operand(pointer: &str) -> String {
    format!("\"r\"((unsigned)__cvta_generic_to_shared({pointer}))")
}

/// How many operands of an `asm` statement stand on one line.
const OPERANDS_A_LINE: usize = 6;

/// An `asm` statement, with its outputs and its inputs on lines of their own.
pub fn statement(instruction: &str, outputs: &[String], inputs: &[String], touches_memory: bool) -> Vec<Item> {
    let clobbers = if touches_memory { " : \"memory\"" } else { "" };
    if outputs.is_empty() && inputs.is_empty() {
        return vec![Item::line(format!("asm volatile(\"{instruction}\" ::: \"memory\");"))];
    }
    let section = |operands: &[String]| {
        let rows: Vec<String> = operands.chunks(OPERANDS_A_LINE).map(|row| row.join(", ")).collect();
        format!("    : {}", rows.join(",\n      ")).trim_end().to_owned()
    };
    let text = format!("asm volatile(\"{instruction}\"\n{}\n{}{clobbers});", section(outputs), section(inputs));
    text.lines().map(Item::line).collect()
}

/// The registers that hold a value in an `asm` statement, which takes no 16-bit float and no byte.
struct Registers {
    ty: Type,
    count: u8,
    /// They are integers, and the value is copied to or from them as bytes.
    are_copies: bool,
}

impl Registers {
    fn of(access: Access) -> Self {
        let are_copies = access.ty.bits() < 32;
        if !are_copies {
            return Self { ty: access.ty, count: access.lanes, are_copies };
        }
        let ty = Type::integer(access.bytes().min(4) * 8).unwrap_or(Type::I32);
        Self { ty, count: (access.bytes() / ty.bytes()) as u8, are_copies }
    }

    /// How C names each, for the variable `name`.
    fn of_variable(&self, name: &str) -> Vec<String> {
        let each = |at: usize| match () {
            () if self.are_copies => format!("{name}_bits[{at}]"),
            () if self.count == 1 => name.to_owned(),
            () => format!("{name}.{}", LANES[at]),
        };
        (0..self.count.into()).map(each).collect()
    }
}

/// An `asm` statement as its operands are added, with the statements round it.
#[derive(Default)]
struct Wrapper {
    parameters: Vec<String>,
    before: Vec<String>,
    operands: Vec<String>,
    outputs: Vec<String>,
    inputs: Vec<String>,
    after: Vec<String>,
}

impl Wrapper {
    /// Adds one operand of PTX, made of `count` that are about to be added for C.
    fn name_operand(&mut self, count: usize) {
        let first = self.outputs.len() + self.inputs.len();
        let numbers = (first..first + count).map(|number| format!("%{number}")).collect::<Vec<_>>().join(", ");
        self.operands.push(if count == 1 { numbers } else { format!("{{{numbers}}}") });
    }

    fn declare_copies(&mut self, registers: &Registers, name: &str) {
        let word = if registers.ty == Type::I32 { "unsigned" } else { "unsigned short" };
        self.before.push(format!("{word} {name}_bits[{}] = {{}};", registers.count));
    }

    fn result(&mut self, registers: &Registers, type_name: &str) {
        self.before.push(format!("{type_name} result;"));
        if registers.are_copies {
            self.declare_copies(registers, "result");
            self.after.push("memcpy(&result, result_bits, sizeof result);".into());
        }
        self.after.push("return result;".into());
        self.name_operand(registers.count.into());
        let letter = constraint(registers.ty);
        self.outputs.extend(registers.of_variable("result").iter().map(|it| format!("\"={letter}\"({it})")));
    }

    fn address(&mut self, space: Space, declaration: String) {
        self.parameters.push(declaration);
        self.operands.push(format!("[%{}]", self.outputs.len()));
        self.inputs.push(if space == Space::Shared { shared_operand("address") } else { "\"l\"(address)".into() });
    }

    fn value(&mut self, registers: &Registers, type_name: &str, name: &str) {
        self.parameters.push(format!("{type_name} {name}"));
        if registers.are_copies {
            self.declare_copies(registers, name);
            self.before.push(format!("memcpy({name}_bits, &{name}, sizeof {name});"));
        }
        self.name_operand(registers.count.into());
        let letter = constraint(registers.ty);
        self.inputs.extend(registers.of_variable(name).iter().map(|it| format!("\"{letter}\"({it})")));
    }

    fn finish(mut self, name: &str, opcode: &str, result: Option<&str>, hints: Hints, orders_memory: bool) -> Item {
        if hints.has_policy {
            self.value(&Registers { ty: Type::I64, count: 1, are_copies: false }, "unsigned long long", "policy");
        }
        let instruction = format!("{opcode} {};", self.operands.join(", "));
        let mut body: Vec<Item> = self.before.into_iter().map(Item::line).collect();
        body.extend(statement(&instruction, &self.outputs, &self.inputs, orders_memory));
        body.extend(self.after.into_iter().map(Item::line));
        let head = format!("{QUALIFIERS} {} {name}({})", result.unwrap_or("void"), self.parameters.join(", "));
        Item::braced(head, body, "")
    }
}

impl File<'_> {
    /// The name of a function that does a load or a store of an object of this type, as one access.
    pub fn transfer_wrapper(&mut self, access: Access, direction: Direction, ty: &SourceType) -> String {
        let is_volatile = access.ordering == Ordering::Volatile && access.hints == Hints::NONE;
        if self.hip.is_some() || is_volatile && access.bytes() <= WIDEST_INTEGER {
            return self.transfer_as_integer(access, direction, ty);
        }
        let (registers, type_name) = (Registers::of(access), self.type_name(ty));
        let opcode = mnemonic::transfer(access, direction);
        self.helper(&wish(&opcode, &type_name), |file, name| {
            let (mut wrapper, loads) = (Wrapper::default(), direction == Direction::Load);
            if loads {
                wrapper.result(&registers, &type_name);
            }
            wrapper.address(access.space, file.declaration(&types::pointer(ty.clone(), loads), "address"));
            if !loads {
                wrapper.value(&registers, &type_name, "value");
            }
            let opcode = opcode.clone() + &mnemonic::shape(registers.ty, registers.count.into());
            let is_read_only = access.cache == Cache::ReadOnly || access.hints.is_read_only;
            wrapper.finish(name, &opcode, loads.then_some(&type_name), access.hints, !is_read_only)
        })
    }

    /// As [`Self::transfer_wrapper`], through one integer. C++ would copy a struct field by field.
    fn transfer_as_integer(&mut self, access: Access, direction: Direction, ty: &SourceType) -> String {
        let type_name = self.type_name(ty);
        let integer = match Type::integer(access.bytes() * 8) {
            Some(ty) => self.scalar_name(Scalar::new(ty, Sign::Unsigned)).to_owned(),
            None => self.helper("Words4", |_, name| {
                Item::line(format!("typedef unsigned {name} __attribute__((ext_vector_type(4)));"))
            }),
        };
        self.casts_pointers = true;
        let opcode = mnemonic::transfer(Access { space: Space::Generic, ..access }, direction);
        self.helper(&wish(&opcode, &type_name), |file, name| {
            let mut body = Vec::new();
            let head = match direction {
                Direction::Load => {
                    body.extend(file.integer_transfer(access, direction, &integer));
                    body.push(format!("{type_name} value;"));
                    body.extend(["memcpy(&value, &bits, sizeof bits);".into(), "return value;".into()]);
                    format!("{type_name} {name}(const {type_name}* address)")
                }
                Direction::Store => {
                    body.extend([format!("{integer} bits;"), "memcpy(&bits, &value, sizeof bits);".into()]);
                    body.extend(file.integer_transfer(access, direction, &integer));
                    format!("void {name}({type_name}* address, {type_name} value)")
                }
            };
            Item::braced(format!("{QUALIFIERS} {head}"), body.into_iter().map(Item::line).collect(), "")
        })
    }

    /// The statements that load `bits` from `address`, or store it there.
    fn integer_transfer(&mut self, access: Access, direction: Direction, integer: &str) -> Vec<String> {
        // AMD has no atomic of 128 bits, but a volatile vector is one instruction that passes the caches.
        let is_atomic = access.ordering != Ordering::Volatile && access.bytes() <= WIDEST_INTEGER;
        if is_atomic {
            let order = hip::order_and_scope(access);
            return vec![match direction {
                Direction::Load => format!("{integer} bits = __hip_atomic_load(({integer}*)address, {order});"),
                Direction::Store => format!("__hip_atomic_store(({integer}*)address, bits, {order});"),
            }];
        }
        let is_ordered = access.ordering.acquires() || access.ordering.releases();
        let fence = is_ordered.then(|| format!("{}();", self.hip_fence(access.ordering, access.scope)));
        match direction {
            Direction::Load => {
                [format!("{integer} bits = *(const volatile {integer}*)address;")].into_iter().chain(fence).collect()
            }
            Direction::Store => fence.into_iter().chain([format!("*(volatile {integer}*)address = bits;")]).collect(),
        }
    }

    /// The name of a function that does an atomic, if PTX has it.
    pub fn atomic_wrapper(&mut self, op: AtomicOp, access: Access, ty: &SourceType, is_used: bool) -> Option<String> {
        let gives_old = is_used || !mnemonic::can_reduce(op, access);
        let opcode = format!("{}{}", if gives_old { "atom" } else { "red" }, mnemonic::atomic(op, access)?);
        let (registers, type_name) = (Registers::of(access), self.type_name(ty));
        Some(self.helper(&mnemonic::wrapper_name(&opcode), |file, name| {
            let mut wrapper = Wrapper::default();
            if gives_old {
                wrapper.result(&registers, &type_name);
            }
            wrapper.address(access.space, file.declaration(&SourceType::pointer(ty.clone()), "address"));
            if op == AtomicOp::CompareExchange {
                wrapper.value(&registers, &type_name, "expected");
            }
            wrapper.value(&registers, &type_name, "value");
            wrapper.finish(name, &opcode, gives_old.then_some(&type_name), access.hints, true)
        }))
    }

    /// The name of a function that is this fence.
    pub fn fence(&mut self, ordering: Ordering, scope: Scope) -> String {
        if let Some(suffix) = scope_suffix(scope).filter(|_| ordering == Ordering::Sequential) {
            return format!("__threadfence{suffix}");
        }
        let opcode = mnemonic::fence(ordering, scope, self.generation());
        let body = statement(&format!("{opcode};"), &[], &[], true);
        self.helper(&mnemonic::wrapper_name(&opcode), |_, name| {
            Item::braced(format!("{QUALIFIERS} void {name}()"), body, "")
        })
    }
}

fn wish(opcode: &str, type_name: &str) -> String {
    let type_name = type_name.trim_start_matches('_').replace("unsigned ", "u").replace(' ', "");
    format!("{}_{type_name}", mnemonic::wrapper_name(opcode))
}
