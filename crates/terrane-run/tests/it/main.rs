//! terrane-run, tested from outside the crate. Only the built-in provider is used.

#![allow(clippy::unwrap_used)]

mod course;
mod front_end;
mod providers;

use terrane_run::front::module::ModuleInput;
use terrane_run::model::{Diagnostics, PlanOptions, State};
use terrane_run::{AutoApprove, Context, Input, Locking, Runner, Task};

/// A directory whose module is `main_tf`.
struct Directory(tempfile::TempDir);

impl Directory {
    fn with(main_tf: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("main.tf"), main_tf).unwrap();
        Self(directory)
    }

    fn context(&self) -> Context {
        Context::new(self.0.path(), [("HOME", self.0.path())])
    }

    fn runner(&self) -> Runner {
        Runner::new(self.context()).unwrap()
    }

    async fn state(&self) -> State {
        self.runner().state_access(module()).await.unwrap().read().await.unwrap()
    }

    async fn addresses(&self) -> Vec<String> {
        self.state().await.objects.keys().map(ToString::to_string).collect()
    }
}

fn module() -> Box<dyn Input> {
    Box::new(ModuleInput::default())
}

async fn apply(runner: &Runner, input: Box<dyn Input>) -> Result<Diagnostics, Diagnostics> {
    let project = runner.load(input).await?;
    runner.perform(project, Locking::default(), Task::Plan(&PlanOptions::default()), AutoApprove).await?.outcome
}
