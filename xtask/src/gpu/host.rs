//! A launch as a driver takes it: the bytes of each buffer and of each parameter.

use anyhow::{Context, Result, bail};
use reloom::Launch;
use reloom_ir::Type;
use reloom_ir::eval::from_f64;
use serde_json::{Value, from_value, json};

use super::device::execute;
use crate::cases::read_kernels;

pub struct Host {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    /// What each buffer holds at the start.
    pub buffers: Vec<Vec<u8>>,
    /// The type of each buffer's elements, if they are floats.
    pub floats: Vec<Option<Type>>,
    arguments: Vec<Value>,
}

fn float_type(name: &Value) -> Option<Type> {
    let types = [("f16", Type::F16), ("bf16", Type::BF16), ("f32", Type::F32), ("f64", Type::F64)];
    types.into_iter().find(|&(known, _)| name == known).map(|(_, ty)| ty)
}

impl Host {
    pub fn of(launch: &Launch) -> Result<Self> {
        let file: Value = launch.to_json().parse()?;
        let buffers: Vec<Value> = from_value(file["buffers"].clone())?;
        let mut fields = buffers.iter().filter_map(|it| it["fields"].as_array()).flatten();
        if file.get("variables").or(file.get("blocks")).is_some() || fields.any(|it| it.get("pointer").is_some()) {
            bail!("a launch with `variables`, `blocks` or pointers in its buffers cannot run on a GPU");
        }
        // A kernel that does nothing leaves the buffers as the executor fills them.
        let idle = read_kernels("idle", b".visible .entry idle() { ret; }")?.remove(0);
        let filling = json!({ "grid": [1], "block": [1], "args": [], "buffers": buffers }).to_string();
        let filling =
            Launch::from_json("the launch", filling.as_bytes(), |_| Err(std::io::ErrorKind::NotFound.into()))?;
        Ok(Self {
            grid: from_value(file["grid"].clone())?,
            block: from_value(file["block"].clone())?,
            shared: from_value(file["shared"].clone())?,
            buffers: execute(&idle, &filling)?,
            floats: buffers.iter().map(|it| float_type(&it["buffer"])).collect(),
            arguments: from_value(file["args"].clone())?,
        })
    }

    /// The bytes of each parameter, given where each buffer is.
    pub fn parameters(&self, addresses: &[u64]) -> Result<Vec<Vec<u8>>> {
        let packed = self.arguments.iter().map(|it| pack(it, addresses).map(|(bytes, _)| bytes)).collect::<Option<_>>();
        packed.context("the launch has an argument of an unknown kind")
    }
}

/// An argument's bytes, as C lays them out, and its alignment.
fn pack(argument: &Value, addresses: &[u64]) -> Option<(Vec<u8>, usize)> {
    if let Some(members) = argument["struct"].as_array() {
        let (mut bytes, mut align) = (Vec::new(), 1);
        for member in members {
            let (part, part_align) = pack(member, addresses)?;
            bytes.resize(bytes.len().next_multiple_of(part_align), 0);
            bytes.extend(part);
            align = align.max(part_align);
        }
        bytes.resize(bytes.len().next_multiple_of(align), 0);
        return Some((bytes, align));
    }
    let (bits, size) = match (argument["pointer"].as_u64(), &argument["value"]) {
        (Some(buffer), _) => (addresses.get(buffer as usize)? + argument["offset"].as_u64().unwrap_or(0), 8),
        (None, value) if let Some(ty) = float_type(&argument["scalar"]) => {
            (from_f64(ty, value.as_f64().or_else(|| value.as_str()?.parse().ok())?), ty.bytes() as usize)
        }
        (None, value) => {
            (value.as_number()?.as_i128()? as u64, argument["scalar"].as_str()?[1..].parse::<usize>().ok()? / 8)
        }
    };
    Some((bits.to_le_bytes()[..size].to_vec(), size))
}
