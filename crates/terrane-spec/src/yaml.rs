//! Reads YAML into a tree that remembers where each node is written. Scalars are typed as kubectl types them.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, StrInput};
use terrane_hcl::syntax::{MAX_DEPTH, check_length};
use terrane_model::value::{Number, Str, Type, Value};
use terrane_model::{Diagnostic, Source, Span};

/// How many nodes all aliases together may stand for, and how many bytes of text.
const MAX_ALIASED_NODES: usize = 1_000_000;
const MAX_ALIASED_TEXT: usize = 64 << 20;

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) content: Content,
    pub(crate) span: Span,
}

#[derive(Clone)]
pub(crate) enum Content {
    Scalar(Value),
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) key: Str,
    pub(crate) key_span: Span,
    pub(crate) value: Node,
}

impl Node {
    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar(value) if value.is_null())
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// The entries of a map; none for anything else.
    pub(crate) fn entries(&self) -> &[Entry] {
        match &self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The value at `key`, unless it is null.
    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| &*entry.key == key).map(|entry| &entry.value).filter(|node| !node.is_null())
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Node> {
        let items = if let Content::List(items) = &self.content { &items[..] } else { &[] };
        items.iter().chain(self.entries().iter().map(|entry| &entry.value))
    }

    pub(crate) fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => Value::tuple(items.iter().map(Node::to_value)),
            Content::Map(entries) => {
                Value::object(entries.iter().map(|entry| (entry.key.clone(), entry.value.to_value())))
            }
        }
    }

    /// How many nodes it holds, and how deeply.
    fn measure(&self) -> (usize, usize) {
        self.children()
            .map(Node::measure)
            .fold((1, 1), |(nodes, depth), (more, below)| (nodes + more, depth.max(below + 1)))
    }

    /// How many bytes its keys and strings have.
    fn text_length(&self) -> usize {
        let keys = self.entries().iter().map(|entry| entry.key.len());
        self.as_str().map_or(0, str::len) + keys.chain(self.children().map(Node::text_length)).sum::<usize>()
    }
}

/// The documents of `source` that are not empty.
pub(crate) fn documents(source: &Arc<Source>) -> Result<Vec<Node>, Diagnostic> {
    check_length(source)?;
    let source = &source.to_confidential();
    let text = source.text().strip_prefix('\u{feff}').unwrap_or(source.text());
    let offset = source.text().len() - text.len();
    let mut reader = Reader {
        source,
        offset,
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        aliased: 0,
        aliased_text: 0,
    };
    Ok(reader.items(0)?.into_iter().filter(|document| !document.is_null()).collect())
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    /// Where in the source the parser's text begins.
    offset: usize,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    aliased: usize,
    aliased_text: usize,
}

fn invalid(detail: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::error("Invalid YAML", detail).at(span)
}

impl Reader<'_> {
    fn span(&self, range: std::ops::Range<usize>) -> Span {
        Span::new(self.source, range.start + self.offset..range.end + self.offset)
    }

    /// The nodes up to the end of the enclosing list, map or stream.
    fn items(&mut self, depth: usize) -> Result<Vec<Node>, Diagnostic> {
        let mut items = Vec::new();
        while let Some(next) = self.parser.next() {
            let (event, place) = next.map_err(|error| {
                let at = error.marker().byte_offset().unwrap_or_default();
                invalid(format!("This cannot be read: {}.", error.info()), &self.span(at..at + 1))
            })?;
            let span = self.span(place.byte_range().unwrap_or_default());
            let too_deep = || invalid(format!("It is nested more than {MAX_DEPTH} levels deep."), &span);
            let (content, anchor) = match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => break,
                Event::SequenceStart { .. } | Event::MappingStart { .. } if depth >= MAX_DEPTH => {
                    return Err(too_deep());
                }
                Event::SequenceStart { anchor_id, .. } => (Content::List(self.items(depth + 1)?.into()), anchor_id),
                Event::MappingStart { anchor_id, .. } => {
                    (Content::Map(entries(self.items(depth + 1)?)?.into()), anchor_id)
                }
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let typed =
                        matches!(style, ScalarStyle::Plain { .. }) && tag.is_none_or(|tag| tag.suffix() != "str");
                    (Content::Scalar(if typed { scalar(&value) } else { Value::string(value) }), anchor_id)
                }
                Event::Alias { anchor_id, .. } => {
                    let target = self
                        .anchors
                        .get(&anchor_id)
                        .ok_or_else(|| invalid("This alias lies within its own anchor.", &span))?;
                    let (nodes, below) = target.measure();
                    self.aliased += nodes;
                    self.aliased_text += target.text_length();
                    if self.aliased > MAX_ALIASED_NODES {
                        return Err(invalid(format!("Aliases stand for more than {MAX_ALIASED_NODES} nodes."), &span));
                    } else if self.aliased_text > MAX_ALIASED_TEXT {
                        return Err(invalid(
                            format!("Aliases stand for more than {} MiB of text.", MAX_ALIASED_TEXT >> 20),
                            &span,
                        ));
                    } else if depth + below > MAX_DEPTH {
                        return Err(too_deep());
                    }
                    (target.content.clone(), 0)
                }
                _ => continue,
            };
            let node = Node { content, span };
            if anchor != 0 {
                self.anchors.insert(anchor, node.clone());
            }
            items.push(node);
        }
        Ok(items)
    }
}

/// Pairs keys with values. A map's own keys win over those that `<<` merges in.
fn entries(items: Vec<Node>) -> Result<Vec<Entry>, Diagnostic> {
    let mut own = Vec::new();
    let mut merged = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for [key, value] in items.as_chunks().0 {
        let text =
            matches!(key.content, Content::Scalar(_)).then(|| key.to_value().convert(&Type::String).ok()).flatten();
        let name: Str =
            text.as_ref().and_then(Value::as_str).ok_or_else(|| invalid("A key must be a string.", &key.span))?.into();
        match &value.content {
            Content::Map(entries) if key.span.text() == "<<" => merged.extend(entries.iter()),
            Content::List(maps) if key.span.text() == "<<" => merged.extend(maps.iter().flat_map(Node::entries)),
            _ if !seen.insert(name.clone()) => {
                return Err(invalid(format!("The key {name:?} is set twice. Keep one."), &key.span));
            }
            _ => own.push(Entry { key: name, key_span: key.span.clone(), value: value.clone() }),
        }
    }
    own.extend(merged.into_iter().filter(|entry| seen.insert(entry.key.clone())).cloned());
    Ok(own)
}

fn scalar(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::null(Type::Dynamic),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Value::bool(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Value::bool(false),
        _ => number(text).map_or_else(|| Value::string(text), Value::from),
    }
}

fn number(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let digits = unsigned.replace('_', "");
    let radix = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter().find_map(|(prefix, radix)| {
        i64::from_str_radix(digits.strip_prefix(prefix).filter(|rest| !rest.starts_with(['-', '+']))?, radix).ok()
    });
    match radix {
        Some(whole) => Some(Number::from(if text.starts_with('-') { -whole } else { whole })),
        None if digits.chars().all(|c| c.is_ascii_digit() || ".eE+-".contains(c)) => text.replace('_', "").parse().ok(),
        None => None,
    }
}
