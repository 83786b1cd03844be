//! The instruction sets whose prices differ.

use super::Function;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Architecture {
    AArch64,
    Arm,
    Avr,
    Gpu,
    RiscV,
    Thumb1,
    Thumb2,
    X86,
    X86_64,
}

impl Architecture {
    /// A triple does not tell the kinds of Thumb apart.
    pub fn of_triple(triple: &str) -> Self {
        let prefixes = [
            ("aarch64", Self::AArch64),
            ("arm64", Self::AArch64),
            ("arm", Self::Arm),
            ("thumb", Self::Thumb2),
            ("avr", Self::Avr),
            ("amdgcn", Self::Gpu),
            ("riscv", Self::RiscV),
            ("x86_64", Self::X86_64),
            ("amd64", Self::X86_64),
        ];
        let found = prefixes.iter().find(|own| triple.starts_with(own.0));
        // The plugin takes no other.
        found.map_or(Self::X86, |own| own.1)
    }

    pub fn is_x86(self) -> bool {
        matches!(self, Self::X86 | Self::X86_64)
    }
}

impl Function {
    pub fn has_feature(&self, name: &str) -> bool {
        self.features.iter().any(|own| own == name)
    }

    pub fn architecture(&self) -> Architecture {
        match Architecture::of_triple(&self.triple) {
            Architecture::Arm | Architecture::Thumb2 => {
                match ["thumb-mode", "thumb2"].map(|name| self.has_feature(name)) {
                    [false, _] => Architecture::Arm,
                    [true, false] => Architecture::Thumb1,
                    [true, true] => Architecture::Thumb2,
                }
            }
            other => other,
        }
    }
}
