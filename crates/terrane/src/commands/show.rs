//! `terrane show`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use terrane_run::model::{Diagnostic, Diagnostics, State};
use terrane_run::render::json::{self, PlanContext};
use terrane_run::state::SavedPlan;
use terrane_run::{owner_of, render};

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
                if SavedPlan::is_plan(&bytes) {
                    self.plan(session, &path).await?
                } else {
                    let state = session.runner.state_context().codec.decode_state(&bytes);
                    self.state(session, Some(state.map_err(|error| refuse(error.to_string()))?)).await?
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
        let labels = owner_of(&state).labels();
        Ok(if self.json {
            json::state(&state, &schemas, labels)?
        } else {
            render::state(&state, &schemas, labels, session.console.colour)?
        })
    }

    async fn plan(&self, session: &Session, path: &Path) -> Result<String, Diagnostics> {
        let saved = Arc::new(SavedPlan::read(&session.runner.state_context().codec, path)?);
        let project = session.runner.restore(&saved, Vec::new()).await?;
        let plan = &saved.plan;
        let providers = plan.changes.values().chain(plan.drift.values()).map(|change| change.provider.addr.clone());
        let schemas = session.runner.schemas(&project, &plan.prior, providers).await?;
        let labels = owner_of(&plan.prior).labels();
        if !self.json {
            return Ok(render::plan(plan, &schemas, labels, session.console.colour));
        }
        let variables = project.saved_variables();
        let configuration = project.describe(&schemas);
        Ok(json::plan(
            plan,
            PlanContext { schemas: &schemas, labels, variables: &variables, configuration: configuration.as_deref() },
        )?)
    }
}
