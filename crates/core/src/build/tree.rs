//! Gives the readers the syntax tree that they would have parsed. A node's range is its number.

use bumpalo::Bump;
use jsonc_parser::ast::{
    Array, BooleanLit, NullKeyword, NumberLit, Object, ObjectProp, ObjectPropName, StringLit, Value,
};
use jsonc_parser::common::{Range, Ranged};
use serde_json::Value as Tree;

use crate::budget::checkpoint;

pub fn syntax<'a>(tree: &'a Tree, arena: &'a Bump) -> Value<'a> {
    Numberer { arena, next: 0 }.value(tree)
}

struct Numberer<'a> {
    arena: &'a Bump,
    next: usize,
}

impl<'a> Numberer<'a> {
    /// It has room for a string's quotes, and none for its text.
    fn range(&mut self) -> Range {
        checkpoint(1);
        self.next += 2;
        Range::new(self.next - 2, self.next)
    }

    fn value(&mut self, tree: &'a Tree) -> Value<'a> {
        let range = self.range();
        match tree {
            Tree::Null => Value::NullKeyword(NullKeyword { range }),
            &Tree::Bool(value) => Value::BooleanLit(BooleanLit { range, value }),
            Tree::Number(number) => {
                let value = self.arena.alloc_str(&number.to_string());
                Value::NumberLit(NumberLit { range, value })
            }
            Tree::String(text) => {
                let value = text.into();
                Value::StringLit(StringLit { range, value })
            }
            Tree::Array(items) => {
                let elements = items.iter().map(|item| self.value(item)).collect();
                Value::Array(Array { range, elements })
            }
            Tree::Object(entries) => {
                let properties = entries.iter().map(|own| self.property(own)).collect();
                Value::Object(Object { range, properties })
            }
        }
    }

    fn property(&mut self, (key, tree): (&'a String, &'a Tree)) -> ObjectProp<'a> {
        let (range, value) = (self.range(), key.into());
        ObjectProp {
            range,
            name: ObjectPropName::String(StringLit { range, value }),
            value: self.value(tree),
        }
    }
}

/// The keys that lead to the node at a position, and its text if it is a string.
pub fn locate(mut node: &Value, position: usize) -> String {
    let mut path = String::new();
    loop {
        let child = match node {
            Value::Array(list) => {
                let mut items = list.elements.iter().enumerate();
                let found = items.rfind(|(_, own)| own.start() <= position);
                found.map(|(index, item)| (format!("[{index}]"), item))
            }
            Value::Object(object) => {
                let found = object
                    .properties
                    .iter()
                    .rfind(|own| own.start() <= position);
                found.map(|own| (format!(".{}", own.name.as_str()), &own.value))
            }
            Value::StringLit(text) => {
                path += &format!(": `{}`", text.value);
                None
            }
            _ => None,
        };
        let Some((step, child)) = child else {
            return path.trim_start_matches('.').into();
        };
        path += &step;
        node = child;
    }
}
