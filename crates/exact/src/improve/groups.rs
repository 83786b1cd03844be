//! Copies whose offsets from each other are fixed by relations, and that take their locations as one.

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use oa_analysis::Task;
use oa_analysis::recipe::Test;
use oa_core::target::Location;
use rustc_hash::FxHashSet;

use crate::bound::pooled::live_ranges::{LiveRange, LiveRanges, Locations, Relation};

/// One copy of a live range, and its offset in its group.
#[derive(Clone, Copy)]
pub struct Member {
    pub range: LiveRange,
    pub offset: i64,
}

/// Two copies, by their numbers, of which the second is at an offset from the first.
#[derive(Clone, Copy)]
struct Link {
    copies: [usize; 2],
    offset: i64,
    is_inherited: bool,
}

/// The numbers of a group's copies, each with its offset.
struct Joined {
    copies: Vec<(usize, i64)>,
    is_possible: bool,
}

/// Each group starts with a member at offset 0, the lowest. This also tells whether the groups keep
/// all links. One that cannot loses its inheritances, which a move can make up for.
pub fn groups(ranges: &LiveRanges) -> (Vec<Vec<Member>>, bool) {
    let owners = ranges
        .all
        .iter()
        .flat_map(|(range, data)| std::iter::repeat_n(range, data.count as usize))
        .collect_vec();
    let mut links = links(ranges, &owners);
    let mut groups = join(ranges, &owners, &links);
    let impossible = groups.iter().filter(|group| !group.is_possible);
    let loose: FxHashSet<_> = impossible
        .flat_map(|group| group.copies.iter().map(|&(copy, _)| copy))
        .collect();
    if !loose.is_empty() {
        links.retain(|link| !(link.is_inherited && loose.contains(&link.copies[0])));
        groups = join(ranges, &owners, &links);
    }
    let member = |&(copy, offset): &(usize, i64)| Member {
        range: owners[copy],
        offset,
    };
    let members = |group: &Joined| group.copies.iter().map(member).collect();
    (groups.iter().map(members).collect(), loose.is_empty())
}

/// `owners` has the live range of each copy.
fn links(ranges: &LiveRanges, owners: &[LiveRange]) -> Vec<Link> {
    let copy = |range: LiveRange, index: u32| {
        owners.partition_point(|&owner| owner < range) + index as usize
    };
    let mut links = Vec::new();
    // A live range with several copies hands them out in turn.
    let mut turns = SecondaryMap::<LiveRange, u32>::new();
    for inheritance in &ranges.inheritances {
        let (earlier, later) = (inheritance.earlier, inheritance.later);
        let supply = ranges.all[earlier].count;
        for index in 0..(ranges.all[later].count - inheritance.written).min(supply) {
            links.push(Link {
                copies: [copy(earlier, turns[earlier] % supply), copy(later, index)],
                offset: 0,
                is_inherited: true,
            });
            turns[earlier] += 1;
        }
    }
    for &Relation {
        a, b, usual_offset, ..
    } in &ranges.relations
    {
        links.extend(usual_offset.map(|offset| Link {
            copies: [copy(a, 0), copy(b, 0)],
            offset,
            is_inherited: false,
        }));
    }
    links
}

fn join(ranges: &LiveRanges, owners: &[LiveRange], links: &[Link]) -> Vec<Joined> {
    let mut neighbours = vec![Vec::new(); owners.len()];
    for link in links {
        let [a, b] = link.copies;
        neighbours[a].push((b, link.offset));
        neighbours[b].push((a, -link.offset));
    }
    let (mut offsets, mut groups) = (vec![None; owners.len()], Vec::new());
    for root in 0..owners.len() {
        if offsets[root].is_some() {
            continue;
        }
        let (mut copies, mut pending, mut is_consistent) = (Vec::new(), vec![(root, 0)], true);
        while let Some((copy, offset)) = pending.pop() {
            if let Some(known) = offsets[copy] {
                is_consistent &= known == offset;
                continue;
            }
            offsets[copy] = Some(offset);
            copies.push((copy, offset));
            let further = neighbours[copy].iter();
            pending.extend(further.map(|&(other, distance)| (other, offset + distance)));
        }
        copies.sort_by_key(|&(_, offset)| offset);
        let lowest = copies[0].1;
        for (_, offset) in &mut copies {
            *offset -= lowest;
        }
        let overlaps_itself = copies.chunk_by(|a, b| a.1 == b.1).any(|stacked| {
            let spans = stacked
                .iter()
                .flat_map(|&(copy, _)| &ranges.all[owners[copy]].spans)
                .sorted_by_key(|span| span.start);
            spans.tuple_windows().any(|(a, b)| b.start < a.end)
        });
        groups.push(Joined {
            copies,
            is_possible: is_consistent && !overlaps_itself,
        });
    }
    groups
}

/// The locations of the groups so far. It does not know which of them overlap.
pub struct Placement<'a> {
    task: &'a Task<'a>,
    ranges: &'a LiveRanges<'a>,
    /// For each live range, its relations that fix no offset: the other live range, and whether
    /// that is the second.
    tests: SecondaryMap<LiveRange, Vec<(LiveRange, Test, bool)>>,
    pub locations: Locations,
}

impl<'a> Placement<'a> {
    pub fn new(task: &'a Task, ranges: &'a LiveRanges) -> Self {
        let mut tests = SecondaryMap::<LiveRange, Vec<_>>::new();
        for &Relation {
            a,
            b,
            pair,
            usual_offset,
        } in &ranges.relations
        {
            if usual_offset.is_none() {
                tests[a].push((b, pair.test, true));
                tests[b].push((a, pair.test, false));
            }
        }
        Self {
            task,
            ranges,
            tests,
            locations: Locations::new(),
        }
    }

    /// Where a member is, if its group's first is at a location.
    pub fn location(&self, member: &Member, first: Location) -> Location {
        let width = self.task.zones.all[self.ranges.all[member.range].zone].width;
        let offset = member.offset.try_into().unwrap_or(u32::MAX);
        Location {
            start: first.start.saturating_add(offset).min(u32::MAX - width),
            width,
            ..first
        }
    }

    /// Whether each member's operands and relations allow that.
    pub fn suits(&self, group: &[Member], first: Location) -> bool {
        group.iter().all(|member| {
            let (data, at) = (&self.ranges.all[member.range], self.location(member, first));
            let holds = |&(other, test, is_second): &(LiveRange, Test, bool)| {
                self.locations[other].iter().all(|&other| {
                    if is_second {
                        test.holds(at, other)
                    } else {
                        test.holds(other, at)
                    }
                })
            };
            self.task.zones.of(at) == Some(data.zone)
                && data.accepts(at)
                && self.tests[member.range].iter().all(holds)
        })
    }

    /// Returns each member's location.
    pub fn put(&mut self, group: &[Member], first: Location) -> Vec<(LiveRange, Location)> {
        let members = group
            .iter()
            .map(|own| (own.range, self.location(own, first)));
        let members = members.collect_vec();
        for &(range, at) in &members {
            self.locations[range].push(at);
        }
        members
    }
}
