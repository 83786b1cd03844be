//! What a function pays once for each call: its saves and its frame.

use super::{FileId, Location, RegisterSet, Target};

/// Registers that are saved together.
#[derive(Clone, Debug)]
pub struct SaveGroup {
    pub registers: RegisterSet,
    /// The cost is paid for every so many that are written, or fewer. Without it, once for all.
    pub per: Option<u32>,
    pub cost: u64,
    /// Whether it has an unlimited file. It is then paid for any operand, and not only for a write.
    pub has_slots: bool,
}

impl SaveGroup {
    pub fn batch(&self) -> u32 {
        self.per.unwrap_or(u32::MAX)
    }
}

impl Target {
    pub fn save_cost(&self, register: Location) -> u64 {
        self.files[register.file]
            .save_costs
            .get(register.start as usize)
            .copied()
            .unwrap_or(0)
    }

    pub fn may_have_saves(&self, file: FileId) -> bool {
        !self.files[file].save_costs.is_empty()
            || (!self.saves.is_empty() && !self.is_unlimited(file))
    }

    /// The groups whose cost follows how many of their registers are written.
    pub fn counted_saves(&self) -> impl Iterator<Item = &SaveGroup> + Clone {
        let groups = self.saves.iter();
        groups.filter(|group| !group.has_slots && group.cost > 0)
    }

    /// The registers and slots that no step can touch without a frame.
    pub fn framed(&self) -> RegisterSet {
        let mut runs = Vec::new();
        for (file, data) in &self.files {
            let priced = (0..).zip(&data.save_costs).filter(|&(_, &cost)| cost > 0);
            runs.extend(priced.map(|(number, _)| Location::register(file, number)));
        }
        for group in &self.saves {
            runs.extend(group.registers.runs());
        }
        runs.into_iter().collect()
    }
}
