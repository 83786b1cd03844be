//! The checker of certificates. It confirms that no allocation costs less than a bound, or that
//! there is none. It has no solver and no floating point, and shares no code with any engine.
//! `docs/certificate-format.md` is its specification.
//!
//! | module | holds |
//! | --- | --- |
//! | `format` | what a certificate says |
//! | `locations`, `declarations`, `routes` | resolve what it declares |
//! | `operands`, `facts` | the numbers that describe an allocation, and what each costs |
//! | `rules` | build the rows that every allocation keeps |
//! | `proof` | adds rows up to a contradiction |

#![deny(clippy::float_arithmetic)]

mod declarations;
mod facts;
mod flaw;
pub mod format;
mod locations;
mod operands;
mod placement;
mod proof;
mod routes;
mod rules;

pub use declarations::Checker;
pub use facts::{FactData, Sum};
pub use flaw::{Flaw, Meter};
use flaw::{Result, require};
use format::{Certificate, Claim};
pub use locations::Locations;
use oa_core::instance::Instance;
use oa_core::problem::{Kind, Problem};
pub use operands::{destroyed, offset, suit};
pub use placement::{Member, Placement};
pub use routes::{PARTS, Way};

/// What a certificate has proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Confirmed {
    pub claim: Claim,
    /// The claim is about allocations with at most so many registers of the minimised file.
    pub registers: Option<u32>,
    /// Whether no allocation has fewer than those.
    pub are_fewest: bool,
}

/// Returns what the certificate proves of this problem, or its first flaw. The work is in
/// proportion to `bytes`, the length of its text.
pub fn confirm(
    instance: &Instance,
    problem: &Problem,
    certificate: &Certificate,
    bytes: usize,
) -> Result<Confirmed> {
    let meter = Meter::for_input(bytes, instance);
    confirm_claim(instance, problem, certificate, &meter)?;
    if let Some(fewer) = &certificate.fewer {
        require(fewer.claim == Claim::Infeasible, "`fewer` claims no infeasibility")?;
        let next = fewer.registers.and_then(|count| count.checked_add(1));
        let is_next = next.is_some() && next == certificate.registers;
        require(is_next, "`fewer` has not one register fewer")?;
        confirm_claim(instance, problem, fewer, &meter).map_err(|flaw| flaw.within("fewer"))?;
    }
    Ok(Confirmed {
        claim: certificate.claim,
        registers: certificate.registers,
        are_fewest: certificate.fewer.is_some() || certificate.registers == Some(0),
    })
}

fn confirm_claim(
    instance: &Instance,
    problem: &Problem,
    certificate: &Certificate,
    meter: &Meter,
) -> Result<()> {
    // No cost is negative, however large the instance.
    if certificate.claim == Claim::Bound(0) && certificate.registers.is_none() {
        return Ok(());
    }
    require(!problem.reorder, "the rules hold only for the given order")?;
    let minimised = problem.minimised.filter(|_| problem.kind == Kind::Allocation);
    let limited = minimised.zip(certificate.registers);
    let has_file = limited.is_some() || certificate.registers.is_none();
    require(has_file, "it limits the registers, but no file is minimised")?;
    let lacking = limited.map(|(file, count)| instance.target.registers_after(file, count));
    let (target, program) = instance.under(&problem.without(lacking));
    let locations = Locations::new(&target, problem.kind, meter)?;
    let checker = Checker::new(&locations, &program, certificate)?;
    proof::check(&checker, certificate)
}
