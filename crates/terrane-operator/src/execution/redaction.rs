//! Keeps secrets out of texts that providers, commands and Git have had a hand in.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use terrane_run::model::{Diagnostics, Redactor};
use terrane_run::render;

use super::{EnvValue, RunRequest, for_status};
use crate::names::shortened;

/// Of a message that goes into a status.
const LONGEST_MESSAGE: usize = 4096;

/// The secrets of one request.
#[derive(Clone, Default)]
pub(crate) struct Redaction(Redactor);

impl Redaction {
    /// Hides the request's credentials and sensitive variables.
    pub(crate) fn of(request: &RunRequest) -> Self {
        let mut redaction = Self::default();
        for value in request.environment.values() {
            if let EnvValue::Secret(text) = value {
                redaction.add(text);
            }
        }
        for name in &request.sensitive_variables {
            redaction.add_variable(request, name);
        }
        redaction
    }

    pub(crate) fn add_variable(&mut self, request: &RunRequest, name: &str) {
        if let Some(text) = request.environment.get(&format!("TF_VAR_{name}")).and_then(EnvValue::text) {
            self.add(text);
        }
        if let Some(value) = request.variables.get(name) {
            self.add_strings(value);
        }
    }

    /// Hides `text`, and the forms in which it is likely to come back: quoted, or as one of its lines or JSON strings.
    fn add(&mut self, text: &str) {
        let quoted = Json::from(text).to_string();
        let lines = text.lines().map(str::trim).filter(|line| line.len() >= 16);
        for form in [text.trim(), &quoted[1..quoted.len() - 1]].into_iter().chain(lines) {
            self.0.add(form);
        }
        if let Ok(json @ (Json::Object(_) | Json::Array(_))) = serde_json::from_str(text) {
            self.add_strings(&json);
        }
    }

    fn add_strings(&mut self, json: &Json) {
        match json {
            Json::String(text) => self.add(text),
            // Of a selected Secret only the values are hidden, both as they are given and as a module would use them.
            secret if crate::extra::is_secret(secret) && secret["metadata"]["uid"].is_string() => {
                for encoded in secret["data"].as_object().into_iter().flatten().filter_map(|(_, it)| it.as_str()) {
                    self.add(encoded);
                    self.add(&String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()));
                }
            }
            Json::Array(items) => {
                for item in items {
                    self.add_strings(item);
                }
            }
            Json::Object(members) => {
                for member in members.values() {
                    self.add_strings(member);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn text(&self, text: &str) -> String {
        self.0.text(text)
    }

    /// A text that fits into a status.
    pub(crate) fn message(&self, text: &str) -> String {
        shortened(self.text(text).trim(), LONGEST_MESSAGE)
    }

    /// The errors among `diagnostics`, as the command line shows them.
    pub(crate) fn errors(&self, diagnostics: &Diagnostics) -> String {
        let shown = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).map(|error| {
            // Secrets go before the lines are wrapped, which might split one.
            render::diagnostic(&self.0.diagnostic(for_status(error.clone())), false)
        });
        self.message(&shown.collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_whole_quoted_and_in_parts() {
        let mut redaction = Redaction::default();
        for secret in ["pass", "pass \"word\"\n", r#"{"key": "-----\nAAAABBBBCCCCDDDD\n-----"}"#, "on"] {
            redaction.add(secret);
        }

        let said = redaction.text(r#"on: pass "word", pass \"word\"\n, AAAABBBBCCCCDDDD"#);

        assert_eq!(said, "on: (sensitive value), (sensitive value), (sensitive value)");
    }
}
