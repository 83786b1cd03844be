use crate::budget::{Budget, Stopped};
use crate::engine::{Standing, Task};
use crate::solver::{Optimiser, SatSolver};
pub struct Search<'a, 't> {
    pub task: &'t Task<'t>,
    pub standing: &'a mut Standing<'t>,
    pub budget: &'a Budget,
    pub sat_solver: SatSolver,
    pub seed: u64,
}
pub fn auto(_: &mut Search) -> Result<(), Stopped> {
    Ok(())
}
pub fn complete(_: &mut Search, _: Optimiser) -> Result<(), Stopped> {
    Ok(())
}
