//! What a plan says of where copies are relative to each other, and how an allocation could differ.
//!
//! A **site** is something that has a location: a copy at a node, or an operand. A **link** joins
//! two sites at a known offset, for one of these reasons:
//!
//! - A copy that is not written stays where it is, and a parameter inherits its argument's
//!   location.
//! - A use is where a copy of its value is, and a def's copy is where the def is.
//! - A relation fixes the offset between two operands. If it **wraps** round the end of the file,
//!   all offsets in that file only hold modulo its size.
//!
//! But for the last, a link **traces** a copy backwards: it says of a copy at the later site that
//! the earlier site has one in the same location. It does not say so of each copy at the earlier
//! site. So each trace that goes through several copies gets sites of its own.
//!
//! `tracing` builds the links, `escapes` says how a chain of them can break, and `paths` picks
//! the chains.

mod escapes;
mod paths;
mod tracing;

use std::collections::BTreeSet;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use oa_analysis::recipe::Test;
use oa_core::program::Value;
use oa_core::target::FileId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Claim, Operand};
use crate::model::{Frame, Node, Region};

/// Cuts over zones are the stronger. Those over cells also see through copies in a zone's other
/// cells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope<'a> {
    Zones,
    Cells,
    /// Over cells, and past a write for each claimant but these, which the plan says are served by
    /// it.
    Claims(&'a BTreeSet<Claim>),
}

impl Scope<'_> {
    fn widen(self, region: Region) -> Region {
        match self {
            Self::Zones => region.whole_zone(),
            Self::Cells | Self::Claims(_) => region,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site {
    Copy(Node, Region),
    Operand(Operand),
}

impl Site {
    pub fn region(self) -> Region {
        match self {
            Self::Copy(_, region) | Self::Operand(Operand { region, .. }) => region,
        }
    }

    pub fn value(self, frame: Frame) -> Option<Value> {
        match self {
            Self::Copy(node, _) => Some(frame.value(node)),
            Self::Operand(operand) => operand.value(frame),
        }
    }

    pub fn in_zone(mut self) -> Self {
        let (Self::Copy(_, region) | Self::Operand(Operand { region, .. })) = &mut self;
        *region = region.whole_zone();
        self
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(u32);
entity_impl!(SiteId);

/// `earlier` starts `offset` after `later`. A relation has no direction, so the names mean nothing
/// for it.
#[derive(Clone, Copy)]
pub struct Link {
    pub later: SiteId,
    pub earlier: SiteId,
    pub offset: i64,
}

impl Link {
    /// The other end, and how far after this one it starts.
    pub fn across(self, end: SiteId) -> (SiteId, i64) {
        if end == self.later {
            (self.earlier, self.offset)
        } else {
            assert!(
                end == self.earlier,
                "a link is crossed from one of its ends"
            );
            (self.later, -self.offset)
        }
    }
}

/// A relation between two operands that gives no link.
pub struct Unlinked {
    pub a: SiteId,
    pub b: SiteId,
    pub test: Test,
}

pub struct Links<'a> {
    frame: Frame<'a>,
    pub sites: PrimaryMap<SiteId, Site>,
    /// For each site, the links that it is an end of.
    pub at: SecondaryMap<SiteId, SmallVec<[Link; 2]>>,
    pub unlinked: Vec<Unlinked>,
    /// The size of each file in which some link wraps.
    pub moduli: SecondaryMap<FileId, Option<i64>>,
    /// The sites that all traces share: operands, and copies that are alone in their region.
    operands: FxHashMap<Operand, SiteId>,
    copies: SecondaryMap<Node, SmallVec<[SiteId; 2]>>,
    /// For the sites at which a trace goes past a write: the claim, and its claimant's site.
    claims: FxHashMap<SiteId, (Claim, SiteId)>,
}

impl<'a> Links<'a> {
    fn new(frame: Frame<'a>) -> Self {
        Self {
            frame,
            sites: PrimaryMap::new(),
            at: SecondaryMap::new(),
            unlinked: Vec::new(),
            moduli: SecondaryMap::new(),
            operands: FxHashMap::default(),
            copies: SecondaryMap::new(),
            claims: FxHashMap::default(),
        }
    }

    fn shared(&self, site: Site) -> Option<SiteId> {
        match site {
            Site::Copy(node, _) => self.copies[node]
                .iter()
                .copied()
                .find(|&id| self.sites[id] == site),
            Site::Operand(operand) => self.operands.get(&operand).copied(),
        }
    }

    fn share(&mut self, site: Site) -> SiteId {
        if let Some(id) = self.shared(site) {
            return id;
        }
        let id = self.sites.push(site);
        match site {
            Site::Copy(node, _) => self.copies[node].push(id),
            Site::Operand(operand) => _ = self.operands.insert(operand, id),
        }
        id
    }

    fn join(&mut self, later: SiteId, earlier: SiteId, offset: i64) {
        let link = Link {
            later,
            earlier,
            offset,
        };
        self.at[later].push(link);
        self.at[earlier].push(link);
    }
}
