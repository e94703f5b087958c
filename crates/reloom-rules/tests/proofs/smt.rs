//! Operations in SMT-LIB, and Z3 to decide queries about them.

use std::process::Command;

use reloom_ir::{Op, Relation, Rounding, Sign, Type};

pub fn bits(ty: Type, value: u64) -> String {
    format!("(_ bv{} {})", value & ty.mask(), ty.bits())
}

fn resize(value: &str, from: u32, to: u32, sign: Sign) -> String {
    match (to.checked_sub(from), sign) {
        (None, _) => format!("((_ extract {} 0) {value})", to - 1),
        (Some(more), Sign::Signed) => format!("((_ sign_extend {more}) {value})"),
        (Some(more), Sign::Unsigned) => format!("((_ zero_extend {more}) {value})"),
    }
}

/// The widths of the exponent and the significand.
fn float_format(ty: Type) -> &'static str {
    match ty {
        Type::F16 => "5 11",
        Type::BF16 => "8 8",
        Type::F32 => "8 24",
        _ => "11 53",
    }
}

/// Every value is a bit vector, floats and truths too.
pub fn translate(op: Op, ty: Type, from: Type, operands: &[String]) -> String {
    let [a, b, c] = [0, 1, 2].map(|at| operands.get(at).map_or("", String::as_str));
    let call = |name: &str| format!("({name} {})", operands.join(" "));
    let letter = |sign: Sign| if sign == Sign::Signed { 's' } else { 'u' };
    let truth = |formula: String| format!("(ite {formula} #b1 #b0)");
    let float = |value: &str| format!("((_ to_fp {}) {value})", float_format(from));
    let (width, top) = (from.bits(), 1 << (from.bits() - 1));
    let shift = |name: &str, sign: Sign| {
        let [value, count] = [resize(a, width, 64, sign), resize(b, 32, 64, Sign::Unsigned)];
        resize(&format!("({name} {value} {count})"), 64, width, sign)
    };
    let unless_by_zero = |value: String| format!("(ite (= {b} {}) {} {value})", bits(ty, 0), bits(ty, u64::MAX));
    let word = |relation: Relation| format!("{relation:?}").to_lowercase();
    match op {
        Op::Constant(value) => bits(ty, value),
        Op::Undefined => bits(ty, 0),
        Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::And | Op::Or | Op::Xor | Op::Not => {
            call(&format!("bv{op:?}").to_lowercase())
        }
        Op::MulHigh(sign) => {
            let [a, b] = [a, b].map(|it| resize(it, width, 2 * width, sign));
            format!("((_ extract {} {width}) (bvmul {a} {b}))", 2 * width - 1)
        }
        Op::Div(sign) => unless_by_zero(call(&format!("bv{}div", letter(sign)))),
        Op::Rem(sign) => unless_by_zero(call(&format!("bv{}rem", letter(sign)))),
        Op::Abs => format!("(ite (bvslt {a} {}) (bvneg {a}) {a})", bits(ty, 0)),
        Op::Min(sign) => format!("(ite (bv{}lt {a} {b}) {a} {b})", letter(sign)),
        Op::Max(sign) => format!("(ite (bv{}lt {a} {b}) {b} {a})", letter(sign)),
        Op::Shl => shift("bvshl", Sign::Unsigned),
        Op::Shr(sign) => shift(if sign == Sign::Signed { "bvashr" } else { "bvlshr" }, sign),
        Op::Compare(Relation::Eq, _) => truth(call("=")),
        Op::Compare(Relation::Ne, _) => truth(call("distinct")),
        Op::Compare(relation, sign) => truth(call(&format!("bv{}{}", letter(sign), word(relation)))),
        Op::Select => format!("(ite (= {a} #b1) {b} {c})"),
        Op::Extend(sign) => resize(a, width, ty.bits(), sign),
        Op::Truncate | Op::Bitcast => resize(a, width, ty.bits(), Sign::Unsigned),
        Op::FunnelLeft | Op::FunnelRight => {
            let (name, top) = if op == Op::FunnelLeft { ("bvshl", 63) } else { ("bvlshr", 31) };
            let count = resize(&resize(c, 32, 5, Sign::Unsigned), 5, 64, Sign::Unsigned);
            format!("((_ extract {top} {}) ({name} (concat {b} {a}) {count}))", top - 31)
        }
        Op::Pack => format!("(concat {b} {a})"),
        Op::BitReverse => {
            let each: Vec<String> = (0..ty.bits()).map(|bit| format!("((_ extract {bit} {bit}) {a})")).collect();
            format!("(concat {})", each.join(" "))
        }
        Op::FNeg => format!("(bvxor {a} {})", bits(ty, top)),
        Op::FAbs => format!("(bvand {a} {})", bits(ty, top - 1)),
        Op::Flush => format!("(ite (fp.isSubnormal {}) (bvand {a} {}) {a})", float(a), bits(ty, top)),
        Op::FCompare(test) => {
            let [a, b] = [a, b].map(float);
            let ordered = match test.relation {
                Relation::Ne => format!("(not (fp.eq {a} {b}))"),
                Relation::Le | Relation::Ge => format!("(fp.{}q {a} {b})", word(test.relation)),
                relation => format!("(fp.{} {a} {b})", word(relation)),
            };
            truth(format!("(ite (or (fp.isNaN {a}) (fp.isNaN {b})) {} {ordered})", test.unordered))
        }
        Op::IntToFloat(sign, rounding) => {
            let mode = match rounding {
                Rounding::Nearest => "RNE",
                Rounding::Zero => "RTZ",
                Rounding::Down => "RTN",
                Rounding::Up => "RTP",
            };
            // A signed number of 65 bits holds either kind.
            format!("(fp.to_ieee_bv ((_ to_fp {}) {mode} {}))", float_format(ty), resize(a, width, 65, sign))
        }
        _ => panic!("{op:?} has no translation"),
    }
}

/// Z3's answer to each query.
pub fn solve(queries: &[String]) -> Vec<String> {
    let script = tempfile::NamedTempFile::new().unwrap();
    let check = "(check-sat-using (then simplify fpa2bv simplify (if is-qfbv qfbv smt)))";
    let lines: Vec<String> = queries.iter().map(|it| format!("(push){it}{check}(pop)")).collect();
    std::fs::write(&script, lines.join("\n")).unwrap();
    let output = Command::new("z3").arg("-smt2").arg(script.path()).output().expect("scripts/tools.sh installs z3");
    let answers: Vec<String> = String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect();
    assert_eq!(answers.len(), queries.len(), "{:?}", answers.iter().find(|it| !it.ends_with("sat")));
    answers
}
