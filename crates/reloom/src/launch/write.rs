//! Writes a launch file.

use reloom_exec::{Argument, Buffer, Distribution, Element, Field, Source};
use serde_json::{Value, json};

use super::{Launch, element_name, spell};

pub(super) fn launch(Launch { kernel, inner }: &Launch) -> Value {
    let mut file = kernel.as_ref().map_or(json!({}), |kernel| json!({ "kernel": kernel }));
    (file["grid"], file["block"], file["shared"]) = (json!(inner.grid), json!(inner.block), json!(inner.shared));
    if let Some(blocks) = &inner.only_blocks {
        file["blocks"] = json!(blocks);
    }
    if let Some(cluster) = inner.cluster {
        file["cluster"] = json!(cluster);
    }
    file["args"] = inner.arguments.iter().map(argument).collect();
    file["buffers"] = inner.buffers.iter().map(buffer).collect();
    if !inner.variables.is_empty() {
        file["variables"] =
            inner.variables.iter().map(|(name, it)| joined(json!({ "name": name }), buffer(it))).collect();
    }
    file
}

fn joined(mut first: Value, mut second: Value) -> Value {
    if let (Some(first), Some(second)) = (first.as_object_mut(), second.as_object_mut()) {
        first.append(second);
    }
    first
}

/// JSON has no numbers for infinity and NaN, so those are strings.
fn number(element: Element, bits: u64) -> Value {
    let text = spell(element, bits);
    text.parse().map_or(Value::String(text), Value::Number)
}

fn argument(it: &Argument) -> Value {
    match it {
        Argument::Scalar(element, bits) => {
            json!({ "scalar": element_name(*element), "value": number(*element, *bits) })
        }
        Argument::Pointer { buffer, offset: 0 } => json!({ "pointer": buffer }),
        Argument::Pointer { buffer, offset } => json!({ "pointer": buffer, "offset": offset }),
        &Argument::TensorMap { ref map, buffer, offset } => json!({
            "tensor_map": argument(&Argument::Pointer { buffer, offset }),
            "type": element_name(map.element),
            "sizes": map.sizes,
            "strides": map.strides,
            "box": map.sides,
            "swizzle": map.swizzle,
        }),
        Argument::Struct(members) => json!({ "struct": members.iter().map(argument).collect::<Value>() }),
    }
}

fn buffer(it: &Buffer) -> Value {
    let (pattern, count) = match it {
        Buffer::Random { pattern, count } => (pattern, count.map_or(json!("unbounded"), Value::from)),
        Buffer::Bytes(element, bytes) => {
            let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let values = bytes.chunks(element.ty.bytes() as usize).map(|bytes| number(*element, bits(bytes)));
            return json!({ "buffer": element_name(*element), "count": values.len(), "values": values.collect::<Value>() });
        }
    };
    let (kind, contents) = match pattern.as_plain() {
        Some(values) => (element_name(values.element), distribution(values)),
        None => (
            "record",
            json!({ "stride": pattern.stride, "fields": pattern.fields.iter().map(field).collect::<Value>() }),
        ),
    };
    joined(json!({ "buffer": kind, "count": count, "seed": pattern.seed }), contents)
}

fn field(Field { offset, source }: &Field) -> Value {
    match source {
        Source::Values(values) => {
            joined(json!({ "offset": offset, "scalar": element_name(values.element) }), distribution(values))
        }
        Source::Pointer(buffer) => json!({ "offset": offset, "pointer": buffer }),
    }
}

fn distribution(Distribution { element, low, high, picks, pick_percent }: &Distribution) -> Value {
    let mut values = json!({ "min": number(*element, *low), "max": number(*element, *high) });
    if !picks.is_empty() {
        values["picks"] = picks.iter().map(|&bits| number(*element, bits)).collect();
        values["pick_percent"] = json!(pick_percent);
    }
    values
}
