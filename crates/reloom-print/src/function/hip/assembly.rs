//! The instructions that stay as inline PTX in CUDA, and that plain HIP can stand in for.

use reloom_ir::tree::{Expr, SourceType, Variable};
use reloom_ir::{Assembly, Type};

use super::Writer;
use crate::code::{Code, INT, UNSIGNED, plain};
use crate::literal;

/// They only wait for copies, which HIP makes at once, or give a hint.
const NEEDLESS: [&str; 6] =
    ["cp.async.commit_group", "cp.async.wait_group", "cp.async.wait_all", "prefetch", "prefetchu", "pmevent"];

#[derive(Clone, Copy)]
enum Operand {
    Result(Variable),
    Value(Expr),
    Literal(u64),
}

/// A template's mnemonic, and its operands without their brackets if each is a plain one.
fn parse<'t>(template: &'t str, values: &[Expr], results: &[Variable]) -> (&'t str, Option<Vec<Operand>>) {
    let mut words = template.split([' ', ',', ';', '{', '}', '[', ']']).filter(|word| !word.is_empty());
    let operand = |word: &str| match word.strip_prefix('%').map(str::parse::<usize>) {
        Some(Ok(at)) if at < results.len() => Some(Operand::Result(results[at])),
        Some(at) => values.get(at.ok()? - results.len()).copied().map(Operand::Value),
        None => word.parse().ok().map(Operand::Literal),
    };
    (words.next().unwrap_or_default(), words.map(operand).collect())
}

impl Writer<'_, '_> {
    /// Prints the instruction, or refuses it by its name or by that of the special register that it reads.
    pub(super) fn hip_assembly(&mut self, assembly: &Assembly, values: &[Expr], results: &[Variable]) -> bool {
        let (mnemonic, operands) = parse(&assembly.template, values, results);
        let is_printed = operands.is_some_and(|operands| self.stand_in(mnemonic, &operands).is_some());
        if !is_printed {
            let register = assembly
                .template
                .split([' ', ',', ';'])
                .find_map(|it| it.strip_prefix('%').filter(|it| it.starts_with('%')));
            let message = format!("HIP has nothing for `{}`", register.unwrap_or(mnemonic));
            self.refuse(message, "`decompile --to cuda` keeps it as inline PTX");
        }
        is_printed
    }

    fn stand_in(&mut self, mnemonic: &str, operands: &[Operand]) -> Option<()> {
        let parts: Vec<&str> = mnemonic.split('.').map(|part| part.trim_end_matches("::cta")).collect();
        let has_only = |known: &str| parts[1..].iter().all(|part| known.split(' ').any(|it| it == *part));
        match parts[..] {
            _ if NEEDLESS.contains(&mnemonic) || NEEDLESS.contains(&parts[0]) => {}
            ["nanosleep", _] => self.emit("__builtin_amdgcn_s_sleep(1)".into()),
            [name @ ("ldmatrix" | "stmatrix"), ..]
                if has_only("sync aligned m8n8 x1 x2 x4 trans shared b16") && parts.contains(&"shared") =>
            {
                self.move_matrices(name, parts.contains(&"trans"), operands)?
            }
            ["cp", "async", ..] if has_only("async ca cg shared global L2::64B L2::128B L2::256B") => {
                self.copy_at_once(operands)?
            }
            _ => return None,
        }
        Some(())
    }

    fn word(&mut self, operand: Operand) -> Option<Code> {
        match operand {
            Operand::Value(value) => {
                let (ty, code) = (self.tree.expressions[value].ty, self.integer(value, None));
                Some(self.file.reinterpret(code, plain(ty.as_integer())))
            }
            Operand::Literal(number) => Some(literal::count(number)),
            Operand::Result(_) => None,
        }
    }

    fn move_matrices(&mut self, name: &str, transposed: bool, operands: &[Operand]) -> Option<()> {
        let loads = name == "ldmatrix";
        let (&address, registers) = if loads { operands.split_last()? } else { operands.split_first()? };
        self.count_on_warp_size(&format!("`{name}`"));
        self.file.casts_pointers = true;
        let helper =
            format!("{}<{transposed}>", self.file.hip_helper(if loads { "load_matrix" } else { "store_matrix" }));
        let (address, wait) = (self.word(address)?, self.file.call_helper("sync_warp", [], INT).text);
        let mut outcome = Some(());
        self.with_temporaries(|this| {
            let row = Code::atom(this.file.namer.local("row"), SourceType::Scalar(UNSIGNED));
            this.emit_declaration(format!("unsigned {} = {}", row.text, address.text));
            this.emit(wait.clone());
            for (matrix, &register) in (0..).zip(registers) {
                let arguments = [row.clone(), literal::count(matrix)].into_iter();
                match (register, this.word(register)) {
                    (Operand::Result(result), _) if loads => {
                        this.deliver(Code::call(&helper, arguments, UNSIGNED), Some(result))
                    }
                    (_, Some(pair)) if !loads => this.emit(Code::call(&helper, arguments.chain([pair]), INT).text),
                    _ => outcome = None,
                }
            }
            this.emit(wait);
        });
        outcome
    }

    fn copy_at_once(&mut self, operands: &[Operand]) -> Option<()> {
        let &[to, from, whole @ Operand::Literal(size @ (4 | 8 | 16)), ref rest @ ..] = operands else { return None };
        let available = match *rest {
            [] => self.word(whole)?,
            [Operand::Value(ignores)] if self.tree.expressions[ignores].ty == Type::Bool => {
                let ty = SourceType::Scalar(INT);
                Code::conditional(&self.value(ignores, None), &literal::count(0), &literal::count(size), ty)
            }
            [count] => self.word(count)?,
            _ => return None,
        };
        let (name, arguments) = (self.file.hip_helper("copy_to_shared"), [self.word(to)?, self.word(from)?, available]);
        self.emit(Code::call(&format!("{name}<{size}>"), arguments, INT).text);
        Some(())
    }
}
