//! Who has each register at each stage, and the penalty for those that have more than one owner.

use std::ops::Range;

use cranelift_entity::{EntityRef, SecondaryMap};
use oa_core::budget::make_room;

use crate::graph::{Graph, Stage};
use crate::machine::LocationId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Kept,
    Use,
    Def,
    Temp,
}

/// One register at one stage.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    kept: u8,
    uses: u8,
    defs: u8,
    clobbers: u8,
}

impl Cell {
    fn before(self) -> u32 {
        u32::from(self.kept) + u32::from(self.uses)
    }

    /// A def may be in a clobbered register.
    fn after(self) -> u32 {
        u32::from(self.kept) + u32::from(self.defs.max(self.clobbers))
    }

    fn conflicts(self) -> u32 {
        self.before().saturating_sub(1) + self.after().saturating_sub(1)
    }

    /// How many conflicts one more owner would add.
    pub fn crowding(self, usage: Usage) -> u32 {
        let before = u32::from(self.kept | self.uses != 0);
        let written = u32::from(self.kept | self.defs != 0);
        match usage {
            Usage::Kept => before + u32::from(self.kept | self.defs | self.clobbers != 0),
            Usage::Use => before,
            Usage::Def => written,
            Usage::Temp => before + written,
        }
    }
}

pub struct Grid {
    cells: Vec<Cell>,
    column_count: usize,
    /// How many cells of each column have an owner or a clobber.
    owned: Vec<u32>,
    /// How many of those columns each group of saves has.
    owned_in_groups: Vec<u32>,
    /// The save costs of those columns.
    pub saves: f64,
    pub conflicts: u32,
    pub conflicts_at: SecondaryMap<Stage, u32>,
    /// What each conflict costs.
    pub penalties: SecondaryMap<Stage, f32>,
    pub penalty: f64,
    /// Among them are all the stages with conflicts.
    pub suspects: Vec<Stage>,
    is_suspect: SecondaryMap<Stage, bool>,
    /// How many cells have been looked at, which is most of the time that wide values take.
    pub visits: std::cell::Cell<u64>,
}

impl Grid {
    pub fn new(graph: &Graph) -> Self {
        let (machine, column_count) = (&graph.machine, graph.machine.save_prices.len());
        make_room(graph.stages.len() * column_count * size_of::<Cell>());
        let mut grid = Self {
            cells: vec![Cell::default(); graph.stages.len() * column_count],
            column_count,
            owned: vec![0; column_count],
            owned_in_groups: vec![0; machine.groups.len()],
            saves: 0.0,
            conflicts: 0,
            conflicts_at: SecondaryMap::new(),
            penalties: SecondaryMap::new(),
            penalty: 0.0,
            suspects: Vec::new(),
            is_suspect: SecondaryMap::new(),
            visits: 0.into(),
        };
        for stage in graph.stages.keys() {
            let Some(choice) = graph.choices(stage).first() else {
                continue;
            };
            let runs = choice.recipe.clobbers.runs().iter();
            for column in runs.flat_map(|&run| machine.columns_of(run)) {
                grid.cells[stage.index() * column_count + column].clobbers = 1;
                grid.owned[column] += 1;
            }
        }
        for column in (0..column_count).filter(|&column| grid.owned[column] > 0) {
            for &group in &machine.groups_of[column] {
                grid.owned_in_groups[group] += 1;
            }
        }
        grid
    }

    pub fn row(&self, stage: Stage) -> &[Cell] {
        &self.cells[stage.index() * self.column_count..][..self.column_count]
    }

    fn visit(&self, graph: &Graph, at: LocationId) -> Range<usize> {
        let columns = graph.machine.locations[at].columns.clone();
        self.visits.update(|count| count + columns.len() as u64);
        columns
    }

    /// How many conflicts one more owner of a location would add.
    pub fn crowding(&self, graph: &Graph, stage: Stage, at: LocationId, usage: Usage) -> u32 {
        let cells = &self.row(stage)[self.visit(graph, at)];
        cells.iter().map(|cell| cell.crowding(usage)).sum()
    }

    /// Whether one of a location's owners is in another's way.
    pub fn has_conflict(&self, graph: &Graph, stage: Stage, at: LocationId, usage: Usage) -> bool {
        let cells = &self.row(stage)[self.visit(graph, at)];
        cells.iter().any(|cell| {
            (usage != Usage::Def && cell.before() > 1) || (usage != Usage::Use && cell.after() > 1)
        })
    }

    /// The save costs that a first owner of the location would bring.
    pub fn toll(&self, graph: &Graph, at: LocationId) -> f32 {
        let columns = self.visit(graph, at);
        let unpaid = columns.filter(|&column| self.owned[column] == 0);
        unpaid.map(|column| self.first_price(graph, column)).sum()
    }

    /// What a column costs, beside those that the groups count.
    fn first_price(&self, graph: &Graph, column: usize) -> f32 {
        let mut price = graph.machine.save_prices[column];
        for &group in &graph.machine.groups_of[column] {
            let data = &graph.machine.groups[group];
            if self.owned_in_groups[group].is_multiple_of(data.batch) {
                price += data.price;
            }
        }
        price
    }

    fn count_in_groups(&mut self, graph: &Graph, column: usize, change: i32) {
        for &group in &graph.machine.groups_of[column] {
            self.owned_in_groups[group] = self.owned_in_groups[group].wrapping_add_signed(change);
        }
    }

    /// Adds an owner or, with a sign of -1, removes one.
    pub fn add(&mut self, graph: &Graph, stage: Stage, at: LocationId, usage: Usage, sign: i8) {
        let mut change = 0;
        for column in self.visit(graph, at) {
            let cell = &mut self.cells[stage.index() * self.column_count + column];
            change -= cell.conflicts() as i32;
            if usage == Usage::Kept {
                cell.kept = cell.kept.wrapping_add_signed(sign);
            }
            if matches!(usage, Usage::Use | Usage::Temp) {
                cell.uses = cell.uses.wrapping_add_signed(sign);
            }
            if matches!(usage, Usage::Def | Usage::Temp) {
                cell.defs = cell.defs.wrapping_add_signed(sign);
            }
            change += cell.conflicts() as i32;

            let earlier = self.owned[column];
            self.owned[column] = earlier.wrapping_add_signed(sign.into());
            if earlier == 0 {
                self.saves += f64::from(self.first_price(graph, column));
                self.count_in_groups(graph, column, 1);
            } else if self.owned[column] == 0 {
                self.count_in_groups(graph, column, -1);
                self.saves -= f64::from(self.first_price(graph, column));
            }
        }
        if change != 0 {
            self.conflicts = self.conflicts.wrapping_add_signed(change);
            self.conflicts_at[stage] = self.conflicts_at[stage].wrapping_add_signed(change);
            self.penalty += f64::from(change) * f64::from(self.penalties[stage]);
            if !std::mem::replace(&mut self.is_suspect[stage], true) {
                self.suspects.push(stage);
            }
        }
    }

    pub fn set_penalty(&mut self, stage: Stage, penalty: f32) {
        let change = f64::from(penalty) - f64::from(self.penalties[stage]);
        self.penalty += change * f64::from(self.conflicts_at[stage]);
        self.penalties[stage] = penalty;
    }

    /// Leaves only the stages with conflicts among the suspects.
    pub fn clear_suspects(&mut self) {
        self.suspects.retain(|&stage| {
            self.is_suspect[stage] = self.conflicts_at[stage] > 0;
            self.is_suspect[stage]
        });
    }
}
