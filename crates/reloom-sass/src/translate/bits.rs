//! Moves, logic, shifts and bit fields.

use reloom_ir::{Op, PERMUTE_MODES, Relation, Sign, Type};

use super::{Opcodes, Translated, Translator};
use crate::listing::{File, Register};
use reloom_flow::truth_table::formula;
use reloom_flow::{Dag, Id};

pub const OPCODES: Opcodes = &[
    ("MOV UMOV", copy),
    ("R2UR", to_uniform),
    ("RPCMOV", copy_return_address),
    ("SEL USEL", select),
    ("LOP3 ULOP3", logic),
    ("PLOP3 UPLOP3", predicate_logic),
    ("SHF USHF", shift),
    ("PRMT UPRMT", permute),
    ("POPC UPOPC", |t| unary(t, Op::PopCount)),
    ("BREV UBREV", |t| unary(t, Op::BitReverse)),
    ("FLO UFLO", find_leading),
    ("BMSK UBMSK", bit_mask),
    ("SGXT USGXT", extend_field),
    ("P2R UP2UR", predicates_to_bits),
    ("R2P UR2UP", bits_to_predicates),
];

const PREDICATE_COUNT: u16 = 7;

fn copy(t: &mut Translator) -> Translated {
    // ptxas marks the moves that keep a uniform register in an ordinary one.
    t.ignore(&["SPILL"]);
    let ty = t.word_or_pair();
    t.assign(|t| t.source(ty))
}

/// ptxas borrows the register of the return address when it is short of others.
fn copy_return_address(t: &mut Translator) -> Translated {
    t.required(&[("32", ())])?;
    let mut side = || match t.peek().map(|it| it.text) {
        Some(half @ ("Rpc.LO" | "Rpc.HI")) => {
            t.operand().map(|_| Register { file: File::Hidden, index: 3 + u16::from(half == "Rpc.HI") })
        }
        _ => t.register(),
    };
    let (to, from) = (side()?, side()?);
    let value = t.read(from);
    t.write(to, value);
    Ok(())
}

/// ptxas only moves a value to a uniform register where every lane holds the same.
fn to_uniform(t: &mut Translator) -> Translated {
    let (flag, destination, value) = (t.optional_predicate_register()?, t.register()?, t.word()?);
    t.write(destination, value);
    // The one lane that broadcasts goes on to use the value, and a fill only undoes a spill.
    t.ignore(&["BROADCAST", "FILL"]);
    if t.survey.waterfalls.contains(&t.place.index) {
        // The flag says that the lane has to wait for its turn.
        let keeps_flag = t.flag("OR");
        flag.into_iter().filter(|_| !keeps_flag).for_each(|flag| t.write(flag, Dag::FALSE));
        return Ok(());
    }
    // Alone, the predicate only guards the choice of a path for a converged warp, which is not taken.
    t.require(flag.is_none_or(Register::is_fixed) || destination.is_fixed())
}

fn select(t: &mut Translator) -> Translated {
    let ty = t.word_or_pair();
    t.assign(|t| {
        let ([then, otherwise], condition) = (t.sources(ty)?, t.predicate()?);
        Ok(t.dag().select(condition, then, otherwise))
    })
}

fn unary(t: &mut Translator, op: Op) -> Translated {
    t.assign(|t| t.word().map(|value| t.dag().apply(op, &[value])))
}

fn logic(t: &mut Translator) -> Translated {
    t.required(&[("LUT", ())])?;
    let (flag, destination) = (t.optional_predicate_register()?, t.register()?);
    let (inputs, table, extra) = (t.sources(Type::I32)?, t.number()? as u8, t.predicate_or(Dag::FALSE)?);
    let combine = if t.flag("PAND") { Op::And } else { Op::Or };
    let result = formula(t.dag(), table, inputs);
    t.write(destination, result);
    if let Some(flag) = flag {
        let is_set = t.dag().compare_with(Relation::Ne, Sign::Signed, result, 0);
        let combined = t.dag().apply(combine, &[is_set, extra]);
        t.write(flag, combined);
    }
    Ok(())
}

fn predicate_logic(t: &mut Translator) -> Translated {
    t.required(&[("LUT", ())])?;
    let destinations = [t.predicate_register()?, t.predicate_register()?];
    let inputs = [t.predicate()?, t.predicate()?, t.predicate()?];
    for destination in destinations {
        let table = t.number()? as u8;
        let result = formula(t.dag(), table, inputs);
        t.write(destination, result);
    }
    Ok(())
}

/// `SHF`: one word of a shifted pair. The count wraps with `.W`, and otherwise stops at the type's width.
fn shift(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (is_left, (ty, sign)) = (t.required(&[("L", true), ("R", false)])?, t.integer_type());
        let (wraps, wants_high, [low, count, high]) = (t.flag("W"), t.flag("HI"), t.sources(Type::I32)?);
        t.require(ty.bits() >= 32)?;
        let dag = t.dag();
        let bounded = if wraps { dag.with(Op::And, count, (ty.bits() - 1).into()) } else { count };
        let op = if is_left { Op::Shl } else { Op::Shr(sign) };
        if ty == Type::I64 {
            let whole = dag.pack(low, high);
            let shifted = dag.apply(op, &[whole, bounded]);
            return Ok(if wants_high { dag.high(shifted) } else { dag.low(shifted) });
        }
        if is_left != wants_high {
            return Ok(dag.apply(op, &[if is_left { low } else { high }, bounded]));
        }
        let funnel = dag.apply(if is_left { Op::FunnelLeft } else { Op::FunnelRight }, &[low, high, count]);
        let in_range = if wraps { Dag::TRUE } else { dag.compare_with(Relation::Lt, Sign::Unsigned, count, 32) };
        Ok(dag.select(in_range, funnel, if is_left { low } else { high }))
    })
}

fn permute(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let [low, mut selector, high] = t.sources(Type::I32)?;
        let (mode, dag) = (PERMUTE_MODES.iter().find(|(name, _)| t.flag(&name.to_uppercase())), t.dag());
        if let Some(&(_, selectors)) = mode {
            let choice = dag.with(Op::And, selector, 3);
            let operands = [dag.constant(Type::I64, selectors), dag.with(Op::Shl, choice, 4)];
            let chosen = dag.apply(Op::Shr(Sign::Unsigned), &operands);
            let word = dag.low(chosen);
            selector = dag.with(Op::And, word, 0x7777);
        }
        if let Some(plain) = dag.constant_of(selector).and_then(|it| fixed_permutation(dag, [low, high], it as u16)) {
            return Ok(plain);
        }
        let picked = dag.apply(Op::BytePermute, &[low, high, selector]);
        if dag.possible_bits(selector) & 0x8888 == 0 {
            return Ok(picked);
        }
        // The top bit of a nibble asks for the byte's sign, eight times.
        let (halved, ones) = (dag.with(Op::Shr(Sign::Unsigned), selector, 1), dag.word(u32::MAX));
        let requests = dag.with(Op::And, halved, 0x4444);
        let wanted = dag.apply(Op::BytePermute, &[Dag::ZERO, ones, requests]);
        let lowered = dag.with(Op::Shr(Sign::Unsigned), picked, 7);
        let signs = dag.with(Op::And, lowered, 0x0101_0101);
        let filled = dag.with(Op::Mul, signs, 0xff);
        Ok(formula(dag, 0xca, [wanted, filled, picked]))
    })
}

/// The permutations that ptxas uses to extend a byte or a half, and to pair halves.
fn fixed_permutation(dag: &mut Dag, words: [Id; 2], selector: u16) -> Option<Id> {
    let nibbles = [0, 4, 8, 12].map(|start| u32::from(selector >> start & 15));
    let is_zero = nibbles.map(|nibble| dag.is(words[nibble as usize / 4 % 2], 0));
    let part = |dag: &mut Dag, byte: u32, ty| dag.part(words[byte as usize / 4], byte % 4 * 8, ty);
    let is_half = |at: usize| nibbles[at] < 8 && nibbles[at] % 2 == 0 && nibbles[at + 1] == nibbles[at] + 1;
    for (ty, is_whole) in [(Type::I8, nibbles[0] < 8), (Type::I16, is_half(0))] {
        let size = ty.bytes() as usize;
        let sign = match () {
            () if is_zero[size..].iter().all(|&it| it) => Sign::Unsigned,
            () if nibbles[size..].iter().all(|&it| it == nibbles[size - 1] + 8) => Sign::Signed,
            () => continue,
        };
        if is_whole {
            let value = part(dag, nibbles[0], ty);
            return Some(dag.resize(value, Type::I32, sign));
        }
    }
    if nibbles[0] < 8 && nibbles[0] % 4 == 0 && is_half(0) && nibbles[2..] == [nibbles[0] + 2, nibbles[0] + 3] {
        return Some(words[nibbles[0] as usize / 4]);
    }
    let half = |dag: &mut Dag, at: usize| match is_zero[at] && is_zero[at + 1] {
        true => Some(dag.constant(Type::I16, 0)),
        false => is_half(at).then(|| part(dag, nibbles[at], Type::I16)),
    };
    let (low, high) = (half(dag, 0)?, half(dag, 2)?);
    Some(dag.pack(low, high))
}

/// `FLO`: where the highest bit that differs from the sign is, or -1.
fn find_leading(t: &mut Translator) -> Translated {
    t.assign(|t| {
        t.unused_predicates()?;
        let (sign, gives_shift, mut value) = (t.sign(), t.flag("SH"), t.word()?);
        let dag = t.dag();
        if sign == Sign::Signed {
            let signs = dag.with(Op::Shr(sign), value, 31);
            value = dag.apply(Op::Xor, &[value, signs]);
        }
        let zeros = dag.apply(Op::LeadingZeros, &[value]);
        if gives_shift {
            let (is_zero, none) = (dag.compare_with(Relation::Eq, sign, value, 0), dag.word(u32::MAX));
            return Ok(dag.select(is_zero, none, zeros));
        }
        let top = dag.word(31);
        Ok(dag.apply(Op::Sub, &[top, zeros]))
    })
}

fn bit_count(t: &mut Translator, wraps: bool) -> Translated<Id> {
    t.word().map(|count| if wraps { t.dag().with(Op::And, count, 31) } else { count })
}

fn ones(dag: &mut Dag, count: Id) -> Id {
    let one = dag.word(1);
    let power = dag.apply(Op::Shl, &[one, count]);
    dag.with(Op::Add, power, u64::MAX)
}

fn bit_mask(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let wraps = t.flag("W");
        let (start, length) = (bit_count(t, wraps)?, bit_count(t, wraps)?);
        let field = ones(t.dag(), length);
        Ok(t.dag().apply(Op::Shl, &[field, start]))
    })
}

fn extend_field(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (sign, wraps, value) = (t.sign(), t.flag("W"), t.word()?);
        let length = bit_count(t, wraps)?;
        let dag = t.dag();
        if sign == Sign::Unsigned {
            let mask = ones(dag, length);
            return Ok(dag.apply(Op::And, &[value, mask]));
        }
        let operands = [dag.word(32), dag.with(Op::Min(Sign::Unsigned), length, 32)];
        let unused = dag.apply(Op::Sub, &operands);
        let raised = dag.apply(Op::Shl, &[value, unused]);
        Ok(dag.apply(Op::Shr(sign), &[raised, unused]))
    })
}

fn predicate_file(t: &mut Translator) -> Translated<File> {
    let operand = t.operand()?;
    match operand.text {
        "PR" => Ok(File::Predicate),
        "UPR" => Ok(File::UniformPredicate),
        _ => Err(t.unexpected(operand)),
    }
}

fn masked_predicates(t: &mut Translator, file: File) -> Translated<impl Iterator<Item = Register> + use<>> {
    // A listing leaves out a mask of all eight bits.
    let mask = if t.peek().is_none() { 0xff } else { t.number()? };
    Ok((0..PREDICATE_COUNT).filter(move |index| mask >> index & 1 == 1).map(move |index| Register { file, index }))
}

const BYTES: &[(&str, u16)] = &[("B0", 0), ("B1", 8), ("B2", 16), ("B3", 24)];

fn predicates_to_bits(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (start, file, mut bits) = (t.choice(BYTES).unwrap_or(0), predicate_file(t)?, t.word()?);
        for register in masked_predicates(t, file)? {
            let (condition, bit) = (t.read(register), 1u32 << (start + register.index));
            let dag = t.dag();
            let set = dag.word(bit);
            let parts = [dag.with(Op::And, bits, (!bit).into()), dag.select(condition, set, Dag::ZERO)];
            bits = dag.apply(Op::Or, &parts);
        }
        Ok(bits)
    })
}

fn bits_to_predicates(t: &mut Translator) -> Translated {
    let (file, byte) = (predicate_file(t)?, t.source(Type::I8)?);
    let bits = t.dag().resize(byte, Type::I32, Sign::Unsigned);
    for register in masked_predicates(t, file)? {
        let bit = t.dag().with(Op::And, bits, 1 << register.index);
        let is_set = t.dag().compare_with(Relation::Ne, Sign::Signed, bit, 0);
        t.write(register, is_set);
    }
    Ok(())
}
