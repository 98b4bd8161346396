//! What the commands share that serve until they are told to end.

use terrane_cli::console::Console;
use terrane_cli::{Escaping, Status};
use terrane_run::model::Diagnostic;
use terrane_run::render;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Logs `targets` to standard error, as lines of JSON. Libraries are best left out, as they could log requests.
pub(crate) fn log_json(targets: Targets) {
    let log = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    tracing_subscriber::registry().with(log.with_writer(|| Escaping(std::io::stderr())).with_filter(targets)).init();
}

/// Completes at the first SIGINT or SIGTERM from now on.
pub(crate) fn end_signal() -> Result<impl Future<Output = ()>, Diagnostic> {
    let listen = |kind| signal(kind).map_err(|error| Diagnostic::from_error("Cannot listen for signals", &error));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Shows the error, if there is one.
pub(crate) fn status_of(outcome: Result<Status, Diagnostic>) -> Status {
    outcome.unwrap_or_else(|error| {
        Console::new(true).error(render::diagnostic(&error, false).trim());
        Status::Failure
    })
}
