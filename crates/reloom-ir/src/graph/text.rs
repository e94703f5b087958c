//! The graph's text form, for dumps and for tests. Operations are spelt in RON, as their Rust names.
//!
//! ```text
//! kernel copy(Pointer, Scalar(I32))
//! block0:
//!   v0:I64 = Parameter(0)
//!   v1:I32 = Parameter(1)
//!   Store(space:Global,ty:I32,lanes:1) v0 v1 @12
//!   return
//! ```
//!
//! A function starts with `kernel` or `function`, may go on `-> I32 F32` and `bounds (...)`, and may have `local (...)`
//! lines. `global (...)` lines stand anywhere. Blocks are numbered in order and list their parameters after the colon.
//! The other terminators are `jump block1 v2`, `branch v0, block1 v2, block2` and `table v0, block1, block2`.

use std::fmt;

use ron::extensions::Extensions;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Block, BlockData, Edge, Function, Graph, Instruction, Module, Operation, Terminator, Value};
use crate::{Body, Diagnostic, Grouping, Interface, LaunchBounds, Type};

/// Bounds the table that a value's number can make the parser allocate.
const MAX_VALUES: u32 = 1 << 24;

fn options() -> ron::Options {
    ron::Options::default().with_default_extension(Extensions::UNWRAP_VARIANT_NEWTYPES | Extensions::IMPLICIT_SOME)
}

pub(crate) fn spell(value: &impl Serialize) -> String {
    options().to_string(value).unwrap_or_else(|error| format!("<{error}>"))
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.globals.values().try_for_each(|global| writeln!(f, "global {}", spell(global)))?;
        for Function { interface, body, .. } in self.functions.values() {
            writeln!(f, "{interface}")?;
            if let Body::Defined(graph) = body {
                write!(f, "{graph}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parameters: Vec<String> = self.parameters.iter().map(spell).collect();
        write!(f, "{} {}({})", if self.is_kernel { "kernel" } else { "function" }, self.name, parameters.join(", "))?;
        if !self.results.is_empty() {
            write!(f, " ->")?;
            self.results.iter().try_for_each(|ty| write!(f, " {ty:?}"))?;
        }
        if self.grouping != Grouping::default() {
            write!(f, " grouping {}", spell(&self.grouping))?;
        }
        if self.bounds != LaunchBounds::default() {
            write!(f, " bounds {}", spell(&self.bounds))?;
        }
        Ok(())
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plain = |values: &[Value]| values.iter().map(|value| format!(" {value}")).collect::<String>();
        let typed = |values: &[Value]| values.iter().map(|&v| format!(" {v}:{:?}", self.values[v])).collect::<String>();
        let place = |line: u32| if line == 0 { String::new() } else { format!(" @{line}") };
        self.locals.values().try_for_each(|local| writeln!(f, "local {}", spell(local)))?;
        for (block, data) in &self.blocks {
            writeln!(f, "{block}:{}", typed(&data.parameters))?;
            for Instruction { operation, operands, results, line } in &data.instructions {
                let name = match operation {
                    Operation::Pure(op) => spell(op),
                    Operation::Effect(effect) => spell(effect),
                };
                let assigned = if results.is_empty() { String::new() } else { typed(results) + " =" };
                writeln!(f, " {assigned} {name}{}{}", plain(operands), place(*line))?;
            }
            let (name, separator) = match data.terminator {
                Terminator::Jump(_) => ("jump", ""),
                Terminator::Branch(..) => ("branch", ","),
                Terminator::Table(..) => ("table", ","),
                Terminator::Return(_) => ("return", ""),
            };
            write!(f, "  {name}{}", plain(data.terminator.operands()))?;
            for edge in data.terminator.edges() {
                write!(f, "{separator} {}{}", edge.target, plain(&edge.arguments))?;
            }
            writeln!(f, "{}", place(data.line))?;
        }
        Ok(())
    }
}

/// Reads the text form back, and verifies it.
pub fn parse(text: &str) -> Result<Module, Diagnostic> {
    let mut module = Module::default();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if !line.is_empty() && !line.starts_with("//") && parse_line(&mut module, line).is_none() {
            return Err(Diagnostic::at_line(number, format!("cannot read `{line}` as IR")));
        }
    }
    for function in module.functions.values() {
        if let Body::Defined(graph) = &function.body {
            super::verify(&module, &function.interface, graph)?;
        }
    }
    Ok(module)
}

pub(crate) fn read<T: DeserializeOwned>(text: &str) -> Option<T> {
    options().from_str(text).ok()
}

fn parse_line(module: &mut Module, line: &str) -> Option<()> {
    let (keyword, rest) = line.split_once(' ').unwrap_or((line, ""));
    match keyword {
        "global" => _ = module.globals.push(read(rest)?),
        "kernel" | "function" => {
            let interface = parse_interface(rest, keyword == "kernel")?;
            module.functions.push(Function { interface, body: Body::External, warnings: Vec::new() });
        }
        _ => {
            let body = &mut module.functions.last_mut()?.1.body;
            if body.defined().is_none() {
                *body = Body::Defined(Graph::default());
            }
            let Body::Defined(graph) = body else { return None };
            if keyword == "local" {
                graph.locals.push(read(rest)?);
            } else if keyword == format!("{}:", graph.blocks.next_key()) {
                let parameters = parse_definitions(graph, rest)?;
                graph.blocks.push(BlockData { parameters, ..BlockData::default() });
            } else {
                parse_code(graph, line)?;
            }
        }
    }
    Some(())
}

pub(crate) fn parse_interface(text: &str, is_kernel: bool) -> Option<Interface> {
    let (text, bounds) = text.split_once(" bounds ").unwrap_or((text, "()"));
    let (text, grouping) = text.split_once(" grouping ").map_or((text, None), |(text, own)| (text, Some(own)));
    let (text, results) = text.split_once("->").unwrap_or((text, ""));
    let (name, parameters) = text.trim().strip_suffix(')')?.split_once('(')?;
    Some(Interface {
        name: name.into(),
        is_kernel,
        parameters: read(&format!("[{parameters}]"))?,
        results: results.split_whitespace().map(read).collect::<Option<_>>()?,
        grouping: grouping.map_or(Some(Grouping::default()), read)?,
        bounds: read(bounds)?,
        ..Interface::default()
    })
}

fn parse_value(word: &str) -> Option<Value> {
    word.strip_prefix('v')?.parse().ok().filter(|&number| number < MAX_VALUES).map(Value)
}

fn parse_values(text: &str) -> Option<Vec<Value>> {
    text.split_whitespace().map(parse_value).collect()
}

fn parse_definitions(graph: &mut Graph, text: &str) -> Option<Vec<Value>> {
    let define = |word: &str| {
        let (name, ty) = word.split_once(':')?;
        let value = parse_value(name)?;
        while !graph.values.is_valid(value) {
            graph.values.push(Type::Bool);
        }
        graph.values[value] = read(ty)?;
        Some(value)
    };
    text.split_whitespace().map(define).collect()
}

fn parse_edge(text: &str) -> Option<Edge> {
    let (target, arguments) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
    Some(Edge { target: Block(target.strip_prefix("block")?.parse().ok()?), arguments: parse_values(arguments)? })
}

fn parse_code(graph: &mut Graph, text: &str) -> Option<()> {
    let placed = text.rsplit_once(" @").and_then(|(text, line)| Some((text, line.parse().ok()?)));
    let (text, line) = placed.unwrap_or((text, 0));
    let (keyword, rest) = text.split_once(' ').unwrap_or((text, ""));
    let choice = || {
        let (value, edges) = rest.split_once(',')?;
        Some((parse_value(value)?, edges.split(',').map(parse_edge).collect::<Option<Vec<_>>>()?))
    };
    let terminator = match keyword {
        "jump" => Terminator::Jump(parse_edge(rest)?),
        "branch" => choice().and_then(|(value, edges)| Some(Terminator::Branch(value, edges.try_into().ok()?)))?,
        "table" => choice().map(|(value, edges)| Terminator::Table(value, edges))?,
        "return" => Terminator::Return(parse_values(rest)?),
        _ => {
            let (results, rest) = if text.starts_with('v') { text.split_once(" = ")? } else { ("", text) };
            let results = parse_definitions(graph, results)?.into();
            let (name, operands) =
                rest.split_at(rest.rfind(')').map(|at| at + 1).or(rest.find(' ')).unwrap_or(rest.len()));
            let operation = read(name).map(Operation::Pure).or_else(|| read(name).map(Operation::Effect))?;
            let instruction = Instruction { operation, operands: parse_values(operands)?.into(), results, line };
            graph.blocks.last_mut()?.1.instructions.push(instruction);
            return Some(());
        }
    };
    let block = graph.blocks.last_mut()?.1;
    (block.terminator, block.line) = (terminator, line);
    Some(())
}
