//! The rows about capacity, saves and frames.

use itertools::Itertools;
use oa_certificate::Flaw;
use oa_certificate::format::{Cells, DomainId, FileRef, Measure, Point, PoolId, Rule, Supply};
use oa_core::program::Value;

use super::Model;
use super::declarations::levels;
use crate::focus::Focus;
use crate::network::Node;
use crate::points;

/// The ways in which a pool is limited.
pub fn supplies(focus: &Focus, pool: usize) -> Vec<Supply> {
    let (pools, target) = (&focus.domains.pools, focus.subject.target);
    let mut supplies = vec![Supply::All];
    if focus
        .domains
        .atoms
        .iter()
        .any(|&atom| pools[atom].meets(&pools[pool]))
    {
        supplies.push(Supply::Saved);
    }
    for file in pools[pool].runs().iter().map(|run| run.file).dedup() {
        if !target.files[file].occupancy_costs.is_empty() {
            supplies.push(Supply::Reached(FileRef(file.as_u32() as usize)));
        }
    }
    supplies
}

/// What each cell of a value takes of a pool, and the level by which a lowest station counts there,
/// with its load.
pub type HolderLoads = (Vec<u32>, Option<(Cells, u32)>);

pub fn holder_loads(
    focus: &Focus,
    model: &Model,
    value: Value,
    pool: usize,
) -> Result<HolderLoads, Flaw> {
    let domain = DomainId(focus.domains.id(Some(value)));
    let loads = model.checker.loads(domain, &focus.domains.pools[pool])?;
    let least = |level: Cells| Some((level, level.iter().map(|cell| loads[cell]).min()?));
    let mut levels = levels(focus.domains.of(value))
        .into_iter()
        .filter_map(least);
    let level = levels.rfind(|&(_, load)| load > 0);
    Ok((loads.to_vec(), level))
}

impl Model<'_> {
    pub(super) fn add_capacity(&mut self, focus: &Focus) -> Result<(), Flaw> {
        for (&point, pools) in &focus.limits {
            let live = focus.subject.live_at(point).collect_vec();
            for &pool in pools {
                for supply in supplies(focus, pool) {
                    self.add_limit(focus, point, pool, supply, &live)?;
                }
            }
        }
        Ok(())
    }

    fn add_limit(
        &mut self,
        focus: &Focus,
        point: Point,
        pool: usize,
        supply: Supply,
        live: &[Value],
    ) -> Result<(), Flaw> {
        let mut holders = Vec::new();
        for &value in live {
            let (watched, network) = (focus.of(value), &focus.of(value).network);
            let Some(node) = network.node_at(point) else {
                continue;
            };
            if supply == Supply::Saved && !self.checker.is_written(value) {
                continue;
            }
            let (loads, level) = holder_loads(focus, self, value, pool)?;
            let station = self.station(value, node);
            match network.nodes[node] {
                Node::At(own) if own == point => {
                    let measure = if watched.is_counted {
                        Measure::All
                    } else {
                        Measure::First
                    };
                    let cells = loads.iter().positions(|&load| load > 0);
                    holders.extend(cells.map(|cell| (station, Cells::only(cell), measure)));
                }
                Node::Lowest(from, to) => {
                    let is_within =
                        (network.point(from)..=network.point(to)).contains(&Some(point));
                    let level = level.filter(|_| is_within);
                    holders.extend(level.map(|(cells, _)| (station, cells, Measure::First)));
                }
                Node::At(_) => {}
            }
        }
        self.add_lazily(Rule::Capacity(point, PoolId(pool), supply, holders))
    }

    pub(super) fn add_saves(&mut self, focus: &Focus) -> Result<(), Flaw> {
        let (subject, domains) = (focus.subject, &focus.domains);
        let (target, program) = (subject.target, subject.program);
        for (file, data) in &target.files {
            for step in 1..data.occupancy_costs.len() {
                self.add(Rule::Occupancy(FileRef(file.as_u32() as usize), step - 1))?;
            }
        }
        let atoms = domains
            .atoms
            .iter()
            .map(|&pool| &domains.pools[pool])
            .collect_vec();
        for &at in &subject.instructions {
            for (atom, registers) in atoms.iter().enumerate() {
                if subject
                    .op(at)
                    .forms
                    .iter()
                    .any(|form| registers.meets(&form.clobbers))
                {
                    self.add(Rule::SavedClobbers(at, atom))?;
                }
            }
        }
        let heads = program
            .frames
            .iter()
            .map(|&head| points::entry(head).0)
            .chain([0])
            .unique();
        for head in heads {
            for (group, data) in target.saves.iter().enumerate() {
                let inside = atoms
                    .iter()
                    .positions(|own| data.registers.meets(own))
                    .collect_vec();
                let singly = inside.iter().map(|&atom| vec![atom]).collect_vec();
                for atoms in singly.into_iter().chain([inside]).dedup() {
                    self.add(Rule::Batch(group, head, atoms))?;
                }
                if !program.frames.is_empty() {
                    self.add(Rule::FrameForBatches(group, head))?;
                }
            }
            for atom in (0..atoms.len()).filter(|_| !program.frames.is_empty()) {
                self.add(Rule::FrameForAtom(atom, head))?;
            }
        }
        self.add(Rule::OneFrame)?;
        for value in program.values.keys() {
            self.add_batches(focus, value)?;
        }
        Ok(())
    }

    fn add_batches(&mut self, focus: &Focus, value: Value) -> Result<(), Flaw> {
        let (domain, network) = (focus.domains.of(value), &focus.of(value).network);
        for (group, data) in focus.subject.target.saves.iter().enumerate() {
            let all = &focus.subject.locations.all;
            let cells = domain
                .cells
                .iter()
                .positions(|cell| cell.ones().all(|own| data.registers.overlaps(all[own])));
            let cells: Cells = cells.collect();
            if data.cost == 0 && focus.subject.program.frames.is_empty() {
                continue;
            }
            for set in domain
                .cover(cells)
                .into_iter()
                .filter(|_| self.checker.is_written(value))
                .collect_vec()
            {
                for node in network.kept() {
                    self.add_lazily(Rule::BatchForCopy(group, self.station(value, node), set))?;
                }
            }
            for cell in (cells & !domain.numbered).iter() {
                for arc in &network.arcs {
                    self.add_lazily(Rule::BatchForWrite(group, self.route(value, arc), cell))?;
                }
            }
        }
        Ok(())
    }
}
