//! JSON with comments and TOML as one kind of tree that knows where each part is written.

use std::ops::Range;

use anyhow::anyhow;
use jsonc_parser::common::Ranged;
use jsonc_parser::{ParseOptions, ast};
use serde_json::Value;
use toml::de::{DeTable, DeValue};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Toml,
}

pub struct Node {
    pub span: Range<usize>,
    /// Where its key is, with any quotes, if it has one.
    pub key: Range<usize>,
    content: Content,
}

enum Content {
    Text(String),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
    /// A number, a boolean, or null for anything else.
    Other(Value),
}

const MEND: &str = "fix that line, or name the host's JSON or TOML configuration";

impl Node {
    pub fn parse(text: &str, syntax: Syntax) -> anyhow::Result<Node> {
        let whole = |content| Node { span: 0..text.len(), key: 0..0, content };
        Ok(match syntax {
            Syntax::Json => {
                let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default())
                    .map_err(|error| anyhow!("{error}; {MEND}"))?;
                parsed.value.map_or(whole(Content::Other(Value::Null)), |root| from_json(&root, 0..0))
            }
            // The error's own display quotes the line, which may hold a secret.
            Syntax::Toml => whole(from_toml_table(
                DeTable::parse(text)
                    .map_err(|error| {
                        let before = text.get(..error.span().unwrap_or_default().start).unwrap_or_default();
                        anyhow!("{} on line {}; {MEND}", error.message(), before.split('\n').count())
                    })?
                    .get_ref(),
            )),
        })
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    pub fn list(&self) -> Option<&[Node]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.content, Content::Table(_))
    }

    pub fn members(&self) -> &[(String, Node)] {
        if let Content::Table(members) = &self.content { members } else { &[] }
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.members().iter().rfind(|(key, _)| key == name).map(|(_, node)| node)
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Text(text) => text.as_str().into(),
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Table(members) => members.iter().map(|(key, node)| (key.as_str(), node.to_json())).collect(),
            Content::Other(value) => value.clone(),
        }
    }
}

/// What a parser that takes only these additions to JSON says against the text. [`Node::parse`] takes many more.
pub fn json_fault(text: &str, allow_comments: bool, allow_trailing_commas: bool) -> Option<String> {
    let options = ParseOptions {
        allow_comments,
        allow_trailing_commas,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    jsonc_parser::parse_to_ast(text, &Default::default(), &options).err().map(|error| error.to_string())
}

fn from_json(value: &ast::Value, key: Range<usize>) -> Node {
    let member = |ast::ObjectProp { name, value, .. }: &ast::ObjectProp| {
        (name.as_str().to_owned(), from_json(value, name.start()..name.end()))
    };
    let content = match value {
        ast::Value::StringLit(text) => Content::Text(text.value.to_string()),
        ast::Value::Array(array) => Content::List(array.elements.iter().map(|item| from_json(item, 0..0)).collect()),
        ast::Value::Object(object) => Content::Table(object.properties.iter().map(member).collect()),
        ast::Value::NumberLit(number) => Content::Other(number.value.parse().unwrap_or_default()),
        ast::Value::BooleanLit(flag) => Content::Other(flag.value.into()),
        ast::Value::NullKeyword(_) => Content::Other(Value::Null),
    };
    Node { span: value.start()..value.end(), key, content }
}

fn from_toml(value: &toml::Spanned<DeValue>, key: Range<usize>) -> Node {
    let content = match value.get_ref() {
        DeValue::String(text) => Content::Text(text.to_string()),
        DeValue::Array(items) => Content::List(items.iter().map(|item| from_toml(item, 0..0)).collect()),
        DeValue::Table(table) => from_toml_table(table),
        DeValue::Integer(number) => Content::Other(i64::from_str_radix(number.as_str(), number.radix()).ok().into()),
        DeValue::Float(number) => Content::Other(number.as_str().parse::<f64>().ok().into()),
        other => Content::Other(other.as_bool().into()),
    };
    Node { span: value.span(), key, content }
}

fn from_toml_table(table: &DeTable) -> Content {
    let mut members: Vec<_> =
        table.iter().map(|(key, value)| (key.get_ref().to_string(), from_toml(value, key.span()))).collect();
    members.sort_by_key(|(_, node)| node.key.start);
    Content::Table(members)
}
