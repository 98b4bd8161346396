//! Reads an Input that nothing has validated or defaulted.

use serde_json::Value;

use crate::{Error, Input, Problem};

const ENTRIES: &str = "spec.extraResources[";

impl Input {
    /// Reads an Input as Go would: a null field is an absent one, and `2.0` is a count. Unknown fields are refused.
    pub fn from_json(mut json: Value) -> Result<Self, Error> {
        let mut stray_list = None;
        if let Value::Object(fields) = &mut json {
            fields.retain(|_, value| !value.is_null());
            stray_list = fields.get_mut("spec").and_then(|spec| tidy(spec, false));
        }
        if let Some(below) = stray_list {
            return Err(locate(&json, &format!("spec{below}"), "a list is not allowed here".to_owned()));
        }
        serde_path_to_error::deserialize(&json).map_err(|error| {
            let path = error.path().to_string();
            locate(&json, path.trim_start_matches('.'), error.inner().to_string())
        })
    }
}

/// Drops null fields and makes whole numbers integers. Stops at a list where the Input has none, and returns the path
/// to it: serde would read it as a struct's fields in order, so that `selector: []` selected everything.
fn tidy(json: &mut Value, is_list: bool) -> Option<String> {
    match json {
        Value::Array(_) if !is_list => Some(String::new()),
        Value::Array(items) => {
            items.iter_mut().enumerate().find_map(|(index, item)| Some(format!("[{index}]{}", tidy(item, false)?)))
        }
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.iter_mut().find_map(|(key, value)| {
                let below = tidy(value, matches!(key.as_str(), "extraResources" | "matchLabels"))?;
                Some(format!(".{key}{below}"))
            })
        }
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0 && (0.0..u64::MAX as f64).contains(it))?;
            *number = (whole as u64).into();
            None
        }
        _ => None,
    }
}

/// The error for the field at `path`. It names the entry that holds the field, if there is one.
fn locate(json: &Value, path: &str, reason: String) -> Error {
    let inside = path.strip_prefix(ENTRIES).and_then(|rest| rest.split_once(']'));
    match inside.and_then(|(index, field)| Some((index.parse::<usize>().ok()?, field))) {
        Some((index, field)) => {
            let into = json["spec"]["extraResources"][index]["into"].as_str().unwrap_or_default();
            let problem = Problem::invalid(field.trim_start_matches('.'), reason);
            Error { entry: Some((index, into.to_owned())), problem }
        }
        None => Error { entry: None, problem: Problem::invalid(path, reason) },
    }
}
