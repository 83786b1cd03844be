//! Runs every engine on every instance, several at once, unless the journal has the run already.

use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use itertools::Itertools;
use oa_core::budget::Budget;
use oa_core::cost::Cost;
use oa_core::format::Diagnostic;
use oa_host::output::store;
use oa_host::{Executable, plain, refusal};
use oa_search::certify;
use oa_search::supervision::{Progress, ProgressObserver, on_solver_thread};
use oa_solution::{Certificate, Solution, check_certificate};

use super::ComparedInstance;
use super::comparison::REFERENCE;
use super::journal::Journal;
use crate::contest::benchmark::{Benchmark, target_name};
use crate::contest::contender::Contender;
use crate::contest::{EngineRun, Rules, verdict};

pub struct Trials<'a> {
    pub rules: &'a Rules,
    pub contenders: &'a [Contender],
    pub executable: &'a Executable,
    pub journal: Journal,
    pub stop: &'a Budget,
}

enum Trial {
    Judged {
        size: usize,
        target: String,
        unavoidable: Cost,
        run: Box<EngineRun>,
    },
    Unreadable(String),
    Stopped,
}

impl Trials<'_> {
    /// Returns the instances on which every engine has finished.
    pub fn run(
        &self,
        paths: &[PathBuf],
        jobs: NonZeroUsize,
        observer: ProgressObserver,
    ) -> Result<Vec<ComparedInstance>, Diagnostic> {
        let count = paths.len() * self.contenders.len();
        observer(Progress::Planned(Some(count)));
        let queue = Mutex::new(paths.iter().cartesian_product(self.contenders).enumerate());
        let next = || queue.lock().expect("taking a task cannot panic").next();
        let work = || {
            let mut done = Vec::new();
            while !self.stop.is_spent()
                && let Some((position, (path, contender))) = next()
            {
                let step = format!("{} on {}", contender.name, path.display());
                observer(Progress::Working(&plain(&step)));
                let trial = self.attempt(path, contender);
                if trial.is_err() {
                    self.stop.cancel();
                }
                observer(Progress::Step);
                done.push((position, trial));
            }
            done
        };
        let finished = std::thread::scope(|scope| {
            let workers = (0..jobs.get().min(count))
                .map(|_| scope.spawn(work))
                .collect_vec();
            workers
                .into_iter()
                .flat_map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
                .collect_vec()
        });
        let in_order = finished
            .into_iter()
            .sorted_by_key(|&(position, _)| position);
        let mut trials = in_order
            .map(|(_, trial)| trial)
            .collect::<Result<Vec<_>, _>>()?
            .into_iter();
        // The queue is in order, so only its end can be missing.
        let mut instances = Vec::new();
        for path in paths.iter().take(trials.len() / self.contenders.len()) {
            let own = trials.by_ref().take(self.contenders.len()).collect();
            instances.extend(gather(path, own));
        }
        Ok(instances)
    }

    fn attempt(&self, path: &Path, contender: &Contender) -> Result<Trial, Diagnostic> {
        // Reading it again for each engine keeps only the running instances in memory.
        let benchmark = match Benchmark::read(path, self.rules) {
            Ok(benchmark) => benchmark,
            Err(message) => return Ok(Trial::Unreadable(message)),
        };
        let run = || {
            let ran = contender.run(&benchmark, self.rules, Some(self.executable), self.stop);
            ran.map_err(|error| {
                let message = format!("cannot run `{}`: {error}", contender.name);
                let hint =
                    "check the temporary folder and the free memory; the same command resumes";
                refusal(message, hint)
            })
        };
        let transcript = match self.journal.recall(&benchmark, contender) {
            None => self.journal.keep(&benchmark, contender, run)?,
            recalled => recalled,
        };
        let Some(transcript) = transcript else {
            return Ok(Trial::Stopped);
        };
        let mut run = verdict::judge(&benchmark, contender, &transcript);
        if run.is_proved && contender.name == self.contenders[REFERENCE].name {
            let Some(is_certified) = self.certify(&benchmark, contender)? else {
                return Ok(Trial::Stopped);
            };
            run.is_certified = is_certified;
        }
        Ok(Trial::Judged {
            size: benchmark.size,
            target: target_name(&benchmark.instance),
            unavoidable: benchmark.instance.unavoidable_cost(),
            run: run.into(),
        })
    }

    /// Whether a run's proof has a certificate, which gets a limit of its own. `None` if the
    /// comparison was stopped.
    fn certify(
        &self,
        benchmark: &Benchmark,
        contender: &Contender,
    ) -> Result<Option<bool>, Diagnostic> {
        let Some(solution) = self.solution(benchmark, contender) else {
            return Ok(Some(false));
        };
        let (instance, file) = (
            &benchmark.instance,
            self.journal.certificate_file(benchmark, contender),
        );
        let kept = Certificate::read(&file).ok();
        if let Some(certified) =
            kept.and_then(|own| check_certificate(instance, &solution, &own).ok())
        {
            return Ok(Some(certified.is_proof()));
        }
        let budget = self.rules.own_limit().budget(self.stop);
        let solution = on_solver_thread(|| Ok(certify(instance, solution, &budget)), || {})?;
        let Some((certificate, certified)) = solution.certificate.filter(|_| !self.stop.is_spent())
        else {
            return Ok(None);
        };
        store(&file, &certificate.to_json())?;
        Ok(Some(certified.is_proof()))
    }

    /// The checked solution of a finished run.
    pub fn solution(&self, benchmark: &Benchmark, contender: &Contender) -> Option<Solution> {
        let transcript = self.journal.recall(benchmark, contender)?;
        verdict::answer(benchmark, contender, &transcript)
            .ok()
            .map(|answer| answer.solution)
    }
}

/// `None` if a trial was stopped.
fn gather(path: &Path, trials: Vec<Trial>) -> Option<ComparedInstance> {
    let mut case = ComparedInstance {
        path: path.into(),
        size: 0,
        target: String::new(),
        unavoidable: Cost::ZERO,
        runs: Vec::new(),
        error: None,
    };
    for trial in trials {
        match trial {
            Trial::Judged {
                size,
                target,
                unavoidable,
                run,
            } => {
                (case.size, case.target, case.unavoidable) = (size, target, unavoidable);
                case.runs.push(*run);
            }
            Trial::Unreadable(message) => case.error = Some(plain(&message)),
            Trial::Stopped => return None,
        }
    }
    if case.error.is_some() {
        case.runs.clear();
    }
    Some(case)
}
