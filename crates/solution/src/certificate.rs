//! A certificate as a file, and what it confirms of a solution.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use oa_certificate::confirm;
use oa_certificate::format::{self, Claim, FORMAT};
use oa_checker::{Fault, FaultKind};
use oa_core::cost::Cost;
use oa_core::format::Diagnostic;
use oa_core::format::diagnostic::{Complaint, Source};
use oa_core::format::member;
use oa_core::format::size::{open, read_certificate_text};
use oa_core::instance::Instance;
use oa_core::status::Status;
use serde_json::error::Category;

use crate::{Solution, check};

/// A proof of a lower bound, or that there is no allocation. It is only a claim until
/// [`check_certificate`] accepts it.
#[derive(Clone)]
pub struct Certificate {
    proof: Arc<format::Certificate>,
    text: Arc<str>,
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Certificate({:?})", self.proof.claim)
    }
}

/// What the checker has established from a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Certified {
    /// `Optimal` or `Infeasible` if that is proved. Otherwise it says whether there is an allocation.
    pub status: Status,
    /// No allocation costs less. `None` if there is none.
    pub bound: Option<Cost>,
}

impl Certified {
    /// Whether optimality or infeasibility is proved.
    pub fn is_proof(self) -> bool {
        matches!(self.status, Status::Optimal | Status::Infeasible)
    }
}

impl fmt::Display for Certified {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.bound {
            Some(bound) if !self.is_proof() => write!(f, "certified lower bound: {bound}"),
            _ => write!(f, "certified {}", self.status),
        }
    }
}

impl Certificate {
    /// Reads a certificate file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Diagnostic> {
        Self::from_reader(open(path.as_ref())?, &path.as_ref().to_string_lossy())
    }

    /// Reads a certificate from a stream that errors call `name`.
    pub fn from_reader(reader: impl Read, name: &str) -> Result<Self, Diagnostic> {
        let text = read_certificate_text(reader, name)?;
        let source = Source::new(name, &text);
        let parsed = serde_json::from_str::<format::Certificate>(source.text);
        // A newer file is not refused for its new keys.
        let version = match &parsed {
            Ok(proof) => Some(proof.format),
            Err(_) => member(source.text, "format").and_then(|own| own.trim().parse().ok()),
        };
        if let Some(version) = version.filter(|&own| own != FORMAT) {
            let message = format!("`{name}` is a certificate of format {version}");
            return Err(Diagnostic::general(
                message,
                &format!("this release reads format {FORMAT}"),
            ));
        }
        Ok(Self {
            proof: parsed
                .map_err(|error| source.error(complaint(source.text, &error)))?
                .into(),
            text: source.text.into(),
        })
    }

    /// Reads a certificate from JSON text.
    pub fn from_json(text: &str) -> Result<Self, Diagnostic> {
        Self::from_reader(text.as_bytes(), "certificate")
    }

    /// The certificate as a JSON object, in the format that [`Certificate::from_json`] reads.
    pub fn to_json(&self) -> String {
        self.text.to_string()
    }

    #[doc(hidden)]
    pub fn new(proof: format::Certificate) -> Self {
        let text = serde_json::to_string(&proof).expect("a certificate has only string keys");
        Self {
            proof: proof.into(),
            text: text.into(),
        }
    }

    #[doc(hidden)]
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// That no cost is negative, which needs no steps, and what that shows of a checked solution.
    #[doc(hidden)]
    pub fn trivial(solution: &Solution) -> (Self, Certified) {
        let proof = format::Certificate {
            format: FORMAT,
            claim: Claim::Bound(0),
            ..Default::default()
        };
        let is_least = solution.cost == Some(Cost::ZERO) && solution.problem.minimised.is_none();
        let status = if is_least {
            Status::Optimal
        } else {
            Status::unproved(solution.cost)
        };
        (
            Self::new(proof),
            Certified {
                status,
                bound: Some(Cost::ZERO),
            },
        )
    }
}

fn complaint(text: &str, error: &serde_json::Error) -> Complaint {
    let lines = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    let start =
        (lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1)).min(text.len());
    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(&message[..], |own| own.0);
    let cause = match cause.rsplit_once("expected ") {
        Some((found, "u32" | "u64" | "usize" | "i64" | "i128")) => {
            format!("{found}expected a whole number in range")
        }
        _ => cause.into(),
    };
    let cause = cause
        .chars()
        .take(200)
        .join("")
        .replace(char::is_control, " ");
    let hint = match error.classify() {
        Category::Data => {
            "keep the keys as `solve --certificate` wrote them, and numbers without a point"
        }
        Category::Eof => "the file is cut off; write it again with `solve --certificate`",
        Category::Syntax | Category::Io => {
            "it must be strict JSON, as `solve --certificate` writes it"
        }
    };
    Complaint::new(
        start..start,
        format!("this is no certificate: {cause}"),
        hint,
    )
}

/// Replays the solution's allocation, if it has one, and confirms the certificate for the problem
/// that the solution records. Nothing that the solution claims is believed.
pub fn check_certificate(
    instance: &Instance,
    solution: &Solution,
    certificate: &Certificate,
) -> Result<Certified, Fault> {
    let fault = |message: &str| Fault::new(FaultKind::Certificate, message);
    let is_bare = solution.allocation.is_none()
        && matches!(solution.status, Status::Infeasible | Status::Unknown);
    let mut cost = None;
    if !is_bare || solution.instance != instance.fingerprint {
        cost = Some(check(instance, solution)?.total());
    }
    let confirmed = confirm(
        instance,
        &solution.problem,
        &certificate.proof,
        certificate.text.len(),
    )
    .map_err(|flaw| fault(&format!("the certificate does not hold: {flaw}")))?;
    let minimised = solution.allocation.as_ref().zip(solution.problem.minimised);
    let used = minimised.map(|(allocation, file)| allocation.registers_used(file));
    if confirmed.registers.is_some() && confirmed.registers != used {
        return Err(fault(
            "the certificate is about another number of registers than the solution's",
        ));
    }
    let bound = match confirmed.claim {
        Claim::Bound(bound) => Some(Cost::from_thousandths(bound)),
        Claim::Infeasible => None,
    };
    let status = match (cost, bound) {
        (None, None) => Status::Infeasible,
        (None, Some(_)) => Status::Unknown,
        (Some(cost), Some(bound)) if bound <= cost => {
            let has_fewest = solution.problem.minimised.is_none() || confirmed.are_fewest;
            if bound == cost && has_fewest {
                Status::Optimal
            } else {
                Status::Feasible
            }
        }
        (Some(_), _) => {
            return Err(fault(
                "the allocation refutes the certificate; please report this",
            ));
        }
    };
    Ok(Certified { status, bound })
}
