//! **Chain cuts.** A chain of [links](super::links) fixes the offset between its ends. If no
//! allocation can have them at that offset, the chain breaks somewhere:
//!
//! ```text
//! Σ escapes from the chain ≥ 1
//! ```
//!
//! | conflict | why no allocation has it |
//! | --- | --- |
//! | a cycle whose offsets do not sum to 0 | a site has one location |
//! | two operands at an offset that their relation forbids | the form requires the relation |
//! | two values that overlap at one point | a register holds one value |
//!
//! Under [`Scope::Claims`] these are **claim cuts**, whose chains go past [writes](super::claims).

use std::collections::VecDeque;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use itertools::Itertools;
use oa_analysis::zones::ZoneData;
use oa_core::program::Value;
use oa_core::target::Location;

use super::links::{Link, Links, SiteId, Unlinked};
use super::{Cut, Scope, Site};
use crate::bound::pooled::plan::Plan;
use crate::model::{Condition, Feature, Frame, Node, Point, features};

const PROVED_FOR: &[Feature] = features::FORMAT_1;
/// Further conflicts wait for the next round.
const MOST_CUTS: usize = 10_000;

/// Where a site is, relative to the first of those that links join it to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Offset {
    root: SiteId,
    start: i64,
}

/// Two sites that cannot be at the offset that links give them.
struct Conflict {
    from: SiteId,
    to: SiteId,
    /// The link that gives them another offset.
    closing: Option<Link>,
    anchors: Vec<Node>,
}

struct Chains<'a> {
    frame: Frame<'a>,
    links: Links<'a>,
    offsets: PrimaryMap<SiteId, Offset>,
}

pub fn find(plan: &Plan, scope: Scope) -> Vec<Cut> {
    if !features::allows(plan.frame.task, PROVED_FOR) {
        return Vec::new();
    }
    let links = Links::of(plan, scope);
    let mut chains = Chains {
        frame: plan.frame,
        offsets: offsets(&links),
        links,
    };
    // From here on, every path between two sites gives them the same offset.
    let mut conflicts = chains.remove_contradictions();
    conflicts.extend(chains.broken_relations());
    conflicts.extend(chains.collisions());

    let cuts = conflicts.into_iter().flat_map(|conflict| {
        let Conflict {
            from,
            to,
            closing,
            anchors,
        } = conflict;
        let found = chains.links.escapes_between(from, to, closing);
        found
            .into_iter()
            .map(move |escapes| Cut::any_of(escapes, anchors.clone()))
    });
    cuts.take(MOST_CUTS).collect()
}

/// The offsets along a spanning forest of the links.
fn offsets(links: &Links) -> PrimaryMap<SiteId, Offset> {
    let mut offsets = SecondaryMap::<SiteId, Option<Offset>>::new();
    let mut pending = VecDeque::new();
    for root in links.sites.keys() {
        pending.push_back((root, 0));
        while let Some((site, start)) = pending.pop_front() {
            if offsets[site].is_some() {
                continue;
            }
            offsets[site] = Some(Offset { root, start });
            for link in &links.at[site] {
                let (other, distance) = link.across(site);
                pending.push_back((other, start + distance));
            }
        }
    }
    let offset = |site| offsets[site].expect("every site is reached");
    links.sites.keys().map(offset).collect()
}

impl Chains<'_> {
    fn value(&self, site: SiteId) -> Option<Value> {
        self.links.sites[site].value(self.frame)
    }

    fn zone(&self, site: SiteId) -> &ZoneData {
        let domain = self.frame.cells.domain(self.value(site));
        &self.frame.task.zones.all[domain.zone(self.links.sites[site].region().zone)]
    }

    /// Takes out the links that contradict the offsets. Each closes a cycle.
    fn remove_contradictions(&mut self) -> Vec<Conflict> {
        let start = |site: SiteId| self.offsets[site].start;
        let mut conflicts = Vec::new();
        for (site, links) in self.links.at.iter_mut() {
            let is_wrong = |link: &Link| start(link.later) + link.offset != start(link.earlier);
            // A link is listed at both its ends.
            for &link in links
                .iter()
                .filter(|link| is_wrong(link) && link.later == site)
            {
                conflicts.push(Conflict {
                    from: link.later,
                    to: link.earlier,
                    closing: Some(link),
                    anchors: Vec::new(),
                });
            }
            links.retain(|link| !is_wrong(link));
        }
        let goes_round = |link: Link| {
            let sum = start(link.later) + link.offset - start(link.earlier);
            let modulus = self.links.moduli[self.zone(link.later).file];
            Condition::CycleMayWrap.applies(modulus.is_some_and(|size| sum % size == 0))
        };
        conflicts.retain(|conflict| !conflict.closing.is_some_and(goes_round));
        conflicts
    }

    fn broken_relations(&self) -> impl Iterator<Item = Conflict> {
        let broken = self
            .links
            .unlinked
            .iter()
            .filter(|relation| self.cannot_hold(relation));
        broken.map(|relation| Conflict {
            from: relation.a,
            to: relation.b,
            closing: None,
            anchors: Vec::new(),
        })
    }

    /// Whether two operands are at a known offset at which their relation fails, wherever in its
    /// zone the first is.
    fn cannot_hold(&self, &Unlinked { a, b, test }: &Unlinked) -> bool {
        if self.offsets[a].root != self.offsets[b].root {
            return false;
        }
        let distance = self.offsets[b].start - self.offsets[a].start;
        // An unlimited zone lists only slot 0, which answers for the others only at a distance of
        // 0.
        if distance != 0 && self.zone(a).is_unlimited {
            return false;
        }
        let width = self.zone(b).width;
        let holds_at = |&at: &Location| {
            let mut start = i64::from(at.start) + distance;
            if let Some(size) = self.links.moduli[at.file]
                && Condition::DistanceMayWrap.always_applies()
            {
                start = start.rem_euclid(size);
            }
            u32::try_from(start).is_ok_and(|start| test.holds(at, Location { start, width, ..at }))
        };
        !self.zone(a).locations.iter().any(holds_at)
    }

    /// Sites of different values that overlap at a point: of each run of such points, the first and
    /// the last. One that starts within the other does so in a file that wraps too, since no location
    /// runs past its end.
    fn collisions(&self) -> Vec<Conflict> {
        let sites = self.links.sites.keys();
        let placed =
            sites.filter_map(|site| Some((self.occupied_point(site)?, self.offsets[site], site)));
        let mut found = Vec::new();
        for ((point, first, a), (other_point, second, b)) in
            placed.sorted_unstable().tuple_windows()
        {
            let overlap = (point, first.root) == (other_point, second.root)
                && second.start < first.start + i64::from(self.zone(a).width);
            // Two sites of one value may be the same copy. Two temps never are.
            let may_coincide = self.value(a).is_some() && self.value(a) == self.value(b);
            if overlap && !may_coincide {
                let rivals = (self.value(a), self.value(b), first.root);
                found.push((rivals, point.as_u32(), (a, b)));
            }
        }
        found.sort_unstable();
        let runs = found.chunk_by(|(rivals, point, _), (others, next, _)| {
            rivals == others && *point == next.saturating_sub(1)
        });
        let ends = runs.flat_map(|run| [run[0].2, run[run.len() - 1].2]);
        ends.dedup().map(|(a, b)| self.collision(a, b)).collect()
    }

    /// The point at which a site has its location to itself. An operand that is read, or whose
    /// value lives on, is left to that value's copy.
    fn occupied_point(&self, site: SiteId) -> Option<Point> {
        let layout = self.frame.layout;
        let operand = match self.links.sites[site] {
            Site::Copy(node, _) => return Some(layout.nodes[node].point),
            Site::Operand(operand) => operand,
        };
        let after = layout.positions[operand.position].after;
        let lives_on = self
            .value(site)
            .is_some_and(|value| layout.node(after, value).is_some());
        if operand.is_use(self.frame) || lives_on {
            return None;
        }
        Some(after)
    }

    fn collision(&self, from: SiteId, to: SiteId) -> Conflict {
        let mut anchors = Vec::new();
        for site in [from, to] {
            if let Site::Copy(node, _) = self.links.sites[site]
                && Condition::CollisionIsAnchored.always_applies()
            {
                anchors.push(node);
            }
        }
        Conflict {
            from,
            to,
            closing: None,
            anchors,
        }
    }
}
