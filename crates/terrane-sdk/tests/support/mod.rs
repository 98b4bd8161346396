//! A directory to run stacks in, and what else the tests in `it` and in `lab` share.

#![allow(dead_code, reason = "each of the two uses a part")]

use std::path::PathBuf;

use tempfile::TempDir;
use terrane_run::Runner;
use terrane_sdk::prelude::*;
use terrane_sdk::{Backend, Report, Stack};

pub(crate) const RANDOM: Plugin = generated_random::PLUGIN;

pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    /// Its providers come only from the mirror of this set of tests.
    pub(crate) fn new() -> Self {
        let (sandbox, mirror) = (Self(TempDir::new().unwrap()), crate::provider_mirror());
        let config = format!("provider_installation {{\n  filesystem_mirror {{ path = {mirror:?} }}\n}}\n");
        std::fs::write(sandbox.path(".tofurc"), config).unwrap();
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn environment(&self) -> [(&str, PathBuf); 3] {
        [
            ("HOME", self.path("")),
            ("TF_CLI_CONFIG_FILE", self.path(".tofurc")),
            ("TERRANE_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache").into()),
        ]
    }

    /// The stack `dev`, whose state is in `terraform.tfstate`.
    pub(crate) fn stack(&self, program: impl Fn(&mut Context) + Send + Sync + 'static) -> Stack {
        self.stack_at("dev", Backend::file("terraform.tfstate"), program)
    }

    pub(crate) fn stack_at(
        &self,
        name: &str,
        backend: Backend,
        program: impl Fn(&mut Context) + Send + Sync + 'static,
    ) -> Stack {
        let infallible = move |cx: &mut Context| {
            program(cx);
            Ok(())
        };
        self.host(Stack::new(name, backend, infallible))
    }

    /// Has `stack` run here.
    pub(crate) fn host(&self, stack: Stack) -> Stack {
        stack.directory(self.path("")).environment(self.environment())
    }

    pub(crate) fn runner(&self) -> Runner {
        Runner::new(terrane_run::Context::new(self.path(""), self.environment())).unwrap()
    }

    /// The names of the resources in the state.
    pub(crate) fn stored(&self) -> Vec<String> {
        let state: Json = std::fs::read_to_string(self.path("terraform.tfstate")).unwrap().parse().unwrap();
        state["resources"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().into()).collect()
    }
}

/// `ACTION ADDRESS` for each change.
pub(crate) fn actions(report: &Report) -> Vec<String> {
    report.changes.iter().map(|change| format!("{:?} {}", change.action, change.address)).collect()
}

/// A `terraform_data` with an input.
#[track_caller]
pub(crate) fn note(cx: &mut Context, name: &str, input: impl Input<Json>, options: Options) -> terrane_sdk::Resource {
    cx.resource_with("terraform_data", name, value!({ "input": input }), options)
}

/// A program that cannot fail, for mocks.
pub(crate) fn plain(program: impl FnOnce(&mut Context)) -> impl FnOnce(&mut Context) -> Result<()> {
    |cx| {
        program(cx);
        Ok(())
    }
}

/// The place of the line in `source` that ends in the comment `// MARK`, as a diagnostic begins with it.
#[track_caller]
pub(crate) fn place(source: &str, mark: &str) -> String {
    let line = source.lines().position(|line| line.ends_with(&format!("// {mark}"))).unwrap();
    format!("{}:{}", std::panic::Location::caller().file(), line + 1)
}

/// Each error's summary, after the mark of the line that it points at in `source`, which is the caller's file.
#[track_caller]
pub(crate) fn marked(source: &str, errors: &Diagnostics) -> Vec<String> {
    let file = std::panic::Location::caller().file();
    let one = |error: &terrane_sdk::Diagnostic| {
        let location = error.location.as_ref().unwrap_or_else(|| panic!("{error} has no place"));
        assert_eq!(location.file, file);
        let line = source.lines().nth(location.line - 1).unwrap();
        format!("{}: {}", line.rsplit("// ").next().unwrap(), error.summary)
    };
    errors.iter().filter(|it| it.is_error()).map(one).collect()
}
