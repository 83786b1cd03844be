//! Imports every file of a compilation database.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::Path;

use oa_core::format::Diagnostic;
use oa_host::{plain, refusal, unopenable};
use oa_search::supervision::Progress;
use rayon::prelude::*;

use super::database::{self, Unit};
use super::{FailedFile, Import, Importer, safe_name};
use crate::clang::plan::without_rejected;

impl Importer<'_> {
    /// Each file gets a folder of its own, within one for the project.
    pub(super) fn project(&self, database: &Path, out: &Path) -> Result<Import, Diagnostic> {
        let shown = database.display();
        let absolute =
            std::path::absolute(database).map_err(|error| unopenable(database, &error))?;
        let units = database::read(&absolute, &shown.to_string())?;
        if units.is_empty() {
            let message = format!("`{shown}` has no C, C++ or OpenCL file");
            return Err(refusal(message, "configure the project first"));
        }
        let named = self.options.project.clone();
        let Some(project) = named.or_else(|| database::project_name(&absolute, &units)) else {
            let message = format!("the files of `{shown}` have no folder in common");
            return Err(refusal(message, "name the project with `--project`"));
        };
        // An error in this is no file's fault.
        self.toolchain.plugin(self.stop, self.observer)?;

        (self.observer)(Progress::Planned(Some(units.len())));
        let threads = self.options.jobs.map_or(0, NonZeroUsize::get);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| refusal(error, "give fewer `--jobs`"))?;
        let out = out.join(safe_name(&project));
        let import = |unit| self.unit(unit, &project, &out);
        let imports: Result<Vec<_>, _> = pool.install(|| units.par_iter().map(import).collect());
        let mut all = Import {
            project: Some(project.clone()),
            stopped: self.stop.is_spent(),
            ..Import::default()
        };
        for own in imports? {
            all.functions.extend(own.functions);
            all.failed_files.extend(own.failed_files);
        }
        if all.failed_files.len() == units.len() {
            let message = format!("clang could compile no file of `{shown}`");
            let hint = "build the project first, if it generates headers; more flags go after `--`";
            return Err(refusal(message, hint));
        }
        Ok(all)
    }

    fn unit(&self, unit: &Unit, project: &str, out: &Path) -> Result<Import, Diagnostic> {
        if self.stop.is_spent() {
            return Ok(Import::default());
        }
        let name = Path::new(unit.file.file_name().unwrap_or_default());
        let out = out.join(safe_name(&name.to_string_lossy()));
        let flags = unit
            .arguments
            .iter()
            .map(OsString::from)
            .chain(["-w".into()]);
        let mut flags: Vec<_> = flags.collect();
        // Another machine has other processors and features.
        if self.options.target.is_some() {
            flags.retain(|flag| !flag.as_encoded_bytes().starts_with(b"-m"));
        }
        let flags = without_rejected(self.toolchain, flags, &unit.file, &unit.directory);
        let source = super::SourceFile {
            shown: name,
            path: &unit.file,
            flags: &flags,
            directory: Some(&unit.directory),
            project: Some(project),
        };
        let import = if unit.file.is_file() && unit.directory.is_dir() {
            self.compile(&source, &out)?
                .ok_or("clang could not compile it")
        } else {
            Err("it or its directory is missing")
        };
        // It stays unless it is empty.
        _ = std::fs::remove_dir(&out);
        (self.observer)(Progress::Step);
        Ok(import.unwrap_or_else(|reason| {
            let warning = format!("warning: `{}` was left out: {reason}", unit.file.display());
            (self.observer)(Progress::Warning(&plain(&warning)));
            let (path, reason) = (unit.file.clone(), reason.into());
            Import {
                failed_files: vec![FailedFile { path, reason }],
                ..Import::default()
            }
        }))
    }
}
