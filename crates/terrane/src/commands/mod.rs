//! The commands, and what happens before and after each.

mod apply;
mod init;
mod output;
mod plan;
mod show;
mod validate;
mod version;

use std::ffi::OsString;
use std::sync::Arc;

use clap::Subcommand;
use terrane_run::model::{Diagnostic, Diagnostics};
use terrane_run::{Context, Runner};

use crate::Status;
use crate::arguments::Invocation;
use crate::console::Console;
use crate::options::RunOptions;
use crate::signals::Signals;
use crate::view::{self, View};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Install providers and write the lock file
    Init(init::Init),
    /// Check the configuration without using variables or state
    Validate(validate::Validate),
    /// Show what an apply would do
    Plan(plan::Plan),
    /// Create, change and delete objects to match the configuration
    Apply(apply::Apply),
    /// Delete every object in the state
    Destroy(apply::Apply),
    /// Print the root module's outputs
    Output(output::Output),
    /// Print the state or a saved plan
    Show(show::Show),
    /// Print the versions of terrane, its language and the providers in use
    Version(version::Version),
    #[command(external_subcommand)]
    Other(Vec<OsString>),
}

/// What every command works with.
pub(crate) struct Session {
    runner: Runner,
    view: Arc<dyn View>,
    console: Console,
}

type Outcome = Result<Status, Diagnostics>;

impl Command {
    fn run_options(&self) -> Option<&RunOptions> {
        match self {
            Self::Plan(command) => Some(&command.run),
            Self::Apply(command) | Self::Destroy(command) => Some(&command.run),
            _ => None,
        }
    }

    async fn run(self, session: &Session) -> Outcome {
        match self {
            Self::Init(command) => command.run(session).await,
            Self::Validate(command) => command.run(session).await,
            Self::Plan(command) => command.run(session).await,
            Self::Apply(command) => command.run(session).await,
            Self::Destroy(command) => command.destroying().run(session).await,
            Self::Output(command) => command.run(session).await,
            Self::Show(command) => command.run(session).await,
            Self::Version(command) => command.run(session),
            Self::Other(words) => {
                let name = words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
                let detail = format!("terrane has no command named {name:?}. `terrane -help` lists those that it has.");
                Err(Diagnostic::error("Unknown command", detail).into())
            }
        }
    }
}

pub(crate) async fn run(invocation: Invocation) -> Status {
    let console = Console::new(invocation.no_color);
    let view: Arc<dyn View> = match invocation.command.run_options() {
        Some(options) if options.json => Arc::new(view::Json::new(console)),
        options => Arc::new(view::Human::new(console, options.is_some_and(|options| options.compact_warnings))),
    };
    execute(invocation, console, Arc::clone(&view)).await.unwrap_or_else(|errors| {
        view.diagnostics(&errors);
        Status::Failure
    })
}

async fn execute(invocation: Invocation, console: Console, view: Arc<dyn View>) -> Outcome {
    let mut context = context(&invocation)?;
    context.observer = view.clone();
    let interrupt = context.interrupt.clone();
    let signals = Signals::listen().map_err(|error| Diagnostic::from_error("Cannot listen for signals", &error))?;
    let session = Session { runner: Runner::new(context)?, view, console };
    let orderly = invocation.command.run_options().is_some();
    let outcome = tokio::select! {
        outcome = Box::pin(invocation.command.run(&session)) => outcome,
        () = signals.forward(&interrupt, |text| if orderly { session.view.note(text) }) => {
            let detail = "Finished operations are in the journal, and the next run names those that were under way.";
            Err(Diagnostic::error("Operation cancelled", detail).into())
        }
        // These commands change no object, so there is nothing to wait for.
        () = interrupt.requested(), if !orderly => Err(Diagnostic::error("Operation cancelled", "").into()),
    };
    session.runner.shutdown().await;
    outcome
}

fn context(invocation: &Invocation) -> Result<Context, Diagnostic> {
    let start = std::env::current_dir().map_err(|error| Diagnostic::from_error("No working directory", &error))?;
    let mut context = Context::new(start, std::env::vars_os());
    if let Some(path) = &invocation.chdir {
        let refuse = |error| Diagnostic::error("Error handling -chdir option", format!("{}: {error}.", path.display()));
        context.directory = path.join(".").canonicalize().map_err(refuse)?;
    }
    if let Some(options) = invocation.command.run_options() {
        context.parallelism = options.parallelism;
    }
    Ok(context)
}
