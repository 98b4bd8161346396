//! `terrane version`.

use std::collections::BTreeMap;

use clap::Args;
use terrane_run::fetch::{LockFile, platform};
use terrane_run::model::LANGUAGE_VERSION;
use terrane_run::render::json;

use super::{Outcome, Session};
use crate::Status;
use crate::options::Switch;

#[derive(Args)]
pub(crate) struct Version {
    /// Print JSON
    #[arg(long, switch = false)]
    json: bool,
}

impl Version {
    pub(super) fn run(self, session: &Session) -> Outcome {
        // A broken lock file is for other commands to report: tools ask for the version before anything else.
        let locked = LockFile::read(&session.runner.context().directory).unwrap_or_default().0;
        let providers: BTreeMap<_, _> = locked.into_iter().map(|(source, locked)| (source, locked.version)).collect();
        if self.json {
            session.console.line(&json::version(&platform(), &providers));
            return Ok(Status::Success);
        }
        // Tools such as Terragrunt read the language version from this line.
        session.console.line(&format!(
            "OpenTofu v{LANGUAGE_VERSION} (terrane v{})\non {}",
            env!("CARGO_PKG_VERSION"),
            platform()
        ));
        for (source, version) in &providers {
            session.console.line(&format!("+ provider {source} v{version}"));
        }
        Ok(Status::Success)
    }
}
