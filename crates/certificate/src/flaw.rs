//! Why a certificate does not hold, and the limit on the work of finding that out.

use std::cell::Cell;
use std::fmt;

use oa_core::budget::checkpoint;
use oa_core::instance::Instance;

/// The work that each byte of a certificate or an instance pays for, and what is free.
const WORK_PER_BYTE: u64 = 64;
const FREE_WORK: u64 = 1 << 27;

pub type Result<T> = std::result::Result<T, Flaw>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// Such as `rows[17]`. It is empty if the flaw is in the whole.
    pub site: String,
    pub message: &'static str,
}

impl Flaw {
    pub(crate) fn new(message: &'static str) -> Self {
        let site = String::new();
        Self { site, message }
    }

    pub(crate) fn within(mut self, outer: &str) -> Self {
        let dot = if self.site.is_empty() { "" } else { "." };
        self.site = format!("{outer}{dot}{}", self.site);
        self
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.site.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.site, self.message)
    }
}

/// Each condition that a proof rests on is one call of this, and has a test of its own.
pub(crate) fn require(is_met: bool, otherwise: &'static str) -> Result<()> {
    if is_met { Ok(()) } else { Err(Flaw::new(otherwise)) }
}

pub(crate) fn get<T>(list: &[T], index: impl Into<usize>) -> Result<&T> {
    let found = list.get(index.into());
    found.ok_or_else(|| Flaw::new("it refers to something that does not exist"))
}

/// Visits the entries of one of the certificate's lists, and says in which there is a flaw.
pub(crate) fn each<'e, T>(
    name: &str,
    entries: &'e [T],
    mut visit: impl FnMut(&'e T) -> Result<()>,
) -> Result<()> {
    for (index, entry) in entries.iter().enumerate() {
        visit(entry).map_err(|flaw| flaw.within(&format!("{name}[{index}]")))?;
    }
    Ok(())
}

/// The work that is left. Whatever a few bytes could make long or large is paid for here first.
pub struct Meter(Cell<u64>);

impl Meter {
    pub fn new(work: u64) -> Self {
        Self(Cell::new(work))
    }

    pub(crate) fn for_input(bytes: usize, instance: &Instance) -> Self {
        let (own, target) = &*instance.texts;
        let bytes = bytes + own.len() + target.as_ref().map_or(0, |text| text.len());
        Self::new(FREE_WORK + WORK_PER_BYTE * bytes as u64)
    }

    pub(crate) fn spend(&self, work: usize) -> Result<()> {
        checkpoint(1 + work / 16);
        let is_affordable = work as u64 <= self.0.get();
        require(is_affordable, "it takes more work than its length allows")?;
        self.0.set(self.0.get() - work as u64);
        Ok(())
    }
}
