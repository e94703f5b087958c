//! Gives a function's instructions their meaning.
//!
//! A translation consumes its instruction's modifiers one by one, and nothing that it did counts until all are gone:
//! writes to registers wait, and an effect checks first. What is not understood whole stays as inline PTX.

mod assembly;
mod bits;
mod bulk;
mod call;
mod cluster;
mod compare;
mod control;
mod convert;
mod emit;
mod float;
mod integer;
mod matrix;
mod mbarrier;
mod memory;
mod modifiers;
mod operand;
mod parts;
mod scope;
mod slot;
mod tensor_memory;
mod video;
mod warp;
mod warpgroup;
mod wmma;

use cranelift_entity::SecondaryMap;
use reloom_ir::graph::{Builder, Graph, Module, Register, Value};
use reloom_ir::{Blockers, Body, Diagnostic, Space, Topic, Type};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use self::emit::Known;
use self::integer::Carry;
use self::modifiers::Modifiers;
use self::scope::{Scope, Usage};
use crate::symbols::Symbols;
use crate::syntax::{self, DataType, Instruction, Operand, Statement};

enum Fault {
    /// Perhaps valid, but the IR has nothing for it.
    Unsupported,
    Invalid(Diagnostic),
}

impl From<Diagnostic> for Fault {
    fn from(diagnostic: Diagnostic) -> Self {
        Fault::Invalid(diagnostic)
    }
}

impl Fault {
    fn of(self, instruction: &Instruction) -> Diagnostic {
        match self {
            Fault::Invalid(error) => error,
            Fault::Unsupported => instruction
                .error(format!("this form of `{}` is not supported", instruction.mnemonic()))
                .about(Topic::Instruction),
        }
    }
}

type Translated<T = ()> = Result<T, Fault>;

struct Translator<'a> {
    module: &'a Module,
    symbols: &'a Symbols<'a>,
    function: &'a syntax::Function<'a>,
    usage: Usage<'a>,
    builder: Builder,
    scopes: Vec<Scope<'a>>,
    /// What is left of the current instruction's.
    modifiers: Modifiers<'a>,
    /// The current instruction's writes.
    pending: SmallVec<[(Register, Value); 4]>,
    known: SecondaryMap<Value, Option<Known>>,
    /// The registers that only one instruction writes, and what is known of the value that it gives them.
    written_once: SecondaryMap<Register, bool>,
    fixed: SecondaryMap<Register, Option<Known>>,
    carry: Option<Carry>,
    results: Vec<Register>,
    /// Where `ld.param` reads when its address is in a register.
    parameter_space: Space,
    /// Whether the address of a parameter has been put in 32 bits.
    has_narrow_addresses: bool,
    /// No store and no label has come since the lanes of the warp last waited for each other.
    warp_is_together: bool,
    warnings: Vec<Diagnostic>,
    warned: FxHashSet<String>,
    blockers: Blockers,
    /// Whether the function stands in spite of them, with their refusal as a warning.
    is_partial: bool,
}

pub fn function<'a>(
    module: &'a Module,
    symbols: &'a Symbols<'a>,
    function: &'a syntax::Function<'a>,
    is_partial: bool,
) -> (Body<Graph>, Vec<Diagnostic>) {
    let statements = match (&function.body, &symbols.unit.refusal) {
        (Ok(None), _) => return (Body::External, Vec::new()),
        (Err(error), _) | (_, Some(error)) => Err(error.clone()),
        (Ok(Some(parser)), None) => syntax::parse_body(parser.clone()),
    };
    let translated = statements.and_then(|statements| {
        let translator = Translator {
            module,
            symbols,
            function,
            usage: Usage::of(&statements),
            builder: Builder::new(),
            scopes: vec![Scope::default()],
            modifiers: Modifiers::default(),
            pending: SmallVec::new(),
            known: SecondaryMap::new(),
            written_once: SecondaryMap::new(),
            fixed: SecondaryMap::new(),
            carry: None,
            results: Vec::new(),
            parameter_space: if function.is_kernel { Space::Parameter } else { Space::Local },
            has_narrow_addresses: false,
            warp_is_together: false,
            warnings: Vec::new(),
            warned: FxHashSet::default(),
            blockers: Blockers::default(),
            is_partial,
        };
        translator.run(&statements)
    });
    match translated {
        Ok((graph, warnings)) => (Body::Defined(graph), warnings),
        Err(error) => (Body::Refused(error), Vec::new()),
    }
}

type Handler<'a> = fn(&mut Translator<'a>, &Instruction<'a>) -> Translated;

/// How an instruction is translated, which decides what its guard becomes.
enum Family<'a> {
    /// Only writes registers, so the guard is a `Select`.
    Pure(Handler<'a>),
    /// The guard is a branch around it.
    Effect(Handler<'a>),
}

fn family<'a>(instruction: &Instruction<'a>) -> Option<Family<'a>> {
    use Family::{Effect, Pure};
    let is_float = || instruction.modifiers.iter().filter_map(|it| DataType::named(it)).any(|it| it.ty.is_float());
    Some(match instruction.opcode {
        "mov" => Pure(Translator::copy),
        "add" | "sub" | "mul" | "mad" | "div" if is_float() => Pure(Translator::float_arithmetic),
        "abs" | "neg" | "min" | "max" if is_float() => Pure(Translator::float_selection),
        "fma" | "rcp" | "sqrt" => Pure(Translator::float_arithmetic),
        "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => Pure(Translator::approximation),
        "copysign" => Pure(Translator::float_selection),
        "add" | "sub" | "mad" if instruction.has("cc") => Pure(Translator::carry_chain),
        "addc" | "subc" | "madc" => Pure(Translator::carry_chain),
        "add" | "sub" | "div" | "rem" | "abs" | "neg" | "min" | "max" | "sad" => Pure(Translator::integer_arithmetic),
        "mul" | "mad" | "mul24" | "mad24" => Pure(Translator::multiply),
        "dp2a" | "dp4a" => Pure(Translator::dot_product),
        "and" | "or" | "xor" | "not" | "cnot" | "shl" | "shr" | "popc" | "clz" | "brev" => Pure(Translator::logic),
        "lop3" => Pure(Translator::lookup_table),
        "shf" => Pure(Translator::funnel_shift),
        "prmt" => Pure(Translator::permute),
        "bfe" => Pure(Translator::extract_field),
        "bfi" => Pure(Translator::insert_field),
        "bfind" => Pure(Translator::find_bit),
        "bmsk" => Pure(Translator::bit_mask),
        "szext" => Pure(Translator::extend_field),
        "setp" | "set" => Pure(Translator::comparison),
        "selp" | "slct" => Pure(Translator::selection),
        "testp" => Pure(Translator::classify),
        "cvt" => Pure(Translator::convert),
        "cvta" => Pure(Translator::convert_address),
        "isspacep" => Pure(Translator::test_address),
        "vadd" | "vsub" | "vabsdiff" | "vmin" | "vmax" | "vshl" | "vshr" | "vset" | "vmad" => {
            Pure(Translator::scalar_video)
        }
        "vadd2" | "vsub2" | "vavrg2" | "vabsdiff2" | "vmin2" | "vmax2" | "vset2" => Pure(Translator::packed_video),
        "vadd4" | "vsub4" | "vavrg4" | "vabsdiff4" | "vmin4" | "vmax4" | "vset4" => Pure(Translator::packed_video),
        "mapa" => Pure(Translator::map_address),
        "ld" | "ldu" => Effect(Translator::load),
        "st" => Effect(Translator::store),
        "atom" | "red" => Effect(Translator::atomic),
        "membar" | "fence" => Effect(Translator::fence),
        "bar" | "barrier" => Effect(Translator::barrier),
        "nanosleep" => Effect(Translator::sleep),
        "shfl" => Effect(Translator::shuffle),
        "vote" => Effect(Translator::vote),
        "elect" => Effect(Translator::elect),
        "match" => Effect(Translator::match_lanes),
        "redux" => Effect(Translator::reduce),
        "activemask" => Effect(Translator::active_mask),
        "mma" => Effect(Translator::multiply_matrices),
        "ldmatrix" | "stmatrix" | "movmatrix" => Effect(Translator::move_matrices),
        "wmma" => Effect(Translator::warp_matrix),
        "cp" => Effect(Translator::copy_asynchronously),
        "mbarrier" => Effect(Translator::mbarrier),
        "prefetch" => Effect(Translator::prefetch_map),
        "clusterlaunchcontrol" => Effect(Translator::cancel_cluster),
        "setmaxnreg" => Effect(Translator::set_registers),
        "wgmma" => Effect(Translator::warpgroup),
        "tcgen05" => Effect(Translator::tensor_memory),
        "call" => Effect(Translator::call),
        "brx" => Effect(Translator::branch_by_table),
        "ret" | "exit" | "trap" => Effect(Translator::leave),
        _ => return None,
    })
}

impl<'a> Translator<'a> {
    fn run(mut self, statements: &[Statement<'a>]) -> Result<(Graph, Vec<Diagnostic>), Diagnostic> {
        let outcome = self.statements(statements);
        match self.blockers.refusal() {
            Some(refusal) if self.is_partial => self.warnings.push(refusal),
            Some(refusal) => return Err(refusal),
            None => {}
        }
        outcome?;
        self.return_results();
        Ok((self.builder.finish(), self.warnings))
    }

    fn statements(&mut self, statements: &[Statement<'a>]) -> Result<(), Diagnostic> {
        self.builder.line = self.function.name.position.line;
        self.receive_parameters()?;
        let mut rest = statements;
        while let Some(statement) = rest.split_off_first() {
            match statement {
                Statement::Open(labels) => self.open_scope(labels)?,
                Statement::Close(position) => {
                    self.builder.line = position.line;
                    self.scopes.pop();
                }
                Statement::Label(label) => {
                    self.warp_is_together = false;
                    self.place_label(*label)?;
                    rest = &rest[self.wait_at(label.text, rest)..];
                }
                Statement::Targets(name, labels) => self.declare_targets(name, labels),
                Statement::Callable(name, callable) => self.declare_prototype(name, callable),
                Statement::Declare(variables) => variables.iter().try_for_each(|it| self.declare(it))?,
                Statement::NoUnroll => self.builder.forbid_unrolling(),
                Statement::Instruction(it) => self.instruction(it).map_err(|fault| fault.of(it))?,
            }
        }
        Ok(())
    }

    fn instruction(&mut self, instruction: &Instruction<'a>) -> Translated {
        self.builder.line = instruction.position.line;
        self.modifiers = Modifiers::of(instruction);
        let guard = instruction.guard.as_ref().map(|guard| self.source(guard, Type::Bool)).transpose()?;
        if instruction.opcode == "bra" {
            return self.branch(instruction, guard);
        }
        let family = family(instruction);
        if let Some(Family::Pure(handler)) = family
            && self.attempt(handler, instruction)?
        {
            self.commit(guard);
            return Ok(());
        }
        let was_together = self.warp_is_together;
        let after = guard.map(|guard| {
            let (taken, after) = (self.builder.block(), self.builder.block());
            self.builder.branch(guard, taken, after);
            self.builder.switch_to(taken);
            after
        });
        if !matches!(family, Some(Family::Effect(handler)) if self.attempt(handler, instruction)?) {
            self.warp_is_together = false;
            match self
                .assembly(instruction, family.is_some() && !["cp", "tcgen05"].contains(&instruction.opcode))
                .map_err(|it| it.of(instruction))
            {
                Err(why) if why.topic == Topic::Instruction => {
                    self.is_partial &= !["brx", "ret", "exit"].contains(&instruction.opcode);
                    self.blockers.add(instruction.mnemonic(), why);
                    self.stand_in(instruction);
                }
                outcome => outcome?,
            }
        }
        self.commit(None);
        if let Some(after) = after {
            self.warp_is_together &= was_together;
            self.builder.jump(after);
            self.builder.switch_to(after);
        }
        Ok(())
    }

    /// Whether the handler understood all of the instruction.
    fn attempt(&mut self, handler: Handler<'a>, instruction: &Instruction<'a>) -> Translated<bool> {
        match handler(self, instruction).and_then(|()| self.modifiers.finish()) {
            Ok(()) => Ok(true),
            Err(Fault::Unsupported) => {
                self.pending.clear();
                Ok(false)
            }
            Err(invalid) => Err(invalid),
        }
    }

    fn commit(&mut self, guard: Option<Value>) {
        for (register, mut value) in std::mem::take(&mut self.pending) {
            if let Some(guard) = guard {
                let old = self.read(register);
                value = self.select(guard, value, old);
            }
            if self.written_once[register] {
                self.fixed[register] = self.known[value];
            }
            self.builder.write(register, value);
        }
    }

    /// The operands of an instruction that has exactly `N`. Ask only after taking the modifiers, since one that is not
    /// understood may bring operands of its own.
    fn operands<'i, const N: usize>(&self, instruction: &'i Instruction<'a>) -> Translated<&'i [Operand<'a>; N]> {
        self.modifiers.finish()?;
        instruction.operands[..].try_into().map_err(|_| wrong_count(instruction, N))
    }

    /// The destination and `count` sources, as [`Self::operands`] gives them.
    fn destination_and_sources<'i>(
        &self,
        instruction: &'i Instruction<'a>,
        count: usize,
    ) -> Translated<(&'i Operand<'a>, &'i [Operand<'a>])> {
        self.modifiers.finish()?;
        let split = instruction.operands.split_first().filter(|(_, sources)| sources.len() == count);
        split.ok_or_else(|| wrong_count(instruction, count + 1))
    }
}

fn wrong_count(instruction: &Instruction, expected: usize) -> Fault {
    let (mnemonic, found) = (instruction.mnemonic(), instruction.operands.len());
    let plural = if expected == 1 { "" } else { "s" };
    instruction.error(format!("`{mnemonic}` takes {expected} operand{plural}, not {found}")).into()
}

fn require(condition: bool) -> Translated {
    if condition { Ok(()) } else { Err(Fault::Unsupported) }
}
