//! A whole file: what it declares, in an order that builds.

use std::collections::BTreeSet;

use reloom_ir::tree::{Declaration, Program, SourceType};
use reloom_ir::{Diagnostic, FunctionId, GlobalId, Lines, Parameter, Passed, Space, Symbol, Type};
use reloom_mangling::reserved;
use rustc_hash::FxHashMap;

use crate::code::plain;
use crate::file::{Callee, File, Linkage};
use crate::function::Writer;
use crate::inventory::{self, Inventory};
use crate::layout::{Clause, Item};
use crate::options::Hip;
use crate::types::in_namespaces;
use crate::{Printed, cuda, globals, hip, layout, literal, names};

impl<'a> File<'a> {
    pub fn print(program: &'a Program, roots: &[Symbol], hip: Option<Hip>) -> (Printed, Vec<(FunctionId, Diagnostic)>) {
        let inventory = Inventory::of(program, roots);
        let mut file = Self::new(program, hip);
        for record in &inventory.records {
            file.namer.reserve(&names::symbol(record.name.split("::").next().unwrap_or_default()));
        }
        let static_name = |id: FunctionId| {
            let function = &program.module.functions[id];
            let is_private = function.body.defined().is_some() && !inventory.exposed.contains(&id.into());
            reloom_mangling::static_name(&function.interface.name).filter(|_| is_private)
        };
        // Names that are free to change come after those that must be kept.
        let (kept, free): (Vec<_>, Vec<_>) =
            inventory.functions.iter().map(|&id| (id, static_name(id))).partition(|(_, name)| name.is_none());
        kept.into_iter().for_each(|(id, _)| file.name_function(id, None));
        let (outer, mut inner) = file.place_globals(&inventory);
        free.into_iter().for_each(|(id, name)| file.name_function(id, name));

        let records: Vec<_> = inventory.records.iter().map(|it| vec![file.record_definition(it)]).collect();
        let mut prototypes = Vec::new();
        for &id in &inventory.functions {
            let is_defined = program.module.functions[id].body.defined().is_some();
            if file.functions[&id].runtime_result.is_none() && (!is_defined || inventory.named_early.contains(&id)) {
                let (namespaces, head) = file.function_head(id, &[]);
                prototypes.push(in_namespaces(&namespaces, Item::line(head + ";")));
            }
        }
        let variables = outer.into_iter().map(|id| file.global_definition(id)).collect();
        let (mut definitions, mut refusals) = (Vec::new(), Vec::new());
        for &id in &inventory.functions {
            definitions.push(file.definition(id, &inner.remove(&id).unwrap_or_default()));
            refusals.extend(file.refusal.take().map(|why| (id, why)));
        }

        let headers = hip.map(|_| &hip::HEADER).into_iter().chain(&file.includes);
        let includes = headers.map(|header| Item::Verbatim(format!("#include <{header}>")));
        let stop = "#error \"Only for reading: each UNKNOWN is an instruction whose operands are guessed\"";
        let includes = file.is_partial.then(|| Item::Verbatim(stop.into())).into_iter().chain(includes).collect();
        let preamble = file.hip_preamble();
        let helpers = file.helpers.into_iter().map(|helper| vec![helper]);
        let sections = [includes, preamble]
            .into_iter()
            .chain(helpers)
            .chain(records)
            .chain([prototypes, variables])
            .chain(definitions);
        let mut items = Vec::new();
        for section in sections.filter(|section: &Vec<Item>| !section.is_empty()) {
            items.extend((!items.is_empty()).then(Item::blank));
            items.extend(section);
        }
        (layout::render(&items), refusals)
    }

    fn name_function(&mut self, id: FunctionId, static_name: Option<String>) {
        let function = &self.program.module.functions[id];
        let (interface, tree) = (&function.interface, function.body.defined());
        if let Some(mut callee) = cuda::runtime_function(interface).filter(|_| tree.is_none()) {
            if self.hip.is_some() && callee.name == "__assertfail" {
                (callee.name, callee.runtime_result) = (self.hip_helper("fail_assertion"), Some(SourceType::Void));
            }
            self.namer.reserve(callee.name.split("::").next().unwrap_or_default());
            self.functions.insert(id, callee);
            return;
        }
        let signature = tree.map(|tree| &tree.signature);
        // A copy of one of the compiler's own routines must not clash with the original.
        let is_copy = tree.is_some() && !interface.is_kernel && reserved::is_the_compilers(&interface.name);
        let plain_name = signature
            .filter(|_| !is_copy && interface.grouping.arguments.is_empty())
            .filter(|it| self.hip.is_none() || it.parameters.iter().all(|parameter| hip::mangles_alike(&parameter.ty)))
            .and_then(|it| it.plain_name.as_ref());
        let (name, linkage) = match (static_name, plain_name) {
            (Some(wish), _) => (self.namer.global(&wish), Linkage::Static),
            (_, Some(name)) => (name.split("::").map(names::symbol).collect::<Vec<_>>().join("::"), Linkage::Mangled),
            _ if is_copy => (self.namer.global(interface.name.trim_start_matches('_')), Linkage::Plain),
            _ => (names::symbol(&interface.name), Linkage::Plain),
        };
        self.namer.reserve(name.split("::").next().unwrap_or_default());
        let undeclared = |parameter: &Parameter| match parameter {
            Parameter::Scalar(ty) => SourceType::Scalar(plain(*ty)),
            _ => SourceType::pointer(SourceType::Void),
        };
        let parameters = match tree {
            Some(tree) => tree.signature.parameters.iter().map(|it| it.ty.clone()).collect(),
            None => interface.parameters.iter().map(undeclared).collect(),
        };
        let has_aggregates = self.hip.is_none() && interface.parameters.iter().any(|it| it.ty().is_none());
        let grid_constants = tree.filter(|_| has_aggregates).map(inventory::grid_constants).unwrap_or_default();
        self.functions.insert(id, Callee { name, parameters, grid_constants, linkage, runtime_result: None });
    }

    /// A name that has the variable's symbol: in its namespaces where those are free, or else the symbol itself.
    fn name_exported(&mut self, inventory: &Inventory) -> FxHashMap<GlobalId, String> {
        let exported = inventory.globals.iter().filter_map(|id| Some((*id, self.program.exported.get(id)?.as_deref())));
        let (mut plain, mut nested) = (Vec::new(), Vec::new());
        for (id, qualified) in exported {
            match qualified
                .filter(|it| it.split("::").all(|part| names::symbol(part) == part && !reserved::is_reserved(part)))
            {
                Some(name) => nested.push((id, name)),
                None => plain.push(id),
            }
        }
        let symbol = |id: GlobalId| self.program.module.globals[id].name.clone();
        let mut given = FxHashMap::default();
        for id in plain {
            if self.namer.is_free(&symbol(id)) {
                self.namer.reserve(&symbol(id));
                given.insert(id, symbol(id));
            }
        }
        let mut namespaces = BTreeSet::new();
        for (id, name) in nested {
            let outermost = name.split("::").next().unwrap_or(name);
            let is_free = namespaces.contains(outermost)
                || self.namer.is_free(outermost) && names::declarable(outermost) == outermost;
            namespaces.extend(is_free.then_some(outermost));
            self.namer.reserve(outermost);
            given.insert(id, if is_free { name.to_owned() } else { symbol(id) });
        }
        given
    }

    /// The globals for file scope, and the shared variables that only one function uses.
    fn place_globals(&mut self, inventory: &Inventory) -> (Vec<GlobalId>, FxHashMap<FunctionId, Vec<GlobalId>>) {
        let (mut outer, mut inner) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
        let mut exported = self.name_exported(inventory);
        for &id in &inventory.globals {
            let (global, wish) = (&self.program.module.globals[id], &self.program.globals[id]);
            let owner = match inventory.users.get(&id).map(Vec::as_slice) {
                Some(&[Symbol::Function(user)]) if global.space == Space::Shared => Some(user),
                _ => None,
            };
            // An `extern` names one thing in the whole file, wherever it is declared.
            let name = match exported.remove(&id) {
                Some(name) => name,
                None if owner.is_some() && !global.is_external => wish.name.clone(),
                None => self.namer.global(&wish.name),
            };
            self.globals.insert(id, Declaration { name, ty: globals::declared_type(global, &wish.ty) });
            owner.map_or(&mut outer, |owner| inner.entry(owner).or_default()).push(id);
        }
        inner.values_mut().for_each(|ids| ids.sort_unstable());
        (outer, inner)
    }

    /// The function's namespaces, and all that comes before its body. A prototype has no `names`.
    fn function_head(&mut self, id: FunctionId, names: &[String]) -> (Vec<String>, String) {
        let function = &self.program.module.functions[id];
        let signature = function.body.defined().map(|tree| &tree.signature);
        let callee = self.functions[&id].clone();
        let mut parameters = Vec::new();
        let interface = &function.interface;
        for Passed { scalars, align } in interface.grouping.passed(callee.parameters.len()) {
            let (index, ty) = (scalars.start, &callee.parameters[scalars.start]);
            let name = names.get(index).map_or("", String::as_str);
            if align.is_some() {
                let pieces: Vec<Type> = interface.parameters[scalars].iter().filter_map(|it| it.ty()).collect();
                parameters.push(format!("{} {name}", self.packed_type(&pieces, align)).trim_end().to_owned());
                continue;
            }
            let is_restricted = signature.is_some_and(|it| it.restricted.contains(&(index as u32)));
            let name = if is_restricted { format!("__restrict__ {name}") } else { name.to_owned() };
            let qualifiers =
                if callee.grid_constants.contains(&(index as u32)) { "const __grid_constant__ " } else { "" };
            parameters.push(format!("{qualifiers}{}", self.declaration(ty, name.trim_end())));
        }
        let linkage = match callee.linkage {
            Linkage::Mangled => "",
            Linkage::Plain => "extern \"C\" ",
            Linkage::Static => "static ",
        };
        let result = self.packed_type(&interface.results, interface.grouping.result);
        let (namespaces, name) = names::qualified(&callee.name);
        let prefix = match self.hip {
            Some(_) => hip::function_prefix(interface, &result),
            None => cuda::function_prefix(interface, &result, self.generation()),
        };
        (namespaces, format!("{linkage}{prefix} {name}({})", parameters.join(", ")))
    }

    fn definition(&mut self, id: FunctionId, shared: &[GlobalId]) -> Vec<Item> {
        let function = &self.program.module.functions[id];
        let Some(tree) = function.body.defined() else { return Vec::new() };
        if self.hip.is_some()
            && function.interface.bounds.cluster.map_or(function.interface.bounds.needs_cluster, |it| it != [1; 3])
        {
            self.refuse(Diagnostic::at_line(function.interface.line, "HIP has no clusters of blocks"));
        }
        let (helper_names, helpers) = self.outlined(id);
        let scope = self.namer.enter_scope();
        let mut names = vec![String::new(); tree.signature.parameters.len()];
        for Passed { scalars, align } in function.interface.grouping.passed(names.len()) {
            let wish = if align.is_some() { "aggregate" } else { &tree.signature.parameters[scalars.start].name };
            names[scalars.start] = self.namer.local(wish);
        }
        let (namespaces, head) = self.function_head(id, &names);
        let mut body = Vec::new();
        for &global in shared {
            if let Some(declaration) = self.globals.get_mut(&global)
                && !self.program.module.globals[global].is_external
            {
                declaration.name = self.namer.local(&declaration.name);
            }
            body.push(self.global_definition(global));
        }
        body.extend(Writer::new(self, id, tree, &helper_names).body(names));
        self.namer.leave_scope(scope);
        let definition = Item::Braced(Clause::new(head, Lines::of(function.interface.line), body), String::new());
        let comment = tree.signature.comment.as_deref().map(|text| Item::Verbatim(literal::comment(text)));
        helpers.into_iter().chain(comment).chain([in_namespaces(&namespaces, definition)]).collect()
    }
}
