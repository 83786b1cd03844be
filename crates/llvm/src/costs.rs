//! What inserted code costs on LLVM's targets.

use std::path::Path;

use oa_core::format::{Diagnostic, read_cost_table};
use serde::{Deserialize, Serialize};

use super::architecture::Architecture;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Costs {
    pub copy: u64,
    pub spill: u64,
    pub reload: u64,
    /// Reading an operand from its slot.
    pub folded_reload: u64,
    /// An instruction that LLVM can rematerialise, unless it loads.
    pub constant: u64,
    /// For storing and loading callee-saved registers, as many as one instruction takes.
    pub save: u64,
    /// For moving the stack pointer, there and back.
    pub frame: u64,
    /// For a new block on an edge.
    pub jump: u64,
    /// For losing all of a GPU's waves, in per cent of the function's instructions.
    pub occupancy: u64,
    /// Whether costs are multiplied by how often the code runs.
    pub weighted: bool,
    /// Whether they are bytes, so that encodings count.
    pub is_size: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Pricing {
    Speed,
    Table(Costs),
    /// It depends on the target.
    Size,
}

const KEYS: [&str; 9] = [
    "copy",
    "spill",
    "reload",
    "folded_reload",
    "constant",
    "save",
    "frame",
    "jump",
    "occupancy",
];
const SPEED: [u64; 9] = [1, 2, 2, 1, 1, 4, 2, 1, 10];
/// Keeps the cost of the deepest loops within the format's limit.
const HIGHEST_FREQUENCY: f64 = 1e8;

impl Costs {
    fn new(
        [
            copy,
            spill,
            reload,
            folded_reload,
            constant,
            save,
            frame,
            jump,
            occupancy,
        ]: [u64; 9],
        weighted: bool,
    ) -> Self {
        Self {
            copy,
            spill,
            reload,
            folded_reload,
            constant,
            save,
            frame,
            jump,
            occupancy,
            weighted,
            is_size: false,
        }
    }

    /// What an instance has for one of LLVM's frequencies.
    pub fn weight(&self, freq: f64) -> f64 {
        if self.weighted {
            (1000.0 * freq.clamp(0.001, HIGHEST_FREQUENCY)).round() / 1000.0
        } else {
            1.0
        }
    }
}

fn keyword(name: &Path) -> String {
    name.to_string_lossy().trim().to_lowercase()
}

impl Pricing {
    /// `speed`, `size`, or the path of a table.
    pub fn named(name: &Path) -> Result<Self, Diagnostic> {
        Ok(match keyword(name).as_str() {
            "speed" => Self::Speed,
            "size" => Self::Size,
            _ => read_cost_table(name, KEYS, SPEED)
                .map(|(costs, weighted)| Self::Table(Costs::new(costs, weighted)))?,
        })
    }

    pub fn is_weighted(self) -> bool {
        match self {
            Self::Speed => true,
            Self::Table(costs) => costs.weighted,
            Self::Size => false,
        }
    }

    /// For `size`, those of `speed`, which breaks its ties.
    pub fn copy_and_reload(self) -> (u64, u64) {
        let costs = match self {
            Self::Table(costs) => costs,
            Self::Speed | Self::Size => Costs::new(SPEED, true),
        };
        (costs.copy, costs.reload)
    }

    pub fn is_table(name: &Path) -> bool {
        !matches!(keyword(name).as_str(), "speed" | "size")
    }

    /// Sizes are the usual number of bytes.
    pub fn on(self, architecture: Architecture) -> Costs {
        let sizes = match (self, architecture) {
            (Self::Table(costs), _) => return costs,
            (Self::Speed, _) => return Costs::new(SPEED, true),
            (_, Architecture::X86 | Architecture::X86_64) => [3, 5, 5, 2, 5, 2, 6, 2, 0],
            (_, Architecture::RiscV) => [2, 2, 2, 2, 4, 4, 4, 2, 0],
            (_, Architecture::Gpu) => [4, 8, 8, 8, 4, 16, 0, 4, 0],
            (_, Architecture::Thumb1) => [2, 2, 2, 2, 2, 4, 4, 2, 0],
            (_, Architecture::Thumb2) => [2, 2, 2, 2, 4, 4, 4, 2, 0],
            (_, Architecture::Avr) => [2, 2, 2, 2, 2, 4, 4, 2, 0],
            (_, Architecture::Arm | Architecture::AArch64) => [4, 4, 4, 4, 4, 8, 8, 4, 0],
        };
        Costs {
            is_size: true,
            ..Costs::new(sizes, false)
        }
    }
}
