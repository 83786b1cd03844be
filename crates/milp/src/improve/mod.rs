//! Guesses: points, multipliers, and where to look next. A mistake here costs time, but cannot make
//! a bound false.

pub mod cut_recipes;
pub mod cutting;
pub mod lp;
pub mod neighbourhood;
pub mod simplex;
pub mod trim;
pub mod variable_selection;
