//! `terrane spec`.

use std::path::PathBuf;

use clap::Subcommand;
use terrane_run::model::Source;
use terrane_run::store::Purpose;

use super::{Outcome, Session};
use crate::Status;
use crate::options::{LockOptions, read_file_or_input};
use crate::spec_options::ClusterChoice;

#[derive(Subcommand)]
pub(crate) enum SpecCommand {
    /// Take over the objects of a Kusion installation, and change none
    Adopt {
        /// Kusion's latest release file, or its kusion_state.json; - is standard input
        release: PathBuf,
        #[command(flatten)]
        cluster: ClusterChoice,
        #[command(flatten)]
        lock: LockOptions,
    },
}

impl SpecCommand {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let Self::Adopt { release, cluster, lock } = self;
        let text = read_file_or_input(session.runner.context(), &release, "Failed to read the release")?;
        let source = Source::new(release.to_string_lossy(), text);
        let (state, warnings) =
            session.runner.adopt(source, cluster.options(), lock.locking(Purpose::Command("adopt"))).await?;
        session.view.diagnostics(&warnings);
        session.view.note(&format!(
            "Adopted {} objects. Stop using Kusion on them, and go on with `terrane plan -spec`.",
            state.objects.len()
        ));
        Ok(Status::Success)
    }
}
