//! `terrane validate`.

use clap::Args;
use terrane_run::render::json;

use super::{Outcome, Session};
use crate::Status;
use crate::options::{InputOptions, Switch};

#[derive(Args)]
pub(crate) struct Validate {
    /// Print the result as JSON
    #[arg(long, switch = false)]
    json: bool,

    #[command(flatten)]
    source: InputOptions,
}

impl Validate {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let Session { runner, console, view, .. } = session;
        let diagnostics = match runner.load(self.source.read(runner.context())?).await {
            Ok(project) => runner.validate(project).await,
            Err(errors) => errors,
        };
        if self.json {
            console.line(&json::validation(&diagnostics));
        } else {
            view.diagnostics(&diagnostics);
            if !diagnostics.has_errors() {
                let but = if diagnostics.is_empty() {
                    ""
                } else {
                    ", but there were some validation warnings as shown above"
                };
                console.line(&format!("{} The configuration is valid{but}.", console.good("Success!")));
            }
        }
        Ok(if diagnostics.has_errors() { Status::Failure } else { Status::Success })
    }
}
