//! What the `.amdgpu_metadata` block says about each kernel. It is read as LLVM lays it out, by indentation.

use reloom_ir::Diagnostic;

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

/// The starts of the keys that repeat the descriptor, count what the kernel uses, or describe its source.
const INFORMATIVE: &str = ".symbol .kind .language .kernarg_segment_ .group_segment_fixed_size .private_segment_fixed_size \
    .uses_dynamic_stack .wavefront_size .workgroup_processor_mode .sgpr_ .vgpr_ .agpr_ .uniform_work_group_size \
    .workgroup_size_hint .vec_type_hint .max_num_workgroups_ .device_enqueue_symbol .gfx1250_revision";
/// Likewise for an argument. What the code does with it shows in the code.
const INFORMATIVE_OF_ARGUMENT: &str =
    ".name .type_name .value_type .address_space .access .actual_access .pointee_align .is_";

pub fn parse<'a>(lines: &[(u32, &'a str)]) -> Result<Vec<(&'a str, Metadata<'a>)>, Diagnostic> {
    let (mut kernels, mut section, mut list): (Vec<(&str, Metadata)>, _, _) = (Vec::new(), "", "");
    let is_among = |names: &str, key: &str| names.split_whitespace().any(|start| key.starts_with(start));
    for &(number, line) in lines.iter().filter(|(_, line)| !line.trim().is_empty()) {
        let content = line.trim_start_matches([' ', '-']);
        let indent = line.len() - content.len();
        let starts_item = line[..indent].contains('-');
        let (key, value) = content.split_once(':').unwrap_or(("", content));
        let value = value.trim().trim_matches(['\'', '"']);
        if indent == 0 && key.starts_with(char::is_alphabetic) {
            section = key;
            continue;
        }
        // The others give the target, the version and the formats of OpenCL's `printf`.
        if section != "amdhsa.kernels" {
            continue;
        }
        if indent == KERNEL_INDENT {
            kernels.extend(starts_item.then(Default::default));
            list = key;
        }
        let unknown = || Diagnostic::at_line(number, "this line of the metadata is not understood");
        let (name, kernel) = kernels.last_mut().ok_or_else(unknown)?;
        let count = || value.parse::<u32>().map_err(|_| unknown());
        match (indent, list) {
            (KERNEL_INDENT, ".name") => *name = value,
            (KERNEL_INDENT, ".max_flat_workgroup_size") => kernel.max_threads = Some(count()?),
            (KERNEL_INDENT, ".args" | ".reqd_workgroup_size") if matches!(value, "" | "[]") => {}
            (ARGUMENT_INDENT, ".reqd_workgroup_size") => kernel.required_threads.push(count()?),
            (ARGUMENT_INDENT, ".args") => {
                kernel.arguments.extend(starts_item.then(Argument::default));
                let argument = kernel.arguments.last_mut().ok_or_else(unknown)?;
                match key {
                    ".offset" => argument.offset = count()?,
                    ".size" => argument.size = count()?,
                    ".value_kind" => argument.kind = value,
                    _ if is_among(INFORMATIVE_OF_ARGUMENT, key) => {}
                    _ => return Err(unknown()),
                }
            }
            (KERNEL_INDENT | ARGUMENT_INDENT, _) if is_among(INFORMATIVE, list) => {}
            _ => return Err(unknown()),
        }
    }
    Ok(kernels)
}
