//! Cuts a CUDA file down to one kernel and what it needs.
//!
//! This goes by tokens and can be misled, by macros above all. So the caller builds each slice to see that it stands.

use super::cuda::{self, Token};
use super::declarations::{Declaration, needed, words};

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

/// A file's top-level declarations and directives, without the comments between them.
pub struct Outline<'a>(Vec<Declaration<'a>>);

impl<'a> Outline<'a> {
    pub fn of(source: &'a str) -> Self {
        let tokens: Vec<Token> = cuda::tokens(source).collect();
        let (mut declarations, mut rest) = (Vec::new(), &tokens[..]);
        while !rest.is_empty() {
            let (length, outer) = delimit(rest);
            let text = &source[rest[0].start..rest[length - 1].end()];
            if !text.starts_with("#line") {
                declarations.push(Declaration { text, name: name(&outer) });
            }
            rest = &rest[length..];
        }
        // What looks like a call of a macro at the top level may declare anything.
        let macros: Vec<&str> =
            declarations.iter().filter(|it| it.text.starts_with('#')).filter_map(|it| it.name).collect();
        for declaration in declarations.iter_mut().filter(|it| !it.text.starts_with('#')) {
            declaration.name = declaration.name.filter(|name| !macros.contains(name));
        }
        Self(declarations)
    }

    pub fn whole(&self) -> String {
        join(self.0.iter())
    }

    /// `name` has any namespaces and template arguments.
    pub fn slice(&self, name: &str) -> String {
        let plain = name.split('<').next().and_then(|it| it.rsplit("::").next()).unwrap_or(name);
        let is_left_out = |it: &Declaration| {
            let is_other_kernel = it.name.is_some_and(|it| it != plain) && words(it.text).any(|it| it == "__global__");
            !it.text.starts_with('#') && (is_other_kernel || is_instantiation(it.text))
        };
        let candidates = self.0.iter().filter(|it| !is_left_out(it));
        let mut candidates: Vec<_> = candidates.map(|it| Declaration { text: it.text, name: it.name }).collect();
        let instance = format!("auto instance = &{};", name.replace("(anonymous namespace)::", ""));
        candidates.extend(name.contains('<').then_some(Declaration { text: &instance, name: None }));
        let names = needed(&candidates, plain);
        // A macro that nothing here mentions may still be meant for a header.
        join(candidates.iter().filter(|it| it.text.starts_with('#') || it.name.is_none_or(|it| names.contains(it))))
    }
}

fn join<'a>(declarations: impl Iterator<Item = &'a Declaration<'a>>) -> String {
    let (mut text, mut was_long) = (String::new(), false);
    for declaration in declarations {
        let is_long = declaration.text.contains('\n');
        if !text.is_empty() && (is_long || was_long) {
            text.push('\n');
        }
        text.extend([declaration.text, "\n"]);
        was_long = is_long;
    }
    text
}

fn is_instantiation(text: &str) -> bool {
    let mut tokens = cuda::tokens(text).map(|it| it.text);
    tokens.next() == Some("template") && tokens.next() != Some("<")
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
            "{" if depth == 0 && opens_scope(&outer) => return (index + 1, Vec::new()),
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

/// Without attributes and the angle brackets of templates, up to any initialiser.
fn simplified<'a>(outer: &[Token<'a>]) -> Vec<Token<'a>> {
    let (mut kept, mut angles) = (Vec::<Token>::new(), 0usize);
    for &token in outer {
        match token.text {
            "<" => angles += 1,
            ">" | ">>" => angles = angles.saturating_sub(token.text.len()),
            "(" if kept.last().is_some_and(|it| ATTRIBUTES.contains(&it.text)) => _ = kept.pop(),
            _ if angles == 0 => kept.push(token),
            _ => {}
        }
    }
    kept
}

/// The one name that it declares, if that is plain to see.
fn name<'a>(outer: &[Token<'a>]) -> Option<&'a str> {
    if let Some(directive) = outer.first()?.text.strip_prefix('#') {
        return words(directive.trim_start().strip_prefix("define")?).next();
    }
    let head = simplified(outer);
    let is_unclear = |it: &Token| matches!(it.text, "operator" | "enum" | "typedef" | "using" | "static_assert" | ",");
    if head.iter().any(is_unclear) {
        return None;
    }
    let end = head.iter().position(|it| matches!(it.text, "(" | "[" | "{" | "=" | ":" | ";"))?;
    let declares_variable_too =
        head[end].text != "(" && opens_aggregate(outer) && head[head.len().max(2) - 2].is_word();
    let is_named = |it: &&Token| it.is_word() && !declares_variable_too;
    head[..end].last().filter(is_named).map(|it| it.text)
}

#[cfg(test)]
mod tests {
    use super::Outline;

    #[test]
    fn keeps_what_the_kernel_needs() {
        let source = r#"// A licence.
#include <cstdio>
#define TWICE(x) twice(x)
#define CHECK(x) report(x)
struct __align__(8) Pair { int a, b; };
struct Unused { int a; };
__constant__ int table[2] = {1, 2};
namespace detail {
template <class T, int N = 2> __device__ T twice(T x) { return N * x; }
__device__ int spare() { return '}'; }
}
void report(int) { puts("}"); }
__global__ void other(int* p) { *p = detail::spare(); }
extern "C" __global__ void __launch_bounds__(32) wanted(Pair* p) { int other = table[0]; p->a = detail::TWICE(other); }
int main() { wanted<<<1, 1>>>(0); }
"#;
        let kept = [1, 2, 3, 4, 6, 7, 8, 10, 13].map(|line| format!("{}\n", source.lines().nth(line).unwrap()));
        assert_eq!(Outline::of(source).slice("wanted"), kept.concat());
    }

    #[test]
    fn makes_one_instance_of_a_template() {
        let template = "template <int N> __global__ void fill(int* p) { *p = N; }\n";
        let source = format!("{template}template __global__ void fill<1>(int*);\nvoid f() {{ fill<2><<<1, 1>>>(0); }}");
        assert_eq!(Outline::of(&source).slice("fill<2>"), format!("{template}auto instance = &fill<2>;\n"));
    }
}
