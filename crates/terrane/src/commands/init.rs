//! `terrane init`.

use clap::Args;
use terrane_run::fetch::{Origin, Upgrade};

use super::{Outcome, Session};
use crate::Status;
use crate::options::{InputOptions, LockOptions, Switch};

#[derive(Args)]
pub(crate) struct Init {
    /// Take the newest allowed versions, whatever the lock file says
    #[arg(long, switch = false)]
    upgrade: bool,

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
        let Session { runner, console, view } = session;
        let project = runner.load(self.source.read(runner.context())?).await?;
        if project.is_empty() {
            console.line(&console.bold("terrane initialized in an empty directory!"));
            return Ok(Status::Success);
        }
        console.line(&console.bold("Initializing provider plugins..."));
        let installation = runner.init(&project, if self.upgrade { Upgrade::Yes } else { Upgrade::No }).await?;
        for provider in &installation.providers {
            let verb =
                if matches!(provider.origin, Origin::Reused) { "Using previously-installed" } else { "Installed" };
            console.line(&format!("- {verb} {} v{}", provider.source.short(), provider.version));
        }
        if installation.wrote_lock_file {
            console.line(
                "\nThe versions are recorded in .terraform.lock.hcl. Commit it, so that every run uses the same.",
            );
        }
        view.diagnostics(&installation.warnings);
        console.line(&format!("\n{}", console.good("terrane has been successfully initialized!")));
        Ok(Status::Success)
    }
}
