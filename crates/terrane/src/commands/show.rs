//! `terrane show`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use terrane_run::SavedPlan;
use terrane_run::json::{self, PlanContext};
use terrane_run::model::{Diagnostic, Diagnostics, State};
use terrane_run::render;
use terrane_run::store::codec;

use super::{Outcome, Session};
use crate::Status;
use crate::options::{InputOptions, Switch};

#[derive(Args)]
pub(crate) struct Show {
    /// A saved plan or a state file; without one, the current state
    file: Option<PathBuf>,

    /// Print JSON, sensitive values included
    #[arg(long, switch = false)]
    json: bool,

    #[command(flatten)]
    source: InputOptions,
}

impl Show {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let text = match &self.file {
            None => self.state(session, None).await?,
            Some(file) => {
                let path = session.runner.context().directory.join(file);
                let refuse = |why: String| {
                    Diagnostic::error(
                        "Failed to read the given file as a state or plan file",
                        format!("{}: {why}.", file.display()),
                    )
                };
                let bytes = crate::options::read_file(&path).map_err(|error| refuse(error.to_string()))?;
                match SavedPlan::is_plan(&bytes) {
                    true => self.plan(session, &path).await?,
                    false => {
                        self.state(session, Some(codec::decode(&bytes).map_err(|error| refuse(error.to_string()))?))
                            .await?
                    }
                }
            }
        };
        session.console.line(text.trim_end());
        Ok(Status::Success)
    }

    async fn state(&self, session: &Session, given: Option<State>) -> Result<String, Diagnostics> {
        let runner = &session.runner;
        let project = runner.load(self.source.read(runner.context())?).await?;
        let state = match given {
            Some(state) => state,
            None => runner.state(&project).await?,
        };
        let schemas = runner.schemas(&project, &state, []).await?;
        Ok(if self.json {
            json::state(&state, &schemas)?
        } else {
            render::state(&state, &schemas, session.console.colour)?
        })
    }

    async fn plan(&self, session: &Session, path: &Path) -> Result<String, Diagnostics> {
        let saved = Arc::new(SavedPlan::read(path)?);
        let project = session.runner.restore(&saved, Vec::new()).await?;
        let plan = &saved.plan;
        let providers = plan.changes.values().chain(plan.drift.values()).map(|change| change.provider.addr.clone());
        let schemas = session.runner.schemas(&project, &plan.prior, providers).await?;
        if !self.json {
            return Ok(render::plan(plan, &schemas, session.console.colour));
        }
        let (variables, configuration) = (saved.variables(), project.describe(&schemas));
        Ok(json::plan(
            plan,
            PlanContext { schemas: &schemas, variables: &variables, configuration: configuration.as_deref() },
        )?)
    }
}
