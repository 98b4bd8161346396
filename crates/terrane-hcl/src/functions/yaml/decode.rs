//! Reading YAML with OpenTofu's idea of types: YAML 1.1's booleans, timestamps and merge keys, and 1.2's numbers.

use std::collections::{BTreeMap, HashMap};

use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use terrane_model::value::{MAX_DEPTH, MAX_SIZE, Number, Str, Type, Value, quote};

use crate::functions::encoding::from_base64;
use crate::functions::function::{CallError, Outcome};
use crate::functions::time::Moment;
use crate::limits::{Excess, MAX_ALIASED_NODES};

type Decoded<T = Value> = Result<T, String>;

struct Decoder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    /// The length in characters of a text whose last line has content but no line break.
    unterminated: Option<usize>,
    /// Whether the last event ended there.
    at_unterminated_end: bool,
    /// Each finished anchor's value, and how many nodes that is.
    anchors: HashMap<usize, (Value, usize)>,
    /// Nodes so far, counting all that each alias stands for.
    nodes: usize,
    aliased_nodes: usize,
    /// The size of the values so far.
    size: usize,
    /// The limit that ended the decoding.
    excess: Option<Excess>,
}

/// The one document in `text`.
pub(super) fn document(text: &str) -> Outcome {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let parser = Parser::new_from_str(text);
    let unterminated = (!text.trim_end_matches(' ').ends_with('\n')).then(|| text.chars().count());
    let mut decoder = Decoder {
        parser,
        line: 1,
        unterminated,
        at_unterminated_end: false,
        anchors: HashMap::new(),
        nodes: 0,
        aliased_nodes: 0,
        size: 0,
        excess: None,
    };
    let decoded = decoder.stream();
    decoded.map_err(|reason| {
        decoder.excess.map_or(CallError::Failed(format!("on line {}: {reason}", decoder.line)), Into::into)
    })
}

impl<'a> Decoder<'a> {
    /// The next event that starts or ends a node, or ends the stream.
    fn next(&mut self) -> Decoded<Event<'a>> {
        loop {
            let (event, span) = self.parser.next().ok_or("the text ends too soon")?.map_err(|error| {
                self.line = error.marker().line();
                error.info()
            })?;
            self.line = span.start.line();
            self.at_unterminated_end = self.unterminated.is_some_and(|length| span.end.index() >= length);
            if matches!(
                event,
                Event::Scalar { .. }
                    | Event::Alias { .. }
                    | Event::SequenceStart { .. }
                    | Event::SequenceEnd { .. }
                    | Event::MappingStart { .. }
                    | Event::MappingEnd { .. }
                    | Event::StreamEnd { .. }
            ) {
                return Ok(event);
            }
        }
    }

    fn stream(&mut self) -> Decoded {
        let value = match self.next()? {
            Event::StreamEnd { .. } => return Err("the text holds no document".to_owned()),
            first => self.node(first, 0)?,
        };
        match self.next()? {
            Event::StreamEnd { .. } => Ok(value),
            _ => Err("only a single document is allowed".to_owned()),
        }
    }

    fn exceed(&mut self, excess: Excess) -> Decoded {
        self.excess = Some(excess);
        Err(String::new())
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Decoded {
        if depth > MAX_DEPTH {
            return self.exceed(Excess::Depth);
        }
        let (before, size_before) = (self.nodes, self.size);
        self.nodes += 1;
        let (value, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                // The parser gives a block a final line break even if the text has none.
                let invented = self.at_unterminated_end && (style.is_literal() || style.is_folded());
                let text = value.strip_suffix('\n').filter(|_| invented).unwrap_or(&value);
                (scalar(text, style, tag.as_deref())?, anchor_id)
            }
            Event::SequenceStart { anchor_id, tag, .. } => {
                expect_tag(tag.as_deref(), "seq")?;
                (self.sequence(depth)?, anchor_id)
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                expect_tag(tag.as_deref(), "map")?;
                (self.mapping(depth)?, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let (value, nodes) = self.anchors.get(&anchor_id).ok_or("an alias is inside its own anchor")?;
                self.nodes += nodes;
                self.aliased_nodes += nodes;
                if self.aliased_nodes > MAX_ALIASED_NODES {
                    return self.exceed(Excess::Aliases);
                }
                return if depth + value.depth() > MAX_DEPTH { self.exceed(Excess::Depth) } else { Ok(value.clone()) };
            }
            _ => return Err("a value is required".to_owned()),
        };
        self.size = size_before + value.size();
        if self.size > MAX_SIZE {
            return self.exceed(Excess::Size);
        }
        if anchor != 0 {
            self.anchors.insert(anchor, (value.clone(), self.nodes - before));
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Decoded {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(Value::tuple(items)),
                event => items.push(self.node(event, depth + 1)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Decoded {
        let mut entries = BTreeMap::<Str, Value>::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd { .. } => return Ok(Value::object(entries)),
                Event::Scalar { value, tag: None, .. } if value == "<<" => None,
                event @ Event::Scalar { .. } => self.node(event, depth)?.convert(&Type::String).ok(),
                _ => return Err("only strings are allowed as mapping keys".to_owned()),
            };
            let event = self.next()?;
            let value = self.node(event, depth + 1)?;
            match key {
                Some(key) => _ = entries.insert(key.as_str().ok_or("mapping key cannot be null")?.into(), value),
                None => {
                    entries.extend(value.entries().ok_or(format!("cannot merge {} into mapping", value.ty()))?.clone())
                }
            }
        }
    }
}

/// The name of one of YAML's own tags, such as `int`.
fn tag_name(tag: &Tag) -> Decoded<String> {
    let full = tag.to_string();
    full.strip_prefix("tag:yaml.org,2002:")
        .map(str::to_owned)
        .ok_or_else(|| format!("unsupported tag {}", quote(&full)))
}

fn expect_tag(tag: Option<&Tag>, wanted: &str) -> Decoded<()> {
    match tag.map(tag_name).transpose()? {
        Some(name) if name != wanted => Err(format!("cannot read a !!{wanted} as !!{name}")),
        _ => Ok(()),
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Decoded {
    let tag = tag.map(tag_name).transpose()?;
    let quoted = !style.is_plain();
    let timestamp = || Moment::parse_yaml(text).map(|moment| Value::string(moment.to_string()));
    let value = match tag.as_deref() {
        Some("str") => Some(text.into()),
        Some("binary") => from_base64(text).map(|_| text.into()),
        // Quotes win over a tag, and so does a keyword or number.
        None | Some("bool" | "int" | "float" | "null" | "timestamp") if quoted => Some(text.into()),
        None if matches!(text, ".nan" | ".NaN" | ".NAN") => {
            return Err("floating point NaN is not supported".to_owned());
        }
        None => {
            keyword(text).or_else(timestamp).or_else(|| if is_number(text) { number(text) } else { Some(text.into()) })
        }
        Some(name @ ("bool" | "int" | "float" | "null" | "timestamp")) => keyword(text).or_else(|| match name {
            _ if is_number(text) => number(text),
            "int" | "float" => number(&text.replace('_', "")),
            "null" => Some(Value::null(Type::Dynamic)),
            "timestamp" => timestamp(),
            _ => None,
        }),
        Some(other) => return Err(format!("unsupported tag !!{other}")),
    };
    value.ok_or_else(|| format!("cannot parse {} as !!{}", quote(text), tag.as_deref().unwrap_or("int")))
}

fn keyword(text: &str) -> Option<Value> {
    Some(match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        "" | "~" | "null" | "Null" | "NULL" => Value::null(Type::Dynamic),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Number::INFINITY.into(),
        "-.inf" | "-.Inf" | "-.INF" => Number::NEG_INFINITY.into(),
        _ => return None,
    })
}

/// Splits off a prefix such as `0x`.
fn radix(text: &str) -> Option<(u32, &str)> {
    [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(|(prefix, radix)| Some((radix, text.strip_prefix(prefix)?)))
}

fn is_number(text: &str) -> bool {
    match radix(text) {
        Some((radix, digits)) => radix != 2 && !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)),
        None => text.bytes().all(|byte| b"0123456789+-.eE".contains(&byte)) && text.parse::<f64>().is_ok(),
    }
}

fn number(text: &str) -> Option<Value> {
    match radix(text) {
        Some((radix, digits)) => u64::from_str_radix(digits, radix).ok().map(Value::number),
        None => text.parse::<Number>().ok().map(Value::number),
    }
}
