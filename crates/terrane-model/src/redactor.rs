//! Takes secrets out of texts that other programs have written.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use crate::Diagnostic;
use crate::value::Str;

/// The fewest bytes of a secret that is taken out of messages. Hiding every `1` and `on` would leave nothing to read, and
/// would tell what the secret is.
pub const SHORTEST_SECRET: usize = 4;

/// A set of secret texts. They are indexed by their first bytes, as a run can have both a secret and a warning for
/// each of its resources.
#[derive(Clone, Default)]
pub struct Redactor(HashMap<[u8; SHORTEST_SECRET], BTreeSet<Str>>);

impl Redactor {
    /// Adds `secret`, unless it is shorter than [`SHORTEST_SECRET`].
    pub fn add(&mut self, secret: &str) {
        if let Some(opening) = secret.as_bytes().first_chunk() {
            self.0.entry(*opening).or_default().insert(secret.into());
        }
    }

    /// `text` with `(sensitive value)` in the place of each secret.
    pub fn text(&self, text: &str) -> String {
        let openings: BTreeSet<_> = text.as_bytes().array_windows().filter(|it| self.0.contains_key(*it)).collect();
        let candidates = openings.into_iter().flat_map(|opening| &self.0[opening]);
        let mut found: Vec<_> = candidates.filter(|secret| text.contains(&***secret)).collect();
        // The longest go first, as one secret may be a part of another.
        found.sort_by_key(|secret| Reverse(secret.len()));
        found.into_iter().fold(text.to_owned(), |text, secret| text.replace(&**secret, "(sensitive value)"))
    }

    /// `diagnostic` without the secrets in its summary and its detail.
    pub fn diagnostic(&self, diagnostic: Diagnostic) -> Diagnostic {
        Diagnostic { summary: self.text(&diagnostic.summary), detail: self.text(&diagnostic.detail), ..diagnostic }
    }
}
