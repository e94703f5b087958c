//! Gathers what debug data and a names file say of each function, and keeps what fits it.

use std::collections::BTreeMap;
use std::sync::Arc;

use reloom_ir::graph::Module;
use reloom_ir::tree::{Record, Source, SourceType};
use reloom_ir::{FunctionId, Interface};
use reloom_recover::misfit;
use reloom_source::names::Prototype;

use crate::{Diagnostic, Kernel, Kind, Names};

#[derive(Default)]
pub(super) struct Sources {
    /// By their symbols in the module that is recovered.
    pub functions: BTreeMap<String, Source>,
    /// With the kernel that each is about.
    pub warnings: Vec<(FunctionId, Diagnostic)>,
    /// One file can have only one struct of each name.
    records: BTreeMap<String, Arc<Record>>,
}

impl Sources {
    /// `module` is the kernels' own, but for its symbols.
    pub fn of(kernels: &[Kernel], module: &Module, names: Option<&Names>) -> Self {
        let mut this = Self::default();
        // What a user says comes first.
        for (kernel, names) in kernels.iter().flat_map(|kernel| Some((kernel, names?))) {
            this.declare(kernel, &module.functions[kernel.id].interface, names);
        }
        for kernel in kernels.iter().filter(|it| it.has_debug_data()) {
            for id in kernel.functions() {
                match kernel.debug_source(id) {
                    Ok(source) => source.into_iter().for_each(|it| this.add(&module.functions[id].interface, it)),
                    Err(why) if id == kernel.id => {
                        let message = format!("the debug data cannot be read, and gives no names: {why}");
                        this.warnings.push((id, kernel.blame(Diagnostic::new(Kind::Warning, message))));
                    }
                    Err(_) => {}
                }
            }
        }
        this
    }

    fn declare(&mut self, kernel: &Kernel, interface: &Interface, names: &Names) {
        let mut complaints = Vec::new();
        for Prototype { kernel: name, position, parameters } in &names.parsed().prototypes {
            if !kernel.answers_to(name) {
                continue;
            }
            let (types, count): (Vec<&SourceType>, _) =
                (parameters.iter().map(|(it, _)| &it.ty).collect(), interface.parameters.len());
            let (position, why) = match types.len() == count {
                false => (*position, format!("it has {} parameters, and the kernel has {count}", types.len())),
                true if let Some(at) = misfit(interface, &types) => {
                    (parameters[at].1, format!("parameter {} {}", at + 1, requirement(kernel, interface, at)))
                }
                true => {
                    types.iter().for_each(|it| _ = self.admit(it));
                    let mut parameters: Vec<_> = parameters.iter().map(|(it, _)| it.clone()).collect();
                    for at in 0..count {
                        let (bytes, mut tried) = (types[at].with_bytes_for_bools(), types.clone());
                        tried[at] = &bytes;
                        if misfit(interface, &tried).is_none() {
                            parameters[at].ty = bytes;
                        }
                    }
                    self.functions.insert(interface.name.clone(), Source { parameters, ..Source::default() });
                    return;
                }
            };
            complaints.push(names.warning(
                position,
                &format!("this declaration does not fit `{}`, and is not used: {why}", kernel.name()),
            ));
        }
        self.warnings.extend(complaints.into_iter().map(|it| (kernel.id, it)));
    }

    fn add(&mut self, interface: &Interface, mut source: Source) {
        // A function that is no kernel takes a struct as its pieces.
        if source.parameters.len() != interface.parameters.len() {
            source.parameters.clear();
        }
        while let Some(at) = misfit(interface, &source.parameters.iter().map(|it| &it.ty).collect::<Vec<_>>()) {
            source.parameters[at].ty = SourceType::Void;
        }
        source.parameters.iter_mut().filter(|it| !self.admit(&it.ty)).for_each(|it| it.ty = SourceType::Void);
        source.frame.retain(|it| self.admit(&it.ty));
        let declared = self.functions.remove(&interface.name).map(|it| it.parameters);
        source.parameters = declared.unwrap_or(source.parameters);
        self.functions.insert(interface.name.clone(), source);
    }

    /// Whether its structs are those that have their names so far.
    fn admit(&mut self, ty: &SourceType) -> bool {
        let mut agrees = true;
        ty.for_each_record(&mut |record| match self.records.get(&record.name) {
            Some(known) => {
                agrees &= Arc::ptr_eq(known, record) || known == record;
                false
            }
            None => self.records.insert(record.name.clone(), record.clone()).is_none(),
        });
        agrees
    }
}

fn requirement(kernel: &Kernel, interface: &Interface, at: usize) -> String {
    let (bytes, align) = interface.parameters[at].layout();
    let layout = format!("must have {bytes} bytes and an alignment of at most {align}");
    match reloom_mangling::demangle(kernel.symbol()) {
        Some(signature) => format!("{layout}, and the type that it has in `{signature}`"),
        None => format!("{layout}, and be a struct or a float only if it is one in the input"),
    }
}
