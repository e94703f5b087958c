//! What the `.amdgpu_metadata` block says about each kernel.

use reloom_ir::Diagnostic;

use super::yaml::{self, Node, Reader};

#[derive(Debug, Default, PartialEq)]
pub struct Metadata {
    pub arguments: Vec<Argument>,
    pub max_threads: Option<u32>,
    pub required_threads: Vec<u32>,
    pub argument_bytes: Option<u32>,
    /// The sizes of shared and scratch memory, each by the name that the descriptor has for it.
    pub segments: Vec<(String, u32)>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Argument {
    pub offset: u32,
    pub size: u32,
    pub kind: String,
}

/// The starts of the keys that repeat the descriptor, count what the kernel uses, or describe its source.
const INFORMATIVE: &str = ".symbol .kind .language .kernarg_segment_align \
    .uses_dynamic_stack .wavefront_size .workgroup_processor_mode .sgpr_ .vgpr_ .agpr_ .uniform_work_group_size \
    .workgroup_size_hint .vec_type_hint .max_num_workgroups_ .device_enqueue_symbol .gfx1250_revision";
/// Likewise for an argument. What the code does with it shows in the code.
const INFORMATIVE_OF_ARGUMENT: &str =
    ".name .type_name .value_type .address_space .access .actual_access .pointee_align .is_";

fn is_among(starts: &str, key: &str) -> bool {
    starts.split_whitespace().any(|start| key.starts_with(start))
}

/// Each kernel's name, and what is said of it.
pub fn parse(lines: &[(u32, &str)]) -> Result<Vec<(String, Metadata)>, Diagnostic> {
    let mut kernels = Vec::new();
    yaml::documents(lines, |reader, document| {
        reader.mapping(document, |reader, key, value| match key {
            "amdhsa.kernels" => reader.list(value, kernel).map(|listed| kernels.extend(listed)),
            // The others give the target, the version and the formats of OpenCL's `printf`.
            _ if key.starts_with(char::is_alphabetic) => reader.skip(value),
            _ => Err(value.not_understood()),
        })
    })?;
    Ok(kernels)
}

fn kernel<'t>(reader: &mut Reader<'t>, node: Node<'t>) -> Result<(String, Metadata), Diagnostic> {
    let (mut name, mut kernel) = (String::new(), Metadata::default());
    reader.mapping(node, |reader, key, value| {
        match key {
            ".name" => name = value.text()?.into(),
            ".max_flat_workgroup_size" => kernel.max_threads = Some(value.number()?),
            ".reqd_workgroup_size" => kernel.required_threads.extend(reader.list(value, |_, size| size.number())?),
            ".kernarg_segment_size" => kernel.argument_bytes = Some(value.number()?),
            ".group_segment_fixed_size" | ".private_segment_fixed_size" => {
                kernel.segments.push((key[1..].into(), value.number()?))
            }
            ".args" => kernel.arguments.extend(reader.list(value, argument)?),
            _ if is_among(INFORMATIVE, key) => reader.skip(value)?,
            _ => return Err(value.not_understood()),
        }
        Ok(())
    })?;
    Ok((name, kernel))
}

fn argument<'t>(reader: &mut Reader<'t>, node: Node<'t>) -> Result<Argument, Diagnostic> {
    let mut argument = Argument::default();
    reader.mapping(node, |reader, key, value| {
        match key {
            ".offset" => argument.offset = value.number()?,
            ".size" => argument.size = value.number()?,
            ".value_kind" => argument.kind = value.text()?.into(),
            _ if is_among(INFORMATIVE_OF_ARGUMENT, key) => reader.skip(value)?,
            _ => return Err(value.not_understood()),
        }
        Ok(())
    })?;
    Ok(argument)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_LINE: u32 = 101;
    const AS_LLVM_WRITES: &str = "---
amdhsa.kernels:
  - .args:
      - .address_space:  global
        .name:           !str n
        .offset:         8
        .size:           4
        .value_kind:     by_value
    .language_version:
      - 2
      - 0
    .max_flat_workgroup_size: 64
    .name:           fill
    .reqd_workgroup_size:
      - 32
      - 2
      - 1
amdhsa.printf:
  - '1:1:4:%d\\n'
amdhsa.target:   amdgcn-amd-amdhsa--gfx1100
...
\t";

    fn read(text: &str) -> Result<Vec<(String, Metadata)>, Diagnostic> {
        parse(&(FIRST_LINE..).zip(text.lines()).collect::<Vec<_>>())
    }

    /// Counted from 1 within the text.
    fn refused_line(text: &str) -> u32 {
        read(text).unwrap_err().position.line + 1 - FIRST_LINE
    }

    #[test]
    fn every_layout_reads_the_same() {
        let flow = r#"{amdhsa.kernels: [{".name": 'fill', .reqd_workgroup_size: [32, 2, 1], # a comment
            .args: [{.offset: 8, .size: 4, .value_kind: by_value}], .max_flat_workgroup_size: 64}]}"#;
        let narrow = "amdhsa.kernels:\n- .name: fill\n  .max_flat_workgroup_size: 64\n  .args:\n  -\n   .offset: 8
   .size: 4\n   .value_kind: by_value\n  .reqd_workgroup_size: [32, 2, 1]";
        for text in [AS_LLVM_WRITES, flow, narrow] {
            let arguments = vec![Argument { offset: 8, size: 4, kind: "by_value".into() }];
            let expected =
                Metadata { arguments, max_threads: Some(64), required_threads: vec![32, 2, 1], ..Metadata::default() };
            assert_eq!(read(text).unwrap(), [("fill".into(), expected)], "{text}");
        }
    }

    #[test]
    fn a_list_may_be_left_empty() {
        for text in ["", "---\n...", "amdhsa.kernels:", "amdhsa.kernels: []"] {
            assert_eq!(read(text).unwrap(), [], "{text}");
        }
        let kernels = read("amdhsa.kernels:\n  - .name: 'k'\n    '.kind': ''\n    .reqd_workgroup_size:\n    .args:");
        assert_eq!(kernels.unwrap(), [("k".into(), Metadata::default())]);
    }

    #[test]
    fn a_name_is_text_whatever_it_looks_like() {
        for name in ["null", "true", "007", "1e3", ".inf", "...", "$a.b"] {
            for written in [name.to_owned(), format!("'{name}'"), format!("!str {name}")] {
                let kernels = read(&format!("amdhsa.kernels:\n  - .name: {written}"));
                assert_eq!(kernels.unwrap(), [(name.into(), Metadata::default())]);
            }
        }
    }

    #[test]
    fn what_is_not_understood_is_refused_with_its_line() {
        for (old, new, line) in [
            (".max_flat_workgroup_size", ".max_size", 12),
            (".language_version", ".dialect", 9),
            (".offset", ".place", 6),
            ("amdhsa.target", ".name", 20),
            ("size: 64", "size:", 12),
            ("- 32", "- many", 15),
            ("fill", "[fill]", 13),
            ("fill", "fill: more", 13),
            ("fill", "fill\0", 13),
        ] {
            assert_eq!(refused_line(&AS_LLVM_WRITES.replace(old, new)), line, "{new}");
        }
    }

    #[test]
    fn deep_nesting_and_aliases_are_refused() {
        for (open, close) in [("[", "]"), ("{a: ", "}"), ("- ", ""), ("? ", "")] {
            for depth in [20, 100_000] {
                assert_eq!(refused_line(&format!("notes:\n  {}1{}", open.repeat(depth), close.repeat(depth))), 2);
            }
        }
        let doubling = (1..100).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
        assert_eq!(refused_line(&format!("a0: &a0 [x]\n{}", doubling.collect::<String>())), 2);
    }

    #[test]
    fn damage_anywhere_is_read_or_refused_within_the_block() {
        for at in 0..AS_LLVM_WRITES.len() {
            let (before, after) = AS_LLVM_WRITES.split_at(at);
            for stray in "[]{},:-?&*!|>'\"%@#\\\t\n\r\0é\u{85}\u{feff}\u{2028}".chars() {
                for text in [format!("{before}{stray}"), format!("{before}{stray}{after}")] {
                    let lines = FIRST_LINE..FIRST_LINE + text.lines().count() as u32;
                    assert!(read(&text).err().is_none_or(|it| lines.contains(&it.position.line)), "{text}");
                }
            }
        }
    }
}
