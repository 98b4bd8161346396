//! `terrane plan`.

use std::path::PathBuf;

use clap::Args;

use super::{Outcome, Session};
use crate::options::InputOptions;

#[derive(Args)]
pub(crate) struct Plan {
    /// Save the plan, for `apply` and `show`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    #[command(flatten)]
    pub(super) shared: terrane_cli::Plan,

    #[command(flatten)]
    pub(super) source: InputOptions,
}

impl Plan {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        self.shared.run(session, self.source.read(session.runner.context())?, self.out.as_deref()).await
    }
}
