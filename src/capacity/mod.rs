//! How many values fit in registers at once.
pub struct Capacity;
