//! Reads what keeps instructions in order: an op's effects, and a block's dependences.

use super::diagnostic::Parsed;
use super::json::{Fields, Json};
use super::limits;
use super::names::check_name;
use crate::program::StatedOrder;
use crate::program::source::SourceLine;
use crate::target::Effects;

pub fn effects(op: &Fields, is_pure: bool) -> Parsed<Option<Effects>> {
    let Some(json) = op.get("effects") else {
        return Ok(is_pure.then(Effects::default));
    };
    let fields = json.fields(&["reads", "writes"])?;
    // Nothing declares the names, so a slip of case would silently drop a dependence.
    let names = |key| -> Parsed<Vec<String>> {
        let texts = fields.texts(key)?;
        if texts.len() > limits::EFFECTS {
            let hint = format!("the limit is {}", limits::EFFECTS);
            return Err(json.complain(format!("`{key}` has too many names"), hint));
        }
        let name = |text| Ok(check_name(text, &[","])?.to_lowercase());
        texts.into_iter().map(name).collect()
    };
    let (reads, writes) = (names("reads")?, names("writes")?);
    if is_pure && !(reads.is_empty() && writes.is_empty()) {
        return Err(json.complain(
            "a pure op has no effects",
            "remove `pure`, or else `effects`",
        ));
    }
    Ok(Some(Effects { reads, writes }))
}

/// The block's `frozen` has been read, so its lines are known to be instructions.
pub fn stated(block: &Fields, code: &[SourceLine]) -> Parsed<StatedOrder> {
    let line = |json: Json| {
        let line = json.integer(0, u32::MAX.into())? as usize;
        if code.get(line).is_some_and(|own| own.op.is_some()) {
            return Ok(line);
        }
        Err(json.complain(
            format!("line {line} is no instruction"),
            "lines of `code` count from 0, and a `copy` is no instruction",
        ))
    };
    let mut stated = StatedOrder::default();
    for json in block.list("dependences")? {
        let lines = json.list()?.into_iter().map(line);
        match lines.collect::<Parsed<Vec<_>>>()?[..] {
            [earlier, later] if earlier < later => stated.dependences.push([earlier, later]),
            _ => {
                return Err(json.complain(
                    "this is no dependence",
                    "give two lines of `code`, the earlier first, as in [0, 3]",
                ));
            }
        }
    }
    for region in block.list("frozen")? {
        let fields = region.fields(&["files", "after", "before"])?;
        for key in ["after", "before"] {
            stated.borders.extend(fields.optional(key, line)?);
        }
    }
    Ok(stated)
}
