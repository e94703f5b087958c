//! Cuts a CUDA file into its top-level declarations, and says what each declares. It goes by tokens alone.

use super::cuda::{self, Token};
use super::declarations::words;

/// Words whose parentheses are not those of a function's parameters.
const ATTRIBUTES: [&str; 8] = [
    "__align__",
    "__attribute__",
    "__cluster_dims__",
    "__declspec",
    "__launch_bounds__",
    "__maxnreg__",
    "alignas",
    "decltype",
];
const AGGREGATES: [&str; 4] = ["struct", "class", "union", "enum"];

/// Any of these lets device code use a function or a variable.
const ON_DEVICE: [&str; 5] = ["__device__", "__constant__", "__shared__", "__managed__", "constexpr"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Include,
    Macro,
    /// Any other directive.
    Directive,
    /// The start of a namespace or of `extern "C" {`.
    Open,
    Close,
    UsingNamespace,
    Kernel,
    /// An explicit instance of a template.
    Instantiation,
    /// A type, or another name for something.
    Type,
    Function,
    Operator,
    Variable,
    /// A function or a variable that device code cannot use.
    Host,
    /// It may declare anything, as the call of a macro may.
    Unclear,
}

pub struct Item<'a> {
    pub text: &'a str,
    /// In the source.
    pub start: usize,
    pub kind: Kind,
    /// What it declares. An operator goes by its first token.
    pub names: Vec<&'a str>,
    /// Each of its tokens.
    pub mentions: Vec<&'a str>,
}

impl<'a> Item<'a> {
    /// The tokens before any body.
    pub fn head(&self) -> impl Iterator<Item = &'a str> {
        self.mentions.iter().copied().take_while(|&it| it != "{")
    }

    pub fn is_defined_kernel(&self) -> bool {
        self.kind == Kind::Kernel && self.mentions.contains(&"{")
    }
}

/// Without the comments between them.
pub fn items(source: &str) -> Vec<Item<'_>> {
    let tokens: Vec<Token> = cuda::tokens(source).collect();
    let definitions = tokens.iter().filter_map(Token::directive).filter(|&(word, _)| word == "define");
    let macros: Vec<(&str, &str)> = definitions.filter_map(|(_, body)| Some((words(body).next()?, body))).collect();
    let (mut items, mut rest) = (Vec::new(), &tokens[..]);
    while !rest.is_empty() {
        let (length, outer) = delimit(rest);
        let own = &rest[..length];
        let text = &source[own[0].start..own[length - 1].end()];
        let mentions = match own.iter().any(Token::is_directive) {
            true => cuda::tokens_with_macros(text),
            false => own.iter().map(|it| it.text).collect(),
        };
        let (kind, names) = classify(own, &outer, &macros);
        items.extend((!text.starts_with("#line")).then_some(Item { text, start: own[0].start, kind, names, mentions }));
        rest = &rest[length..];
    }
    items
}

/// How many tokens the first declaration has, and those of them that no brackets enclose, with each opening bracket.
///
/// The opening and the closing of a namespace count as declarations, so that what lies between is cut too.
fn delimit<'a>(tokens: &[Token<'a>]) -> (usize, Vec<Token<'a>>) {
    if tokens[0].is_directive() || tokens[0].text == "}" {
        return (1, vec![tokens[0]]);
    }
    let (mut outer, mut depth) = (Vec::<Token>::new(), 0usize);
    for (index, &token) in tokens.iter().enumerate().filter(|(_, it)| !it.is_directive()) {
        if depth == 0 {
            outer.push(token);
        }
        let next = tokens.get(index + 1).map(|it| it.text);
        let is_last = match token.text {
            "{" if depth == 0 && opens_scope(&outer) => return (index + 1, outer),
            "(" | "[" | "{" => {
                depth += 1;
                false
            }
            ")" | "]" | "}" => {
                depth = depth.saturating_sub(1);
                token.text == "}" && depth == 0 && !matches!(next, Some(";" | ",")) && !opens_aggregate(&outer)
            }
            text => text == ";" && depth == 0,
        };
        if is_last {
            return (index + 1, outer);
        }
    }
    (tokens.len(), Vec::new())
}

fn opens_scope(outer: &[Token]) -> bool {
    outer.iter().any(|it| it.text == "namespace") || matches!(outer, [word, _, _] if word.text == "extern")
}

fn opens_aggregate(outer: &[Token]) -> bool {
    let head = simplified(outer);
    head.iter().any(|it| AGGREGATES.contains(&it.text)) && !head.iter().any(|it| it.text == "(")
}

/// Without attributes and the angle brackets of templates.
fn simplified<'a>(outer: &[Token<'a>]) -> Vec<Token<'a>> {
    let (mut kept, mut angles) = (Vec::<Token>::new(), 0usize);
    for &token in outer {
        match token.text {
            _ if kept.last().is_some_and(|it| it.text == "operator") => kept.push(token),
            "<" if !kept.iter().any(|it| it.text == "=") => angles += 1,
            ">" | ">>" => angles = angles.saturating_sub(token.text.len()),
            "(" if kept.last().is_some_and(|it| ATTRIBUTES.contains(&it.text)) => _ = kept.pop(),
            _ if angles == 0 => kept.push(token),
            _ => {}
        }
    }
    kept
}

fn classify<'a>(all: &[Token<'a>], outer: &[Token<'a>], macros: &[(&str, &str)]) -> (Kind, Vec<&'a str>) {
    match all[0].directive() {
        Some(("include", _)) => return (Kind::Include, Vec::new()),
        Some(("define" | "undef", rest)) => return (Kind::Macro, words(rest).take(1).collect()),
        Some(_) => return (Kind::Directive, Vec::new()),
        None => {}
    }
    let head = simplified(outer);
    let texts: Vec<&str> = head.iter().map(|it| it.text).collect();
    let before = |ends: &[&str]| -> Vec<&str> {
        head.windows(2).filter(|it| it[0].is_word() && ends.contains(&it[1].text)).map(|it| it[0].text).collect()
    };
    let expansion = |word: &str| macros.iter().find(|(name, _)| *name == word).map(|(_, body)| *body);
    let is_kernel =
        texts.iter().any(|&it| it == "__global__" || expansion(it).is_some_and(|it| it.contains("__global__")));
    let is_on_device = texts.iter().any(|it| ON_DEVICE.contains(it) || expansion(it).is_some());
    let end = texts.iter().position(|it| matches!(*it, "(" | "[" | "{" | "=" | ":" | ";" | ","));
    let first_name = end.and_then(|end| head[..end].last()).filter(|it| it.is_word()).map(|it| it.text);
    match (&texts[..], first_name) {
        (["}"], _) => (Kind::Close, Vec::new()),
        ([.., "{"], _) if all.last().is_some_and(|it| it.text == "{") && opens_scope(outer) => {
            (Kind::Open, before(&["{", "::"]))
        }
        (["using", "namespace", ..], _) => (Kind::UsingNamespace, before(&[";"])),
        (["template", ..], _) if all.get(1).is_some_and(|it| it.text != "<") => (Kind::Instantiation, Vec::new()),
        _ if let Some(at) = texts.iter().position(|&it| it == "operator") => {
            (if is_on_device { Kind::Operator } else { Kind::Host }, texts[at + 1..].iter().copied().take(1).collect())
        }
        _ if texts.contains(&"enum") && texts.contains(&"{") && !texts.contains(&"(") => {
            let members = all.windows(2).filter(|it| matches!(it[0].text, "{" | ",") && it[1].is_word());
            (Kind::Type, members.map(|it| it[1].text).chain(before(&["{", ":", ";"])).collect())
        }
        // The name of a pointer to a function is in parentheses.
        (["typedef", ..], _) => {
            let pointers = all.windows(4).filter(|it| [it[0].text, it[1].text, it[3].text] == ["(", "*", ")"]);
            (Kind::Type, before(&[";", ",", "[", "{"]).into_iter().chain(pointers.map(|it| it[2].text)).collect())
        }
        (_, None | Some("static_assert")) => (Kind::Unclear, Vec::new()),
        (_, Some(name)) if expansion(name).is_some() && !(is_kernel && end.is_some_and(|it| it > 1)) => {
            (Kind::Unclear, Vec::new())
        }
        (["namespace" | "using", ..] | ["template", "using", ..], Some(name)) => (Kind::Type, vec![name]),
        (_, Some(name)) if is_kernel => (Kind::Kernel, vec![name]),
        (_, Some(name)) if end.is_some_and(|end| texts[end] == "(") => {
            (if is_on_device { Kind::Function } else { Kind::Host }, vec![name])
        }
        (_, Some(name)) if opens_aggregate(outer) && !is_on_device => {
            (Kind::Type, [name].into_iter().chain(before(&[";"])).collect())
        }
        _ => {
            let is_declarator = |at: &usize| {
                let start = texts[..*at].iter().rposition(|&it| it == ",").unwrap_or(0);
                head[*at].is_word() && !texts[start..*at].contains(&"=")
            };
            let ends = |at: &usize| matches!(texts.get(at + 1), Some(&("[" | "{" | "=" | ";" | ",")));
            let names = (0..texts.len()).filter(ends).filter(is_declarator).map(|at| texts[at]).collect();
            (if is_on_device || texts.contains(&"const") { Kind::Variable } else { Kind::Host }, names)
        }
    }
}
