//! `terrane spec`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Subcommand;
use terrane_run::front::spec::KusionRelease;
use terrane_run::model::{Diagnostic, Diagnostics, Plan, PlanOptions, Source};
use terrane_run::store::Purpose;
use terrane_run::{Approver, Ending, Run, Task, blocking};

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
        let (release, spec) = blocking(move || KusionRelease::parse(&source, cluster.options())).await?;
        let project = session.runner.load(spec).await?;
        // An import of nothing reads the objects that the state is taken to hold, and checks no configuration.
        let options = PlanOptions::import(BTreeMap::new());
        let locking = lock.locking(Purpose::Command("adopt"));
        session.perform(project, locking, Task::Plan(&options), Adopting { session, release }).await
    }
}

/// Puts the objects of a release into the state, as their providers and their cluster find them now.
struct Adopting<'a> {
    session: &'a Session,
    release: KusionRelease,
}

impl Approver for Adopting<'_> {
    type Outcome = Status;

    async fn locked(&mut self, run: &mut Run) -> Result<(), Diagnostics> {
        let schemas = self.session.runner.installed_schemas(self.release.providers()).await?;
        if run.recovered().state.managed().next().is_some() {
            let detail =
                "A release can be adopted only into a state without objects. Use another directory or workspace.";
            return Err(Diagnostic::error("The state is not empty", detail).into());
        }
        for (addr, object) in self.release.objects(&schemas)? {
            run.assume_object(&addr, object);
        }
        Ok(())
    }

    fn planned(&mut self, run: &Run, plan: Option<&Plan>, diagnostics: &mut Diagnostics) -> Result<(), Diagnostics> {
        let Some(plan) = plan.filter(|plan| !plan.errored) else { return Ok(()) };
        for addr in self.release.addresses().filter(|addr| !plan.prior.objects.contains_key(&addr.current())) {
            let detail = format!("Kusion recorded {}, but it no longer exists.", run.labels().instance(addr));
            diagnostics.push(Diagnostic::warning("Object not found", detail));
        }
        Ok(())
    }

    async fn approve(&mut self, _run: &Run, _plan: &Plan) -> Result<bool, Diagnostics> {
        Ok(true)
    }

    fn conclude(self, ending: Ending, diagnostics: Diagnostics) -> Status {
        let view = &self.session.view;
        view.diagnostics(&diagnostics);
        match ending {
            Ending::Applied(applied) if !diagnostics.has_errors() => {
                let count = applied.state.objects.len();
                view.note(&format!(
                    "Adopted {count} objects. Stop using Kusion on them, and go on with `terrane plan -spec`."
                ));
                Status::Success
            }
            _ => Status::Failure,
        }
    }
}
