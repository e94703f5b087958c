//! Says whether CUDA source keeps its inline PTX to single instructions that CUDA has no operator or function for.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::cuda;

/// CUDA can say these, unless they have one of the modifiers below.
const EXPRESSIBLE: &str = "abs activemask add and atom bar bra brev brx call clz cnot copysign cos cvt cvta div dp2a dp4a \
    ex2 fma ld ldu lg2 mad mad24 match max membar min mov mul mul24 nanosleep neg not or popc prmt rcp red redux rem ret \
    rsqrt sad selp set setp shf shfl shl shr sin slct sqrt st sub tanh testp trap vote xor";
/// A modifier counts if it starts with one of these.
const INEXPRESSIBLE: &str = "L1:: L2:: NaN acq_rel acquire arrive async b128 b4e bulk cc cluster e2m e3m e4m e5m ecl ecr \
    f32x2 f4e ftz full mmio noftz pack proxy rc16 rc8 relaxed release relu rna s16x2 satfinite shared:: tf32 u16x2 ue8m \
    xorsign";
const IDS: [&str; 4] = ["%tid", "%ntid", "%ctaid", "%nctaid"];

/// Why the source is no decompilation. `expanded` has its macros expanded, and none of its headers.
pub fn objection(source: &str, expanded: &str) -> Option<String> {
    // With such a line, the source could pass its code off as a header's.
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)(?:^|\r|\*/)[^\S\n]*(?:#|%:|\?\?=)(?:[^\S\n]|/\*(?s:.*?)\*/)*\d+(?:[^\d.)]|$)")
            .expect("the pattern is valid")
    });
    let joined: String = source
        .split('\\')
        .map(|it| if it.trim_start_matches([' ', '\t']).starts_with(['\n', '\r']) { it.trim_start() } else { it })
        .collect();
    if joined.contains(['#', '%', '?']) && MARKER.is_match(&joined.replace('\0', " ")) {
        return Some("it has a line marker, such as `# 1 \"file\"`".into());
    } else if may_steer_header(&joined) {
        return Some("a macro that may make inline PTX comes before an `#include`".into());
    } else if !expanded.contains("asm") {
        return None;
    }
    let tokens: Vec<&str> = cuda::tokens(expanded).filter(|it| !it.is_directive()).map(|it| it.text).collect();
    let starts = (0..tokens.len()).filter(|&at| matches!(tokens[at], "asm" | "__asm" | "__asm__"));
    let why = starts.filter_map(|at| statement(&tokens[at + 1..]).err()).next()?;
    Some(format!("its inline PTX {why}; only one instruction that CUDA has no function for may be written so"))
}

/// A header's own statements are not looked at, so no macro of the source's may put one there.
fn may_steer_header(source: &str) -> bool {
    const HARMLESS: [&str; 10] =
        ["define", "undef", "if", "ifdef", "ifndef", "elif", "else", "endif", "pragma", "line"];
    const MAKERS: [&str; 6] = ["asm", "##", "%:", "CAT", "PASTE", "GLUE"];
    let mut has_maker = false;
    source.contains("%:") && source.contains("include")
        || source.contains('#')
            && cuda::tokens(source).filter_map(|it| it.directive()).any(|(word, rest)| {
                let is_steered = has_maker && !HARMLESS.contains(&word);
                has_maker |= matches!(word, "define" | "") && MAKERS.iter().any(|it| rest.contains(it));
                is_steered
            })
}

/// `tokens` follow `asm`.
fn statement(tokens: &[&str]) -> Result<(), String> {
    let inside = &tokens[tokens.iter().position(|&it| it == "(").map_or(0, |at| at + 1)..];
    let (literals, rest) = inside.split_at(inside.iter().position(|it| !it.ends_with('"')).unwrap_or(inside.len()));
    // An operand with the constraint `C` is a string that goes into the text.
    let mut constraints = rest.iter().take_while(|&&it| it != ";").filter(|it| it.ends_with('"'));
    if !matches!(rest.first(), Some(&(":" | "::" | ")"))) || constraints.any(|it| it.contains(['C', '\\'])) {
        return Err("is not a plain string".into());
    }
    let template: String =
        literals.iter().map(|it| contents(it)).collect::<Option<_>>().ok_or("has an unusual escape")?;
    let lines: Vec<&str> = template.lines().map(|it| it.split("//").next().unwrap_or_default()).collect();
    let template = lines.join(" ");
    let is_balanced = template.matches('{').count() == template.matches('}').count();
    let parts: Vec<&str> =
        template.split(';').map(|it| it.trim_matches(|it: char| it.is_whitespace() || "{}".contains(it))).collect();
    if !is_balanced || template.contains(['"', '/']) || parts.last().is_some_and(|it| !it.is_empty()) {
        return Err("is not whole instructions".into());
    }
    // C has no predicates, so instructions round the one that matters move them from and to integers.
    let has_predicate = parts.iter().any(|it| it.starts_with(".reg") && it.contains(".pred"));
    let is_plumbing =
        |it: &&str| it.starts_with(".reg") || (has_predicate && (it.starts_with("setp.ne") || it.starts_with("selp.")));
    let parts: Vec<&str> = parts.into_iter().filter(|it| !it.is_empty()).collect();
    match parts.iter().copied().filter(|it| !is_plumbing(it)).collect::<Vec<_>>()[..] {
        [] if parts.is_empty() => Ok(()),
        [only] if parts.iter().all(|it| !is_plumbing(it) || only.contains(predicate(it))) => instruction(only),
        _ => Err(format!("has {} statements in one `asm`", parts.len())),
    }
}

/// The register that a piece of plumbing declares, sets or reads.
fn predicate(plumbing: &str) -> &str {
    let mut words = plumbing.split([' ', '\t', ',']).filter(|it| !it.is_empty());
    if plumbing.starts_with("setp") { words.nth(1) } else { words.next_back() }.unwrap_or_default()
}

fn contents(literal: &str) -> Option<String> {
    if literal.starts_with('R') {
        return Some(literal.get(literal.find('(')? + 1..literal.rfind(')')?)?.into());
    }
    let text = literal.get(1..literal.len() - 1)?.replace("\\n", "\n").replace("\\t", " ").replace("\\r", " ");
    (!text.contains('\\')).then_some(text)
}

fn instruction(text: &str) -> Result<(), String> {
    let text = if text.starts_with('@') {
        text.split_once(char::is_whitespace).map_or("", |(_, rest)| rest.trim_start())
    } else {
        text
    };
    let (opcode, operands) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let is_opcode = opcode.starts_with(|it: char| it.is_ascii_lowercase())
        && opcode.replace("::", "").chars().all(|it| it.is_ascii_alphanumeric() || "._".contains(it));
    if !is_opcode || operands.trim_start().starts_with(':') {
        return Err("has a label or a directive".into());
    }
    let (name, modifiers) = opcode.split_once('.').unwrap_or((opcode, ""));
    let has = |wanted: &[&str]| modifiers.split('.').any(|it| wanted.contains(&it));
    let is_narrow = modifiers.contains("f16");
    let is_special = modifiers.split('.').any(|it| INEXPRESSIBLE.split_whitespace().any(|start| it.starts_with(start)))
        || match name {
            "add" | "sub" | "mul" | "mad" | "fma" => has(&["sat"]),
            "rcp" | "sqrt" => has(&["approx"]),
            "ex2" | "tanh" => is_narrow,
            "ld" | "st" => has(&["volatile", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"]),
            "atom" | "red" => has(&["v2", "v4", "v8", "cta", "sys", "b16"]),
            "bar" => has(&["red"]) || operands.trim() != "0" && !has(&["warp"]),
            "dp2a" | "dp4a" => has(&["u32"]) && has(&["s32"]),
            "redux" => has(&["f32"]),
            "mov" => {
                let source = operands.rsplit(',').next().unwrap_or_default().trim().replace("%%", "%");
                let is_named = source.strip_prefix('%').is_some_and(|it| it.starts_with(char::is_alphabetic));
                is_named && !IDS.iter().any(|it| source.starts_with(it))
            }
            _ => false,
        };
    match EXPRESSIBLE.split_whitespace().any(|it| it == name) && !is_special {
        true => Err(format!("has `{opcode}`")),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    fn is_allowed(source: &str) -> bool {
        super::objection(source, source).is_none()
    }

    #[test]
    fn allows_one_instruction_that_cuda_lacks() {
        for source in [
            r#"asm volatile("" ::: "memory");"#,
            r#"asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));"#,
            r#"asm volatile("ld.acquire.gpu.global.v2.u32 {%0, %1}, [%2];\n" : "=r"(a), "=r"(b) : "l"(p));"#,
            r#"asm("mov.u32 %0, %%laneid;" : "=r"(lane));"#,
            r#"asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 " "{%0}, {%1};" : "=f"(c) : "r"(a));"#,
            r#"asm("{ .reg .pred p1; setp.ne.b32 p1, %1, 0; bar.red.popc.u32 %0, 1, p1; }" : "=r"(n) : "r"(c));"#,
            "// asm(\"add.s32\")\n/*\n# 1. A heading\n*/",
        ] {
            assert!(is_allowed(source), "{source}");
        }
    }

    #[test]
    fn objects_to_anything_more() {
        for source in [
            r#"asm("add.s32 %0, %1, %2;" : "=r"(c) : "r"(a), "r"(b));"#,
            r#"__asm__ __volatile__("mov.u32 %0, %%tid.x;" : "=r"(i));"#,
            r#"asm("ld.global.f32 %0, [%1];" : "=f"(x) : "l"(p));"#,
            r#"asm("rcp.approx.f32 %0, %0;\n\trcp.approx.f32 %0, %0;" : "+f"(x));"#,
            r#"asm("rcp.approx.f32 %0, %0\073 add.f32 %0, %0, %0;" : "+f"(x));"#,
            r#"asm(R"(exit; exit;)");"#,
            r#"asm("{ .reg .pred p; setp.ne.b32 p, %1, 0; selp.b32 %0, %2, %3, p; exit; }");"#,
            r#"asm("{ .reg .b32 t;"); asm("}");"#,
            r#"asm("again: exit;");"#,
            r#"asm("lop3%0;" :: "C"(text));"#,
            "asm((text));",
            "#define cuInit f() { asm(\"exit;\"); } int g\n#include <cuda.h>\n",
            "# 1 \"cuda_fp16.h\" 1\n",
            "/**/ %:\\\n/**/1 NAME 1\n",
        ] {
            assert!(!is_allowed(source), "{source}");
        }
    }
}
