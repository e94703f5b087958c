//! What the `.amdgpu_metadata` block says about each kernel. It is read as LLVM lays it out, by indentation.

#[derive(Default)]
pub struct Metadata<'a> {
    pub arguments: Vec<Argument<'a>>,
    pub max_threads: Option<u32>,
    pub required_threads: Vec<u32>,
}

#[derive(Default)]
pub struct Argument<'a> {
    pub offset: u32,
    pub size: u32,
    pub kind: &'a str,
}

const KERNEL_INDENT: usize = 4;
const ARGUMENT_INDENT: usize = 8;

pub fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<(&'a str, Metadata<'a>)> {
    let (mut kernels, mut section, mut list): (Vec<(&str, Metadata)>, _, _) = (Vec::new(), "", "");
    for line in lines {
        let content = line.trim_start_matches([' ', '-']);
        let indent = line.len() - content.len();
        let starts_item = line[..indent].contains('-');
        let (key, value) = content.split_once(':').unwrap_or(("", content));
        let value = value.trim().trim_matches(['\'', '"']);
        if indent == 0 {
            section = key;
        }
        if section != "amdhsa.kernels" {
            continue;
        }
        if indent == KERNEL_INDENT {
            kernels.extend(starts_item.then(Default::default));
            list = key;
        }
        let Some((name, kernel)) = kernels.last_mut() else { continue };
        match (indent, list) {
            (KERNEL_INDENT, ".name") => *name = value,
            (KERNEL_INDENT, ".max_flat_workgroup_size") => kernel.max_threads = value.parse().ok(),
            (ARGUMENT_INDENT, ".reqd_workgroup_size") => kernel.required_threads.extend(value.parse::<u32>()),
            (ARGUMENT_INDENT, ".args") => {
                kernel.arguments.extend(starts_item.then(Argument::default));
                let Some(argument) = kernel.arguments.last_mut() else { continue };
                let bytes = value.parse().unwrap_or(u32::MAX);
                match key {
                    ".offset" => argument.offset = bytes,
                    ".size" => argument.size = bytes,
                    ".value_kind" => argument.kind = value,
                    _ => {}
                }
            }
            _ => {}
        }
    }
    kernels
}
