//! Labels many instances at once. One thread reads them in order, so the first of several
//! duplicates is the one kept.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel, sync_channel};

use oa_analysis::Task;
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::internal::caught;
use oa_search::watch::solver_thread;
use rustc_hash::FxHashSet;

use super::graph::Graph;
use super::origin::Origin;
use super::pending::Pending;
use super::{Labelling, LeftOutFile, Part, Writer};
use crate::label::{Labeller, Record};

/// Other machines that label.
pub trait Cluster: Sync {
    /// How many records to ask for at once.
    fn width(&self) -> usize;
    /// The record's line, or why the instance has none. The outer error ends the run.
    fn label(
        &self,
        labeller: Labeller,
        instance: &Instance,
        project: Option<&str>,
    ) -> Result<Result<String, Diagnostic>, String>;
}

/// From a scheduler's address.
pub type Connect = fn(&str) -> Result<Box<dyn Cluster>, String>;

pub struct LabelRun<'a> {
    pub labeller: Labeller<'a>,
    pub project: Option<&'a str>,
    pub part: Part,
    pub jobs: usize,
    pub has_arrays: bool,
    pub cluster: Option<&'a dyn Cluster>,
    /// Those that have stored solutions beside the inputs.
    pub stored_engines: BTreeSet<String>,
    pub warn: &'a (dyn Fn(String) + Sync),
    /// Told of each input that is dealt with, and why it has no record if that is a fault.
    pub on_input: &'a (dyn Fn(&Path, Option<&str>) + Sync),
}

type Order<'p> = (&'p Path, u128, Instance);

enum Receipt<'p> {
    Kept,
    LeftOut(&'p Path, u128, Diagnostic),
    Failed(Diagnostic),
}

impl LabelRun<'_> {
    /// If the labeller is stopped, the manifest says that the set is unfinished.
    pub fn label<'p>(
        &self,
        inputs: impl Iterator<Item = (&'p Path, Result<Instance, Diagnostic>)>,
        mut writer: Writer,
    ) -> Result<Labelling, Diagnostic> {
        let (stop, pending, mut labelling) = (
            self.labeller.stop,
            writer.pending.clone(),
            Labelling::default(),
        );
        let ((submit, jobs), (receipt, receipts)) = (sync_channel::<Order>(0), channel());
        let jobs = Mutex::new(jobs);
        let next = || jobs.lock().expect("taking a job cannot panic").recv().ok();
        let note = |writer: &mut Writer, labelling: &mut Labelling, receipt: Receipt<'p>| {
            match receipt {
                Receipt::Kept => labelling.labelled += 1,
                Receipt::LeftOut(path, hash, reason) => {
                    writer.forget(hash);
                    writer.inputs.leave_out(path, Some(hash), reason.summary());
                    labelling.left_out.push(LeftOutFile {
                        path: path.into(),
                        reason,
                    });
                }
                Receipt::Failed(error) => return Err(error),
            }
            writer.advance()
        };
        let ending = std::thread::scope(|scope| {
            let feed = || {
                let (submit, receipt) = (submit, receipt);
                for _ in 0..self.jobs {
                    let (receipt, pending) = (receipt.clone(), &pending);
                    let work = move || {
                        std::iter::from_fn(next).for_each(|job| self.work(job, pending, &receipt))
                    };
                    let refused = |error| {
                        Diagnostic::general(
                            format!("cannot start a job: {error}"),
                            "give fewer `--jobs`",
                        )
                    };
                    solver_thread().spawn_scoped(scope, work).map_err(refused)?;
                }
                let mut seen = FxHashSet::default();
                for (path, read) in inputs.take_while(|_| !stop.is_spent()) {
                    let pass_over = |count: &mut usize| {
                        *count += 1;
                        (self.on_input)(path, None);
                    };
                    match read.and_then(|instance| Ok((self.identity(&instance)?, instance))) {
                        Err(reason) => {
                            (self.on_input)(path, Some(&reason.summary()));
                            writer.inputs.leave_out(path, None, reason.summary());
                            labelling.left_out.push(LeftOutFile {
                                path: path.into(),
                                reason,
                            });
                        }
                        Ok((hash, _)) if !self.part.has(hash) => {
                            pass_over(&mut labelling.of_other_parts);
                            writer.inputs.pass_on(path, hash);
                        }
                        Ok((hash, _)) if !seen.insert(hash) => {
                            pass_over(&mut labelling.duplicates);
                            writer.inputs.settle(path);
                        }
                        Ok((hash, instance)) => match writer.expect(path, hash)? {
                            None => submit
                                .send((path, hash, instance))
                                .expect("the receiver outlives this"),
                            Some(origin) if self.is_own_record(path, &instance, &origin)? => {
                                pass_over(&mut labelling.earlier)
                            }
                            Some(_) => pass_over(&mut labelling.duplicates),
                        },
                    }
                    receipts
                        .try_iter()
                        .try_for_each(|receipt| note(&mut writer, &mut labelling, receipt))?;
                }
                drop((submit, receipt));
                receipts
                    .iter()
                    .try_for_each(|receipt| note(&mut writer, &mut labelling, receipt))
            };
            feed().inspect_err(|_| stop.cancel())
        });
        let stopped = stop.is_spent();
        let manifest = if stopped {
            writer.suspend()
        } else {
            writer.finish()
        };
        let manifest = ending.and(manifest)?;
        labelling
            .left_out
            .sort_by(|one, other| one.path.cmp(&other.path));
        Ok(Labelling {
            records: manifest.counts.records,
            statuses: manifest.counts.statuses,
            certified: manifest.counts.certified,
            complete: manifest.complete,
            stopped,
            ..labelling
        })
    }

    /// Whether an earlier record of the instance's hash is of its project. If it is of the same
    /// source under another project, its split is out of date, and that is an error.
    fn is_own_record(
        &self,
        path: &Path,
        instance: &Instance,
        earlier: &Origin,
    ) -> Result<bool, Diagnostic> {
        let project = instance.project.as_deref().or(self.project);
        if project == earlier.project.as_deref() {
            return Ok(true);
        }
        if Origin::new(project, &instance.to_json()).source != earlier.source {
            return Ok(false);
        }
        let was = match &earlier.project {
            Some(name) => format!("another project, `{name}`"),
            None => "no project".into(),
        };
        Err(Diagnostic::general(
            format!("`{}` was labelled with {was}", path.display()),
            "a record keeps its project and its split, so name another folder",
        ))
    }

    /// A shard's arrays are made under no limits, so an instance whose graph does not fit them is
    /// left out here.
    fn identity(&self, instance: &Instance) -> Result<u128, Diagnostic> {
        let hash = self.labeller.for_text(|| {
            if self.has_arrays {
                Graph::new(&Task::new(&instance.target, &instance.program));
            }
            self.labeller.settings.identity(instance)
        });
        hash.map_err(|overrun| Diagnostic::over_limit("describing it", overrun))
    }

    fn work<'p>(
        &self,
        (path, hash, instance): Order<'p>,
        pending: &Pending,
        receipts: &Sender<Receipt<'p>>,
    ) {
        let outcome = caught(|| self.line_with_stored(path, &instance))
            .unwrap_or_else(|panic| Ok(Err(Diagnostic::internal(panic))));
        let fault = outcome.as_ref().ok().and_then(|line| line.as_ref().err());
        if self.labeller.stop.is_spent() && !fault.is_some_and(Diagnostic::is_internal) {
            return;
        }
        (self.on_input)(path, fault.map(Diagnostic::summary).as_deref());
        let receipt = match outcome {
            Ok(Ok(line)) => pending
                .keep(hash, &line)
                .map_or_else(Receipt::Failed, |()| Receipt::Kept),
            Ok(Err(reason)) => Receipt::LeftOut(path, hash, reason),
            Err(reason) => Receipt::Failed(Diagnostic::general(
                format!("the cluster failed: {reason}"),
                "the same command resumes",
            )),
        };
        receipts.send(receipt).expect("the receiver outlives this");
    }

    fn line_with_stored(
        &self,
        path: &Path,
        instance: &Instance,
    ) -> Result<Result<String, Diagnostic>, String> {
        match self.line(instance)? {
            Ok(line) if !self.stored_engines.is_empty() => {
                Ok(self.with_stored(Record::parse(&line)?, path, instance))
            }
            line => Ok(line),
        }
    }

    fn with_stored(
        &self,
        mut record: Record,
        path: &Path,
        instance: &Instance,
    ) -> Result<String, Diagnostic> {
        let (engines, settings) = (&self.stored_engines, self.labeller.settings);
        record.add_stored((path, instance), engines, settings, self.warn)?;
        if let Some(start) = record.better_stored(instance).filter(|_| !settings.banks) {
            record = self
                .labeller
                .record_from(instance, self.project, Some(start))?;
            record.add_stored((path, instance), engines, settings, &|_| {})?;
        }
        Ok(record.line())
    }

    /// What comes from another machine is checked again here.
    fn line(&self, instance: &Instance) -> Result<Result<String, Diagnostic>, String> {
        let Some(cluster) = self.cluster else {
            return Ok(self
                .labeller
                .record(instance, self.project)
                .map(|record| record.line()));
        };
        let answer = cluster.label(self.labeller, instance, self.project)?;
        if let Ok(line) = &answer {
            let record = Record::parse(line)?;
            record
                .verify(self.labeller.settings)
                .map_err(|fault| format!("a worker's record is invalid: {fault}"))?;
            if record.hash != self.labeller.settings.hash(instance) {
                return Err("a worker labelled another instance".into());
            }
        }
        Ok(answer)
    }
}
