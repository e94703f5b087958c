//! Reads a launch file. Each error names the path of the value at fault, such as `args[2].count`.

use std::io;

use reloom_exec::{Argument, Buffer, Distribution, Element, Field, Pattern, Source, TensorMap};
use reloom_ir::eval::{from_f64, to_f64};
use serde_json::Value;

use super::keys::{self, Key};
use super::{ELEMENTS, Launch, element_name, npy};

const MAX_BUFFER_BYTES: u64 = 4 << 30;
const MAX_STRIDE: u32 = 1 << 20;

type Result<T> = std::result::Result<T, String>;
type Open<'a> = &'a dyn Fn(&str) -> io::Result<Vec<u8>>;

/// A value, and how to get to it.
#[derive(Clone)]
struct Node<'a> {
    value: &'a Value,
    path: String,
}

impl<'a> Node<'a> {
    fn problem(&self, what: &str) -> String {
        if self.path.is_empty() { format!("the launch {what}") } else { format!("`{}` {what}", self.path) }
    }

    fn get(&self, key: &str) -> Option<Self> {
        let path = if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) };
        Some(Self { value: self.value.get(key)?, path })
    }

    fn require(&self, key: &str) -> Result<Self> {
        self.get(key).ok_or_else(|| self.problem(&format!("has no `{key}`")))
    }

    fn optional<T>(&self, key: &str, read: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        self.get(key).as_ref().map(read).transpose()
    }

    fn allow_only(&self, keys: &[&str]) -> Result<()> {
        match self.value.as_object().into_iter().flat_map(|it| it.keys()).find(|key| !keys.contains(&key.as_str())) {
            Some(key) => Err(self.problem(&format!("has `{key}`, which is not one of {}", keys.join(", ")))),
            None => Ok(()),
        }
    }

    /// For an object that may have keys of its own.
    fn refuse_misspelt(&self, known: &[Key]) -> Result<()> {
        match self.value.as_object().and_then(|object| keys::misspelt(object, known)) {
            Some((key, meant)) => Err(self.problem(&format!("has `{key}`, which seems to be meant as `{meant}`"))),
            None => Ok(()),
        }
    }

    fn list<T>(&self, mut read: impl FnMut(&Self) -> Result<T>) -> Result<Vec<T>> {
        let items = self.value.as_array().ok_or_else(|| self.problem("must be a list"))?;
        items
            .iter()
            .enumerate()
            .map(|(index, value)| read(&Self { value, path: format!("{}[{index}]", self.path) }))
            .collect()
    }

    fn text(&self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.problem("must be a string"))
    }

    fn natural<T: TryFrom<u64>>(&self) -> Result<T> {
        let number = self.value.as_u64().ok_or_else(|| self.problem("must be a whole number, not below 0"))?;
        T::try_from(number).map_err(|_| self.problem("is too large"))
    }

    /// Axes that are left out are `filler`.
    fn triple(&self, filler: u32) -> Result<[u32; 3]> {
        let given = self.list(Self::natural)?;
        if !(1..=3).contains(&given.len()) {
            return Err(self.problem("must have one to three numbers"));
        }
        Ok(std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(filler)))
    }

    fn element(&self) -> Result<Element> {
        let found = ELEMENTS.iter().find(|(name, _)| Some(*name) == self.value.as_str());
        found
            .map(|&(_, element)| element)
            .ok_or_else(|| self.problem(&format!("must be one of {}", ELEMENTS.map(|(name, _)| name).join(", "))))
    }

    /// The bit pattern of a number. A float may be a string, such as `"inf"`.
    fn bits(&self, element: Element) -> Result<u64> {
        let Element { ty, sign } = element;
        let bits = if ty.is_float() {
            self.value.as_f64().or_else(|| self.value.as_str()?.parse().ok()).map(|value| from_f64(ty, value))
        } else {
            let number = self.value.as_number().and_then(|it| it.as_i128());
            number.filter(|&it| ty.number(it as u64, sign) == it).map(|it| it as u64 & ty.mask())
        };
        bits.ok_or_else(|| {
            self.problem(&format!("is {}, which is not a value of `{}`", self.value, element_name(element)))
        })
    }
}

pub(super) fn launch(root: &Value, open: Open) -> Result<Launch> {
    let root = Node { value: root, path: String::new() };
    root.refuse_misspelt(keys::LAUNCH)?;
    let mut reader = Reader { open, buffers: Vec::new(), pointers: Vec::new() };
    let (grid, block) = (root.require("grid")?.triple(1)?, root.require("block")?.triple(1)?);
    let arguments = root.require("args")?.list(|it| reader.argument(it))?;
    root.optional("buffers", |buffers| buffers.list(|it| reader.numbered_buffer(it)))?;
    let variable = |it: &Node| {
        let buffer = reader.buffer(it)?;
        Ok((it.require("name")?.text()?.to_owned(), buffer))
    };
    let variables = root.optional("variables", |variables| variables.list(variable))?.unwrap_or_default();
    if let Some((_, node)) = reader.pointers.iter().find(|(number, _)| *number >= reader.buffers.len()) {
        return Err(format!("`{node}` names a buffer that the launch does not have"));
    }
    let inner = reloom_exec::Launch {
        grid,
        block,
        cluster: root.optional("cluster", |it| it.triple(1))?,
        shared: root.optional("shared", Node::natural)?.unwrap_or(0),
        arguments,
        buffers: reader.buffers,
        variables,
        only_blocks: root.optional("blocks", |blocks| blocks.list(|it| it.triple(0)))?,
    };
    Ok(Launch { kernel: root.optional("kernel", Node::text)?.map(str::to_owned), inner })
}

struct Reader<'a> {
    open: Open<'a>,
    buffers: Vec<Buffer>,
    /// Each buffer number that was mentioned, and where.
    pointers: Vec<(usize, String)>,
}

impl Reader<'_> {
    fn argument(&mut self, node: &Node) -> Result<Argument> {
        if let Some(element) = node.optional("scalar", Node::element)? {
            node.allow_only(&["scalar", "value", "name"])?;
            Ok(Argument::Scalar(element, node.require("value")?.bits(element)?))
        } else if let Some(members) = node.get("struct") {
            node.refuse_misspelt(keys::STRUCT)?;
            members.list(|member| self.argument(member)).map(Argument::Struct)
        } else if let Some(number) = node.get("pointer") {
            node.allow_only(&["pointer", "offset", "name"])?;
            Ok(Argument::Pointer {
                buffer: self.pointer(&number)?,
                offset: node.optional("offset", Node::natural)?.unwrap_or(0),
            })
        } else if let Some(tensor) = node.get("tensor_map") {
            self.tensor_map(node, &tensor)
        } else if node.get("buffer").is_some() {
            Ok(Argument::Pointer { buffer: self.numbered_buffer(node)?, offset: 0 })
        } else {
            node.refuse_misspelt(keys::ARGUMENT)?;
            Err(node.problem("must have `buffer`, `scalar`, `struct`, `pointer` or `tensor_map`"))
        }
    }

    fn tensor_map(&mut self, node: &Node, tensor: &Node) -> Result<Argument> {
        node.allow_only(&["tensor_map", "type", "sizes", "strides", "box", "swizzle", "name"])?;
        let Argument::Pointer { buffer, offset } = self.argument(tensor)? else {
            return Err(tensor.problem("must have `buffer` or `pointer`"));
        };
        let (element, sizes) = (node.require("type")?.element()?, node.require("sizes")?.list(Node::natural::<u32>)?);
        let dense = sizes.iter().scan(element.ty.bytes().into(), |stride: &mut u64, &size| {
            *stride = stride.saturating_mul(size.into());
            Some(*stride)
        });
        let dense = dense.take(sizes.len().saturating_sub(1)).collect();
        let map = TensorMap {
            element,
            sizes,
            strides: node.optional("strides", |it| it.list(Node::natural))?.unwrap_or(dense),
            sides: node.require("box")?.list(Node::natural)?,
            swizzle: node.optional("swizzle", Node::natural)?.unwrap_or(0),
        };
        map.problem().map_or(Ok(Argument::TensorMap { map, buffer, offset }), |it| Err(node.problem(it)))
    }

    fn pointer(&mut self, node: &Node) -> Result<usize> {
        let number = node.natural()?;
        self.pointers.push((number, node.path.clone()));
        Ok(number)
    }

    fn numbered_buffer(&mut self, node: &Node) -> Result<usize> {
        let buffer = self.buffer(node)?;
        self.buffers.push(buffer);
        Ok(self.buffers.len() - 1)
    }

    fn buffer(&mut self, node: &Node) -> Result<Buffer> {
        node.allow_only(&[
            "buffer",
            "count",
            "values",
            "file",
            "min",
            "max",
            "picks",
            "pick_percent",
            "seed",
            "stride",
            "fields",
            "name",
        ])?;
        let seed = node.optional("seed", Node::natural)?.unwrap_or(self.buffers.len() as u64);
        let kind = node.require("buffer")?;
        let pattern = if kind.value == "record" {
            self.records(node, seed)?
        } else if let Some(bytes) = self.given_bytes(node, kind.element()?)? {
            return Ok(Buffer::Bytes(kind.element()?, bytes.into()));
        } else {
            Pattern::plain(seed, distribution(node, kind.element()?)?)
        };
        let count = node.require("count")?;
        let buffer =
            Buffer::Random { pattern, count: (count.value != "unbounded").then(|| count.natural()).transpose()? };
        match buffer.size() {
            Some(size) if size > MAX_BUFFER_BYTES => Err(count.problem("is past the limit of 4 GiB a buffer")),
            _ => Ok(buffer),
        }
    }

    fn given_bytes(&self, node: &Node, element: Element) -> Result<Option<Vec<u8>>> {
        let size = element.ty.bytes() as usize;
        let bytes = if let Some(file) = node.get("file") {
            let name = file.text()?;
            let read = (self.open)(name).and_then(|mut bytes| {
                let header = bytes.len() - npy::read(element, &bytes)?.len();
                bytes.drain(..header);
                Ok(bytes)
            });
            read.map_err(|error| file.problem(&format!("names `{name}`, which cannot be read: {error}")))?
        } else if let Some(values) = node.get("values") {
            values
                .list(|it| it.bits(element))?
                .iter()
                .flat_map(|bits| bits.to_le_bytes().into_iter().take(size))
                .collect()
        } else {
            return Ok(None);
        };
        match node.optional("count", Node::natural::<usize>)? {
            Some(count) if count != bytes.len() / size => {
                Err(node.problem(&format!("has a count of {count} but {} values", bytes.len() / size)))
            }
            _ => Ok(Some(bytes)),
        }
    }

    fn records(&mut self, node: &Node, seed: u64) -> Result<Pattern> {
        let stride = node.require("stride")?.natural()?;
        if !(1..=MAX_STRIDE).contains(&stride) {
            return Err(node.problem(&format!("must have a stride from 1 to {MAX_STRIDE}")));
        }
        let fields = node.require("fields")?.list(|field| {
            field.refuse_misspelt(keys::FIELD)?;
            let source = match field.get("pointer") {
                Some(number) => Source::Pointer(self.pointer(&number)?),
                None => Source::Values(distribution(field, field.require("scalar")?.element()?)?),
            };
            let offset: u32 = field.require("offset")?.natural()?;
            if offset.saturating_add(source.element().ty.bytes()) > stride {
                return Err(field.problem("ends past the stride"));
            }
            Ok(Field { offset, source })
        })?;
        Ok(Pattern { seed, stride, fields })
    }
}

fn distribution(node: &Node, element: Element) -> Result<Distribution> {
    let Element { ty, sign } = element;
    let defaults = if ty.is_float() { [from_f64(ty, -1.0), from_f64(ty, 1.0)] } else { [0, 100] };
    let low = node.optional("min", |it| it.bits(element))?.unwrap_or(defaults[0]);
    let high = node.optional("max", |it| it.bits(element))?.unwrap_or(defaults[1]);
    let is_ordered =
        if ty.is_float() { to_f64(ty, low) <= to_f64(ty, high) } else { ty.number(low, sign) <= ty.number(high, sign) };
    if !is_ordered {
        return Err(node.problem("has a `min` above its `max`"));
    }
    let picks = node.optional("picks", |picks| picks.list(|it| it.bits(element)))?.unwrap_or_default();
    Ok(Distribution {
        element,
        low,
        high,
        picks,
        pick_percent: node.optional("pick_percent", Node::natural)?.unwrap_or(50),
    })
}
