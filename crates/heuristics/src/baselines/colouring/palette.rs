//! A node's colours, and how many of them a neighbour can take: the `worst` of Smith, Ramsey and
//! Holloway's generalised colouring.

use num_integer::Integer;

use crate::baselines::registers::RegisterMask;

#[derive(Clone)]
pub struct Palette {
    pub colours: RegisterMask,
    pub count: usize,
    /// Every register that some colour takes.
    cover: RegisterMask,
    /// From the lowest register that a colour takes to the highest.
    width: usize,
    /// That lowest register is a multiple of this, which is 0 if it can only be the first.
    align: usize,
}

impl Palette {
    /// The lanes are sorted.
    pub fn new(colours: RegisterMask, lanes: &[isize]) -> Self {
        let width = lanes[lanes.len() - 1].abs_diff(lanes[0]) + 1;
        let lowest = colours.shifted(lanes[0]);
        let mut align = 0;
        for register in lowest.iter() {
            align = align.gcd(&register);
            if align == 1 {
                break;
            }
        }
        Self {
            count: colours.len(),
            cover: lowest.widened(width),
            colours,
            width,
            align,
        }
    }

    /// What is left to two variables of one width that are coalesced.
    pub fn shared(&self, other: &Self) -> Self {
        let lanes = [0, self.width as isize - 1];
        Self::new(self.colours.clone() & &other.colours, &lanes)
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.cover.meets(&other.cover)
    }

    /// The most colours that it loses to one neighbour.
    pub fn worst(&self, neighbour: &Self) -> usize {
        if self.align == 0 || self.width + neighbour.width == 2 {
            return 1;
        }
        // Both start at multiples of `step`, so these are the distances at which they overlap.
        let step = self.align.gcd(&neighbour.align);
        let window = ((self.width - 1) / step + (neighbour.width - 1) / step) * step;
        (window / self.align + 1).min(self.count.max(1))
    }

    /// How hard it is to find room for.
    pub fn need(&self) -> f64 {
        self.width as f64 / self.count.max(1) as f64
    }
}
