//! Given constants, each template computes what `eval` says that its operation does.

use reloom_ir::{Op, Sign, Type, eval};
use reloom_symbolic::Forms;

use super::{FLOATS, Operands, integer};

/// Every pair of some edge values and some random ones of all sizes.
fn pairs(ty: Type, edges: &[u64]) -> Vec<[u64; 2]> {
    let random = (1..=24u64).map(|it| it.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - ty.bits()) >> (it % 3 * it));
    let values: Vec<u64> = edges.iter().copied().chain(random).collect();
    values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect()
}

#[test]
fn floats_are_rounded_correctly_on_the_path_that_is_taken() {
    for template in FLOATS {
        let (ty, one) = (template.ty, eval::from_f64(template.ty, 1.0));
        let infinity = eval::from_f64(ty, f64::INFINITY);
        let (least_normal, sign) = (1 << infinity.trailing_zeros(), 1 << (ty.bits() - 1));
        let edges = [0, 3, least_normal - 1, least_normal, 5 * least_normal + 1, one, one + 1, infinity - least_normal];
        let edges = [&edges[..], &[infinity - 1, infinity, infinity | least_normal >> 1, sign, sign | one]].concat();
        for [a, b] in
            pairs(ty, &edges).into_iter().filter(|&[a, _]| template.operands == Operands::Quotient || a == one)
        {
            let forms = Forms::default();
            let [x, y] = [a, b]
                .map(|it| if ty == Type::F64 { forms.pair(it).as_double() } else { forms.pair(it).low.as_float() });
            let fast = (template.fast)(x, y);
            // `FCHK` is no constant, and the slow path after it takes any operands.
            let result = if fast.is_taken == forms.truth(true) { fast.result } else { (template.slow)(x, y) };
            let operands = if template.operands == Operands::Root { [b, 0, 0] } else { [a, b, 0] };
            let [found, expected] =
                [result.bits.as_constant(), eval::eval(template.op, ty, ty, operands)].map(Option::unwrap);
            let are_nans = [found, expected].iter().all(|&it| eval::to_f64(ty, it).is_nan());
            let tolerance = u64::from(matches!(template.op, Op::Approximate { .. }));
            assert!(
                found.abs_diff(expected) <= tolerance || are_nans,
                "{:?} of {a:#x}, {b:#x}: {found:#x}",
                template.op
            );
        }
    }
}

#[test]
fn integers_are_divided_exactly() {
    for (ty, sign) in [Type::I16, Type::I64].into_iter().flat_map(|ty| [(ty, Sign::Signed), (ty, Sign::Unsigned)]) {
        let top = 1 << (ty.bits() - 1);
        for [a, b] in pairs(ty, &[0, 1, 2, 3, 7, top - 1, top, top + 1, ty.mask() - 1, ty.mask()]) {
            let forms = Forms::default();
            let [x, y] = [a, b].map(|it| forms.pair(ty.number(it, sign) as u64));
            let found = match ty {
                Type::I16 => integer::short(x.low, y.low, sign).map(|it| it.widened()),
                _ => integer::long(x, y, sign),
            };
            let expected = [Op::Div(sign), Op::Rem(sign)].map(|op| eval::eval(op, ty, ty, [a, b, 0]));
            assert_eq!(found.map(|it| Some(it.as_constant()? & ty.mask())), expected, "{a:#x}, {b:#x}, {sign:?}");
        }
    }
}
