//! `-json` and `-json-into`.

use std::path::{Path, PathBuf};

use clap::Args;
use terrane_run::model::Diagnostic;

use crate::escaping::escaped;
use crate::options::Switch;
use crate::outlet::Stream;
use crate::{Session, stdio};

/// Whether a command speaks to programs, in place of people or beside them.
#[derive(Args)]
pub struct JsonOptions {
    /// Print one JSON object on each line, and ask nothing
    #[arg(long, switch = false)]
    pub json: bool,

    /// Print text as usual, and write what -json would print to this file
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    json_into: Option<PathBuf>,
}

fn is_state_or_plan(bytes: &[u8]) -> bool {
    // terrane's own formats begin with its name.
    bytes.starts_with(b"terrane ")
        || serde_json::from_slice::<serde_json::Value>(bytes)
            .is_ok_and(|it| ["lineage", "encrypted_data"].iter().any(|name| it[name].is_string()))
}

impl JsonOptions {
    pub(crate) fn is_wanted(&self) -> bool {
        self.json || self.json_into.is_some()
    }

    /// Where the JSON goes, if any is wanted. A file is emptied now, so that a failure leaves no earlier result in it.
    pub(crate) fn open(&self, directory: &Path) -> Result<Option<Stream>, Diagnostic> {
        let Some(path) = &self.json_into else { return Ok(self.json.then_some(Stream::Output)) };
        let refusal =
            |why: &str| Diagnostic::error("Invalid argument", format!("-json-into={}: {why}.", path.display()));
        let path = directory.join(path);
        if path.is_file() && std::fs::read(&path).is_ok_and(|bytes| is_state_or_plan(&bytes)) {
            return Err(refusal("that file is a state, a journal or a saved plan, and would be lost"));
        }
        stdio::open_json_file(&path).map_err(|error| refusal(&error.to_string()))?;
        Ok(Some(Stream::JsonFile))
    }

    /// For a command that prints one document, and no stream of messages.
    pub fn document(&self, session: &Session) -> Result<Document, Diagnostic> {
        self.open(&session.runner.context().directory).map(Document)
    }
}

/// Where a command's one JSON document goes.
pub struct Document(Option<Stream>);

impl Document {
    /// Writes what `json` gives, if JSON is wanted.
    pub fn write<E>(&self, json: impl FnOnce() -> Result<String, E>) -> Result<(), E> {
        if let Some(stream) = self.0 {
            write_line(stream, &json()?);
        }
        Ok(())
    }

    /// Whether the text for people is to be printed.
    pub fn wants_text(&self) -> bool {
        self.0 != Some(Stream::Output)
    }
}

pub(crate) fn write_line(stream: Stream, json: &str) {
    stream.send(format!("{}\n", escaped(json, false)));
}
