//! The top level of a module. Bodies are only delimited here, so that a fault in one stays there.

use reloom_ir::{Diagnostic, LaunchBounds};

use super::parser::Parser;
use super::{Parsed, StateSpace, Token, TokenKind, Variable};

/// More errors than this outside functions say nothing new.
const MAX_ERRORS: usize = 8;

#[derive(Debug, Default)]
pub struct Unit<'a> {
    pub target: Option<&'a str>,
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
    /// `(alias, function)`.
    pub aliases: Vec<(&'a str, &'a str)>,
    /// Why none of its code can be read.
    pub refusal: Option<Diagnostic>,
    /// About text outside any function.
    pub errors: Vec<Diagnostic>,
}

#[derive(Debug)]
pub struct Function<'a> {
    pub name: Token<'a>,
    pub is_kernel: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    pub bounds: LaunchBounds,
    /// The variables in its body that outlive a call.
    pub statics: Vec<Variable<'a>>,
    /// Stands at the opening brace, if this is a definition.
    pub body: Parsed<Option<Parser<'a>>>,
}

pub fn parse(text: &str) -> Vec<Unit<'_>> {
    let mut parser = Parser::new(text);
    let (mut units, mut unit) = (Vec::new(), Unit::default());
    // cuobjdump's banners, and whatever else stands before a module's first directive.
    let mut in_banner = true;
    while !parser.at_end() {
        let is_directive = parser.token.kind == TokenKind::Directive;
        in_banner = !is_directive && (in_banner || parser.at("Fatbin") || parser.at("member"));
        if parser.at(".version") {
            units.push(std::mem::take(&mut unit));
        }
        if in_banner {
            parser.skip_line();
        } else if let Err(error) = parser.top_level(&mut unit) {
            if unit.errors.len() < MAX_ERRORS {
                unit.errors.push(error);
            }
            parser.skip_to_top_level();
        }
    }
    units.push(unit);
    units
}

impl<'a> Parser<'a> {
    fn top_level(&mut self, unit: &mut Unit<'a>) -> Parsed<()> {
        let is_external = self.eat(".extern");
        if StateSpace::named(self.token.text).is_some_and(StateSpace::is_static) {
            unit.variables.extend(self.variables(is_external)?);
            return Ok(());
        }
        if self.at(".file") || self.at(".loc") {
            self.skip_line();
            return Ok(());
        }
        let unexpected = self.clone();
        let token = self.advance();
        match token.text {
            ".visible" | ".weak" | ".common" | ";" => {}
            ".version" if self.token.kind == TokenKind::Number => drop(self.advance()),
            ".target" => {
                unit.target = Some(self.word("an architecture")?.text);
                while self.eat(",") {
                    let option = self.word("an option")?;
                    if option.text == "map_f64_to_f32" {
                        unit.refusal = Some(option.error("`map_f64_to_f32` is not supported"));
                    }
                }
            }
            ".address_size" => {
                if self.integer()? != 64 {
                    let error = token.error("only 64-bit addresses are supported");
                    unit.refusal = Some(error.with_help("compile the kernel for a 64-bit host"));
                }
            }
            ".section" => self.skip_past("}"),
            ".pragma" => self.skip_past(";"),
            ".alias" => {
                let alias = self.word("a name")?.text;
                self.expect(",")?;
                unit.aliases.push((alias, self.word("a function")?.text));
            }
            ".entry" | ".func" => unit.functions.push(self.function(token.text == ".entry")?),
            _ => return Err(unexpected.unexpected("a declaration")),
        }
        Ok(())
    }

    fn at_top_level(&self) -> bool {
        matches!(self.token.text, ".entry" | ".func" | ".visible" | ".weak" | ".version" | "")
    }

    /// After an error, finds the next function, module or unindented variable.
    fn skip_to_top_level(&mut self) {
        let starts_variable = |token: Token| {
            token.position.column == 1 && matches!(token.text, ".extern" | ".global" | ".const" | ".shared")
        };
        while !self.at_top_level() && !starts_variable(self.token) {
            self.advance();
        }
    }

    fn function(&mut self, is_kernel: bool) -> Parsed<Function<'a>> {
        if self.eat(".attribute") {
            self.skip_past(")");
            self.eat(")");
        }
        let results = if !is_kernel && self.eat("(") { self.list(")", Self::parameter)? } else { Vec::new() };
        let name = self.word("the function's name")?;
        let (parameters, bounds, statics) = Default::default();
        let mut function = Function { name, is_kernel, results, parameters, bounds, statics, body: Ok(None) };
        function.body = self.after_name(&mut function);
        if function.body.is_err() {
            self.skip_to_top_level();
        }
        Ok(function)
    }

    fn after_name(&mut self, function: &mut Function<'a>) -> Parsed<Option<Self>> {
        if self.eat("(") {
            function.parameters = self.list(")", Self::parameter)?;
        }
        while self.token.kind == TokenKind::Directive && !self.at_top_level() {
            self.tuning(&mut function.bounds)?;
        }
        if self.eat(";") {
            return Ok(None);
        }
        let body = self.clone();
        self.expect("{")?;
        let (mut depth, mut previous) = (1usize, body.token);
        while depth > 0 {
            if self.at_top_level() {
                let error = body.token.error(format!("the body of `{}` is never closed", function.name.text));
                return Err(error.with_help("a `}` is missing, or the input is cut short"));
            }
            let starts_static = self.token.kind == TokenKind::Directive
                && StateSpace::named(self.token.text).is_some_and(StateSpace::is_static)
                && (previous.text == ".extern" || !matches!(previous.kind, TokenKind::Word | TokenKind::Directive));
            if starts_static {
                function.statics.extend(self.variables(previous.text == ".extern")?);
                previous = body.token;
                continue;
            }
            previous = self.advance();
            depth = depth + usize::from(previous.text == "{") - usize::from(previous.text == "}");
        }
        Ok(Some(body))
    }

    fn tuning(&mut self, bounds: &mut LaunchBounds) -> Parsed<()> {
        let token = self.advance();
        match token.text {
            ".maxntid" => bounds.max_threads = Some(self.shape()?),
            ".reqntid" => bounds.required_threads = Some(self.shape()?),
            ".reqnctapercluster" => bounds.cluster = Some(self.shape()?),
            ".minnctapersm" | ".maxnctapersm" => bounds.min_blocks = Some(self.small_integer()?),
            ".maxnreg" => bounds.max_registers = Some(self.small_integer()?),
            ".pragma" => self.skip_past(";"),
            // These only restrict launches or guide the register allocator.
            ".maxclusterrank" | ".abi_preserve" | ".abi_preserve_control" => drop(self.integer()?),
            ".noreturn" | ".explicitcluster" => {}
            text => return Err(token.error(format!("the directive `{text}` is not supported on a function"))),
        }
        Ok(())
    }

    fn shape(&mut self) -> Parsed<[u32; 3]> {
        let mut shape = [self.small_integer()?, 1, 1];
        for length in &mut shape[1..] {
            if self.eat(",") {
                *length = self.small_integer()?;
            }
        }
        Ok(shape)
    }
}
