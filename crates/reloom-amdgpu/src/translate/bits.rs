//! Moves, logic, shifts and bit fields.

use reloom_flow::{Dag, Id, truth_table};
use reloom_ir::{Op, Relation, Sign, Type};

use super::paths::{View, cell};
use super::{Opcodes, Translated, Translator};
use crate::listing::{Register, Value};
use crate::program::{Logic, MaskOperation};
use crate::values::{Build, Own};

const UNSIGNED: Sign = Sign::Unsigned;

pub const OPCODES: Opcodes = &[
    (
        "s_{mov,not,and,or,xor,nand,nor,xnor,and_not1,or_not1}_b{32,64} \
         s_{and,or,xor,nand,nor,xnor,and_not0,and_not1,or_not0,or_not1}_saveexec_b{32,64}",
        scalar_logic,
    ),
    ("s_{cselect,cmov}_b{32,64}", scalar_select),
    ("s_movk_i32", |t| {
        let [_, value] = t.with_short_immediate()?;
        t.write(value)
    }),
    ("v_mov_b{16,32,64} v_dual_mov_b32", |t| t.compute(|_, [value]| value)),
    ("v_swap_b32", |t| {
        let (a, b) = (t.registers(0, 1)?, t.registers(1, 1)?);
        [(a, t.word_of(b)), (b, t.word_of(a))].into_iter().for_each(|(register, word)| t.set(register, word));
        Ok(())
    }),
    ("v_movrel{s,d}_b32", indexed_move),
    ("v_cndmask_b{16,32} v_dual_cndmask_b32", select),
    ("v_and_b{16,32} v_dual_and_b32", |t| t.compute(|dag, [a, b]| dag.and(a, b))),
    ("v_or_b{16,32}", |t| t.compute(|dag, [a, b]| dag.or(a, b))),
    ("v_xor_b{16,32}", |t| t.compute(|dag, [a, b]| dag.apply(Op::Xor, &[a, b]))),
    ("v_not_b{16,32}", |t| t.compute(|dag, [a]| dag.not(a))),
    ("v_xnor_b32", |t| {
        t.compute(|dag, [a, b]| {
            let different = dag.apply(Op::Xor, &[a, b]);
            dag.not(different)
        })
    }),
    ("v_or3_b32", |t| t.compute(|dag, [a, b, c]| then(dag, Op::Or, [a, b], Op::Or, c))),
    ("v_xor3_b32", |t| t.compute(|dag, [a, b, c]| then(dag, Op::Xor, [a, b], Op::Xor, c))),
    ("v_and_or_b32", |t| t.compute(|dag, [a, b, c]| then(dag, Op::And, [a, b], Op::Or, c))),
    ("v_bitop3_b{16,32}", |t| {
        let table = t.setting("bitop3")?.unwrap_or(0);
        let table = u8::try_from(table).map_err(|_| t.bad_modifier("bitop3"))?;
        t.compute(|dag, inputs| truth_table::formula(dag, table, inputs))
    }),
    ("v_bfi_b32", |t| t.compute(insert_bits)),
    (
        "v_{lshl,lshr}rev_b{16,32,64} v_ashrrev_i{16,32,64} v_dual_lshlrev_b32 s_{lshl,lshr}_b{32,64} s_ashr_i{32,64}",
        shift,
    ),
    ("v_lshl_add_u64", |t| {
        let (value, count, addend) = (t.source(Type::I64)?, t.source(Type::I32)?, t.source(Type::I64)?);
        // The hardware has no longer shift.
        if t.dag().possible_bits(count) > 7 {
            return Err(t.unexpected(2));
        }
        let sum = shift_then(t.dag(), [value, count], Op::Add, addend);
        t.write(sum)
    }),
    ("v_lshl_add_u32", |t| t.compute(|dag, [a, b, c]| shift_then(dag, [a, b], Op::Add, c))),
    ("v_lshl_or_b32", |t| t.compute(|dag, [a, b, c]| shift_then(dag, [a, b], Op::Or, c))),
    ("v_add_lshl_u32", |t| {
        t.compute(|dag, [a, b, c]| {
            let sum = dag.sum(&[a, b]);
            shifted(dag, Op::Shl, sum, c)
        })
    }),
    ("s_lshl{1,2,3,4}_add_u32", scalar_shift_and_add),
    ("v_alignbit_b32", |t| t.compute(|dag, [high, low, count]| dag.apply(Op::FunnelRight, &[low, high, count]))),
    ("v_alignbyte_b32", |t| {
        t.compute(|dag, [high, low, bytes]| {
            let count = dag.with(Op::Shl, bytes, 3);
            dag.apply(Op::FunnelRight, &[low, high, count])
        })
    }),
    ("v_bfe_{i,u}32 s_bfe_{i,u}{32,64}", extract),
    ("{s,v}_bfm_b32", |t| {
        t.compute(|dag, [width, start]| {
            let mask = ones(dag, width);
            shifted(dag, Op::Shl, mask, start)
        })
    }),
    ("s_bitset{0,1}_b{32,64}", set_bit),
    ("s_sext_i32_i{8,16} v_cvt_i32_i16 v_cvt_u32_u16", |t| {
        let sign = t.sign();
        t.compute(|dag, [value]| dag.resize(value, Type::I32, sign))
    }),
    ("s_brev_b{32,64} v_bfrev_b32", |t| t.compute(|dag, [value]| dag.apply(Op::BitReverse, &[value]))),
    ("s_bcnt{0,1}_i32_b{32,64} v_bcnt_u32_b32", count_bits),
    ("{s,v}_clz_i32_u32 s_clz_i32_u64 {s,v}_ctz_i32_b32 s_ctz_i32_b64 {s,v}_cls_i32 s_cls_i32_i64", find_bit),
    ("v_perm_b32", |t| t.compute(permute)),
    ("s_pack_{ll,lh,hl,hh}_b32_b16", |t| {
        let starts = [t.is("_h"), t.is("h_")].map(|is_high| 16 * u32::from(is_high));
        let words = t.sources::<2>(Type::I32)?;
        let [low, high] = [0, 1].map(|at| t.dag().part(words[at], starts[at], Type::I16));
        let word = t.dag().pack(low, high);
        t.write(word)
    }),
];

pub fn lowest_bits(dag: &mut Dag, value: Id, width: u32, sign: Sign) -> Id {
    let (ty, mask) = (dag.width(value), !u64::MAX.unbounded_shl(width));
    match (sign, Type::integer(width)) {
        _ if width >= ty.bits() || dag.possible_bits(value) <= mask >> 1 && width > 0 => value,
        _ if sign == UNSIGNED || width == 0 => dag.with(Op::And, value, mask),
        (_, Some(narrow)) => {
            let cut = dag.resize(value, narrow, sign);
            dag.resize(cut, ty, sign)
        }
        _ => {
            let raised = dag.with(Op::Shl, value, (ty.bits() - width).into());
            dag.with(Op::Shr(sign), raised, (ty.bits() - width).into())
        }
    }
}

pub fn field(dag: &mut Dag, value: Id, start: u32, width: u32, sign: Sign) -> Id {
    let lowered = dag.with(Op::Shr(sign), value, start.into());
    if start + width >= dag.width(value).bits() { lowered } else { lowest_bits(dag, lowered, width, sign) }
}

/// Only as many bits of the count matter as the width needs.
pub fn shifted(dag: &mut Dag, op: Op, value: Id, count: Id) -> Id {
    let count = dag.resize(count, Type::I32, UNSIGNED);
    let count = dag.with(Op::And, count, (dag.width(value).bits() - 1).into());
    dag.apply(op, &[value, count])
}

fn shift_then(dag: &mut Dag, [value, count]: [Id; 2], op: Op, other: Id) -> Id {
    let raised = shifted(dag, Op::Shl, value, count);
    dag.apply(op, &[raised, other])
}

/// As many as the lowest five bits of `count` say.
pub fn ones(dag: &mut Dag, count: Id) -> Id {
    let all = dag.word(u32::MAX);
    let rest = shifted(dag, Op::Shl, all, count);
    dag.not(rest)
}

fn logic(dag: &mut Dag, operation: MaskOperation, mut operands: [Id; 2]) -> Id {
    for (operand, inverts) in operands.iter_mut().zip(operation.inverts) {
        *operand = if inverts { dag.not(*operand) } else { *operand };
    }
    let value = match operation.logic {
        Logic::Move => operands[0],
        Logic::And => dag.apply(Op::And, &operands),
        Logic::Or => dag.apply(Op::Or, &operands),
        Logic::Xor => dag.apply(Op::Xor, &operands),
    };
    if operation.inverts[2] { dag.not(value) } else { value }
}

impl Translator<'_> {
    /// The word and this lane's bit of each register of a scalar operand.
    fn views(&mut self, index: usize) -> Translated<Vec<[Id; 2]>> {
        let ty = self.ty();
        let count = (ty.bits() / 32) as u16;
        let words = match self.plain(index)? {
            Value::Registers(register, _) if register.is_vector() => return Err(self.unexpected(index)),
            // A descriptor has shown that the wave has 32 lanes, so the upper word is empty.
            Value::Registers(Register::EXEC, 2) if count == 2 && !self.is_wide() && self.setup.is_described() => {
                return Ok(vec![[self.word_of(Register::EXEC), self.lane_bit(index, 0)?], [Dag::ZERO, Dag::FALSE]]);
            }
            Value::Registers(..) => self.words(index, count)?,
            _ => {
                let whole = self.bits(index, ty)?;
                (0..count).map(|at| self.dag().part(whole, 32 * u32::from(at), Type::I32)).collect()
            }
        };
        // A word that goes to the other place in a pair is for the other warp there.
        let places = [0, index].map(|at| self.instruction.register(at).map(|it| it.0 % 2));
        if let ([word], [Some(to), Some(from)]) = (&words[..], places)
            && self.is_wide()
            && to != from
        {
            return Ok(vec![[*word, self.dag().own(Own::LaneBit, Type::Bool, &[*word])]]);
        }
        (0..).zip(words).map(|(at, word)| Ok([word, self.lane_bit(index, at)?])).collect()
    }

    fn write_views(&mut self, views: &[[Id; 2]]) -> Translated {
        if self.plain(0)? != Value::Nothing {
            let first = self.registers(0, views.len() as u16)?;
            self.set_each(first, views);
        }
        Ok(())
    }

    fn set_each(&mut self, first: Register, views: &[[Id; 2]]) {
        match *views {
            [[low, _], [high, _]] if self.is_wide() => {
                let bit = self.own_bit(views);
                self.set_whole_mask(first, &[low, high], bit);
            }
            _ => (0..).zip(views).for_each(|(at, &[word, bit])| self.set_views(first.plus(at), word, bit)),
        }
    }

    /// The lane's bit of a mask with these words.
    fn own_bit(&mut self, views: &[[Id; 2]]) -> Id {
        match *views {
            [[_, lower], [_, upper]] if self.is_wide() && lower != upper => {
                let is_upper = self.is_upper_half();
                self.dag().select(is_upper, upper, lower)
            }
            _ => views[0][1],
        }
    }
}

fn scalar_logic(t: &mut Translator) -> Translated {
    let operation = MaskOperation::of(t.instruction.opcode).ok_or_else(|| t.unexpected(0))?;
    let (first, words) = (t.views(1)?, usize::from(t.setup.dialect.mask_words()));
    let second = match operation.logic {
        _ if operation.saves_exec && first.len() != words => {
            return Err(t.error("this mask is for waves of another size"));
        }
        _ if operation.saves_exec => {
            let (whole, bit) = (t.whole_mask(Register::EXEC), t.path.cells[cell(Register::EXEC, View::Bit)]);
            t.mask_words(whole).into_iter().map(|word| [word, bit]).collect()
        }
        Logic::Move => first.clone(),
        _ => t.views(2)?,
    };
    let both = first.iter().zip(&second).map(|(a, b)| [0, 1].map(|at| logic(t.dag(), operation, [a[at], b[at]])));
    let mut results: Vec<[Id; 2]> = both.collect();
    // Within `EXEC`, the word follows from the bits. The operands' words may be lost, and it is often only tested.
    let is_exec = |at: usize| {
        !operation.inverts[at]
            && (t.instruction.register(at + 1) == Some(Register::EXEC) || at == 1 && operation.saves_exec)
    };
    if operation.logic == Logic::And
        && !operation.inverts[2]
        && (is_exec(0) || is_exec(1))
        && results.get(..words).is_some_and(|mask| mask.iter().any(|&[word, _]| word != Dag::ZERO))
    {
        let bit = t.own_bit(&results);
        let whole = t.ballot(bit);
        results.iter_mut().zip(t.mask_words(whole)).for_each(|(result, word)| result[0] = word);
    }
    if !t.is("mov") {
        let (is_wide, dag) = (t.is_wide(), t.dag());
        let any = match results[..] {
            [[low, _], [high, _]] if is_wide => dag.pack(low, high),
            _ => results.iter().fold(Dag::ZERO, |any, result| dag.or(any, result[0])),
        };
        let is_zero = dag.is_zero(any);
        let is_nonzero = dag.not(is_zero);
        t.set_condition_code(is_nonzero);
    }
    t.write_views(if operation.saves_exec { &second } else { &results })?;
    if operation.saves_exec {
        t.set_each(Register::EXEC, &results);
    }
    Ok(())
}

fn scalar_select(t: &mut Translator) -> Translated {
    let (condition, then, otherwise) = (t.condition_code(), t.views(1)?, t.views(if t.is("cmov") { 0 } else { 2 })?);
    let chosen = then.iter().zip(otherwise).map(|(a, b)| [0, 1].map(|at| t.dag().select(condition, a[at], b[at])));
    let chosen: Vec<[Id; 2]> = chosen.collect();
    t.write_views(&chosen)
}

/// Its operands may have a float's signs on them.
fn select(t: &mut Translator) -> Translated {
    let ty = if t.ty() == Type::I16 { Type::F16 } else { Type::F32 };
    let ([otherwise, then], condition) = (t.sources(ty)?, t.mask()?);
    let value = t.dag().select(condition, then, otherwise);
    t.write(value)
}

fn indexed_move(t: &mut Translator) -> Translated {
    let (index, reads) = (t.word_of(Register::M0), t.is("movrels"));
    let first = t.registers(reads.into(), 1)?;
    let mut value = t.read(1, Type::I32)?;
    let most = t.dag().possible_bits(index);
    for (offset, register) in (0..=most).zip(first.indexed()) {
        let (held, is_chosen) = (t.word_of(register), t.dag().compare_with(Relation::Eq, UNSIGNED, index, offset));
        if reads {
            value = t.dag().select(is_chosen, held, value);
        } else {
            let new = t.dag().select(is_chosen, value, held);
            t.set(register, new);
        }
    }
    match () {
        () if !first.is_vector() => Err(t.unexpected(reads.into())),
        () if reads => t.write(value),
        () => Ok(()),
    }
}

fn insert_bits(dag: &mut Dag, [mask, set, clear]: [Id; 3]) -> Id {
    if dag.is(mask, 0xffff) {
        let (low, high) = (dag.low(set), dag.high(clear));
        return dag.pack(low, high);
    }
    if dag.is(mask, 0x7fff_ffff) && [set, clear].iter().any(|&it| dag[it].ty == Type::F32) {
        return dag.op(Op::CopySign, Type::F32, &[set, clear]);
    }
    let rest = dag.not(mask);
    let kept = dag.and(clear, rest);
    then(dag, Op::And, [set, mask], Op::Or, kept)
}

fn shift(t: &mut Translator) -> Translated {
    let (ty, op) = (t.ty(), if t.is("lshl") { Op::Shl } else { Op::Shr(t.sign()) });
    let (value, count) = match t.is("rev") {
        true => t.source(ty.min(Type::I32)).and_then(|count| Ok((t.source(ty)?, count)))?,
        false => (t.source(ty)?, t.source(Type::I32)?),
    };
    let result = shifted(t.dag(), op, value, count);
    t.write_tested(result)
}

fn scalar_shift_and_add(t: &mut Translator) -> Translated {
    let count = (1..=4).find(|count| t.is(&format!("lshl{count}"))).unwrap_or(0);
    let terms = t.sources::<2>(Type::I32)?;
    let dag = t.dag();
    let (count, wide) = (dag.word(count), terms.map(|it| dag.resize(it, Type::I64, UNSIGNED)));
    let [value, exact] = [terms, wide].map(|[a, b]| shift_then(dag, [a, count], Op::Add, b));
    let carries = dag.compare_with(Relation::Gt, UNSIGNED, exact, u32::MAX.into());
    t.set_condition_code(carries);
    t.write(value)
}

fn extract(t: &mut Translator) -> Translated {
    let (ty, sign) = (t.ty(), t.sign());
    let (value, place) = (t.source(ty)?, t.source(Type::I32)?);
    let width = match t.is_scalar() {
        true => field(t.dag(), place, 16, 7, UNSIGNED),
        false => t.source(Type::I32).map(|width| t.dag().with(Op::And, width, 31))?,
    };
    let dag = t.dag();
    let start = dag.with(Op::And, place, (ty.bits() - 1).into());
    let result = match (dag.constant_of(start), dag.constant_of(width)) {
        (Some(start), Some(width)) => field(dag, value, start as u32, width as u32, sign),
        _ => {
            let (lowered, all) = (dag.apply(Op::Shr(sign), &[value, start]), dag.constant(ty, u64::MAX));
            let above = dag.apply(Op::Shl, &[all, width]);
            let mask = dag.not(above);
            let (bits, below_top) = (dag.and(lowered, mask), dag.with(Op::Shr(UNSIGNED), mask, 1));
            let top = if sign == UNSIGNED { dag.constant(ty, 0) } else { dag.apply(Op::Xor, &[mask, below_top]) };
            then(dag, Op::Xor, [bits, top], Op::Sub, top)
        }
    };
    t.write_tested(result)
}

fn set_bit(t: &mut Translator) -> Translated {
    let (ty, sets) = (t.ty(), t.is("set1"));
    let (old, index) = (t.read(0, ty)?, t.source(Type::I32)?);
    let dag = t.dag();
    let one = dag.constant(ty, 1);
    let bit = shifted(dag, Op::Shl, one, index);
    let rest = dag.not(bit);
    let value = if sets { dag.or(old, bit) } else { dag.and(old, rest) };
    t.write(value)
}

fn count_bits(t: &mut Translator) -> Translated {
    let value = t.source(t.ty())?;
    let counted = if t.is("bcnt0") { t.dag().not(value) } else { value };
    let (count, more) =
        (t.dag().op(Op::PopCount, Type::I32, &[counted]), if t.is_scalar() { Dag::ZERO } else { t.source(Type::I32)? });
    let sum = t.dag().sum(&[count, more]);
    t.write_tested(sum)
}

/// All ones if there is no such bit.
fn find_bit(t: &mut Translator) -> Translated {
    let (is_trailing, skips_sign) = (t.is("ctz"), t.is("cls"));
    t.compute(|dag, [mut value]| {
        if skips_sign {
            let signs = dag.with(Op::Shr(Sign::Signed), value, (dag.width(value).bits() - 1).into());
            value = dag.apply(Op::Xor, &[value, signs]);
        }
        let count = if is_trailing { dag.trailing_zeros(value) } else { dag.op(Op::LeadingZeros, Type::I32, &[value]) };
        let (is_zero, none) = (dag.is_zero(value), dag.word(u32::MAX));
        dag.select(is_zero, none, count)
    })
}

/// Each byte of the selector picks a byte (0 to 7), the sign of a half (8 to 11), zeros (12) or ones.
fn permute(dag: &mut Dag, [high, low, selector]: [Id; 3]) -> Id {
    if let Some(bytes) = dag.constant_of(selector).map(|bits| (bits as u32).to_le_bytes()) {
        if let [a @ (0 | 2 | 4 | 6), b, c @ (0 | 2 | 4 | 6), d] = bytes
            && (b, d) == (a + 1, c + 1)
        {
            let [first, second] =
                [a, c].map(|at| dag.part(if at < 4 { low } else { high }, u32::from(at % 4) * 8, Type::I16));
            return dag.pack(first, second);
        }
        if bytes.iter().all(|byte| !(8..12).contains(byte)) {
            let nibbles = dag.word(bytes.iter().rev().fold(0, |nibbles, &byte| nibbles << 4 | u32::from(byte & 7)));
            let mask =
                |test: fn(u8) -> bool| u32::from_le_bytes(bytes.map(|it| if test(it) { 0xff } else { 0 })).into();
            let picked = dag.apply(Op::BytePermute, &[low, high, nibbles]);
            let kept = dag.with(Op::And, picked, mask(|byte| byte < 8));
            return dag.with(Op::Or, kept, mask(|byte| byte > 12));
        }
    }
    (0..4).fold(Dag::ZERO, |word, place| {
        let choice = field(dag, selector, 8 * place, 8, UNSIGNED);
        let [is_byte, is_sign, is_zeros] = [8, 12, 13].map(|it| dag.compare_with(Relation::Lt, UNSIGNED, choice, it));
        let doubled = dag.with(Op::Shl, choice, 1);
        let odd = dag.with(Op::Or, doubled, 1);
        let [byte, top] = [choice, odd].map(|it| dag.apply(Op::BytePermute, &[low, high, it]));
        let (sign, all) = (field(dag, top, 7, 1, Sign::Signed), dag.word(u32::MAX));
        let picked = [(is_zeros, Dag::ZERO), (is_sign, sign), (is_byte, byte)]
            .into_iter()
            .fold(all, |rest, (test, it)| dag.select(test, it, rest));
        let (picked, count) = (dag.with(Op::And, picked, 0xff), dag.word(8 * place));
        shift_then(dag, [picked, count], Op::Or, word)
    })
}

/// `(a first b) second c`.
pub fn then(dag: &mut Dag, first: Op, operands: [Id; 2], second: Op, c: Id) -> Id {
    let inner = dag.apply(first, &operands);
    dag.apply(second, &[inner, c])
}
