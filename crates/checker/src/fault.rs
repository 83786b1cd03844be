//! Why the checker rejected a solution.

use std::fmt;

/// The rule that a solution breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// A step or a block's entry needs a value in a location that does not hold it.
    MissingValue,
    /// An operand is outside its place, or on a reserved register.
    Place,
    /// A value is outside its type's place, or a move does not carry its type.
    Type,
    /// A relation is false.
    Relation,
    /// Locations overlap that must not.
    Overlap,
    /// An instruction is left out, repeated or out of order, or an order breaks a dependence.
    Order,
    /// Code is inserted after a terminator, on an edge that forbids it, or for a frozen file.
    Insertion,
    /// The instruction is not pure, or its position does not dominate.
    Rematerialisation,
    /// The status, cost or bound does not fit the allocation, or there is no allocation.
    Claim,
    /// A certificate does not hold, or is about another problem.
    Certificate,
}

impl FaultKind {
    /// The kind as `check --json` prints it.
    pub fn name(self) -> &'static str {
        match self {
            Self::MissingValue => "missing_value",
            Self::Place => "place",
            Self::Type => "type",
            Self::Relation => "relation",
            Self::Overlap => "overlap",
            Self::Order => "order",
            Self::Insertion => "insertion",
            Self::Rematerialisation => "rematerialisation",
            Self::Claim => "claim",
            Self::Certificate => "certificate",
        }
    }
}

/// The first thing that is wrong with a solution. It displays as where, then what.
#[derive(Clone, Debug)]
pub struct Fault {
    kind: FaultKind,
    message: String,
}

impl Fault {
    #[doc(hidden)]
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub(super) fn at(self, site: String) -> Self {
        Self {
            message: format!("{site}: {}", self.message),
            ..self
        }
    }

    /// The rule that is broken.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}
