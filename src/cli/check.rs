//! `optimal-alloc check`

use std::path::{Path, PathBuf};

use itertools::Itertools;
use oa_lab::dataset;
use oa_solution::Verdict;

use super::{
    Exit, STANDARD_INPUT, counted, is_standard_stream, json_text, plain, print, progress,
    read_instance, read_solution, refusal,
};
use crate::{Certificate, Diagnostic};

#[derive(clap::Args)]
pub struct Arguments {
    /// The instance file, `-` for standard input, or the folder of a data set
    instance: PathBuf,
    /// The solution file, or `-` for standard input
    solution: Option<PathBuf>,
    /// Also confirm this certificate of the lower bound, or of infeasibility; `-` is standard input
    #[arg(long, value_name = "FILE")]
    certificate: Option<PathBuf>,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit, Diagnostic> {
    match &arguments.solution {
        Some(solution) => check_solution(arguments, solution),
        None if arguments.certificate.is_some() => Err(refusal(
            "`--certificate` needs an instance and a solution",
            "the records of a data set have their own certificates, which `check DIR` confirms",
        )),
        None if arguments.instance.is_dir() => check_set(arguments),
        None => Err(refusal(
            format!(
                "there is no solution to check, and `{}` is no folder",
                arguments.instance.display()
            ),
            "name an instance and a solution, or the folder of a data set",
        )),
    }
}

fn check_set(arguments: &Arguments) -> Result<Exit, Diagnostic> {
    let bar = progress::bar(None);
    let findings = dataset::verify(&arguments.instance, &|| bar.inc(1))?;
    drop(bar);
    let records = counted(findings.records, "record");
    let unfinished = if findings.complete {
        ""
    } else {
        "; the set is unfinished"
    };
    print(match findings.fault_count {
        _ if arguments.json => json_text(&findings),
        0 => {
            let note = match findings.certified {
                Some(count) => format!(
                    "{count} certified optimal or infeasible\nnote: what a record claims beyond its certificate is not proved"
                ),
                None => "note: bounds and infeasibility are the records' own claims".into(),
            };
            format!("valid: {records}{unfinished}\n{note}")
        }
        count => {
            let listed = findings
                .faults
                .iter()
                .map(|fault| plain(fault))
                .join("\n  ");
            format!(
                "invalid: {} in {records}{unfinished}\n  {listed}",
                counted(count, "fault")
            )
        }
    })?;
    Ok(if findings.valid {
        Exit::Success
    } else {
        Exit::CheckFailed
    })
}

fn check_solution(arguments: &Arguments, solution: &Path) -> Result<Exit, Diagnostic> {
    if is_standard_stream(&arguments.instance) && is_standard_stream(solution) {
        return Err(refusal(
            "the instance and the solution are both `-`",
            "give one of them as a file",
        ));
    }
    let certificate = arguments.certificate.as_deref();
    let reads_input = is_standard_stream(&arguments.instance) || is_standard_stream(solution);
    if reads_input && certificate.is_some_and(is_standard_stream) {
        return Err(refusal(
            "the certificate and another file are both `-`",
            "give one of them as a file",
        ));
    }
    let instance = read_instance(&arguments.instance)?;
    let solution = read_solution(&instance, solution)?;
    let certificate = certificate.map(read_certificate).transpose()?;
    let verdict = Verdict::new(&instance, &solution, certificate.as_ref());
    print(if arguments.json {
        json_text(&verdict)
    } else {
        verdict.to_string()
    })?;
    Ok(if verdict.valid {
        Exit::Success
    } else {
        Exit::CheckFailed
    })
}

fn read_certificate(path: &Path) -> Result<Certificate, Diagnostic> {
    if is_standard_stream(path) {
        Certificate::from_reader(std::io::stdin(), STANDARD_INPUT)
    } else {
        Certificate::read(path)
    }
}
