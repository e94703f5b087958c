//! A whole file: its functions, and before them all that they name.

use std::collections::BTreeMap;

use reloom_ir::tree::Program;
use reloom_ir::{Diagnostic, FunctionId, GlobalId, Interface, Lines, Symbol};
use rustc_hash::FxHashMap;

use super::file::File;
use super::function::Writer;
use crate::options::Ptx;
use crate::{Printed, Refusals};

const VPRINTF: &str = ".extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 arguments);";

pub fn print(program: &Program, roots: &[Symbol], options: Ptx) -> Result<Printed, Refusals> {
    let mut file = File::new(program);
    // A variable that no code names counts as the first function's, so that what it leads to is declared too.
    file.current = roots.iter().find_map(|root| root.function());
    for &root in roots {
        _ = if root.global().is_some() { file.name(root) } else { file.spelling(root) };
    }
    let (mut definitions, mut refusals) = (BTreeMap::new(), Refusals::new());
    let mut visited = 0;
    while let Some(&symbol) = file.named.get(visited) {
        visited += 1;
        match symbol {
            Symbol::Function(id) => {
                file.current = Some(id);
                match file.definition(id) {
                    Ok(text) => definitions.extend(text.map(|text| (id, text))),
                    Err(why) => refusals.push((id, why)),
                }
            }
            Symbol::Global(id) => {
                file.current = file.users.get(&symbol).copied();
                program.module.globals[id].relocations.iter().for_each(|it| drop(file.name(it.target)));
            }
            Symbol::Local(_) | Symbol::Parameter(_) => {}
        }
    }
    let variables = file.variables_in_order().unwrap_or_else(|id| {
        let user = file.users[&Symbol::Global(id)];
        let message = format!("`{}` holds its own address, which PTX cannot declare", file.module.globals[id].name);
        refusals.push((user, Diagnostic::at_line(file.module.functions[user].interface.line, message)));
        Vec::new()
    });
    if refusals.is_empty() { Ok(file.assemble(options, &variables, definitions)) } else { Err(refusals) }
}

impl File<'_> {
    fn definition(&mut self, id: FunctionId) -> Result<Option<Printed>, Diagnostic> {
        let function = &self.module.functions[id];
        let (interface, tree) = (&function.interface, function.body.defined());
        if (interface.is_kernel || tree.is_none()) && self.spelling(Symbol::Function(id)) != interface.name {
            return Err(Diagnostic::at_line(interface.line, format!("`{}` is not a name in PTX", interface.name)));
        }
        let Some(tree) = tree else { return Ok(None) };
        let (mut text, origin) = (Printed::default(), Lines::of(interface.line));
        self.head(id, "\n\t").lines().for_each(|line| text.push(line, &origin, 0));
        launch_bounds(interface).iter().for_each(|line| text.push(line, &origin, 0));
        text.append(Writer::body(self, interface, tree)?);
        Ok(Some(text))
    }

    fn assemble(mut self, options: Ptx, variables: &[GlobalId], definitions: BTreeMap<FunctionId, Printed>) -> Printed {
        let mut declarations = Vec::new();
        for symbol in self.named.clone() {
            let Symbol::Function(id) = symbol else { continue };
            let is_printf = self.prints && self.names[&symbol] == "vprintf";
            declarations.extend((self.users.contains_key(&symbol) && !is_printf).then(|| self.head(id, "") + ";"));
        }
        declarations.extend(self.prints.then(|| VPRINTF.to_owned()));
        declarations.extend(variables.iter().map(|&id| self.variable(id)));

        let (mut printed, nowhere) = (Printed::default(), Lines::default());
        self.target
            .header(options.version.filter(|_| self.has_assembly))
            .lines()
            .for_each(|line| printed.push(line, &nowhere, 0));
        if !declarations.is_empty() {
            printed.push("", &nowhere, 0);
            declarations.iter().flat_map(|it| it.lines()).for_each(|line| printed.push(line, &nowhere, 0));
        }
        for definition in definitions.into_values() {
            printed.push("", &nowhere, 0);
            printed.append(definition);
        }
        printed
    }

    /// Each after those whose addresses it holds. The error is one that leads back to itself.
    fn variables_in_order(&self) -> Result<Vec<GlobalId>, GlobalId> {
        let variable = |symbol: Symbol| if let Symbol::Global(id) = symbol { Some(id) } else { None };
        let mut pending: Vec<_> = self.named.iter().copied().filter_map(variable).map(|id| (id, false)).collect();
        pending.sort_unstable_by(|a, b| b.cmp(a));
        let (mut order, mut finished) = (Vec::new(), FxHashMap::default());
        while let Some((id, is_ready)) = pending.pop() {
            match finished.get(&id) {
                _ if is_ready => {
                    finished.insert(id, true);
                    order.push(id);
                }
                Some(true) => {}
                Some(false) => return Err(id),
                None => {
                    finished.insert(id, false);
                    pending.push((id, true));
                    let targets = self.module.globals[id].relocations.iter().filter_map(|it| variable(it.target));
                    pending.extend(targets.map(|target| (target, false)));
                }
            }
        }
        Ok(order)
    }
}

fn launch_bounds(interface: &Interface) -> Vec<String> {
    let bounds = interface.bounds;
    let shape = |directive: &str, [x, y, z]: [u32; 3]| format!("{directive} {x}, {y}, {z}");
    let directives = [
        bounds.required_threads.map(|it| shape(".reqntid", it)).or(bounds.max_threads.map(|it| shape(".maxntid", it))),
        bounds.min_blocks.map(|count| format!(".minnctapersm {count}")),
        bounds.max_registers.map(|count| format!(".maxnreg {count}")),
        bounds.needs_cluster.then(|| ".explicitcluster".into()),
        bounds.cluster.map(|it| shape(".reqnctapercluster", it)),
        bounds.max_cluster_blocks.map(|count| format!(".maxclusterrank {count}")),
    ];
    directives.into_iter().flatten().filter(|_| interface.is_kernel).collect()
}
