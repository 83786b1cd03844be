//! `optimal-alloc cc`

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::callback::Subject;
use super::{Exchange, Plan, append, append_line, compile, plan, unrunnable};
use crate::atomic::{self, Survives};
use crate::cli::{Exit, Host, Refusal, complain, plain, positive, seconds};
use crate::llvm::{MOVE_COST, Obstacle, Pricing, Toolchain, cache_folder};
use crate::problem::Problem;
use crate::solution::Kind;
use crate::watch::watch;
use crate::{
    BankOptions, Budget, Cost, Engine, Options, Solution, Status, check, select_banks_observed, solve, solve_observed,
};

#[derive(clap::Args)]
#[command(disable_version_flag = true)]
pub struct Arguments {
    /// Select banks for GlobalISel on AArch64, and leave the registers to LLVM
    #[arg(long)]
    banks: bool,
    /// What to minimise: `speed`, `size`, or the costs in a JSON file
    #[arg(long, value_name = "COSTS", default_value = "speed")]
    cost: PathBuf,
    #[command(flatten)]
    job: Job,
    /// Everything from the first argument that is none of the above goes to clang
    #[arg(value_name = "CLANG ARGUMENTS", trailing_var_arg = true, allow_hyphen_values = true)]
    clang: Vec<OsString>,
}

#[derive(clap::Args, Clone, Serialize, Deserialize)]
pub struct Job {
    /// For each function: stop after so long, with the best allocation so far
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds, allow_negative_numbers = true)]
    time_limit: Duration,
    /// For each function: stop after so much work, not time, so that builds are reproducible
    #[arg(long, value_name = "N", conflicts_with = "time_limit")]
    effort: Option<u64>,
    /// Use at most so many threads [default: the machine's]
    #[arg(long, value_name = "N", value_parser = positive)]
    threads: Option<NonZeroUsize>,
    /// Neither read nor keep allocations in the cache
    #[arg(long)]
    no_cache: bool,
    /// Append a line of JSON about each function to this file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

#[derive(Default, Serialize)]
struct Report<'a> {
    function: &'a str,
    /// Why LLVM's allocator took the function.
    obstacle: Option<Obstacle>,
    instructions: Option<usize>,
    status: Option<&'static str>,
    /// Whose allocation was applied.
    engine: Option<String>,
    cost: Option<Cost>,
    lower_bound: Option<Cost>,
    greedy_cost: Option<Cost>,
    greedy_obstacle: Option<Obstacle>,
    notes: Vec<String>,
    cached: bool,
    seconds: f64,
    #[serde(flatten)]
    banks: Option<BankReport>,
}

#[derive(Serialize)]
struct BankReport {
    moves: Option<Cost>,
    greedy_moves: Option<Cost>,
    fast_moves: Option<Cost>,
    mappings: BTreeSet<&'static str>,
}

impl BankReport {
    fn new(subject: &Subject, applied: &Solution) -> Self {
        let moves = |solution: &Solution| {
            let cost = check(subject.document().0, solution).ok()?.cross_bank_moves;
            Some(Cost::from_thousandths(cost.thousandths() / MOVE_COST))
        };
        let [greedy_moves, fast_moves] = [0, 1].map(|rival| subject.rivals[rival].1.as_ref().ok().and_then(moves));
        Self { moves: moves(applied), greedy_moves, fast_moves, mappings: subject.mappings_in(applied) }
    }
}

/// The exit status is clang's.
pub fn run(arguments: &Arguments, host: &Host) -> Result<Exit, Refusal> {
    let (pricing, toolchain) = (Pricing::named(&arguments.cost)?, Toolchain::find()?);
    let plan = plan(&toolchain, &arguments.clang, arguments.banks)?;
    if let Plan::Bypass(reason) = plan {
        complain(format!("optimal-alloc: note: {reason}"));
    }
    let status = if plan == Plan::Allocate {
        // Later, clang would report the failure as a crash of its own.
        arguments.job.report.iter().try_for_each(|path| append(path, ""))?;
        compile(
            host,
            &toolchain,
            &arguments.clang,
            (arguments.banks, pricing, super::Job::Compile(arguments.job.clone())),
        )?
        .0
    } else {
        Command::new(&toolchain.clang)
            .args(&arguments.clang)
            .status()
            .map_err(|error| unrunnable(&toolchain, &error))?
    };
    Ok(Exit::Forwarded(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)))
}

impl Job {
    pub(super) fn run(
        &self,
        exchange: &Exchange,
        function: &str,
        subject: Result<Subject, Obstacle>,
    ) -> Result<(), Refusal> {
        let (start, mut report) = (Instant::now(), Report { function, ..Report::default() });
        match subject.and_then(|subject| self.allocate(&subject, &mut report)) {
            Ok(edits) => exchange.write("edits", &edits)?,
            Err(obstacle) => {
                complain(plain(&format!("optimal-alloc: note: `{function}` is left to LLVM, because of {obstacle}")));
                report.obstacle = Some(obstacle);
            }
        }
        for note in report.notes.iter().filter(|note| note.starts_with("internal fault")) {
            complain(plain(&format!("optimal-alloc: warning: in `{function}`, {note}")));
        }
        report.seconds = start.elapsed().as_secs_f64();
        self.report.iter().try_for_each(|path| append_line(path, &report))
    }

    fn allocate(&self, subject: &Subject, report: &mut Report) -> Result<serde_json::Value, Obstacle> {
        let (instance, greedy) = (subject.document().0, subject.rivals[0].1.clone());
        (report.instructions, report.greedy_obstacle) = (Some(instance.program.insts.len()), greedy.clone().err());
        let ours = self.recall_or_search(subject, report)?;
        let greedy = greedy.ok();
        (report.lower_bound, report.greedy_cost) = (ours.lower_bound, greedy.as_ref().and_then(Solution::cost));
        report.notes = ours.notes.clone();

        // The search never sees LLVM's allocation, so that each function is an outside test of the bound.
        let is_refuted = |cost| ours.status == Status::Infeasible || Some(cost) < ours.lower_bound;
        if report.greedy_cost.is_some_and(is_refuted) {
            report.notes.push("internal fault: LLVM's allocation refutes the bound; please report this".into());
        }
        let best = greedy.filter(|greedy| ours.cost.is_none() || greedy.cost < ours.cost).unwrap_or(ours);
        let is_proved = best.cost.is_some() && best.cost == report.lower_bound;
        report.status = Some(if is_proved { Status::Optimal } else { best.status }.name());
        (report.cost, report.engine) = (best.cost, best.engine.clone());
        report.banks = (subject.kind() == Kind::Banks).then(|| BankReport::new(subject, &best));
        subject.edits(&best)
    }

    fn recall_or_search(&self, subject: &Subject, report: &mut Report) -> Result<Solution, Obstacle> {
        if self.no_cache {
            return self.search(subject);
        }
        let (instance, file) = (subject.document().0, self.cache_file(subject));
        let problem = Problem { kind: subject.kind(), ..Problem::default() };
        let is_valid = |own: &Solution| own.problem == problem && check(instance, own).is_ok();
        if let Some(cached) = Solution::read(instance, &file).ok().filter(is_valid) {
            report.cached = true;
            return Ok(cached);
        }
        let solution = self.search(subject)?;
        if let Ok(text) = solution.to_json(instance) {
            let folder = file.parent().expect("it is in the cache");
            // A cache that cannot be written only costs time.
            _ = std::fs::create_dir_all(folder)
                .and_then(|()| atomic::replace(&file, folder, text.as_bytes(), Survives::Kill));
        }
        Ok(solution)
    }

    fn search(&self, subject: &Subject) -> Result<Solution, Obstacle> {
        let budget = match self.effort {
            Some(effort) => Budget::default().with_work_limit(effort),
            None => Budget::default().with_time_limit(self.time_limit),
        };
        let options = Options { threads: self.threads, ..Options::default() };
        let kind = subject.kind();
        let search = move |instance: &_, budget: &_, observer: &mut dyn FnMut(&_)| match kind {
            Kind::Banks => select_banks_observed(instance, &BankOptions::default(), budget, observer),
            Kind::Allocation => solve_observed(instance, &options, budget, observer),
        };
        let instance = subject.document().0;
        let found = watch(Arc::new(instance.clone()), &budget, search, |_| false);
        // A short budget may end before the first allocation, which takes little longer.
        let is_cut_short = |own: &Solution| kind == Kind::Allocation && own.status == Status::Unknown;
        let first = || solve(instance, &Options { engine: Engine::Greedy, ..Options::default() }, &Budget::default());
        found.and_then(|own| if is_cut_short(&own) { first() } else { Ok(own) }).map_err(|error| error.message().into())
    }

    fn cache_file(&self, subject: &Subject) -> PathBuf {
        let key =
            format!("{} {:?} {:?} {}", env!("CARGO_PKG_VERSION"), self.time_limit, self.effort, subject.document().1);
        cache_folder().join("allocations").join(format!("{}.json", hex::encode(Sha256::digest(key))))
    }
}
