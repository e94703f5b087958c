//! Reads the tree's text form, which `text.rs` describes.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::text::usual_type;
use super::{Array, Case, Declaration, Expr, Kind, Label, Loop, Scalar, SourceType, Statement, StatementKind};
use super::{Helper, Tree, Variable, VariableData};
use crate::graph::{parse_interface, read};
use crate::{Diagnostic, Interface, Op, Sign, Type, eval};

/// Bounds the table that a variable's number can make the parser allocate.
const MAX_VARIABLES: usize = 1 << 20;

/// One function, which is not yet verified.
pub fn parse(text: &str) -> Result<(Interface, Tree), Diagnostic> {
    let is_code = |(_, line): &(u32, &str)| !line.trim().is_empty() && !line.trim_start().starts_with("//");
    let lines = (1..).zip(text.lines()).filter(is_code).collect();
    let mut parser = Parser { lines, taken: 0, tree: Tree::default(), named: FxHashMap::default() };
    let interface = parser.function().ok_or_else(|| {
        let (number, line) = parser.lines.get(parser.taken.saturating_sub(1)).copied().unwrap_or_default();
        Diagnostic::at_line(number, format!("cannot read `{}` as IR", line.trim()))
    })?;
    Ok((interface, parser.tree))
}

/// The parts between the separators that no bracket or string encloses.
fn split<'t>(text: &'t str, separator: &str) -> Vec<&'t str> {
    let (mut parts, mut start, mut depth, mut is_quoted, mut is_escaped) = (Vec::new(), 0, 0, false, false);
    for (at, letter) in text.char_indices() {
        if depth == 0 && !is_quoted && at >= start && text[at..].starts_with(separator) {
            parts.push(text[start..at].trim());
            start = at + separator.len();
        }
        match letter {
            '"' if !is_escaped => is_quoted = !is_quoted,
            '(' | '[' if !is_quoted => depth += 1,
            ')' | ']' if !is_quoted => depth -= 1,
            _ => {}
        }
        is_escaped = letter == '\\' && !is_escaped;
    }
    parts.push(text[start..].trim());
    parts
}

fn variable_named(name: &str) -> Option<Variable> {
    name.strip_prefix('x')?.parse().ok().filter(|&number| number < MAX_VARIABLES).map(Variable::new)
}

struct Parser<'t> {
    lines: Vec<(u32, &'t str)>,
    taken: usize,
    tree: Tree,
    named: FxHashMap<&'t str, Expr>,
}

impl<'t> Parser<'t> {
    /// The rest of the next line, if it is indented this deep and starts with the prefix.
    fn take(&mut self, depth: usize, prefix: &str) -> Option<&'t str> {
        let (_, line) = self.lines.get(self.taken)?;
        let text = line.trim_start();
        let rest = text.strip_prefix(prefix).filter(|_| line.len() - text.len() == 2 * depth)?;
        self.taken += 1;
        Some(rest.trim_end())
    }

    fn function(&mut self) -> Option<Interface> {
        let (keyword, rest) =
            self.take(0, "")?.split_once(' ').filter(|(it, _)| matches!(*it, "kernel" | "function"))?;
        let interface = parse_interface(rest, keyword == "kernel")?;
        while let Some(line) = self.take(0, "") {
            match line.split_once(' ')? {
                ("local", rest) => {
                    let (layout, zeroed) = (read(rest.trim_end_matches(" zeroed"))?, rest.ends_with(" zeroed"));
                    let declaration = Declaration {
                        name: String::new(),
                        ty: SourceType::Scalar(Scalar::new(Type::I8, Sign::Unsigned)),
                    };
                    self.tree.locals.push(Array { layout, declaration, zeroed });
                }
                ("var", rest) => rest.split_whitespace().try_for_each(|it| self.declare(it))?,
                ("let", rest) => {
                    let (name, value) = rest.split_once(" = ")?;
                    let value = self.expression(value)?;
                    self.named.insert(name, value);
                }
                _ => return None,
            }
        }
        self.tree.statements = self.statements(1)?;
        while let Some(line) = self.take(0, "helper") {
            let variables = |text: &str| text.split_whitespace().map(|it| self.variable(it)).collect::<Option<_>>();
            let (parameters, results) = line.split_once("->")?;
            let (parameters, results) = (variables(parameters)?, variables(results)?);
            let statements = self.statements(1)?;
            self.tree.helpers.push(Helper { name: String::new(), parameters, results, statements });
        }
        self.taken += 1;
        (self.taken > self.lines.len()).then_some(interface)
    }

    fn declare(&mut self, word: &'t str) -> Option<()> {
        let (name, ty) = word.split_once(':')?;
        let (variable, (ty, lanes)) = (variable_named(name)?, ty.split_once('x').unwrap_or((ty, "1")));
        while !self.tree.variables.is_valid(variable) {
            self.tree.variables.push(VariableData::new(Type::Bool));
        }
        self.tree.variables[variable] = VariableData { lanes: lanes.parse().ok()?, ..VariableData::new(read(ty)?) };
        let value = self.tree.expressions.intern(Kind::Variable(variable), self.tree.variables[variable].ty, &[]);
        self.named.insert(name, value).is_none().then_some(())
    }

    fn variable(&self, name: &str) -> Option<Variable> {
        self.tree.expressions.as_variable(*self.named.get(name)?)
    }

    fn statements(&mut self, depth: usize) -> Option<Vec<Statement>> {
        let mut statements = Vec::new();
        while let Some(line) = self.take(depth, "") {
            statements.push(self.statement(line, depth)?.into());
        }
        Some(statements)
    }

    fn statement(&mut self, line: &str, depth: usize) -> Option<StatementKind> {
        Some(match line.split_once(' ').unwrap_or((line, "")) {
            ("break", "") => StatementKind::Break,
            ("continue", "") => StatementKind::Continue,
            ("return", values) => StatementKind::Return(self.expressions(values)?),
            ("goto", number) => StatementKind::Goto(Label::new(number.parse::<u16>().ok()?.into())),
            ("label", number) => StatementKind::Label(Label::new(number.parse::<u16>().ok()?.into())),
            ("if", condition) => {
                let (condition, then) = (self.expression(condition)?, self.statements(depth + 1)?);
                let otherwise =
                    if self.take(depth, "else").is_some() { self.statements(depth + 1)? } else { Vec::new() };
                StatementKind::If { condition, then, otherwise }
            }
            (keyword @ ("for" | "do"), header) => {
                let [start, condition, step, ref rest @ ..] = split(header, ";")[..] else { return None };
                let unroll = if rest.is_empty() { Default::default() } else { read(&rest.join(";"))? };
                let (start, step) = (at_most_one(self.pairs(start)?)?, at_most_one(self.pairs(step)?)?);
                let (condition, body) = (at_most_one(self.expressions(condition)?)?, self.statements(depth + 1)?);
                StatementKind::Loop(Box::new(Loop {
                    start,
                    condition,
                    tests_last: keyword == "do",
                    step,
                    body,
                    unroll,
                }))
            }
            ("switch", value) => {
                let (value, mut cases) = (self.expression(value)?, Vec::new());
                while let Some(values) = self.take(depth, "case ") {
                    cases.push(Case { values: read(values)?, body: self.statements(depth + 1)? });
                }
                self.take(depth, "default")?;
                StatementKind::Switch { value, cases, default: self.statements(depth + 1)? }
            }
            (_, rest) if rest.starts_with("= ") => StatementKind::Assign(self.pairs(line)?),
            _ => {
                let [ref results @ .., call] = split(line, "<-")[..] else { return None };
                let [effect, operands] = split(call.strip_suffix(']')?, "[")[..] else { return None };
                let results = results.iter().map(|it| self.variable(it)).collect::<Option<_>>()?;
                StatementKind::Effect { effect: read(effect)?, operands: self.expressions(operands)?, results }
            }
        })
    }

    fn pairs(&mut self, text: &str) -> Option<Vec<(Variable, Expr)>> {
        let pair = |text: &str| {
            let (name, value) = text.split_once(" = ")?;
            Some((self.variable(name)?, self.expression(value)?))
        };
        split(text, "|").into_iter().filter(|_| !text.is_empty()).map(pair).collect()
    }

    fn expressions(&mut self, text: &str) -> Option<Vec<Expr>> {
        split(text, ",").into_iter().filter(|_| !text.is_empty()).map(|it| self.expression(it)).collect()
    }

    fn expression(&mut self, text: &str) -> Option<Expr> {
        if let Some(&named) = self.named.get(text) {
            return Some(named);
        } else if let Ok(truth) = text.parse::<bool>() {
            return Some(self.tree.expressions.constant(Type::Bool, truth.into()));
        }
        let (head, operands) = match split(text, "[")[..] {
            [head] => (head, Vec::new()),
            [head, rest] => (head, self.expressions(rest.strip_suffix(']')?)?),
            _ => return None,
        };
        let (name, ty): (_, Option<Type>) = match split(head, ":")[..] {
            [name] => (name, None),
            [name, ty] => (name, Some(read(ty)?)),
            _ => return None,
        };
        let kind = match (name.parse::<i128>(), name.parse(), ty.unwrap_or(Type::I32)) {
            (Ok(number), _, ty) if ty.is_integer() => Kind::Op(Op::Constant(number as u64 & ty.mask())),
            (_, Ok(number), ty) if ty.is_float() => Kind::Op(Op::Constant(eval::from_f64(ty, number))),
            _ => read(name).map(Kind::Op).or_else(|| read(name).filter(|it| !matches!(it, Kind::Variable(_))))?,
        };
        let types: Vec<Type> = operands.iter().map(|&it| self.tree.expressions[it].ty).collect();
        Some(self.tree.expressions.intern(kind, ty.unwrap_or(usual_type(kind, &types)), &operands))
    }
}

fn at_most_one<T>(mut items: Vec<T>) -> Option<Option<T>> {
    (items.len() <= 1).then(|| items.pop())
}
