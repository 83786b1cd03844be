//! Rows that are stated about spots and stops, so that they outlive the model in which they were found.

use crate::allocation::Action;
use crate::exact::cells::{Pool, Region};
use crate::exact::layout::{Spot, Stop};
use crate::exact::model::Model;
use crate::solver::{Assignment, Sum};

/// A way out of a contradiction. Each is a natural number in every solution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Escape {
    /// The gap that ends at the spot writes its value into the region.
    Written(Spot, Region),
    /// It does so more often than this. The region is one bin.
    WrittenOver(Spot, Region, u32),
    /// One of its writes into the zone is not from that zone, though the zone had the value.
    Imported(Spot, usize),
    Present(Spot, Region),
    Absent(Spot, Region),
    /// The region has more than one copy.
    Several(Spot, Region),
    /// It has more than this. The region is one bin.
    CopiesOver(Spot, Region, u32),
    /// The stop takes another form, or the operand is not in the region.
    Elsewhere {
        stop: Stop,
        form: usize,
        operand: usize,
        region: Region,
    },
    /// How many registers of the pool have their save cost paid.
    Paid(Pool),
}

/// In every allocation, the escapes sum to at least `need`. One may be listed several times.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut {
    pub escapes: Vec<Escape>,
    pub need: u32,
    /// Where the argument has values meet. It holds only in models that anchor these.
    pub anchors: Vec<Spot>,
    /// It also needs the copies at these to be counted, and each write.
    pub counted: Vec<(Spot, Region)>,
}

impl Cut {
    /// One of the escapes is taken.
    pub fn any_of(mut escapes: Vec<Escape>, anchors: Vec<Spot>) -> Self {
        escapes.sort_unstable();
        escapes.dedup();
        let counted = escapes.iter().filter_map(|escape| match *escape {
            Escape::Several(spot, region)
            | Escape::WrittenOver(spot, region, 1..)
            | Escape::CopiesOver(spot, region, _) => Some((spot, region)),
            _ => None,
        });
        Self { counted: counted.collect(), escapes, need: 1, anchors }
    }

    pub fn apply(&self, model: &mut Model) {
        model.formula.topic(&self.escapes);
        let mut escaped = Sum::default();
        for repeats in self.escapes.chunk_by(Escape::eq) {
            if let Escape::Imported(spot, zone) = repeats[0] {
                model.allow_import(spot, zone);
            }
            let (mut amount, threshold) = measure(model, repeats[0]);
            if threshold > 0 {
                let is_over = Sum::from(model.formula.flag());
                model.formula.at_most(is_over.clone() * (threshold + 1), amount);
                amount = is_over;
            }
            escaped += amount * repeats.len() as i32;
        }
        model.formula.at_most(i64::from(self.need), escaped);
    }

    /// Whether adding the cut would change anything about a solution.
    pub fn objects_to(&self, model: &Model, assignment: &Assignment) -> bool {
        let taken = self.escapes.iter().map(|&escape| match measure(model, escape) {
            (amount, 0) => assignment.value(&amount),
            (amount, threshold) => i64::from(assignment.value(&amount) > threshold.into()),
        });
        taken.sum::<i64>() < self.need.into()
    }
}

/// An amount, which the escape is. With a threshold above 0, it is only whether the amount exceeds that.
fn measure(model: &Model, escape: Escape) -> (Sum, i32) {
    let bins = |spot: Spot, region| model.frame.cells.shelf(model.frame.layout.spots[spot].value).bins_of(region);
    let written = |spot: Spot, region| {
        let sums = model.transfers.get(&spot).map(|transfer| [&transfer.written, &transfer.is_written]);
        sums.map(|sums| sums.map(|sums| Sum::of(&sums[bins(spot, region)]))).unwrap_or_default()
    };
    match escape {
        Escape::Written(spot, region) | Escape::WrittenOver(spot, region, 0) => (written(spot, region)[1].clone(), 0),
        Escape::WrittenOver(spot, region, count) => {
            let [all, first] = written(spot, region);
            (all - first, count as i32 - 1)
        }
        Escape::Imported(spot, zone) => (model.imports.get(&(spot, zone)).copied().into(), 0),
        Escape::Present(spot, region) => (model.stock(spot).in_region(region), 0),
        Escape::Absent(spot, region) => (Sum::from(1) - model.stock(spot).in_region(region), 0),
        Escape::Several(spot, region) | Escape::CopiesOver(spot, region, 1) => {
            (model.stock(spot).first_two(bins(spot, region)) - model.stock(spot).in_region(region), 0)
        }
        Escape::CopiesOver(spot, region, count) => (
            model.stock(spot).copies(bins(spot, region)) - model.stock(spot).first_two(bins(spot, region)),
            count as i32 - 2,
        ),
        Escape::Elsewhere { stop, form, operand, region } => {
            let choices = model.choices[stop]
                .iter()
                .filter(|choice| matches!(choice.action, Action::Run { form: own, .. } if own == form));
            let picks = choices.flat_map(|choice| &choice.operands[operand]);
            let inside = picks.filter(|pick| pick.region == region || Region { bin: None, ..pick.region } == region);
            (Sum::from(1) - Sum::of(inside.map(|pick| &pick.picked)), 0)
        }
        Escape::Paid(pool) => (model.saved[pool].into(), 0),
    }
}
