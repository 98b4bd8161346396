//! `csvdecode`: RFC 4180, strictly, except that blank lines are skipped.

use std::collections::BTreeSet;

use terrane_model::value::{Str, Type, Value, quote};

use super::function::{Call, Function, Group, Outcome, failed, string};
use crate::limits::check_element_count;

pub(super) fn functions() -> Group {
    vec![("csvdecode", Function::new([string("str")], Type::Dynamic, decode))]
}

fn decode(call: &Call<'_>) -> Outcome {
    let text = call.str(0).replace("\r\n", "\n");
    let text = text.strip_suffix('\r').unwrap_or(&text);
    let problem = |rest: &str, reason: &str| {
        let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
        failed(format!("CSV parse error on line {line}: {reason}"))
    };
    let mut records = Vec::<Vec<String>>::new();
    let mut rest = text.trim_start_matches('\n');
    while !rest.is_empty() {
        let (fields, after) = record(rest).map_err(|reason| problem(rest, reason))?;
        if records.first().is_some_and(|header| header.len() != fields.len()) {
            return Err(problem(rest, "wrong number of fields"));
        }
        check_element_count((records.len() + 1) * fields.len())?;
        records.push(fields);
        rest = after.trim_start_matches('\n');
    }

    let (header, rows) = records.split_first().ok_or_else(|| failed("missing header line"))?;
    let mut seen = BTreeSet::new();
    if let Some(name) = header.iter().find(|name| !seen.insert(*name)) {
        return Err(failed(format!("duplicate column name {}", call.show(0, quote(name)))));
    }
    let names: Vec<_> = header.iter().map(|name| Str::from(name.as_str())).collect();
    let names = || names.iter().cloned();
    let rows = rows.iter().map(|row| Value::object(names().zip(row.iter().map(Value::string))));
    Ok(Value::list(Type::object(names().map(|name| (name, Type::String))), rows))
}

/// The fields of the first record, and the text after it.
fn record(mut rest: &str) -> Result<(Vec<String>, &str), &'static str> {
    let mut fields = Vec::new();
    loop {
        let mut parts = Vec::new();
        // A doubled quote looks like the end of one quoted part and the start of the next.
        while let Some(quoted) = rest.strip_prefix('"') {
            let (part, after) = quoted.split_once('"').ok_or("a quoted field does not end")?;
            parts.push(part);
            rest = after;
        }
        if parts.is_empty() {
            let (bare, after) = rest.split_at(rest.find([',', '\n', '"']).unwrap_or(rest.len()));
            parts.push(bare);
            rest = after;
        }
        fields.push(parts.join("\""));
        match rest.chars().next() {
            Some(',') => rest = &rest[1..],
            Some('\n') | None => return Ok((fields, rest)),
            Some(_) => return Err("a quote must enclose the whole field, and be doubled within it"),
        }
    }
}
