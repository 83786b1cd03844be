use crate::budget::{Budget, Stopped};
use crate::engine::{Standing, Task};
use crate::solve::Engine;

pub fn run(_engine: Engine, _task: &Task, _standing: &mut Standing, _budget: &Budget) -> Result<(), Stopped> {
    todo!()
}
