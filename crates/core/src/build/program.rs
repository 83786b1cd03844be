//! Builds a program.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde_json::{Value as Tree, json};

use super::{File, OpName, Type, push};
use crate::format::Diagnostic;
use crate::format::names::check_name;
use crate::format::text::Text;
use crate::program::source::UNDEFINED;

/// A variable of the program. It may be assigned many times, so the code need not be SSA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(usize);

/// A block, by its position in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(pub usize);

/// A line, by its position in its block's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line(pub Block, pub usize);

/// An edge, by its position among those that leave its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edge(pub Block, pub usize);

/// One function. A handle that it did not give out is an error of [`Instance::build`], or means
/// whatever has that position here.
///
/// [`Instance::build`]: crate::instance::Instance::build
#[derive(Clone, Debug, Default)]
pub struct ProgramBuilder {
    pub(super) name: Option<String>,
    values: Vec<(String, Option<Type>)>,
    blocks: Vec<Tree>,
    parts: Tree,
    taken: FxHashSet<String>,
    /// The first. The readers would not see it.
    error: Option<Diagnostic>,
}

impl Value {
    /// `_`: a def that nobody reads, or a use or an argument that is undefined.
    pub const NONE: Self = Self(usize::MAX);
}

fn misplaced(what: &str) -> Diagnostic {
    Diagnostic::general(
        format!("a {what} does not belong where it was used"),
        "use handles only with the builder, and lines only in the block, that they came from",
    )
}

impl ProgramBuilder {
    /// A function of this name, with no block yet.
    pub fn new(name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..Self::default()
        }
    }

    /// Makes a variable. A name that is taken gets a suffix, and an empty one is `v`.
    pub fn value(&mut self, name: &str) -> Value {
        self.declare(name, None)
    }

    /// Makes a variable whose every def has this type.
    pub fn typed_value(&mut self, name: &str, ty: &Type) -> Value {
        self.check(&ty.0, &[",", "=", ":"]);
        self.declare(name, Some(ty.clone()))
    }

    /// Makes a name for several variables side by side, lowest first.
    pub fn wide_value(&mut self, name: &str, parts: &[Value]) -> Value {
        let (whole, parts) = (self.declare(name, None), self.names(parts));
        self.parts[&self.values[whole.0].0] = json!(parts);
        whole
    }

    /// What the listing and options such as pins call it.
    pub fn name_of(&self, value: Value) -> &str {
        self.values.get(value.0).map_or(UNDEFINED, |own| &own.0)
    }

    /// Adds a block that runs so often. The first is the entry.
    pub fn block(&mut self, name: &str, freq: f64) -> Block {
        self.blocks.push(json!({ "name": name, "freq": freq }));
        Block(self.blocks.len() - 1)
    }

    /// Gives a block its parameters.
    pub fn params(&mut self, block: Block, params: &[Value]) {
        let params = json!(self.names(params));
        self.set(block, "params", params);
    }

    /// The frame may be set up at the start of this block.
    pub fn allow_frame(&mut self, block: Block) {
        self.set(block, "frame", json!(true));
    }

    /// Adds an instruction at the end of a block.
    pub fn push(&mut self, block: Block, op: &OpName, defs: &[Value], uses: &[Value]) -> Line {
        self.check(&op.0, &[",", "="]);
        let typed = self.names(defs).into_iter().zip(defs).map(|(name, def)| {
            match self.values.get(def.0) {
                Some((_, Some(ty))) => format!("{name}:{}", ty.0),
                _ => name,
            }
        });
        let mut line = typed.collect_vec().join(", ");
        if !defs.is_empty() {
            line += " = ";
        }
        line += &format!("{} {}", op.0, self.names(uses).join(", "));
        Line(block, self.add(block, "code", json!(line.trim_end())))
    }

    /// Makes `to` another name for the value of `from`, at no cost.
    pub fn copy(&mut self, block: Block, to: Value, from: Value) -> Line {
        let line = self.names(&[to, from]).join(" = copy ");
        Line(block, self.add(block, "code", json!(line)))
    }

    /// Gives a line a comment for the listing, such as its position in the source.
    pub fn comment(&mut self, Line(block, line): Line, comment: &str) {
        let comment = comment.trim_start_matches(|c: char| c.is_whitespace() || ",=:".contains(c));
        let code = self
            .blocks
            .get_mut(block.0)
            .and_then(|own| own.get_mut("code"));
        match code.and_then(|code| code.get_mut(line)) {
            Some(Tree::String(_)) if comment.is_empty() => {}
            Some(Tree::String(text)) => text.extend([" ; ", comment]),
            _ => self.refuse("line"),
        }
    }

    /// Under reordering, the first stays before the second, which is in the same block.
    pub fn keep_order(&mut self, earlier: Line, later: Line) {
        if earlier.0 != later.0 {
            self.refuse("line");
        }
        self.add(earlier.0, "dependences", json!([earlier.1, later.1]));
    }

    /// No move may touch these files between two lines of a block, or from its start, or to its end.
    pub fn freeze(&mut self, block: Block, files: &[&File], between: [Option<Line>; 2]) {
        let mut region = json!({ "files": files.iter().map(|own| own.name()).collect_vec() });
        for (key, line) in ["after", "before"].into_iter().zip(between) {
            match line {
                Some(Line(own, line)) if own == block => region[key] = json!(line),
                Some(_) => self.refuse("line"),
                None => {}
            }
        }
        self.add(block, "frozen", region);
    }

    /// Adds an edge that is taken so often, with an argument for each parameter. The block that it
    /// leads to may be added later.
    pub fn edge(&mut self, from: Block, to: Block, freq: f64, args: &[Value]) -> Edge {
        let edge = json!({ "to": to.0, "freq": freq, "args": self.names(args) });
        Edge(from, self.add(from, "next", edge))
    }

    /// No code may be inserted on the edge.
    pub fn forbid_moves(&mut self, edge: Edge) {
        self.set_on_edge(edge, "moves", json!(false));
    }

    /// It is paid each time that the edge is taken, if there is any code on it.
    pub fn split_cost(&mut self, edge: Edge, cost: u64) {
        self.set_on_edge(edge, "split_cost", json!(cost));
    }

    /// No move on the edge may touch these files.
    pub fn freeze_edge(&mut self, edge: Edge, files: &[&File]) {
        self.set_on_edge(edge, "frozen", files.iter().map(|own| own.name()).collect());
    }

    pub(super) fn tree(&self) -> Result<Tree, Diagnostic> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        let mut blocks = self.blocks.clone();
        let lists = blocks
            .iter_mut()
            .filter_map(|own| own.get_mut("next")?.as_array_mut());
        for edge in lists.flatten() {
            let to = edge["to"]
                .as_u64()
                .and_then(|to| self.blocks.get(to as usize));
            edge["to"] = to.ok_or_else(|| misplaced("block"))?["name"].clone();
        }
        let mut tree = json!({});
        tree["blocks"] = blocks.into();
        if !self.parts.is_null() {
            tree["parts"] = self.parts.clone();
        }
        Ok(tree)
    }

    fn declare(&mut self, name: &str, ty: Option<Type>) -> Value {
        let name = if name.is_empty() { "v" } else { name };
        self.check(name, &[",", "=", ":", ";"]);
        let mut unique = name.to_owned();
        while unique == UNDEFINED || !self.taken.insert(unique.clone()) {
            unique += &format!(".{}", self.values.len());
        }
        self.values.push((unique, ty));
        Value(self.values.len() - 1)
    }

    /// Within a line, such a name would be read as several.
    fn check(&mut self, name: &str, forbidden: &[&str]) {
        if let Err(complaint) = check_name(Text::new(name, 0..0), forbidden) {
            let error = complaint.without_text("error", |_| "program".into());
            self.error.get_or_insert(error);
        }
    }

    fn refuse(&mut self, what: &str) {
        self.error.get_or_insert(misplaced(what));
    }

    fn names(&mut self, values: &[Value]) -> Vec<String> {
        let is_foreign = |&own: &Value| own != Value::NONE && own.0 >= self.values.len();
        if values.iter().any(is_foreign) {
            self.refuse("value");
        }
        values.iter().map(|&own| self.name_of(own).into()).collect()
    }

    fn set(&mut self, block: Block, key: &str, tree: Tree) {
        match self.blocks.get_mut(block.0) {
            Some(own) => own[key] = tree,
            None => self.refuse("block"),
        }
    }

    fn add(&mut self, block: Block, key: &str, item: Tree) -> usize {
        let Some(own) = self.blocks.get_mut(block.0) else {
            self.refuse("block");
            return 0;
        };
        push(&mut own[key], item)
    }

    fn set_on_edge(&mut self, Edge(block, position): Edge, key: &str, tree: Tree) {
        let edges = self
            .blocks
            .get_mut(block.0)
            .and_then(|own| own.get_mut("next"));
        match edges.and_then(|edges| edges.get_mut(position)) {
            Some(edge) => edge[key] = tree,
            None => self.refuse("edge"),
        }
    }
}
