//! Checks a whole set again, one shard at a time.

use std::path::Path;

use oa_core::format::Diagnostic;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::claims::ClaimCounts;
use super::manifest::{Index, StoredFile};
use super::pending::Pending;
use super::{DATA, INDEX, MANIFEST, Manifest, arrays, names_in, shard};
use crate::label::Record;

/// Further faults are only counted.
const LISTED_FAULTS: usize = 100;

#[derive(Default, Serialize)]
pub struct Findings {
    pub valid: bool,
    pub complete: bool,
    pub records: u64,
    /// How many are certified optimal or infeasible. `None` if the set has no certificates.
    pub certified: Option<u64>,
    pub fault_count: u64,
    pub faults: Vec<String>,
    #[serde(flatten)]
    claims: ClaimCounts,
}

struct Inspection<'a> {
    folder: &'a Path,
    manifest: Manifest,
    seen: FxHashSet<u128>,
    findings: Findings,
}

/// `on_record` is told of each one that is done.
pub fn verify(folder: &Path, on_record: &dyn Fn()) -> Result<Findings, Diagnostic> {
    let manifest = Manifest::read(folder)?;
    let mut inspection = Inspection {
        folder,
        manifest,
        seen: FxHashSet::default(),
        findings: Findings::default(),
    };
    let mut listed = FxHashSet::default();
    for name in Index::names(folder)? {
        match Index::read(folder, &name) {
            Ok(index) => {
                listed.extend(index.files.iter().map(|file| file.path.clone()));
                inspection.shard(&name, index, on_record);
            }
            Err(error) => inspection.fault(error.message().into()),
        }
    }
    if inspection.manifest.complete {
        let Manifest {
            recipe, left_out, ..
        } = &inspection.manifest;
        if !Manifest::survey(folder, recipe, left_out.clone())
            .is_ok_and(|found| found == inspection.manifest)
        {
            inspection.fault(format!(
                "{MANIFEST}: it does not describe the shards that are there; `label` rebuilds it"
            ));
        }
        let strays = names_in(&folder.join(DATA))?
            .into_iter()
            .map(|name| format!("{DATA}/{name}"));
        for path in strays.filter(|path| !listed.contains(path)) {
            inspection.fault(format!("{path}: no index lists it"));
        }
    }
    for (_, pending) in Pending::all(folder)? {
        for hash in pending.hashes()? {
            inspection.pending(&pending.path(hash));
        }
    }
    let Inspection {
        findings, manifest, ..
    } = inspection;
    Ok(Findings {
        valid: findings.fault_count == 0,
        complete: manifest.complete,
        ..findings
    })
}

impl Inspection<'_> {
    fn fault(&mut self, message: String) {
        self.findings.fault_count += 1;
        if self.findings.faults.len() < LISTED_FAULTS {
            self.findings.faults.push(message);
        }
    }

    fn record(&mut self, line: &str) -> Result<Record, String> {
        let record = Record::parse(line)?;
        let name = record.name.as_deref().unwrap_or(&record.hash);
        record
            .verify(&self.manifest.recipe.settings)
            .map_err(|fault| format!("`{name}`: {fault}"))?;
        Ok(record)
    }

    /// Whether no record so far had this hash. It is then counted.
    fn is_first(&mut self, record: &Record) -> bool {
        let is_first =
            u128::from_str_radix(&record.hash, 16).is_ok_and(|hash| self.seen.insert(hash));
        if is_first {
            self.findings.claims.add(record);
            if let Some(is_certified) = record.certified {
                *self.findings.certified.get_or_insert(0) += u64::from(is_certified);
            }
        }
        is_first
    }

    /// A run that died just after making a shard leaves its records here too.
    fn pending(&mut self, path: &Path) {
        let line = std::fs::read_to_string(path).map_err(|error| error.to_string());
        match line.and_then(|line| self.record(&line)) {
            Ok(record) => self.findings.records += u64::from(self.is_first(&record)),
            Err(fault) => self.fault(format!(
                "{}: {fault}",
                path.strip_prefix(self.folder).unwrap_or(path).display()
            )),
        }
    }

    fn shard(&mut self, name: &str, index: Index, on_record: &dyn Fn()) {
        let (mut found, earlier_faults) = (Index::empty(), self.findings.fault_count);
        for file in &index.files {
            match std::fs::read(self.folder.join(&file.path))
                .map(|bytes| StoredFile::new(file.path.clone(), &bytes))
            {
                Ok(own) if own == *file => found.files.push(own),
                Ok(_) => self.fault(format!(
                    "{}: it has changed since it was written, if only in its line endings",
                    file.path
                )),
                Err(error) => return self.fault(format!("{}: {error}", file.path)),
            }
        }
        let extensions = self
            .manifest
            .recipe
            .shard_format
            .extensions()
            .iter()
            .copied();
        if !index
            .files
            .iter()
            .filter_map(|file| file.path.rsplit('.').next())
            .eq(extensions)
        {
            self.fault(format!(
                "{INDEX}/{name}: its files are not those of the set's format"
            ));
        }
        let path = index.files.first().map_or(name, |file| &file.path);
        let lines = shard::read_lines(&self.folder.join(path))
            .map_err(|error| self.fault(format!("{path}: {error}")));
        let lines = lines.unwrap_or_default();
        for (number, line) in (1..).zip(&lines) {
            match self.record(line) {
                Ok(record) if self.is_first(&record) => found.add(record),
                Ok(_) => self.fault(format!("{path}, record {number}: it is a duplicate")),
                Err(fault) => self.fault(format!("{path}, record {number}: {fault}")),
            }
            self.findings.records += 1;
            on_record();
        }
        if self.findings.fault_count == earlier_faults
            && let Some(file) = index.files.get(1)
            && let Err(error) = arrays::verify(&self.folder.join(&file.path), &lines)
        {
            self.fault(format!("{}: {error}", file.path));
        }
        if found != index && self.findings.fault_count == earlier_faults {
            self.fault(format!("{INDEX}/{name}: it does not describe its shard"));
        }
    }
}
