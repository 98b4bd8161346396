//! `terrane init`.

use clap::Args;

use super::installing::InstallOptions;
use super::{Outcome, Session};
use crate::Status;
use crate::options::{InputOptions, LockOptions, Switch};

#[derive(Args)]
pub(crate) struct Init {
    #[command(flatten)]
    install: InstallOptions,

    /// Accepted for scripts' sake: init asks nothing
    #[arg(long, switch = true)]
    input: bool,

    #[command(flatten)]
    source: InputOptions,

    #[command(flatten)]
    lock: LockOptions,
}

impl Init {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let Session { runner, console, .. } = session;
        let project = self.install.modules(session, self.source.read(runner.context())?).await?;
        if project.is_empty() {
            console.line(&console.bold("terrane initialized in an empty directory!"));
            return Ok(Status::Success);
        }
        self.install.providers(session, &project).await?;
        console.line(&format!("\n{}", console.good("terrane has been successfully initialized!")));
        Ok(Status::Success)
    }
}
