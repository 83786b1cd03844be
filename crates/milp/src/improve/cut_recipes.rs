//! Carries Gomory cuts from one formula to a similar one. A cut is never copied: it is derived anew
//! from the rows with the same labels, so a wrong match only gives a useless cut.

use cranelift_entity::PrimaryMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::bound::gomory::{self, Cut};
use crate::model::{Formula, Label, RowId, Var};

#[derive(Clone)]
pub struct CutRecipe {
    /// That of the cut's row.
    pub label: Label,
    multipliers: Vec<(Label, i32)>,
    modulus: u8,
    /// The point, in the variables of those rows that were not 0.
    point: Vec<(Label, f64)>,
}

impl CutRecipe {
    pub fn new(
        formula: &Formula,
        multipliers: &[(RowId, i32)],
        modulus: u8,
        point: &PrimaryMap<Var, f64>,
        label: Label,
    ) -> Self {
        let vars = multipliers.iter().flat_map(|own| formula.row(own.0).vars());
        let set = vars
            .filter(|&var| point[var] > 0.0)
            .sorted_unstable()
            .dedup();
        let labelled = |&(id, multiplier): &(RowId, i32)| (formula.row(id).label, multiplier);
        Self {
            label,
            multipliers: multipliers.iter().map(labelled).collect(),
            modulus,
            point: set
                .map(|var| (formula.variables()[var].label, point[var]))
                .collect(),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = Label> {
        self.multipliers.iter().map(|&(label, _)| label)
    }
}

/// Finds a formula's rows and variables by the labels that some recipes mention.
pub struct Matching {
    rows: FxHashMap<Label, Option<RowId>>,
    variables: FxHashMap<Label, Option<Var>>,
    /// All zeros between two cuts.
    point: PrimaryMap<Var, f64>,
}

impl Matching {
    pub fn new(formula: &Formula, recipes: &[CutRecipe]) -> Self {
        let rows = recipes.iter().flat_map(CutRecipe::rows);
        let variables = recipes.iter().flat_map(|own| &own.point);
        let mut matching = Self {
            rows: rows.map(|label| (label, None)).collect(),
            variables: variables.map(|&(label, _)| (label, None)).collect(),
            point: vec![0.0; formula.variables().len()].into(),
        };
        for (id, row) in formula.rows_by_id() {
            matching.add_row(id, row.label);
        }
        for (var, variable) in formula.variables() {
            if let Some(found) = matching.variables.get_mut(&variable.label) {
                *found = Some(var);
            }
        }
        matching
    }

    pub fn add_row(&mut self, id: RowId, label: Label) {
        if let Some(found) = self.rows.get_mut(&label) {
            *found = Some(id);
        }
    }

    /// `None` if one of the rows is gone.
    pub fn derive(&mut self, formula: &Formula, recipe: &CutRecipe) -> Option<Cut> {
        let found = |&(label, multiplier): &(Label, i32)| Some((self.rows[&label]?, multiplier));
        let multipliers: Vec<_> = recipe
            .multipliers
            .iter()
            .map(found)
            .collect::<Option<_>>()?;
        let found = |&(label, value): &(Label, f64)| Some((self.variables[&label]?, value));
        let set = recipe.point.iter().filter_map(found).collect_vec();
        for &(var, value) in &set {
            self.point[var] = value;
        }
        let cut = gomory::cut(formula, &multipliers, recipe.modulus, &self.point);
        for (var, _) in set {
            self.point[var] = 0.0;
        }
        cut.filter(|cut| !cut.terms.is_empty())
    }
}
