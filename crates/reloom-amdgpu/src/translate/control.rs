//! Branches, calls and modes. Where each instruction leads is already in the program.

use cranelift_entity::EntityRef;
use reloom_flow::{Action, Id, variable};
use reloom_ir::{Effect, Global, Op, Space, Symbol, Type};

use super::{Opcodes, Translated, Translator, memory};
use crate::listing::{Address, Value};
use crate::program::IDLE;
use crate::values::{Build, Own};

/// `s_sleep` counts in 64 cycles, here of a clock of 2 GHz.
const SLEEP_NANOSECONDS: u32 = 32;
const LARGEST_SCALAR: u64 = 16;
/// The name of the global offset table, as a variable.
const OFFSET_TABLE: &str = ".got";

pub const OPCODES: Opcodes = &[
    (IDLE, memory::wait_for_stores),
    ("s_sleep", |t| {
        let nanoseconds = t.immediate(0).map(|count| t.dag().word((count as u32 & 0x7f) * SLEEP_NANOSECONDS))?;
        if t.printing.is_none() {
            t.step(Action::Effect(Effect::Sleep), t.guard, &[nanoseconds], &[]);
        }
        Ok(())
    }),
    ("v_nop s_endpgm", |_| Ok(())),
    ("s_branch s_cbranch_{execz,execnz,vccz,vccnz,scc0,scc1}", |t| t.operand(0).map(drop)),
    ("s_{setpc,swappc}_b64", jump),
    ("s_getpc_b64", |t| Err(t.error("`s_getpc_b64` is only supported where a 64-bit offset is added to it at once"))),
    ("s_trap", |t| {
        t.immediate(0)?;
        t.unguarded(Effect::Trap, &[], &[]);
        Ok(())
    }),
    ("s_sendmsg", |t| Err(t.error("messages to the host are only supported as part of `printf`"))),
    ("s_denorm_mode", |t| {
        t.path.flushes = match t.immediate(0)? {
            12 => true,
            15 => false,
            _ => return Err(t.unexpected(0)),
        };
        Ok(())
    }),
];

fn code_address(t: &mut Translator, (function, statement): (usize, usize)) -> Id {
    let operands = [function, statement].map(|it| t.dag().word(it as u32));
    t.dag().own(Own::Code, Type::I64, &operands)
}

fn jump(t: &mut Translator) -> Translated {
    let is_call = t.is("swap");
    let target = t.read(is_call.into(), Type::I64)?;
    if t.program.nodes[t.site].assumed_target.is_some_and(|assumed| code_address(t, assumed) != target) {
        return Err(t.error("calls through a pointer are not supported"));
    }
    let nothing = t.dag().op(Op::Undefined, Type::I64, &[]);
    if is_call { t.write(nothing) } else { Ok(()) }
}

pub fn load_address(t: &mut Translator) -> Translated {
    let Value::Address(address) = t.plain(1)? else { return Err(t.unexpected(1)) };
    let value = address_value(t, address)?;
    t.write(value)
}

fn address_value(t: &mut Translator, address: Address) -> Translated<Id> {
    let symbols = t.symbols;
    let found = symbols.variable_at(address);
    if let Some(&managed) = found.filter(|&(_, offset)| offset == 0).and_then(|(id, _)| symbols.managed.get(&id)) {
        let target = t.dag().op(Op::Address(Symbol::Global(managed)), Type::I64, &[]);
        return Ok(t.dag().own(Own::TableEntry, Type::I64, &[target]));
    }
    let entry = match (address, found) {
        (Address::TableEntry(name), _) => Some(Address::Named(name, 0)),
        (_, Some((id, offset))) if symbols.unit.objects[id.index()].name == OFFSET_TABLE => {
            let pointers = &symbols.unit.objects[id.index()].pointers;
            pointers
                .iter()
                .find(|&&(at, address)| at == offset as u64 && !matches!(address, Address::Named(OFFSET_TABLE, _)))
                .map(|&(_, address)| address)
        }
        _ => None,
    };
    if let Some(target) = entry {
        let target = address_value(t, target)?;
        return Ok(t.dag().own(Own::TableEntry, Type::I64, &[target]));
    }
    if let Some(code) = symbols.code_at(address, t.program.nodes[t.site].function).filter(|_| found.is_none()) {
        return Ok(code_address(t, code));
    }
    let found = found.or_else(|| symbols.variable_near(address));
    if let (Some((id, offset)), Address::Absolute(_)) = (found, address) {
        let object = &symbols.unit.objects[id.index()];
        let is_array_start = offset == 0 && object.size > LARGEST_SCALAR && !object.name.starts_with('.');
        t.out.doubtful_variables.extend((!is_array_start).then_some(id));
    }
    let (symbol, offset) = match (found, address) {
        (Some((id, offset)), _) => (Symbol::Global(id), offset),
        (None, Address::Named(name, offset)) => {
            let global = Global { is_external: true, ..variable(name.into(), Space::Global, 0, 16) };
            let (symbol, is_new) = t.out.variables.declare(global);
            let warning = t.error(format!("the input does not define `{name}`, so it is declared `extern`"));
            t.out.warnings.extend(is_new.then_some(warning));
            (symbol, offset)
        }
        _ => {
            return Err(t
                .error("the listing lacks what lies at this address")
                .about(reloom_ir::Topic::Omission)
                .with_help("a linked code object would have it"));
        }
    };
    let start = t.dag().op(Op::Address(symbol), Type::I64, &[]);
    Ok(t.dag().with(Op::Add, start, offset as u64))
}
