//! Which accesses to one thing, an effect's name or a register, keep their order.

/// Those that a further access may have to follow.
pub struct Accesses<T> {
    write: Option<T>,
    reads_since: Vec<T>,
}

impl<T> Default for Accesses<T> {
    fn default() -> Self {
        Self {
            write: None,
            reads_since: Vec::new(),
        }
    }
}

impl<T: Copy> Accesses<T> {
    /// Adds to `earlier` what the reader must follow.
    pub fn read(&mut self, reader: T, earlier: &mut Vec<T>) {
        earlier.extend(self.write);
        self.reads_since.push(reader);
    }

    /// Adds to `earlier` what the writer must follow, which is itself too if it has read.
    pub fn write(&mut self, writer: T, earlier: &mut Vec<T>) {
        earlier.extend(self.write.replace(writer));
        earlier.append(&mut self.reads_since);
    }
}
