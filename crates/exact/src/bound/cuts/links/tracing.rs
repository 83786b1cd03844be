//! Finds the links that hold in a plan.

use std::collections::{BTreeSet, VecDeque};

use itertools::Itertools;
use oa_analysis::recipe::Pair;
use oa_core::program::Value;
use rustc_hash::FxHashSet;

use super::{Links, SiteId, Unlinked};
use crate::bound::cuts::{Claim, Claimant, Operand, Scope, Site};
use crate::bound::pooled::plan::{Plan, Run};
use crate::model::{Condition, Frame, Node, destroyed_uses};

struct Tracer<'a, 'p> {
    plan: &'p Plan<'a>,
    scope: Scope<'p>,
    /// Whether every link has to keep a single copy in its very location.
    is_strict: bool,
    links: Links<'a>,
}

impl<'a> Links<'a> {
    /// The links of all values that can conflict.
    pub fn of(plan: &Plan<'a>, scope: Scope) -> Self {
        Tracer {
            plan,
            scope,
            is_strict: false,
            links: Self::new(plan.frame),
        }
        .run(|value| plan.frame.webs.is_linked[value])
    }

    /// The links that keep the only copy of one of these values, in its cell or its zone, in its
    /// very location.
    pub fn of_single_copies(plan: &Plan<'a>, values: &BTreeSet<Value>, scope: Scope) -> Self {
        Tracer {
            plan,
            scope,
            is_strict: true,
            links: Self::new(plan.frame),
        }
        .run(|value| values.contains(&value))
    }
}

impl<'a> Tracer<'a, '_> {
    fn run(mut self, is_traced: impl Fn(Value) -> bool) -> Links<'a> {
        let plan = self.plan;
        for (node, data) in &plan.frame.layout.nodes {
            if is_traced(data.value) {
                self.link_copies(node);
            }
        }
        for run in plan.runs() {
            self.link_relations(run);
            self.link_operands(run);
        }
        self.links
    }

    /// A single copy that is not written comes from each of the node's sources.
    fn link_copies(&mut self, node: Node) {
        let (plan, scope) = (self.plan, self.scope);
        let (Frame { task, layout, .. }, domain) = (plan.frame, plan.frame.domain(node));
        let regions = plan
            .holdings(node)
            .map(|(cell, _)| scope.widen(domain.region_of(cell)));
        for region in regions.dedup() {
            let cells = domain.cells_of(region);
            if plan.writes(node, cells.clone()) > 0 || plan.copies(node, cells) > 1 {
                continue;
            }
            for source in layout.sources(task, node) {
                self.trace(Site::Copy(node, region), source);
            }
        }
    }

    fn link_relations(&mut self, run: &Run) {
        for pair in &self.plan.frame.task.recipe(run.action).pairs {
            let [a, b] = [pair.a, pair.b].map(|index| self.links.share(self.operand(run, index)));
            match pair.offset.or_else(|| self.wrapping_offset(a, pair)) {
                Some(offset) if offset == 0 || !self.is_strict => self.links.join(a, b, offset),
                _ => self.links.unlinked.push(Unlinked {
                    a,
                    b,
                    test: pair.test,
                }),
            }
        }
    }

    /// The offset of a relation that wraps round the end of its first operand's file.
    fn wrapping_offset(&mut self, first: SiteId, pair: &Pair) -> Option<i64> {
        let (frame, site) = (self.plan.frame, self.links.sites[first]);
        let (offset, modulus) = pair.congruence().filter(|_| !self.is_strict)?;
        let domain = frame.cells.domain(site.value(frame));
        let file = frame.task.zones.all[domain.zone(site.region().zone)].file;
        let size = i64::from(frame.task.target.files[file].count?);
        if !Condition::ModulusIsFileSize.is_met(modulus == size) {
            return None;
        }
        self.links.moduli[file] = Some(size);
        Some(offset)
    }

    /// Joins each operand of a relation to its value's copy.
    fn link_operands(&mut self, run: &Run) {
        let Frame {
            task,
            layout,
            cells,
            ..
        } = self.plan.frame;
        let (recipe, data) = (task.recipe(run.action), &layout.positions[run.position]);
        for index in (0..run.regions.len()).filter(|&index| recipe.is_related(index)) {
            let (site, is_def) = (self.operand(run, index), recipe.defs().contains(&index));
            let Some(value) = task.operand_value(run.action, index) else {
                continue;
            };
            let Some(node) = layout.node(if is_def { data.after } else { data.before }, value)
            else {
                continue;
            };
            // Nothing reads this def there.
            if self
                .plan
                .copies(node, cells.domain(value).cells_of(site.region()))
                == 0
            {
                continue;
            }
            if is_def {
                let copy = self.links.share(Site::Copy(node, site.region()));
                let def = self.links.share(site);
                self.links.join(copy, def, 0);
            } else {
                self.trace(site, node);
            }
        }
    }

    fn operand(&self, run: &Run, index: usize) -> Site {
        let region = self.scope.widen(run.regions[index]);
        Site::Operand(Operand {
            region,
            ..run.operand(index)
        })
    }

    /// Links a site to the copy that it has from a node, and on backwards until the plan has a
    /// single one.
    fn trace(&mut self, site: Site, from: Node) {
        let (plan, region) = (self.plan, site.region());
        let Frame { task, layout, .. } = plan.frame;
        let claimant = claimant(plan.frame, site);
        let start = self.links.share(site);
        let mut pending = VecDeque::from([(start, from)]);
        let mut seen = FxHashSet::default();
        while let Some((later, node)) = pending.pop_front() {
            let cells = plan.frame.domain(node).cells_of(region);
            let copies = plan.copies(node, cells.clone());
            if copies == 1 {
                let earlier = self.links.share(Site::Copy(node, region));
                self.links.join(later, earlier, 0);
                continue;
            }
            if copies == 0 || self.is_strict || !seen.insert(node) {
                continue;
            }

            // This is one of several copies, and no other trace is known to follow the same.
            let own = self.links.sites.push(Site::Copy(node, region));
            self.links.join(later, own, 0);
            let writes = plan.writes(node, cells);
            if writes > 0 {
                // The trace goes past a write only if some copy does, and the plan does not give
                // its claimant the written one.
                let Some(claimant) = claimant else { continue };
                let claim = Claim {
                    written: node,
                    region,
                    shared: from,
                    claimant,
                };
                if writes >= copies || !self.is_unserved(claim) {
                    continue;
                }
                self.links.claims.insert(own, (claim, start));
            }
            pending.extend(layout.sources(task, node).map(|source| (own, source)));
        }
    }

    fn is_unserved(&self, claim: Claim) -> bool {
        match self.scope {
            Scope::Claims(served) => !served.contains(&claim),
            Scope::Zones | Scope::Cells => false,
        }
    }
}

/// The site as a claimant, if it shares its location with no other claimant of the same source.
fn claimant(frame: Frame, site: Site) -> Option<Claimant> {
    let Frame { task, layout, .. } = frame;
    match site {
        // The gaps of several edges may all keep one copy.
        Site::Copy(node, _) if layout.gap_into(layout.nodes[node].point).is_some() => None,
        Site::Copy(node, _) => Some(Claimant::Heir(node)),
        Site::Operand(operand) => {
            // With one form, the operand is destroyed whenever the position runs.
            let has_one_form = task.forms(layout.positions[operand.position].inst).count() == 1;
            let recipe = task.recipe(operand.action(layout));
            let is_destroyed = has_one_form && destroyed_uses(recipe).contains(&operand.index);
            if !Condition::ClaimedUseIsDestroyed.is_met(is_destroyed) {
                return None;
            }
            Some(Claimant::Use {
                operand: operand.index,
            })
        }
    }
}
