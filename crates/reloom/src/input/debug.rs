//! What an input's debug data says of its functions and its lines.

use reloom_ir::FunctionId;
use reloom_ir::tree::Source;
use reloom_source::debug::{self, DebugData};

use super::{Contents, Form, Kernel};

impl Contents {
    fn debug_data(&self) -> &[DebugData] {
        self.debug_data.get_or_init(|| if self.form == Form::Ptx { debug::of_ptx(&self.text) } else { Vec::new() })
    }

    /// The file and the line of source for a line of the function that starts at `start`.
    pub(super) fn origin(&self, start: u32, line: u32) -> Option<(String, u32)> {
        let origins = self.origins.get_or_init(|| debug::origins(&self.text));
        let latest = origins[..origins.partition_point(|it| it.input_line <= line)].last()?;
        (latest.input_line >= start && latest.line > 0).then(|| (latest.file.clone(), latest.line))
    }
}

impl Kernel {
    pub(crate) fn has_debug_data(&self) -> bool {
        !self.original().input.0.debug_data().is_empty()
    }

    /// Of a function of its module, in that module's lines. It fails with the reason if the data is damaged.
    pub(crate) fn debug_source(&self, id: FunctionId) -> Result<Option<Source>, &str> {
        let line = self.module().functions[id].interface.line;
        let (input, own_line) = self.input.0.sources.source_of(line).unwrap_or((&self.input, line));
        let Some(data) = input.0.debug_data().iter().find(|it| it.lines.contains(&own_line)) else { return Ok(None) };
        if let Some(fault) = &data.fault {
            return Err(fault);
        }
        // Linking may have given it another symbol.
        let mut originals = input.0.modules.iter().flat_map(|it| it.functions.values()).map(|it| &it.interface);
        let mut source = originals.find(|it| it.line == own_line).and_then(|it| data.functions.get(&it.name)).cloned();
        for named in source.iter_mut().flat_map(|it| it.values.iter_mut().chain(&mut it.inlined)) {
            named.lines = named.lines.start() + (line - own_line)..=named.lines.end() + (line - own_line);
        }
        Ok(source)
    }
}
