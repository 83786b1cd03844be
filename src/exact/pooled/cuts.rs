//! Rows that are stated about spots and stops, so that they outlive the model in which they were found.

use crate::allocation::Action;
use crate::exact::cells::Region;
use crate::exact::layout::{Spot, Stop};
use crate::exact::model::Model;
use crate::solver::{Assignment, Sum};

/// A way out of a contradiction. Each is a natural number in every solution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Escape {
    /// The gap that ends at the spot writes its value into the region.
    Written(Spot, Region),
    Present(Spot, Region),
    Absent(Spot, Region),
    /// The region has more than one copy.
    Several(Spot, Region),
    /// The stop takes another form, or the operand is not in the region.
    Elsewhere {
        stop: Stop,
        form: usize,
        operand: usize,
        region: Region,
    },
}

/// Every allocation takes one of the escapes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut {
    pub escapes: Vec<Escape>,
    /// Where the argument has values meet. It holds only in models that anchor these.
    pub anchors: Vec<Spot>,
}

impl Cut {
    pub fn apply(&self, model: &mut Model) {
        model.formula.at_most(1, self.escaped(model));
    }

    /// Whether adding the cut would change anything about a solution.
    pub fn objects_to(&self, model: &Model, assignment: &Assignment) -> bool {
        !assignment.holds(&self.escaped(model))
    }

    fn escaped(&self, model: &Model) -> Sum {
        let bins = |spot: Spot, region| model.frame.cells.shelf(model.frame.layout.spots[spot].value).bins_of(region);
        Sum::of(self.escapes.iter().map(|&escape| {
            match escape {
                Escape::Written(spot, region) => model
                    .transfers
                    .get(&spot)
                    .map(|transfer| Sum::of(&transfer.written[bins(spot, region)]))
                    .unwrap_or_default(),
                Escape::Present(spot, region) => model.stock(spot).in_region(region),
                Escape::Absent(spot, region) => Sum::from(1) - model.stock(spot).in_region(region),
                Escape::Several(spot, region) => {
                    model.stock(spot).copies(bins(spot, region)) - model.stock(spot).in_region(region)
                }
                Escape::Elsewhere { stop, form, operand, region } => {
                    let choices = model.choices[stop]
                        .iter()
                        .filter(|choice| matches!(choice.action, Action::Run { form: own, .. } if own == form));
                    let picks = choices.flat_map(|choice| &choice.operands[operand]);
                    let inside =
                        picks.filter(|pick| pick.region == region || Region { bin: None, ..pick.region } == region);
                    Sum::from(1) - Sum::of(inside.map(|pick| &pick.picked))
                }
            }
        }))
    }
}
