use super::{Exit, Refusal};

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_arguments: &Arguments) -> Result<Exit, Refusal> {
    todo!()
}
