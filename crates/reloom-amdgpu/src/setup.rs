//! How a kernel is started: what its registers hold, where its arguments lie and how much memory it has.

use reloom_flow::layout::{Pointee, declared_size, pointees};
use reloom_ir::{Axis, Diagnostic, LaunchBounds};

use crate::listing::{Code, Descriptor, Dialect, Family, Field, Linkage, Metadata, Unit};

/// The bytes of hidden arguments that follow a kernel's own.
pub const HIDDEN_BYTES: u32 = 256;
/// On gfx90a, this switches scratch memory on, and the last register that is set says where the wave's starts.
pub const SCRATCH_OFFSET: &str = "system_sgpr_private_segment_wavefront_offset";
const MAX_THREADS: u32 = 1024;
const MAX_ARGUMENT_BYTES: u32 = 1 << 15;
const MAX_SCRATCH_BYTES: u64 = 1 << 19;

/// Fields of the descriptor, with the only value that is read and what another would mean.
const REQUIRED: &[(&str, u64, &str)] = &[
    ("tg_split", 0, "blocks that are split between compute units"),
    ("user_sgpr_kernarg_preload_length", 0, "arguments that start in registers"),
    ("float_round_mode_32", 0, "directed rounding as the default"),
    ("float_round_mode_16_64", 0, "directed rounding as the default"),
    ("float_denorm_mode_16_64", 3, "flushing of subnormal halves and doubles"),
    ("dx10_clamp", 1, "a clamp that keeps NaN"),
    ("fp16_overflow", 0, "halves that saturate"),
    ("shared_vgpr_count", 0, "registers that waves share"),
];
/// The starts of the names of the fields that must be numbers. Each is read here, or in binding memory.
const READ: &str = "float_ dx10_clamp fp16_overflow wavefront_size32 shared_vgpr_count exception_ kernarg_size \
    group_segment_fixed_size system_ user_sgpr_count user_sgpr_dispatch_ user_sgpr_queue_ptr user_sgpr_kernarg_segment_ptr \
    user_sgpr_private_segment_ user_sgpr_flat_scratch_init user_sgpr_kernarg_preload_ tg_split";
/// Fields that LLVM may leave the assembler to compute. The size of scratch memory is then inferred, and the rest say how much the hardware
/// sets aside, how it schedules waves, and what it does with signalling NaNs, which the graph does not tell from others.
const OTHERS: &str = "private_segment_fixed_size uses_dynamic_stack enable_private_segment next_free_ reserve_ ieee_mode \
    workgroup_processor_mode memory_ordered forward_progress round_robin_scheduling inst_pref_size accum_offset";
const ZERO_BY_DEFAULT: &[&str] = &["group_segment_fixed_size", "private_segment_fixed_size", "enable_private_segment"];
/// Every kind of argument but these and the hidden ones is an object of OpenCL's runtime.
const PLAIN_ARGUMENTS: &[&str] = &["by_value", "global_buffer"];

/// What a scalar register holds at the start. Pointers take two.
#[derive(Clone, Copy, PartialEq)]
pub enum Initial {
    Arguments,
    DispatchPacket,
    BlockIndex(Axis),
    /// Something that is not modelled, or not known without the descriptor.
    Unknown,
}

pub struct Setup<'a> {
    pub name: &'a str,
    pub line: u32,
    descriptor: Option<&'a Descriptor<'a>>,
    pub metadata: Option<&'a Metadata>,
    pub linkage: Option<Linkage>,
    pub target: Option<&'a str>,
    pub dialect: Dialect,
    pointees: Vec<Pointee>,
    /// The offset and size of each of its own arguments.
    pub arguments: Option<Vec<(u32, u32)>>,
    /// Where they end, or 0 if that is not known.
    pub own_size: u32,
    /// Where the hidden ones start.
    pub hidden_start: Option<u32>,
}

impl<'a> Setup<'a> {
    pub fn of(unit: &'a Unit<'a>, code: &Code<'a>) -> Result<Self, Diagnostic> {
        let (descriptor, metadata) = (unit.descriptors.get(code.name), unit.metadata.get(code.name));
        let own = metadata.map(|it| it.arguments.iter().filter(|it| !it.kind.starts_with("hidden_")));
        let arguments: Option<Vec<_>> = own.map(|own| own.map(|it| (it.offset, it.size)).collect());
        let pointees = pointees(code.name, arguments.as_deref());
        let mut setup = Self {
            name: code.name,
            line: code.line,
            descriptor,
            metadata,
            linkage: unit.linkages.get(code.name).copied(),
            target: unit.target,
            dialect: code.statements.first().map(|it| it.dialect).unwrap_or_default(),
            pointees,
            arguments,
            own_size: 0,
            hidden_start: None,
        };
        setup.check(unit).map_err(|why| Diagnostic::at_line(code.line, why))?;
        let own_size = match &setup.arguments {
            Some(arguments) => Some(arguments.last().map_or(0, |(offset, size)| offset + size)),
            None => declared_size(code.name).or_else(|| {
                let total = setup.field("kernarg_size")?.min(MAX_ARGUMENT_BYTES.into()) as u32;
                Some(total.checked_sub(HIDDEN_BYTES).unwrap_or(total))
            }),
        };
        setup.own_size = own_size.unwrap_or(0);
        setup.hidden_start = own_size.map(|size| size.next_multiple_of(8));
        Ok(setup)
    }

    fn check(&self, unit: &Unit) -> Result<(), String> {
        if let Some(target) = unit.target.filter(|it| Family::of(it).is_none()) {
            return Err(format!(
                "`{target}` is not supported; only RDNA3 (gfx11), RDNA4 (gfx12) and CDNA from gfx90a on are read"
            ));
        }
        if let Some(version) = unit.code_object_version.filter(|&version| version < 5) {
            return Err(format!("code object version {version} is not supported; only 5 and later are read"));
        }
        let is_among = |names: &str, field: &str| names.split_whitespace().any(|start| field.starts_with(start));
        for (&field, &Field { value, is_computed, .. }) in self.descriptor.into_iter().flatten() {
            match value {
                _ if is_among(OTHERS, field) && (value.is_some() || is_computed) => {}
                Some(1..) if field.starts_with("exception_") => {
                    return Err("kernels that trap on arithmetic exceptions are not supported".into());
                }
                Some(_) if is_among(READ, field) => {}
                None if is_among(READ, field) || is_among(OTHERS, field) => {
                    return Err(format!("`.amdhsa_{field}` is not a number"));
                }
                _ => return Err(format!("`.amdhsa_{field}` is not supported")),
            }
        }
        let mut kinds = self.metadata.iter().flat_map(|it| &it.arguments).map(|it| it.kind.as_str());
        if let Some(kind) = kinds.find(|it| !it.starts_with("hidden_") && !PLAIN_ARGUMENTS.contains(it)) {
            return Err(format!("arguments of the kind `{kind}` are not supported"));
        }
        if let Some((.., what)) =
            REQUIRED.iter().find(|&&(name, value, _)| self.field(name).is_some_and(|it| it != value))
        {
            return Err(format!("kernels with {what} are not supported"));
        }
        if matches!(self.field("float_denorm_mode_32"), Some(1 | 2)) {
            return Err("kernels that flush only operands or only results are not supported".into());
        }
        if self.field("private_segment_fixed_size").is_some_and(|size| size > MAX_SCRATCH_BYTES) {
            return Err("this is past the limit of 512 KiB of scratch memory a thread".into());
        }
        let mut end = 0;
        for &(offset, size) in self.arguments.iter().flatten() {
            if offset < end || size == 0 || offset.saturating_add(size) > MAX_ARGUMENT_BYTES {
                return Err(format!(
                    "the metadata's argument at offset {offset} overlaps another, is empty or is past 32 KiB"
                ));
            }
            end = offset + size;
        }
        Ok(())
    }

    pub fn field(&self, name: &str) -> Option<u64> {
        let descriptor = self.descriptor?;
        // The assembler insists on this field. Without it the text is only a part of a descriptor.
        let is_whole = descriptor.contains_key("next_free_vgpr");
        descriptor.get(name).map_or((is_whole && ZERO_BY_DEFAULT.contains(&name)).then_some(0), |it| it.value)
    }

    /// The kernel's own line stands in for that of a field that is left out.
    pub fn field_line(&self, name: &str) -> u32 {
        self.descriptor.and_then(|it| it.get(name)).map_or(self.line, |it| it.line)
    }

    pub fn is_described(&self) -> bool {
        self.descriptor.is_some()
    }

    /// Whether an instruction with no scope has the narrowest, as on RDNA4.
    pub fn marks_scopes(&self) -> bool {
        self.target.is_some_and(|it| it.starts_with("gfx12"))
    }

    /// Whether a block has just one wave, so that LLVM leaves its barriers out.
    pub fn has_one_wave(&self) -> bool {
        self.bounds().threads().is_some_and(|threads| threads <= self.dialect.lanes())
    }

    /// Whether a wave may hold two warps.
    pub fn pairs_warps(&self) -> bool {
        self.dialect.is_wide && self.bounds().threads().is_none_or(|threads| threads > 32)
    }

    pub fn flushes(&self) -> bool {
        self.is_described() && self.field("float_denorm_mode_32").unwrap_or(0) == 0
    }

    /// If the metadata says so. Older compilers do not.
    pub fn declares_dynamic_shared(&self) -> bool {
        self.metadata.is_some_and(|it| it.arguments.iter().any(|argument| argument.kind == "hidden_dynamic_lds_size"))
    }

    /// How many low bits are zero in a pointer at this offset of the arguments, be it in a struct. `None` if there is
    /// a number there.
    pub fn pointer_alignment(&self, offset: u32) -> Option<u32> {
        let mut arguments = self.metadata.iter().flat_map(|it| &it.arguments);
        let is_number = arguments.any(|it| it.offset == offset && it.kind == "by_value" && it.size < 8);
        let declared = self.pointees.iter().find(|pointee| pointee.offset == offset);
        (offset.is_multiple_of(8) && !is_number).then(|| declared.map_or(u64::BITS, |it| it.align.ilog2()))
    }

    /// A kernel that asks for nothing is built for 1,024 threads.
    pub fn bounds(&self) -> LaunchBounds {
        let Some(metadata) = self.metadata else { return LaunchBounds::default() };
        let required_threads = metadata.required_threads[..].try_into().ok();
        let most = metadata.max_threads.filter(|&it| (1..MAX_THREADS).contains(&it) && required_threads.is_none());
        LaunchBounds { max_threads: most.map(|it| [it, 1, 1]), required_threads, ..LaunchBounds::default() }
    }

    /// How many of a thread's three indices the first vector register holds, if that is known.
    pub fn thread_axes(&self) -> Option<u64> {
        self.descriptor.map(|_| self.field("system_vgpr_workitem_id").unwrap_or(0) + 1)
    }

    /// What the scalar registers hold, by number. RDNA4 keeps the block's indices elsewhere, and never reads them here.
    pub fn initial_registers(&self) -> Vec<(u16, Initial)> {
        if !self.is_described() {
            return [(0, Initial::Arguments)].into_iter().chain((2..16).map(|it| (it, Initial::Unknown))).collect();
        }
        let is_set = |name: &str, default| self.field(name).unwrap_or(default) != 0;
        let (mut registers, mut next) = (Vec::new(), 0);
        for (field, initial, count) in [
            ("user_sgpr_private_segment_buffer", Initial::Unknown, 4),
            ("user_sgpr_dispatch_ptr", Initial::DispatchPacket, 2),
            ("user_sgpr_queue_ptr", Initial::Unknown, 2),
            ("user_sgpr_kernarg_segment_ptr", Initial::Arguments, 2),
            ("user_sgpr_dispatch_id", Initial::Unknown, 2),
            ("user_sgpr_flat_scratch_init", Initial::Unknown, 2),
            ("user_sgpr_private_segment_size", Initial::Unknown, 1),
        ] {
            if is_set(field, 0) {
                let listed = if initial == Initial::Unknown { count } else { 1 };
                registers.extend((next..next + listed).map(|it| (it, initial)));
                next += count;
            }
        }
        let first = self.field("user_sgpr_count").map_or(next, |count| count.min(32) as u16);
        let system = [
            ("system_sgpr_workgroup_id_x", 1, Initial::BlockIndex(Axis::X)),
            ("system_sgpr_workgroup_id_y", 0, Initial::BlockIndex(Axis::Y)),
            ("system_sgpr_workgroup_id_z", 0, Initial::BlockIndex(Axis::Z)),
            ("system_sgpr_workgroup_info", 0, Initial::Unknown),
            (SCRATCH_OFFSET, 0, Initial::Unknown),
        ];
        registers.extend(
            (first..).zip(system.into_iter().filter(|&(field, default, _)| is_set(field, default)).map(|(.., it)| it)),
        );
        registers
    }
}
