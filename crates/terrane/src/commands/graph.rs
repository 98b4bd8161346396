//! `terrane graph`.

use clap::Args;
use terrane_run::render;

use super::{Outcome, Session};
use crate::Status;
use crate::options::InputOptions;

#[derive(Args)]
pub(crate) struct Graph {
    #[command(flatten)]
    source: InputOptions,
}

impl Graph {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let runner = &session.runner;
        let program = runner.program(runner.load(self.source.read(runner.context())?).await?).await?;
        session.console.write(&render::graph(program.outline()));
        Ok(Status::Success)
    }
}
