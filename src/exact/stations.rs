//! Lets spots share one set of variables where that provably loses nothing.
//!
//! Rows about instructions and capacity mention only anchored spots. Between those a value meets no other, so
//! a [`Contraction`] applies.

use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::SmallVec;

use super::features::{self, Feature};
use super::layout::{Arrival, Layout, Spot};
use crate::engine::Task;
use crate::engine::contraction::Contraction;

const PROVED_FOR: &[Feature] = features::FORMAT_1;

pub type Anchors = SecondaryMap<Spot, bool>;

pub struct Stations {
    anchors: Anchors,
    /// The spot whose variables each one uses. `None` stands for a constant that is not yet anywhere.
    stations: SecondaryMap<Spot, Option<Spot>>,
}

impl Stations {
    pub fn everywhere(layout: &Layout) -> Self {
        Self {
            anchors: SecondaryMap::with_default(true),
            stations: layout.spots.keys().map(|spot| (spot, Some(spot))).collect(),
        }
    }

    /// Parameters, arguments and defs must be among the anchors.
    pub fn around(task: &Task, layout: &Layout, anchors: &Anchors) -> Self {
        if !features::allows(task, PROVED_FOR) {
            return Self::everywhere(layout);
        }
        let nowhere = layout.spots.len();
        let is_anchored = layout.spots.keys().map(|spot| anchors[spot]).chain([true]).collect();
        let mut graph = Contraction::new(is_anchored);
        for (spot, data) in &layout.spots {
            let freq = layout.open_gap_into(spot).map(|gap| layout.gaps[gap].freq);
            let mut sources: SmallVec<[_; 2]> = layout.sources(task, spot).map(Spot::index).collect();
            if sources.is_empty() && matches!(layout.points[data.point].arrival, Arrival::Gap(_)) {
                sources.push(nowhere);
            }
            for source in sources {
                graph.connect(source, spot.index(), freq);
            }
        }
        graph.contract();
        let station = |spot: Spot| Some(graph.station(spot.index())).filter(|&node| node != nowhere).map(Spot::new);
        Self { anchors: anchors.clone(), stations: layout.spots.keys().map(|spot| (spot, station(spot))).collect() }
    }

    pub fn of(&self, spot: Spot) -> Option<Spot> {
        self.stations[spot]
    }

    pub fn is_anchored(&self, spot: Spot) -> bool {
        self.anchors[spot]
    }
}
