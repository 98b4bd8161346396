//! Laying out scalars. A string that holds JSON or several lines is compared part by part.

use terrane_model::value::{Value, json, quote};

use super::diff::{Diff, Edit, Pair};
use super::layout::Layout;
use super::lines::align;
use super::style::{Style, harmless};

/// The object or array that a string holds.
fn document(value: &Value) -> Option<Value> {
    json::decode_plain(value.as_str().filter(|text| text.starts_with(['{', '[']))?).ok()
}

fn lines(side: Option<&Value>) -> Vec<&str> {
    let text = side.and_then(Value::as_str);
    text.into_iter().flat_map(|text| if text.contains('\n') { text.trim() } else { text }.split('\n')).collect()
}

impl Layout {
    pub(super) fn scalar(self, diff: &Diff, before: Option<&Value>, after: Option<&Value>) -> String {
        let documents = [before, after].map(|side| side.and_then(document));
        let has_lines = [before, after]
            .into_iter()
            .any(|side| side.and_then(Value::as_str).is_some_and(|text| text.contains('\n')));
        match (&documents, before.zip(after)) {
            ([Some(_), None] | [None, Some(_)], Some(_)) => {
                let [before, after] =
                    [Pair::of(before, None), Pair::of(None, after)].map(|half| self.quiet().diff(&half.untyped()));
                self.noted(&self.arrow(&before, &after), diff)
            }
            ([Some(_), _] | [_, Some(_)], _) => {
                self.json(diff, &Pair::of(documents[0].as_ref(), documents[1].as_ref()).untyped())
            }
            _ if has_lines => self.heredoc(diff, &lines(before), &lines(after)),
            (_, Some((before, after))) if diff.edit == Edit::Change => {
                self.noted(&self.arrow(&self.literal(Some(before)), &self.literal(Some(after))), diff)
            }
            _ => self.noted(&self.literal(before.or(after)), diff),
        }
    }

    fn literal(self, value: Option<&Value>) -> String {
        let text = value.and_then(|value| {
            let number = || value.as_number().map(ToString::to_string);
            value.as_str().map(quote).or_else(number).or_else(|| value.as_bool().map(|value| value.to_string()))
        });
        text.unwrap_or_else(|| self.paint.with(Style::Grey, "null"))
    }

    fn heredoc(self, diff: &Diff, before: &[&str], after: &[&str]) -> String {
        let mut out = format!("<<-EOT{}", self.replacement(diff));
        for position in align(before, after, |_, _| false) {
            let (edit, line) = match position {
                (Some(old), Some(_)) => (Edit::Keep, before[old]),
                (Some(old), None) => (Edit::Remove, before[old]),
                (None, new) => (Edit::Add, new.map_or("", |new| after[new])),
            };
            out += &self.deeper().line(if diff.edit == Edit::Change { edit } else { Edit::Keep });
            out += &harmless(line);
        }
        format!("{out}{}EOT{}", self.line(Edit::Keep), self.removal(diff))
    }

    fn json(self, diff: &Diff, contents: &Diff) -> String {
        let inner = self.deeper().quiet();
        let (inner, heading, replacement) = match (diff.edit, contents.edit, diff.forces_replacement) {
            (Edit::Change, Edit::Keep, true) => {
                (inner.in_full(), " # whitespace changes force replacement", String::new())
            }
            (Edit::Change, Edit::Keep, false) => (inner.in_full(), " # whitespace changes", String::new()),
            _ => (inner, "", self.replacement(diff)),
        };
        let text = inner.diff(contents);
        if !text.contains('\n') {
            return format!("jsonencode({text}){heading}{replacement}");
        }
        let start = inner.line(if contents.edit == Edit::Change { Edit::Change } else { Edit::Keep });
        format!("jsonencode({heading}{start}{text}{replacement}{}){}", self.line(Edit::Keep), self.removal(diff))
    }
}
