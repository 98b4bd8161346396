//! Removes secrets from providers' diagnostics. Providers get values without their marks, and may quote them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use terrane_model::value::{Data, Str, Value, quote};
use terrane_model::{Block, Diagnostic, Diagnostics, SHORTEST_SECRET};

/// The marked strings that providers have been sent, as they are and as Go quotes them. They are indexed by their first
/// bytes: a run can have a secret and a warning for each resource, and comparing every pair would be quadratic.
#[derive(Default)]
pub(crate) struct Redaction(Mutex<HashMap<[u8; SHORTEST_SECRET], BTreeSet<Str>>>);

impl Redaction {
    /// Notes the marked strings in `value`.
    pub(crate) fn note(&self, value: &Value) {
        self.note_within(value, false);
    }

    /// Notes the strings in `config` that are marked, or that `schema` calls sensitive.
    pub(crate) fn note_config(&self, schema: &Block, config: &Value) {
        self.note(&schema.mark_sensitive(config));
    }

    fn note_within(&self, value: &Value, in_marked: bool) {
        let is_marked = in_marked || !value.marks().is_empty();
        if !is_marked && value.deep_marks().is_empty() {
            return;
        }
        match value.data() {
            Data::String(text) if text.trim().len() >= SHORTEST_SECRET => {
                let quoted = quote(text);
                for form in [&quoted[1..quoted.len() - 1], text.trim()] {
                    if let Some(opening) = form.as_bytes().first_chunk() {
                        self.0.lock().entry(*opening).or_default().insert(form.into());
                    }
                }
            }
            Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
                for item in items.iter() {
                    self.note_within(item, is_marked);
                }
            }
            Data::Map(items) | Data::Object(items) => {
                for item in items.values() {
                    self.note_within(item, is_marked);
                }
            }
            _ => {}
        }
    }

    /// `diagnostics` without the noted strings.
    pub(crate) fn apply(&self, diagnostics: Diagnostics) -> Diagnostics {
        let hide = |text: String| {
            let secrets = self.0.lock();
            let openings: BTreeSet<_> =
                text.as_bytes().array_windows().filter(|it| secrets.contains_key(*it)).collect();
            let candidates = openings.into_iter().flat_map(|opening| &secrets[opening]);
            let mut found: Vec<_> = candidates.filter(|secret| text.contains(&***secret)).collect();
            // The longest goes first, because one secret may contain another.
            found.sort_by_key(|secret| Reverse(secret.len()));
            found.into_iter().fold(text, |text, secret| text.replace(&**secret, "(sensitive value)"))
        };
        diagnostics.map(|found| Diagnostic { summary: hide(found.summary), detail: hide(found.detail), ..found })
    }
}
