//! `TF_LOG` and `TF_LOG_PATH`.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;

use terrane_run::Context;
use terrane_run::model::Diagnostic;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

/// Sends the log to standard error or to a file, if one is asked for. As in OpenTofu, an unknown level means all.
pub(crate) fn start(context: &Context) -> Result<(), Diagnostic> {
    let Some(level) = context.variable("TF_LOG") else { return Ok(()) };
    let level = Some(level).filter(|level| level.starts_with(char::is_alphabetic)).and_then(|level| level.parse().ok());
    let writer = match context.variable("TF_LOG_PATH") {
        None => BoxMakeWriter::new(std::io::stderr),
        Some(path) => {
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
            BoxMakeWriter::new(
                file.map_err(|error| Diagnostic::error("Cannot open TF_LOG_PATH", format!("{path}: {error}.")))?,
            )
        }
    };
    // Libraries would log requests, and with them credentials.
    let ours = Targets::new().with_target("terrane", level.unwrap_or(LevelFilter::TRACE));
    tracing_subscriber::registry().with(tracing_subscriber::fmt::layer().with_writer(writer).with_filter(ours)).init();
    Ok(())
}
