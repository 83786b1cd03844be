//! An explanation for people.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use oa_core::status::Status;

use super::{BlockOrder, CodeLine, Conflict, Explanation, Insertion, Loss, Losses, Remedy};

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&self.headline)?;
        for restriction in &self.restrictions {
            write!(f, "\n{restriction}")?;
        }
        for BlockOrder { block, order } in &self.orders {
            let runs = order.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
                [first, _, .., last] => format!("{first}..{last}"),
                _ => run.iter().join(", "),
            });
            write!(f, "\n{block} runs in the order {}", runs.format(", "))?;
        }
        if let Some(losses) = &self.against {
            write!(f, "{losses}")?;
        } else if let Some(conflict) = &self.conflict {
            write!(f, "\n\nThese conflict:{conflict}\n")?;
            if self.remedies.is_empty() && self.notes.is_empty() {
                f.write_str("\nno remedy was found: ")?;
                f.write_str("neither more registers in one file, nor one relation dropped")?;
            }
        } else if self.cost.is_some()
            && self.inserted.is_empty()
            && self.internal_error.is_none()
            && self.notes.is_empty()
        {
            f.write_str("\n\nNothing is inserted.")?;
        }
        self.remedies
            .iter()
            .try_for_each(|remedy| write!(f, "\nremedy: {remedy}"))?;
        self.inserted
            .iter()
            .try_for_each(|insertion| write!(f, "\n{insertion}"))?;
        self.notes
            .iter()
            .try_for_each(|note| write!(f, "\nnote: {note}"))
    }
}

impl Display for Losses {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "\nthe other solution costs {}", self.cost)?;
        for (heading, losses) in [("value", &self.by_value), ("block", &self.by_block)] {
            if !losses.is_empty() {
                write!(
                    f,
                    "\n\n{:>12} {:>12} {:>12}  {heading}",
                    "loss", "other", "best"
                )?;
            }
            for Loss {
                name,
                cost,
                best,
                loss,
                comment,
            } in losses
            {
                let cells = [format!("{loss:+}"), cost.to_string(), best.to_string()];
                write!(f, "\n{:>12}  {name}", cells.iter().format(" "))?;
                if let Some(comment) = comment {
                    write!(f, " ; {comment}")?;
                }
            }
        }
        Ok(())
    }
}

impl Display for Insertion {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.steps
            .iter()
            .try_for_each(|step| write!(f, "\n{step}"))?;
        write!(f, "\n  This costs {}. Without it, ", self.cost)?;
        match (self.without, &self.conflict, self.extra_cost) {
            (_, Some(conflict), _) => write!(f, "these conflict:{conflict}"),
            (Status::Infeasible, ..) => {
                f.write_str("nothing fits; the budget ended before the conflict was found.")
            }
            (Status::Optimal, _, Some(extra)) => {
                write!(f, "the cost is proved to change by {extra:+}.")
            }
            (_, _, Some(extra)) => write!(f, "the cost changes by at most {extra:+}."),
            _ => f.write_str("the search could not tell within the budget."),
        }
    }
}

impl Display for Conflict {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for member in &self.instructions {
            let line = member.line.to_string();
            match &member.relations[..] {
                [] => write!(f, "\n    {line}")?,
                relations => write!(f, "\n    {line:40} ; {}", relations.join("; "))?,
            }
        }
        self.reasons
            .iter()
            .try_for_each(|reason| write!(f, "\n  why: {reason}"))?;
        if self.minimal {
            Ok(())
        } else {
            f.write_str(
                "\n  note: the budget did not suffice to prove that all of these are needed",
            )
        }
    }
}

impl Display for Remedy {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Registers { file, more: 1 } => write!(f, "1 more register in `{file}`"),
            Self::Registers { file, more } => write!(f, "{more} more registers in `{file}`"),
            Self::Relation { line, relation } => write!(f, "drop `{relation}` from {line}"),
            Self::Pin { pin } => write!(f, "drop the pin `{pin}`"),
            Self::Spill { value } => write!(f, "let `{value}` be spilled"),
        }
    }
}

impl Display for CodeLine {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.instruction {
            Some(position) => write!(f, "{}.{position}: {}", self.block, self.text),
            None => write!(f, "{} + {}", self.block, self.text),
        }
    }
}
