//! Respells CDNA's instructions as those of RDNA that mean the same, so that one reader serves both.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{Family, Instruction, Operand, Value};
use crate::braces::expand;

/// CDNA's opcodes and RDNA's, with their choices in the same order.
///
/// Loads into half a register are missing, since the other half then depends on whether memory has error correction.
pub const RENAMED: &[(&str, &str)] = &[
    ("s_{and,or}n2{,_saveexec}_b64", "s_{and,or}_not1{,_saveexec}_b64"),
    ("s_{and,or}n1_saveexec_b64", "s_{and,or}_not0_saveexec_b64"),
    ("s_{and,or}n2_b32", "s_{and,or}_not1_b32"),
    ("s_ff1_i32_b{32,64}", "s_ctz_i32_b{32,64}"),
    ("s_flbit_i32{_b32,_b64,,_i64}", "s_{clz_i32_u32,clz_i32_u64,cls_i32,cls_i32_i64}"),
    ("v_{ffbh_u32,ffbl_b32,ffbh_i32}", "v_{clz_i32_u32,ctz_i32_b32,cls_i32}"),
    ("v_{add,sub}_{i,u}{16,32}", "v_{add,sub}_nc_{i,u}{16,32}"),
    ("v_subrev_u{16,32}", "v_subrev_nc_u{16,32}"),
    ("v_{addc,subb,subbrev}_co_u32", "v_{add,sub,subrev}_co_ci_u32"),
    ("v_accvgpr_{read,write,mov}_b32", "v_mov_b32{,,}"),
    ("v_cvt_{pkrtz_f16,flr_i32,rpi_i32}_f32", "v_cvt_{pk_rtz_f16,floor_i32,nearest_i32}_f32"),
    ("v_dot2c_f32_f16", "v_dot2acc_f32_f16"),
    ("v_dot{4c_i32_i8,8c_i32_i4}", "v_dot{4acc_i32_i8,8acc_i32_i4}"),
    ("s_load_dword{,x2,x4,x8,x16}", "s_load_b{32,64,128,256,512}"),
    (
        "{global,flat,scratch,buffer}_load_{ubyte,sbyte,ushort,sshort,dword,dwordx2,dwordx3,dwordx4}",
        "{global,flat,scratch,scratch}_load_{u8,i8,u16,i16,b32,b64,b96,b128}",
    ),
    (
        "{global,flat,scratch,buffer}_store_{byte,short,dword,dwordx2,dwordx3,dwordx4,byte_d16_hi,short_d16_hi}",
        "{global,flat,scratch,scratch}_store_{b8,b16,b32,b64,b96,b128,d16_hi_b8,d16_hi_b16}",
    ),
    (
        "{global,flat}_atomic_{add,sub,inc,dec,umin,umax}{,_x2}",
        "{global,flat}_atomic_{add,sub,inc,dec,min,max}_u{32,64}",
    ),
    ("{global,flat}_atomic_{smin,smax}{,_x2}", "{global,flat}_atomic_{min,max}_i{32,64}"),
    ("{global,flat}_atomic_{and,or,xor,swap,cmpswap}{,_x2}", "{global,flat}_atomic_{and,or,xor,swap,cmpswap}_b{32,64}"),
    ("ds_read_{u8,i8,u16,i16,b32,b64,b96,b128}", "ds_load_{u8,i8,u16,i16,b32,b64,b96,b128}"),
    ("ds_write_b{8,16,32,64,96,128,8_d16_hi,16_d16_hi}", "ds_store_b{8,16,32,64,96,128,8_d16_hi,16_d16_hi}"),
    ("ds_{read,write}2{,st64}_b{32,64}", "ds_{load,store}_2addr{,_stride64}_b{32,64}"),
    ("ds_{cmpst,cmpst_rtn,wrxchg_rtn}_b{32,64}", "ds_{cmpstore,cmpstore_rtn,storexchg_rtn}_b{32,64}"),
    ("buffer_{wbl2,inv,invl2,wbinvl1,wbinvl1_vol}", "global_{wb,inv,inv,inv,inv}"),
];

/// The modifier that stands for `sext()` round each operand.
pub const SIGN_EXTENSIONS: [&str; 4] =
    ["sext of operand 1", "sext of operand 2", "sext of operand 3", "sext of operand 4"];

pub fn respell(instruction: &mut Instruction) {
    static NAMES: LazyLock<FxHashMap<String, String>> =
        LazyLock::new(|| RENAMED.iter().flat_map(|(own, rdna)| expand(own).into_iter().zip(expand(rdna))).collect());
    let written = instruction.opcode.strip_suffix("_sdwa").unwrap_or(instruction.opcode);
    instruction.opcode = NAMES.get(written).map_or(written, String::as_str);
    for (operand, name) in instruction.operands.iter_mut().zip(SIGN_EXTENSIONS) {
        if let Value::Name(text) = operand.value
            && let Some(inner) = text.strip_prefix("sext(").and_then(|it| it.strip_suffix(')'))
        {
            *operand = Operand::parse(inner);
            instruction.modifiers.push((name, ""));
        }
    }
    match &mut instruction.operands[..] {
        [.., expected, value] if written.starts_with("ds_cmpst") => std::mem::swap(expected, value),
        [value, address, ..] if written.starts_with("buffer_store") => std::mem::swap(value, address),
        _ => {}
    }
    match (instruction.dialect.family, written) {
        (Family::Cdna2, "buffer_wbl2" | "buffer_invl2") => instruction.modifiers.push(("scope", "SCOPE_SYS")),
        (Family::Cdna2, "buffer_wbinvl1" | "buffer_wbinvl1_vol") => instruction.modifiers.push(("scope", "SCOPE_DEV")),
        (Family::Cdna3, _) if ["global_", "flat_", "scratch_"].iter().any(|it| instruction.opcode.starts_with(it)) => {
            respell_scope(instruction)
        }
        _ => {}
    }
}

/// Two bits give the scope, except on an atomic, where one of them asks for the old value.
fn respell_scope(instruction: &mut Instruction) {
    let modifiers = &mut instruction.modifiers;
    // With no operand before it, a modifier looks like one.
    if let [Operand { value: Value::Name(name), .. }] = instruction.operands[..] {
        instruction.operands.clear();
        modifiers.push((name, ""));
    }
    let [first, second, is_streaming] =
        ["sc0", "sc1", "nt"].map(|name| modifiers.extract_if(.., |it| *it == (name, "")).count() > 0);
    let is_atomic = instruction.opcode.contains("_atomic");
    let scope = match (is_atomic, first, second) {
        (true, _, true) | (false, true, true) => Some("SCOPE_SYS"),
        (true, _, false) | (false, false, true) => Some("SCOPE_DEV"),
        (false, true, false) => Some("SCOPE_SE"),
        (false, false, false) => None,
    };
    modifiers.extend(scope.map(|it| ("scope", it)));
    modifiers.extend((is_atomic && first).then_some(("glc", "")));
    modifiers.extend(is_streaming.then_some(("slc", "")));
}
