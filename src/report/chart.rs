use crate::check::Fault;
use crate::instance::Instance;
use crate::solution::Solution;

impl Solution {
    /// A chart of registers over time, as an SVG document.
    pub fn chart(&self, _instance: &Instance) -> Result<String, Fault> {
        todo!()
    }
}
