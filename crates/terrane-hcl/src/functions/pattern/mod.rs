//! Functions that take regular expressions.

mod syntax;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use regex::{Captures, Regex, RegexBuilder};
use terrane_model::value::{Type, Value};

use super::function::{Call, Function, Group, Outcome, bad_argument, failed, string};
use super::strings::replace_all;
use crate::limits::{check_element_count, check_text_length};

const MAX_CACHED: usize = 256;

/// Few patterns compile to more bytes than this, and of those only a few are kept.
const USUAL_COMPILED: usize = 1 << 20;
const MAX_CACHED_LARGE: usize = 4;

/// Enough bytes for a Unicode class repeated 1,000 times, which is the most that Go allows.
const MAX_COMPILED: usize = 96 << 20;

/// Compiling costs far more than matching, and each instance of a block uses the same patterns.
static CACHE: Mutex<BTreeMap<String, Arc<Pattern>>> = Mutex::new(BTreeMap::new());

pub(super) fn functions() -> Group {
    let parameters = || [string("pattern"), string("string")];
    vec![
        ("regex", Function::generic(parameters(), match_type, first_match)),
        ("regexall", Function::generic(parameters(), |args| match_type(args).map(Type::list), all_matches)),
        ("replace", Function::new([string("str"), string("substr"), string("replace")], Type::String, replace)),
    ]
}

struct Pattern {
    regex: Regex,
    /// For each capture group, its name or an empty string. Go allows names that `regex` does not.
    names: Vec<String>,
    is_large: bool,
}

impl Pattern {
    /// Compiles the argument at `index`.
    fn compile(source: &str, index: usize) -> Outcome<Arc<Pattern>> {
        let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pattern) = cache().get(source) {
            return Ok(Arc::clone(pattern));
        }
        let invalid = |reason: &str| bad_argument(index, format!("invalid regexp pattern: {reason}"));
        let (translated, names) = syntax::translate(source).map_err(invalid)?;
        let build = |limit| RegexBuilder::new(&translated).size_limit(limit).build();
        let usual = build(USUAL_COMPILED);
        let is_large = usual.is_err();
        // The last line of an error has the reason. The lines before it quote the pattern, which may be sensitive.
        let regex = usual.or_else(|_| build(MAX_COMPILED)).map_err(|error| {
            invalid(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "))
        })?;
        let pattern = Arc::new(Pattern { regex, names, is_large });
        let mut cache = cache();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        } else if is_large && cache.values().filter(|other| other.is_large).count() >= MAX_CACHED_LARGE {
            cache.retain(|_, other| !other.is_large);
        }
        cache.insert(source.to_owned(), Arc::clone(&pattern));
        Ok(pattern)
    }

    /// A match as a value: the whole text, or a tuple or object of its groups.
    fn value(&self, captures: &Captures<'_>) -> Value {
        let mut groups =
            captures.iter().map(|group| group.map_or(Value::null(Type::String), |text| text.as_str().into()));
        let whole = groups.next();
        match self.names.first().map(String::as_str) {
            None => whole.unwrap_or(Value::null(Type::String)),
            Some("") => Value::tuple(groups),
            Some(_) => Value::object(self.names.iter().map(String::as_str).zip(groups)),
        }
    }

    /// Appends `template` with each `$name`, `${name}` or `$1` replaced by that group.
    fn expand(&self, captures: &Captures<'_>, mut template: &str, out: &mut String) -> Outcome<()> {
        while let Some((literal, after)) = template.split_once('$') {
            out.push_str(literal);
            match split_group_name(after) {
                Some((name, rest)) => {
                    out.push_str(self.group(captures, name).unwrap_or_default());
                    check_text_length(out.len())?;
                    template = rest;
                }
                None => {
                    out.push('$');
                    template = after.strip_prefix('$').unwrap_or(after);
                }
            }
        }
        out.push_str(template);
        Ok(check_text_length(out.len())?)
    }

    fn group<'t>(&self, captures: &Captures<'t>, name: &str) -> Option<&'t str> {
        let has_leading_zero = name != "0" && name.starts_with('0');
        let number = if has_leading_zero { None } else { name.parse().ok() };
        let found = match number {
            Some(number) => captures.get(number),
            None => self
                .names
                .iter()
                .zip(captures.iter().skip(1))
                .filter(|(own, _)| *own == name)
                .find_map(|(_, group)| group),
        };
        found.map(|group| group.as_str())
    }
}

fn split_group_name(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix('{').unwrap_or(text);
    let (name, rest) = inside.split_at(inside.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(inside.len()));
    let rest = if text.starts_with('{') { rest.strip_prefix('}')? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

fn match_type(args: &[Value]) -> Outcome<Type> {
    let Some(source) = args[0].as_str() else { return Ok(Type::Dynamic) };
    let names = &Pattern::compile(source, 0)?.names;
    match names.iter().filter(|name| name.is_empty()).count() {
        _ if names.is_empty() => Ok(Type::String),
        0 => Ok(Type::object(names.iter().map(|name| (name.as_str(), Type::String)))),
        unnamed if unnamed == names.len() => Ok(Type::tuple(vec![Type::String; unnamed])),
        _ => Err(bad_argument(0, "invalid regexp pattern: cannot mix both named and unnamed capture groups")),
    }
}

fn first_match(call: &Call<'_>) -> Outcome {
    let pattern = Pattern::compile(call.str(0), 0)?;
    let found = pattern.regex.captures(call.str(1)).map(|captures| pattern.value(&captures));
    found.ok_or_else(|| failed("pattern did not match any part of the given string"))
}

fn all_matches(call: &Call<'_>) -> Outcome {
    let pattern = Pattern::compile(call.str(0), 0)?;
    let mut found = Vec::new();
    let mut length = 0;
    for captures in pattern.regex.captures_iter(call.str(1)) {
        // Groups can nest, so together they can be far longer than the text.
        length += captures.iter().skip(1).flatten().map(|group| group.len()).sum::<usize>();
        check_text_length(length)?;
        check_element_count((found.len() + 1) * captures.len())?;
        found.push(pattern.value(&captures));
    }
    Ok(call.unknown()?.with_elements(found))
}

fn replace(call: &Call<'_>) -> Outcome {
    let text = call.str(0);
    let old = call.str(1);
    let new = call.str(2);
    let Some(source) = old.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) else {
        return replace_all(text, old, new);
    };
    let pattern = Pattern::compile(source, 1)?;
    let mut out = String::new();
    let mut copied = 0;
    for captures in pattern.regex.captures_iter(text) {
        let whole = captures.get_match();
        out.push_str(&text[copied..whole.start()]);
        pattern.expand(&captures, new, &mut out)?;
        copied = whole.end();
    }
    Ok((out + &text[copied..]).into())
}
