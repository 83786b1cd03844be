//! Reads a program's blocks, instructions and edges.

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::diagnostic::{Complaint, Diagnostic, Parsed, Source, suggest};
use super::json::{Fields, Json};
use super::line::{self, mention, read_each};
use super::names::Names;
use super::parts::Parts;
use super::target::NamedTarget;
use super::text::Text;
use super::{frozen, limits, ordering};
use crate::budget::checkpoint;
use crate::cost::{Cost, Frequency};
use crate::program::source::{
    Mention, SourceBlock, SourceEdge, SourceLine, SourceProgram, UNDEFINED,
};
use crate::program::{Block, Program, SsaError, to_ssa};
use crate::target::Target;

const TOO_LONG: &str = "the program has too many instructions";

/// Counts an instance's instructions without building its tree, which takes seconds for millions of
/// them.
pub fn count_lines(instance: &str) -> Option<usize> {
    #[derive(Deserialize)]
    struct InstanceOutline {
        program: ProgramOutline,
    }
    #[derive(Deserialize)]
    struct ProgramOutline {
        blocks: Vec<BlockOutline>,
    }
    #[derive(Deserialize)]
    struct BlockOutline {
        #[serde(default)]
        code: Vec<IgnoredAny>,
    }
    let outline: InstanceOutline = serde_json::from_str(instance).ok()?;
    Some(
        outline
            .program
            .blocks
            .iter()
            .map(|block| block.code.len())
            .sum(),
    )
}

pub fn refuse_if_plainly_too_long(source: Source) -> Result<(), Diagnostic> {
    if source.text.len() > limits::INSTRUCTIONS
        && count_lines(source.text) > Some(limits::INSTRUCTIONS)
    {
        let hint = format!("the limit is {}", limits::INSTRUCTIONS);
        return Err(Diagnostic::general(
            format!("in `{}`, {TOO_LONG}", source.name),
            &hint,
        ));
    }
    Ok(())
}

/// The target gains the ops that are derived for the program.
pub fn read<'a>(json: Json<'a>, target: &mut NamedTarget) -> Parsed<SourceProgram<'a>> {
    let program = json.fields(&["blocks", "parts"])?;
    let (list, mut parts) = (program.required("blocks")?, Parts::read(&program)?);
    let mut names = Names::new("block");
    let mut source = SourceProgram::new();
    let mut descriptions = Vec::new();
    let lengths = list
        .list()?
        .into_iter()
        .filter_map(|block| Some(block.peek("code")?.0.as_array()?.elements.len()));
    if lengths.sum::<usize>() > limits::INSTRUCTIONS {
        return Err(list.complain(TOO_LONG, format!("the limit is {}", limits::INSTRUCTIONS)));
    }
    for json in list.list()? {
        let fields = json.fields(&[
            "name",
            "freq",
            "params",
            "code",
            "next",
            "frozen",
            "frame",
            "dependences",
        ])?;
        let name = fields.optional("name", Json::text)?;
        if let Some(name) = name {
            names.define(name.text, name, source.next_key())?;
        }
        let code = read_code(fields.texts("code")?, &mut parts, target)?;
        source.push(SourceBlock {
            label: name.map_or_else(|| source.len().to_string(), |name| name.text.into()),
            span: name.map_or(json.span(), Text::span),
            freq: fields
                .optional("freq", Json::frequency)?
                .unwrap_or(Frequency::ONCE),
            params: read_each(&fields.texts("params")?, mention)?,
            may_start_frame: fields.flag("frame", false)?,
            frozen: frozen::gaps(&fields, &code, target)?,
            stated_order: ordering::stated(&fields, &code)?,
            code,
            next: Vec::new(),
        });
        descriptions.push(fields);
    }
    let Some(entry) = source.values().next() else {
        return Err(list.complain("the program has no block", "add at least the entry block"));
    };
    if let Some(param) = entry.params.first() {
        let hint = "the function's arguments are ordinary defs, such as `a, b = args`";
        return Err(Complaint::new(
            param.span.clone(),
            "the entry block has parameters",
            hint,
        ));
    }
    for (position, fields) in descriptions.iter().enumerate() {
        let block = Block::new(position);
        let freq = source[block].freq;
        source[block].next = read_edges(fields, freq, &names, &source, &parts, target)?;
    }
    for block in source.values_mut() {
        let params = block.params.iter().flat_map(|param| parts.expand(param));
        block.params = distinct(params.collect())?;
    }
    check_frames(&source)?;
    Ok(source)
}

/// A frame that was set up twice would lose what its registers held in between.
fn check_frames(source: &SourceProgram) -> Parsed<()> {
    let heads = source.iter().filter(|(_, data)| data.may_start_frame);
    for (count, (head, data)) in heads.enumerate() {
        if count == limits::FRAMES {
            let hint = format!("the limit is {}", limits::FRAMES);
            let message = "too many blocks have `frame`";
            return Err(Complaint::new(data.span.clone(), message, hint));
        }
        let (mut pending, mut is_reached) = (vec![head], SecondaryMap::<Block, bool>::new());
        while let Some(block) = pending.pop() {
            checkpoint(1 + source[block].next.len());
            let successors = source[block].next.iter().map(|edge| edge.to);
            pending.extend(successors.filter(|&to| !std::mem::replace(&mut is_reached[to], true)));
        }
        if is_reached[head] {
            return Err(Complaint::new(
                data.span.clone(),
                format!("block `{}` has `frame`, but is in a loop", data.label),
                "give it to a block before the loop",
            ));
        }
    }
    Ok(())
}

pub fn interpret(source: &SourceProgram, target: &Target) -> Parsed<Program> {
    to_ssa(source).map_err(|error| match error {
        SsaError::Unreachable(block) => Complaint::new(
            source[block].span.clone(),
            format!(
                "block `{}` cannot be reached from the entry",
                source[block].label
            ),
            "lead an edge to it with `next`, or remove it; blocks do not fall through",
        ),
        SsaError::Unassigned(Mention { name, span }) => {
            let lines = source.values().flat_map(|block| &block.code);
            let defs = lines.flat_map(|line| &line.defs).map(|(def, _)| def);
            let assigned = defs
                .chain(source.values().flat_map(|block| &block.params))
                .map(|def| def.name);
            let assigned = assigned
                .filter(|&name| name != UNDEFINED)
                .unique()
                .collect_vec();
            if assigned.contains(&name) {
                let hint = format!(
                    "assign it earlier on every path; \
                     `{name} = copy _` leaves it undefined at no cost"
                );
                Complaint::new(
                    span,
                    format!("`{name}` is read where some path leaves it unassigned"),
                    hint,
                )
            } else {
                Complaint::new(
                    span,
                    format!("`{name}` is never assigned"),
                    suggest(name, assigned),
                )
            }
        }
        SsaError::MixedTypes { param, span, types } => {
            let [a, b] = types.map(|ty| {
                ty.map_or("no type".into(), |ty| {
                    format!("type `{}`", target.types[ty].name)
                })
            });
            let message =
                format!("the parameter `{param}` receives one value of {a} and one of {b}");
            Complaint::new(span, message, "give all of its definitions the same type")
        }
    })
}

fn read_edges<'a>(
    block: &Fields<'a>,
    freq: Frequency,
    names: &Names<Block>,
    source: &SourceProgram,
    parts: &Parts<'a>,
    target: &NamedTarget,
) -> Parsed<Vec<SourceEdge<'a>>> {
    let list = block.list("next")?;
    let edge = |&json: &Json<'a>| {
        let fields = json.fields(&["to", "args", "freq", "moves", "split_cost", "frozen"])?;
        let name = fields.required("to")?.text()?;
        let to = *names.exactly(name)?;
        if to.index() == 0 {
            return Err(name.complain(
                "an edge leads to the entry block",
                "put a new, empty entry block first",
            ));
        }
        let args: Vec<_> = fields
            .texts("args")?
            .into_iter()
            .map(mention)
            .try_collect()?;
        let params = &source[to].params;
        if args.len() != params.len() {
            let message = format!(
                "`{name}` has {} parameters, but the edge passes {}",
                params.len(),
                args.len()
            );
            return Err(fields
                .get("args")
                .unwrap_or(json)
                .complain(message, "give one of `args` for each of `params`"));
        }
        let supplied = args.iter().zip(params);
        let supplied = supplied.map(|(arg, param)| parts.supply(arg, param));
        let args = supplied.flatten_ok().try_collect()?;
        let freq = fields
            .optional("freq", Json::frequency)?
            .unwrap_or(freq.shared_by(list.len()));
        let split_cost = fields
            .optional("split_cost", |json| {
                json.integer(0, Cost::MAX.thousandths())
            })?
            .unwrap_or(0);
        let frozen = frozen::files(&fields, "frozen", target)?;
        Ok(SourceEdge {
            to,
            args,
            freq,
            allows_moves: fields.flag("moves", true)?,
            split_cost,
            frozen,
        })
    };
    list.iter().map(edge).collect()
}

fn read_code<'a>(
    lines: Vec<Text<'a>>,
    parts: &mut Parts<'a>,
    target: &mut NamedTarget,
) -> Parsed<Vec<SourceLine<'a>>> {
    let mut code: Vec<SourceLine> = Vec::with_capacity(lines.len());
    for text in lines {
        if let Some(op) = code
            .last()
            .and_then(|line| line.op)
            .map(|op| &target.target.ops[op])
            && op.terminator
        {
            let message = format!("an instruction follows the terminator `{}`", op.name);
            return Err(text.complain(
                message,
                "a terminator must be the last instruction of its block",
            ));
        }
        let mut line = line::read(text, target)?;
        parts.apply(&mut line, &mut target.target)?;
        if line.defs.len() > 1 {
            distinct(line.defs.iter().map(|(def, _)| def.clone()).collect())?;
        }
        code.push(line);
    }
    Ok(code)
}

fn distinct(names: Vec<Mention>) -> Parsed<Vec<Mention>> {
    let repeated = names
        .iter()
        .filter(|def| def.name != UNDEFINED)
        .duplicates_by(|def| def.name)
        .next()
        .cloned();
    repeated.map_or(Ok(names), |def| {
        Err(Complaint::new(
            def.span,
            format!("`{}` is assigned twice at once", def.name),
            "rename one, or write `_`",
        ))
    })
}
