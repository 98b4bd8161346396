//! What the commands share that serve until they are told to end.

use terrane_cli::console::Console;
use terrane_cli::{Escaping, Signals, StandardError, Status};
use terrane_run::model::Diagnostic;
use terrane_run::render;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Logs `targets` to standard error, as lines of JSON. Libraries are best left out, as they could log requests.
pub(crate) fn log_json(targets: Targets) {
    let log = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    tracing_subscriber::registry().with(log.with_writer(|| Escaping(StandardError)).with_filter(targets)).init();
}

/// Completes at the first SIGINT, SIGTERM or SIGHUP from now on.
pub(crate) fn end_signal() -> Result<impl Future<Output = ()>, Diagnostic> {
    let mut signals = Signals::listen().map_err(|error| Diagnostic::from_error("Cannot listen for signals", &error))?;
    Ok(async move {
        signals.next().await;
    })
}

/// Shows the error, if there is one.
pub(crate) fn status_of(outcome: Result<Status, Diagnostic>) -> Status {
    outcome.unwrap_or_else(|error| {
        Console::new(true).error(render::diagnostic(&error, false).trim());
        Status::Failure
    })
}
