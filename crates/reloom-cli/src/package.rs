//! `reloom translate --package`.

use std::path::Path;

use reloom::{Diagnostic, Package, PackagedModule, Part, Selection, TranslateOptions};

use crate::claims::Claims;
use crate::{Status, files, progress};

/// A library is read and translated a part at a time, so memory does not grow with it.
pub fn write(
    (input, selection): (&Path, &Selection),
    folder: &Path,
    gpus: &[String],
    mut options: TranslateOptions,
) -> Result<Status, Diagnostic> {
    let mut claims = Claims::of_inputs([&input.to_owned()]);
    let [manifest, header] = ["manifest.json", "kernels.hpp"].map(|name| folder.join(name));
    [&manifest, &header].into_iter().try_for_each(|path| claims.output(path))?;
    let (parts, _) = files::read_parts(input, selection)?;
    let (total, mut package) = (parts.iter().map(Part::count).sum::<usize>(), Package::new(gpus));
    files::create_folder(folder)?;
    progress::streamed("translating", total * gpus.len(), |done, _| {
        options.progress = Some(done);
        let work = |part: &Part| PackagedModule::translate(&part.kernels()?, gpus, &options);
        reloom::in_turn(&parts, work, |modules| {
            for (name, bytes) in modules?.into_iter().flat_map(|module| package.add(module)) {
                let path = folder.join(name);
                claims.output(&path)?;
                files::create_folder(path.parent().unwrap_or(folder))?;
                files::write(&path, &bytes)?;
            }
            Ok(())
        })
    })?;
    files::write(&manifest, package.manifest().as_bytes())?;
    files::write(&header, package.header().as_bytes())?;
    files::print(&package.summary())?;
    Ok(match () {
        () if package.has_refusals() => Status::Failed,
        () if package.has_undecided() => Status::Undecided,
        () => Status::Done,
    })
}
