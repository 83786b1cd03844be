//! References to registers, locations and places.

use cranelift_entity::PrimaryMap;

use super::diagnostic::Parsed;
use super::limits;
use super::names::Names;
use super::text::Text;
use crate::target::{File, FileId, Location, Place, RegisterSet, SLOT_LIMIT, Shape};

pub type Files = PrimaryMap<FileId, File>;

#[derive(Clone, Debug)]
pub enum Named {
    Register(Location),
    Class(Shape),
}

/// Everything that a place can name.
#[derive(Clone, Debug)]
pub struct RegisterNames {
    pub files: Names<FileId>,
    pub registers_and_classes: Names<Named>,
}

pub fn whole_file(files: &Files, file: FileId) -> Location {
    Location {
        file,
        start: 0,
        width: files[file].count.unwrap_or(SLOT_LIMIT),
    }
}

impl RegisterNames {
    /// Alternatives joined by `|`. Reserved registers are not yet taken out.
    pub fn place(&self, files: &Files, text: Text) -> Parsed<Place> {
        let alternatives = text.split('|');
        if let Some(blank) = alternatives
            .iter()
            .chain([&text])
            .find(|part| part.text.is_empty())
        {
            return Err(blank.complain(
                "a place is missing",
                "name a class, a file, a register or a range",
            ));
        }
        alternatives
            .into_iter()
            .map(|alternative| self.shape(files, alternative))
            .collect()
    }

    fn shape(&self, files: &Files, text: Text) -> Parsed<Shape> {
        if let Some(Named::Class(shape)) = self.registers_and_classes.find(text)? {
            return Ok(shape.clone());
        }
        let run = self.run(files, text)?;
        let width = if text.text.contains("..") {
            1
        } else {
            run.width
        };
        if u64::from(width) > limits::WIDTH {
            return Err(text.complain(
                "this location is too wide",
                format!("the limit is {}", limits::WIDTH),
            ));
        }
        Ok(Shape::within(
            run.file,
            width,
            1,
            &RegisterSet::from_iter([run]),
        ))
    }

    pub fn set<'a>(
        &self,
        files: &Files,
        texts: impl IntoIterator<Item = Text<'a>>,
    ) -> Parsed<RegisterSet> {
        texts
            .into_iter()
            .map(|text| self.run(files, text))
            .collect()
    }

    /// `r3`, `r3..r5` or `r[3:5]`, in a finite file.
    pub fn run(&self, files: &Files, text: Text) -> Parsed<Location> {
        if let Some((first, last)) = text.split_once("..") {
            let (first, last) = (self.end(files, first)?, self.end(files, last)?);
            if first.file != last.file || last.start < first.start {
                return Err(text.complain(
                    format!("`{text}` is not a range"),
                    "go from low to high, within one file",
                ));
            }
            return Ok(Location {
                width: last.start - first.start + 1,
                ..first
            });
        }
        match self.indexed(files, text)? {
            Some(run) if files[run.file].count.is_none() => {
                Err(names_a_slot(files, run.file, text))
            }
            Some(run) => Ok(run),
            None => self.register(files, text),
        }
    }

    /// One location as a solution writes it, which may be in an unlimited file.
    pub fn location(&self, files: &Files, text: Text) -> Parsed<Location> {
        if let Some(run) = self.indexed(files, text)? {
            return Ok(run);
        }
        match self.slot(files, text)? {
            Some(slot) if self.registers_and_classes.find(text)?.is_none() => Ok(slot),
            _ => self.register(files, text),
        }
    }

    /// One end of a range.
    fn end(&self, files: &Files, text: Text) -> Parsed<Location> {
        match self.indexed(files, text)? {
            Some(own) if files[own.file].count.is_none() => {
                Err(names_a_slot(files, own.file, text))
            }
            Some(own) if own.width == 1 => Ok(own),
            _ => self.register(files, text),
        }
    }

    fn register(&self, files: &Files, text: Text) -> Parsed<Location> {
        match self.registers_and_classes.find(text)? {
            Some(&Named::Register(register)) => Ok(register),
            Some(Named::Class(_)) => Err(text.complain(
                format!("`{text}` is a class, where registers are expected"),
                "name a register, such as `r0`, or a range, such as `r0..r7`",
            )),
            None => Err(match self.slot(files, text)? {
                Some(slot) => names_a_slot(files, slot.file, text),
                None => self.registers_and_classes.unknown(text),
            }),
        }
    }

    /// `stack3`, where `stack` is unlimited.
    fn slot(&self, files: &Files, text: Text) -> Parsed<Option<Location>> {
        let stem = text.text.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = text.text[stem.len()..]
            .parse()
            .ok()
            .filter(|&number| number < SLOT_LIMIT);
        let file = self
            .files
            .find(text.part(stem))?
            .filter(|&&file| files[file].count.is_none());
        Ok(file
            .zip(number)
            .map(|(&file, number)| Location::register(file, number)))
    }

    /// `r[3:5]` or `r[3]`.
    fn indexed(&self, files: &Files, text: Text) -> Parsed<Option<Location>> {
        let Some((name, rest)) = text.split_once("[") else {
            return Ok(None);
        };
        let file = *self.files.resolve(name)?;
        let numbers = rest.text.strip_suffix(']').unwrap_or_default();
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        let count = whole_file(files, file).width;
        match (first.trim().parse::<u32>(), last.trim().parse::<u32>()) {
            (Ok(start), Ok(last)) if start <= last && last < count => Ok(Some(Location {
                file,
                start,
                width: last - start + 1,
            })),
            _ => Err(text.complain(
                format!("`{text}` is not a run of `{name}`"),
                format!("write `{name}[first:last]`, from low to high, with numbers below {count}"),
            )),
        }
    }
}

fn names_a_slot(files: &Files, file: FileId, text: Text) -> super::diagnostic::Complaint {
    let hint = format!(
        "use the whole file, `{}`, or a class of it",
        files[file].name
    );
    text.complain(
        format!("`{text}` names a register of an unlimited file"),
        hint,
    )
}
