//! Reads a solution. Whether it is right is the checker's business; here its names must only exist.

use std::io::Read;
use std::path::Path;

use itertools::Itertools;
use oa_core::allocation::{Action, Allocation, Step};
use oa_core::format::diagnostic::{Diagnostic, Parsed, Source, suggest};
use oa_core::format::json::{self, Fields, Json};
use oa_core::format::names::Names;
use oa_core::format::outline::Outline;
use oa_core::format::size::{open, read_solution_text};
use oa_core::format::text::Text;
use oa_core::format::{check_version, problem};
use oa_core::instance::Instance;
use oa_core::problem::Kind;
use oa_core::program::{Block, Inst, Origin, Value};
use oa_core::status::{RegisterCount, Status};
use oa_core::target::{Location, MoveId};

use crate::Solution;

const KEYS: [&str; 20] = [
    "format",
    "instance",
    "problem",
    "status",
    "cost",
    "lower_bound",
    "certified",
    "certified_bound",
    "gap",
    "overhead",
    "overhead_gap",
    "registers",
    "baseline",
    "cost_change",
    "engine",
    "breakdown",
    "notes",
    "unsupported",
    "internal_error",
    "blocks",
];

impl Solution {
    /// Reads a solution file for `instance`.
    pub fn read(instance: &Instance, path: impl AsRef<Path>) -> Result<Self, Diagnostic> {
        Self::from_reader(
            instance,
            open(path.as_ref())?,
            &path.as_ref().to_string_lossy(),
        )
    }

    /// Reads a solution for `instance` from a stream that errors call `name`.
    pub fn from_reader(
        instance: &Instance,
        reader: impl Read,
        name: &str,
    ) -> Result<Self, Diagnostic> {
        parse(
            instance,
            Source::new(name, &read_solution_text(instance, reader, name)?),
        )
    }

    /// Reads a solution for `instance` from JSON text.
    pub fn from_json(instance: &Instance, text: &str) -> Result<Self, Diagnostic> {
        Self::from_reader(instance, text.as_bytes(), "solution")
    }
}

fn parse(instance: &Instance, source: Source) -> Result<Solution, Diagnostic> {
    oa_core::internal::failpoint("reading");
    let outline = Outline::new(source.text, "blocks");
    let read = |root| Reader::new(instance)?.solution(Json(&root), &outline);
    json::parse(&outline.rest)
        .and_then(read)
        .map_err(|complaint| source.error(complaint))
}

fn read_register_count(json: Json) -> Parsed<RegisterCount> {
    let fields = json.fields(&["count", "lower_bound"])?;
    let number = |key| {
        let given = fields.get(key).filter(|json| !json.is_null());
        given
            .map(|json| json.integer(0, u32::MAX.into()).map(|number| number as u32))
            .transpose()
    };
    Ok(RegisterCount {
        count: number("count")?,
        lower_bound: number("lower_bound")?.unwrap_or(0),
    })
}

struct Reader<'a> {
    instance: &'a Instance,
    values: Names<Value>,
    kind: Kind,
}

impl<'a> Reader<'a> {
    fn new(instance: &'a Instance) -> Parsed<Self> {
        let mut values = Names::new("value");
        for (value, data) in &instance.program.values {
            values.define(&data.name, Text::new("", 0..0), value)?;
        }
        Ok(Self {
            instance,
            values,
            kind: Kind::default(),
        })
    }

    fn solution(mut self, root: Json, outline: &Outline) -> Parsed<Solution> {
        check_version(root)?;
        let fields = root.fields(&KEYS)?;
        fields.required("format")?;
        let given = |key| fields.get(key).filter(|json| !json.is_null());
        let status =
            |json: Json| Ok(Status::ALL[json.keyword("status", &Status::ALL.map(Status::name))?]);
        let problem = fields
            .optional("problem", |json| problem::read(self.instance, json))?
            .unwrap_or_default();
        self.kind = problem.kind;
        Ok(Solution {
            instance: self.instance.fingerprint,
            problem,
            status: fields
                .optional("status", status)?
                .unwrap_or(Status::Feasible),
            cost: given("cost").map(Json::cost).transpose()?,
            lower_bound: given("lower_bound").map(Json::cost).transpose()?,
            allocation: given("blocks")
                .map(|json| self.allocation(json, outline))
                .transpose()?
                .map(std::sync::Arc::new),
            engine: given("engine")
                .map(Json::text)
                .transpose()?
                .map(|name| name.text.into()),
            unsupported: given("unsupported")
                .map(Json::text)
                .transpose()?
                .map(|feature| feature.text.into()),
            registers: given("registers").map(read_register_count).transpose()?,
            baseline: None,
            certificate: None,
            internal_error: given("internal_error")
                .map(Json::text)
                .transpose()?
                .map(|error| error.text.into()),
            notes: fields
                .texts("notes")?
                .iter()
                .map(|note| note.text.into())
                .collect(),
        })
    }

    fn allocation(&self, list: Json, outline: &Outline) -> Parsed<Allocation> {
        let program = &self.instance.program;
        let mut allocation = Allocation::default();
        let items = one_each(
            list,
            outline.items(list)?.into(),
            program.blocks.len(),
            "blocks",
        )?;
        for (block, item) in program.blocks.keys().zip(&items) {
            outline.read(item, |text| {
                self.block(&Outline::new(text, "steps"), block, &mut allocation)
            })?;
        }
        Ok(allocation)
    }

    fn block(&self, outline: &Outline, block: Block, allocation: &mut Allocation) -> Parsed<()> {
        let program = &self.instance.program;
        let (data, tree) = (&program.blocks[block], json::parse(&outline.rest)?);
        let fields = Json(&tree).fields(&["name", "order", "entry", "steps", "edges"])?;
        expect_label(&fields, "name", &data.label)?;
        if let Some(list) = fields.get("order") {
            let lines = list.list()?.into_iter();
            let order: Vec<_> = lines
                .map(|line| problem::instruction(program, block, line))
                .try_collect()?;
            if order != data.insts {
                allocation.orders.insert(block, order);
            }
        }
        for (location, value) in fields.entries("entry")? {
            for value in if self.kind == Kind::Banks {
                value.list()?
            } else {
                vec![value]
            } {
                allocation.entries[block].push((
                    self.location(location)?,
                    *self.values.exactly(value.text()?)?,
                ));
            }
        }
        for item in fields
            .optional("steps", |list| outline.items(list))?
            .unwrap_or_default()
            .iter()
        {
            allocation.blocks[block]
                .push(outline.read(item, |text| self.step(Json(&json::parse(text)?), block))?);
        }
        let edges = fields.optional("edges", |list| {
            one_each(list, list.list()?, data.outgoing.len(), "edges here")
        })?;
        for (&edge, json) in data.outgoing.iter().zip(edges.unwrap_or_default()) {
            let fields = json.fields(&["to", "steps"])?;
            expect_label(&fields, "to", &program.blocks[program.edges[edge].to].label)?;
            allocation.edges[edge] = self.steps(&fields, block)?;
        }
        Ok(())
    }

    fn steps(&self, owner: &Fields, block: Block) -> Parsed<Vec<Step>> {
        owner
            .list("steps")?
            .into_iter()
            .map(|json| self.step(json, block))
            .collect()
    }

    fn step(&self, json: Json, block: Block) -> Parsed<Step> {
        let fields = json.fields(&[
            "instruction",
            "remat",
            "move",
            "form",
            "values",
            "sources",
            "destinations",
            "temps",
        ])?;
        let action = self.action(json, &fields, block)?;
        let form = action.form(&self.instance.target, &self.instance.program);
        let is_swap = match action {
            Action::Move { id, .. } | Action::Swap { id, .. } => {
                self.instance.target.moves[id].is_swap
            }
            Action::Run { .. } | Action::Remat { .. } => false,
        };
        let locations = |key: &str, count: usize| -> Parsed<Vec<Location>> {
            let texts = fields.texts(key)?;
            if texts.len() != count {
                let message = format!("this step needs {count} {key}, not {}", texts.len());
                return Err(fields
                    .get(key)
                    .unwrap_or(json)
                    .complain(message, "give one location for each operand"));
            }
            texts.into_iter().map(|text| self.location(text)).collect()
        };
        let mut sources = locations("sources", if is_swap { 2 } else { form.use_count })?;
        let destinations = locations("destinations", form.def_count)?;
        if is_swap && !std::mem::take(&mut sources).iter().rev().eq(&destinations) {
            return Err(json.complain(
                "this is not a swap",
                "its `destinations` are its `sources` in reverse",
            ));
        }
        let temps = locations(
            "temps",
            if self.kind == Kind::Banks {
                0
            } else {
                form.temps().len()
            },
        )?;
        let operands = [destinations, sources, temps].concat();
        Ok(Step {
            action,
            operands: operands.into(),
        })
    }

    fn action(&self, step: Json, fields: &Fields, block: Block) -> Parsed<Action> {
        let Instance {
            target, program, ..
        } = self.instance;
        match ["instruction", "remat", "move", "form", "values"].map(|key| fields.get(key)) {
            [Some(line), None, None, _, None] => {
                let inst = problem::instruction(program, block, line)?;
                Ok(Action::Run {
                    inst,
                    form: self.form(fields, inst)?,
                })
            }
            [None, Some(name), None, _, None] => {
                match program.values[*self.values.exactly(name.text()?)?].origin {
                    Origin::Def(inst) => Ok(Action::Remat {
                        inst,
                        form: self.form(fields, inst)?,
                    }),
                    Origin::Param(..) => {
                        Err(name
                            .complain("this is a parameter", "only a def can be rematerialised"))
                    }
                }
            }
            [None, None, Some(name), None, values] => {
                let names = target
                    .moves
                    .values()
                    .map(|mv| Some(mv.name.as_str()))
                    .collect_vec();
                let id = MoveId::from_u32(choose(name, "move", &names)? as u32);
                if self.kind == Kind::Banks {
                    return self.bank_move(id, fields.required("values")?);
                }
                let value = match (values, fields.texts("values")?.as_slice()) {
                    (_, &[value]) if target.moves[id].is_copy() => {
                        Some(*self.values.exactly(value)?)
                    }
                    (Some(list), [_, ..]) => {
                        return Err(list.complain(
                            "too many values",
                            "a copy names one value, and a swap or a move with `lanes` none",
                        ));
                    }
                    _ => None,
                };
                Ok(Action::Move { id, value })
            }
            _ => Err(step.complain(
                "a step is exactly one of `instruction`, `remat` and `move`",
                "the first two may have a `form`, and a move may have `values`",
            )),
        }
    }

    /// A bank holds many values, so a move has to say which it takes.
    fn bank_move(&self, id: MoveId, list: Json) -> Parsed<Action> {
        let value = |json: Json| {
            if json.is_null() {
                return Ok(None);
            }
            self.values.exactly(json.text()?).copied().map(Some)
        };
        match list
            .list()?
            .into_iter()
            .map(value)
            .collect::<Parsed<Vec<_>>>()?[..]
        {
            [a, b] if self.instance.target.moves[id].is_swap => Ok(Action::Swap {
                id,
                arriving: [a, b],
            }),
            [value @ Some(_)] if !self.instance.target.moves[id].is_swap => {
                Ok(Action::Move { id, value })
            }
            _ => Err(list.complain(
                "wrong number of values",
                "a move names one value, and a swap one or `null` for each source",
            )),
        }
    }

    fn form(&self, fields: &Fields, inst: Inst) -> Parsed<usize> {
        let forms = &self.instance.target.ops[self.instance.program.insts[inst].op].forms;
        if forms.len() == 1 && fields.get("form").is_none() {
            return Ok(0);
        }
        choose(
            fields.required("form")?,
            "form",
            &forms.iter().map(|form| form.name.as_deref()).collect_vec(),
        )
    }

    fn location(&self, text: Text) -> Parsed<Location> {
        match self.kind {
            Kind::Allocation => self
                .instance
                .register_names
                .location(&self.instance.target.files, text),
            Kind::Banks => problem::bank(&self.instance.target, text),
        }
    }
}

/// A form or a move, given by its name or by its position.
fn choose(json: Json, what: &str, names: &[Option<&str>]) -> Parsed<usize> {
    let name = match json.text() {
        Err(_) if names.is_empty() => {
            return Err(json.complain(format!("unknown {what}"), "the target has none"));
        }
        Err(_) => return Ok(json.integer(0, names.len() as u64 - 1)? as usize),
        Ok(name) => name,
    };
    names
        .iter()
        .positions(|&candidate| candidate == Some(name.text))
        .exactly_one()
        .map_err(|mut found| {
            if found.next().is_some() {
                name.complain(
                    format!("more than one {what} is named `{name}`"),
                    "give its position, counted from 0",
                )
            } else {
                name.complain(
                    format!("unknown {what} `{name}`"),
                    suggest(name.text, names.iter().flatten().copied()),
                )
            }
        })
}

fn one_each<T>(list: Json, items: Vec<T>, count: usize, what: &str) -> Parsed<Vec<T>> {
    if items.len() != count {
        let message = format!(
            "the program has {count} {what}, but the solution has {}",
            items.len()
        );
        return Err(list.complain(
            message,
            "list each once, in the program's order; is this the right instance?",
        ));
    }
    Ok(items)
}

fn expect_label(fields: &Fields, key: &str, label: &str) -> Parsed<()> {
    match fields.optional(key, Json::text)? {
        Some(name) if name.text != label => Err(name.complain(
            format!("expected block `{label}`, not `{name}`"),
            "keep the program's order",
        )),
        _ => Ok(()),
    }
}
