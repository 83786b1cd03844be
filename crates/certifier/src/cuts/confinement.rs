//! Divides cells by where links confine their sites, so that the rows about capacity see it.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use oa_certificate::Flaw;
use oa_core::program::Value;

use super::links::{Links, Scope};
use crate::domains::registers;
use crate::focus::Focus;
use crate::plan::Plan;

pub fn divide(focus: &mut Focus, plan: &Plan) -> Result<(), Flaw> {
    let subject = focus.subject;
    for (value, set) in dividers(focus, &Links::new(focus, plan, Scope::Cells)?) {
        focus.domains.pool(registers(subject, &set));
        let set = focus.domains.intern(Rc::new(set));
        focus.changes += usize::from(focus.domains.divide(subject, value, set)?);
    }
    Ok(())
}

/// For each site that its group confines to a part of its cell, that part.
fn dividers(focus: &Focus, links: &Links) -> Vec<(Value, FixedBitSet)> {
    let (offsets, all, mut dividers) = (links.offsets(), &focus.subject.locations.all, Vec::new());
    let key = |&site: &usize| (offsets[site], links.value(site), links.sites[site].cells);
    let sites = (0..offsets.len())
        .unique_by(key)
        .sorted_by_key(|&site| offsets[site].0);
    for group in sites
        .collect_vec()
        .chunk_by(|&a, &b| offsets[a].0 == offsets[b].0)
    {
        let mut common = links.starts(group[0], offsets[group[0]].1);
        for &site in &group[1..] {
            let own = links.starts(site, offsets[site].1);
            let is_shared = |start: &i64| own.binary_search(start).is_ok();
            // An empty set would divide nothing.
            if common.iter().any(is_shared) {
                common.retain(is_shared);
            }
        }
        for &site in group {
            let (whole, offset) = (links.locations(site), offsets[site].1);
            let is_left = |&own: &usize| {
                common
                    .binary_search(&(i64::from(all[own].start) - offset))
                    .is_ok()
            };
            let mut part = FixedBitSet::with_capacity(all.len());
            part.extend(whole.ones().filter(is_left));
            if let Some(value) = links.value(site)
                && part != whole
                && !part.is_clear()
            {
                dividers.push((value, part));
            }
        }
    }
    dividers
}
