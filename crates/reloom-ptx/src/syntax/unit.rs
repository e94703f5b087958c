//! The top level of a module. Bodies are only delimited here, so that a fault in one stays there.

use reloom_ir::{Diagnostic, LaunchBounds};

use super::parser::Parser;
use super::{Lexer, Parsed, Prototype, StateSpace, Token, TokenKind, Variable};

/// Before it, arithmetic on floats flushes subnormals and means other things besides.
const OLDEST_GENERATION: u32 = 20;

#[derive(Debug, Default)]
pub struct Unit<'a> {
    pub target: Option<&'a str>,
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
    /// `(alias, function)`.
    pub aliases: Vec<(&'a str, &'a str)>,
    /// Why none of its code can be read.
    pub refusal: Option<Diagnostic>,
    /// About code before any function.
    pub stray: Option<Diagnostic>,
}

#[derive(Debug)]
pub struct Function<'a> {
    pub name: Token<'a>,
    pub is_kernel: bool,
    /// Other modules may link to it.
    pub is_visible: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    pub bounds: LaunchBounds,
    /// The variables in its body that outlive a call.
    pub statics: Vec<Variable<'a>>,
    /// Stands at the opening brace, if this is a definition.
    pub body: Parsed<Option<Parser<'a>>>,
}

impl<'a> Function<'a> {
    pub fn prototype(&self) -> Prototype<'a> {
        Prototype { results: self.results.clone(), parameters: self.parameters.clone() }
    }
}

pub fn parse(text: &str) -> Vec<Unit<'_>> {
    let mut parser = Parser::new(text);
    let (mut units, mut unit) = (Vec::new(), Unit::default());
    while !parser.at_end() {
        if parser.at(".version") {
            units.push(std::mem::take(&mut unit));
        }
        let Err(error) = parser.top_level(&mut unit) else { continue };
        // It may be the rest of the last function, after a brace too many.
        match unit.functions.iter_mut().rfind(|function| !matches!(function.body, Ok(None))) {
            Some(last) if last.body.is_ok() => last.body = Err(error),
            Some(_) => {}
            None => drop(unit.stray.get_or_insert(error)),
        }
        parser.skip_to_top_level();
    }
    units.push(unit);
    units
}

/// Whether a line that starts with no directive is a piece of PTX, and not a banner, a fence or a sentence.
fn is_code(line: &str) -> bool {
    let line = line.split("//").next().unwrap_or(line).trim();
    let mut lexer = Lexer::new(line);
    let [first, second] = [lexer.next_token(), lexer.next_token()];
    let is_instruction = line.ends_with(';') && (first.text.contains('.') || second.text == ";" || line.contains('%'));
    let is_elision = line.chars().all(|it| matches!(it, '.' | '…'));
    is_instruction || is_elision || matches!(first.text, "{" | "}" | ")") || line.starts_with("/*")
}

impl<'a> Parser<'a> {
    fn top_level(&mut self, unit: &mut Unit<'a>) -> Parsed<()> {
        if self.eat(";") || self.debugging()? {
            return Ok(());
        }
        if self.token.kind != TokenKind::Directive {
            return self.prose();
        }
        let is_external = self.eat(".extern");
        let is_visible = [".visible", ".weak", ".common"].into_iter().any(|linkage| self.eat(linkage));
        if StateSpace::named(self.token.text).is_some_and(StateSpace::is_static) {
            unit.variables.extend(self.variables(is_external)?);
            return Ok(());
        }
        let unexpected = self.clone();
        let token = self.advance();
        match token.text {
            ".entry" | ".func" => {
                unit.functions.push(Function { is_visible, ..self.function(token.text == ".entry")? })
            }
            _ if is_external || is_visible => return Err(unexpected.unexpected("a function or a variable")),
            ".version" if self.token.kind == TokenKind::Number => drop(self.advance()),
            ".target" => self.target(unit)?,
            ".address_size" => {
                if self.integer()? != 64 {
                    let error = token.error("only 64-bit addresses are supported");
                    unit.refusal = Some(error.with_help("compile the kernel for a 64-bit host"));
                }
            }
            ".section" => self.section()?,
            ".pragma" => drop(self.pragmas()?),
            ".alias" => {
                let alias = self.word("a name")?.text;
                self.expect(",")?;
                unit.aliases.push((alias, self.word("a function")?.text));
            }
            _ => return Err(unexpected.unexpected("a declaration")),
        }
        Ok(())
    }

    /// Passes over text that is not PTX, as far as the end of its line or a function that starts on it.
    fn prose(&mut self) -> Parsed<()> {
        let line = self.rest_of_line();
        let starts_function = |directive| line.split_once(directive).is_some_and(|(_, rest)| rest.contains(['(', '{']));
        if line.starts_with("Fatbin elf code") {
            // In `cuobjdump`'s output, machine code goes on until the next PTX.
            while !self.at_end() && !self.rest_of_line().starts_with("Fatbin ptx code") {
                self.skip_line();
            }
        } else if [".entry ", ".func "].into_iter().any(starts_function)
            && !is_code(line.split('.').next().unwrap_or(line))
        {
            let line = self.token.position.line;
            while !self.at_top_level() && self.token.position.line == line {
                self.advance();
            }
        } else if is_code(line) {
            let help = "it stands outside any function; a brace may be missing or extra, or the code cut short";
            return Err(self.unexpected("a declaration").with_help(help));
        } else {
            self.skip_line();
        }
        Ok(())
    }

    fn target(&mut self, unit: &mut Unit<'a>) -> Parsed<()> {
        loop {
            let word = self.word("an architecture")?;
            let number = ["sm_", "compute_"].into_iter().find_map(|prefix| word.text.strip_prefix(prefix));
            match number.and_then(|it| it.split(|it: char| !it.is_ascii_digit()).next()?.parse::<u32>().ok()) {
                Some(OLDEST_GENERATION..) => unit.target = Some(word.text),
                // Only texture references, which are refused, depend on the mode.
                None if matches!(word.text, "debug" | "texmode_unified" | "texmode_independent") => {}
                _ => {
                    unit.refusal = Some(word.error(format!("the target `{}` is not supported", word.text)));
                }
            }
            if !self.eat(",") {
                return Ok(());
            }
        }
    }

    /// PTX has sections only for debuggers.
    fn section(&mut self) -> Parsed<()> {
        if !self.token.text.contains("debug") {
            return Err(self.unexpected("the name of a debugging section"));
        }
        while !self.eat("}") {
            if self.at_top_level() {
                return Err(self.unexpected("the `}` that ends a section"));
            }
            self.advance();
        }
        Ok(())
    }

    fn at_top_level(&self) -> bool {
        matches!(self.token.text, ".entry" | ".func" | ".visible" | ".weak" | ".version" | "")
            || self.token.kind == TokenKind::UnclosedComment
    }

    /// After an error, finds the next function, module or unindented variable.
    fn skip_to_top_level(&mut self) {
        let starts_variable = |token: Token| {
            token.position.column == 1 && matches!(token.text, ".extern" | ".global" | ".const" | ".shared")
        };
        while self.token.kind == TokenKind::UnclosedComment || !self.at_top_level() && !starts_variable(self.token) {
            self.advance();
        }
    }

    fn function(&mut self, is_kernel: bool) -> Parsed<Function<'a>> {
        let results = if is_kernel { Vec::new() } else { self.parameters()? };
        let name = self.word("the function's name")?;
        let (is_visible, parameters, bounds, statics) = Default::default();
        let mut function =
            Function { name, is_kernel, is_visible, results, parameters, bounds, statics, body: Ok(None) };
        function.body = self.after_name(&mut function);
        if function.body.is_err() {
            self.skip_to_top_level();
        }
        Ok(function)
    }

    fn after_name(&mut self, function: &mut Function<'a>) -> Parsed<Option<Self>> {
        function.parameters = self.parameters()?;
        // Before CUDA 4 a prototype had no semicolon.
        let is_over = |parser: &Self| {
            let starts = [".func", ".entry", ".visible", ".extern", ".weak", ".file", ".global", ".const", ".shared"];
            !function.is_kernel && starts.contains(&parser.token.text)
        };
        while self.token.kind == TokenKind::Directive && !self.at_top_level() && !is_over(self) {
            self.tuning(&mut function.bounds)?;
        }
        if self.eat(";") || is_over(self) {
            return Ok(None);
        }
        let body = self.clone();
        self.expect("{")?;
        let (mut depth, mut previous) = (1usize, body.token);
        while depth > 0 {
            if self.token.kind == TokenKind::UnclosedComment {
                return Err(self.unexpected("`}`"));
            }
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
        let before = self.clone();
        match self.advance().text {
            ".maxntid" => bounds.max_threads = Some(self.shape()?),
            ".reqntid" => bounds.required_threads = Some(self.shape()?),
            ".reqnctapercluster" => bounds.cluster = Some(self.shape()?),
            ".explicitcluster" => bounds.needs_cluster = true,
            ".maxclusterrank" => bounds.max_cluster_blocks = Some(self.small_integer()?),
            ".minnctapersm" | ".maxnctapersm" => bounds.min_blocks = Some(self.small_integer()?),
            ".maxnreg" => bounds.max_registers = Some(self.small_integer()?),
            ".pragma" => drop(self.pragmas()?),
            _ => {
                *self = before;
                self.convention()?;
            }
        }
        Ok(())
    }

    /// A directive that only guides the register allocator round a call.
    pub fn convention(&mut self) -> Parsed<()> {
        if self.eat(".abi_preserve") || self.eat(".abi_preserve_control") {
            return self.integer().map(drop);
        }
        if self.eat(".noreturn") {
            return Ok(());
        }
        match self.token {
            Token { kind: TokenKind::Directive, text, .. } => {
                Err(self.token.error(format!("the directive `{text}` is not supported on a function")))
            }
            _ => Err(self.unexpected("`;`")),
        }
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
