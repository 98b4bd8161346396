//! `terrane get`, `terrane providers lock`, and the part of `terrane init` that installs.

use std::path::PathBuf;

use clap::Args;
use terrane_run::fetch::{InitOptions, LockSource, ModulePolicy, Origin, Upgrade, platform};
use terrane_run::front::module::ModuleInput;
use terrane_run::model::{Diagnostic, Diagnostics, ProviderSource};
use terrane_run::{Input, Project};

use super::{Outcome, Session};
use crate::Status;
use crate::options::{Switch, Variables};

const COMMIT_IT: &str = "The versions are recorded in .terraform.lock.hcl. Commit it, so that every run uses the same.";

#[derive(Args)]
pub(crate) struct InstallOptions {
    /// Take the newest allowed versions of modules and providers, whatever the lock file says
    #[arg(long, switch = false)]
    upgrade: bool,

    /// Do not download modules
    #[arg(long, switch = true)]
    get: bool,

    /// Check the lock file, and do not change it
    #[arg(long, value_name = "MODE", value_parser = ["readonly"])]
    lockfile: Option<String>,

    /// Take providers only from this directory, until the next init; may be repeated
    #[arg(long, value_name = "PATH")]
    plugin_dir: Vec<String>,
}

impl InstallOptions {
    /// Installs the modules, and gives the project that they are part of.
    pub(super) async fn modules(&self, session: &Session, input: Box<dyn Input>) -> Result<Project, Diagnostics> {
        if self.upgrade && self.lockfile.is_some() {
            let detail = "An upgrade changes the lock file. Leave out one of the two options.";
            return Err(Diagnostic::error("The -upgrade flag conflicts with -lockfile=readonly", detail).into());
        }
        let policy = if self.get { policy(self.upgrade) } else { ModulePolicy::Installed };
        session.runner.get(input, policy).await
    }

    pub(super) async fn providers(&self, session: &Session, project: &Project) -> Result<(), Diagnostics> {
        let Session { runner, console, view, .. } = session;
        let mut options = InitOptions::from(if self.upgrade { Upgrade::Yes } else { Upgrade::No });
        options.read_only_lock_file = self.lockfile.is_some();
        options.tests = runner.test_requirements(project).await?;
        options.plugin_directories =
            self.plugin_dir.iter().filter(|path| !path.is_empty()).map(PathBuf::from).collect();

        console.line(&console.bold("Initializing provider plugins..."));
        let installation = runner.init(project, options).await?;
        for provider in &installation.providers {
            let name = provider.source.short();
            let version = &provider.version;
            console.line(&match provider.origin {
                Origin::Reused => format!("- Using previously-installed {name} v{version}"),
                Origin::Cache => format!("- Using {name} v{version} from the shared cache directory"),
                Origin::Override => format!("- Using the local build of {name}"),
                _ => format!("- Installed {name} v{version}"),
            });
        }
        if installation.wrote_lock_file {
            console.line(&format!("\n{COMMIT_IT}"));
        }
        view.diagnostics(&installation.warnings);
        Ok(())
    }
}

fn policy(upgrade: bool) -> ModulePolicy {
    if upgrade { ModulePolicy::Upgrade } else { ModulePolicy::Missing }
}

#[derive(Args)]
pub(crate) struct Get {
    /// Download every module again, in its newest allowed version
    #[arg(long, switch = false)]
    update: bool,

    #[command(flatten)]
    variables: Variables,
}

impl Get {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        session.runner.get(Box::new(ModuleInput(self.variables.0)), policy(self.update)).await?;
        Ok(Status::Success)
    }
}

#[derive(Args)]
pub(crate) struct Lock {
    /// A platform to record checksums for, by default this one; may be repeated
    #[arg(long, value_name = "OS_ARCH")]
    platform: Vec<String>,

    /// Take the packages from this filesystem mirror instead of their registries
    #[arg(long, value_name = "DIRECTORY", conflicts_with = "net_mirror")]
    fs_mirror: Option<PathBuf>,

    /// Take the packages from this network mirror instead of their registries
    #[arg(long, value_name = "URL")]
    net_mirror: Option<String>,

    #[command(flatten)]
    variables: Variables,

    /// The providers to lock, by default all that the configuration needs
    #[arg(value_name = "PROVIDER")]
    providers: Vec<ProviderSource>,
}

impl Lock {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let Session { runner, console, view, .. } = session;
        let platforms = if self.platform.is_empty() { vec![platform()] } else { self.platform };
        let mirror = self.fs_mirror.map(LockSource::Directory).or(self.net_mirror.map(LockSource::NetworkMirror));
        let project = runner.load(Box::new(ModuleInput(self.variables.0))).await?;
        let outcome = runner
            .installs()
            .lock_providers(&project, &self.providers, &platforms, &mirror.unwrap_or(LockSource::Registry))
            .await?;
        for (source, locked) in &outcome.locks.0 {
            console.line(&format!(
                "- Obtained checksums of {} v{} for {}",
                source.short(),
                locked.version,
                platforms.join(", ")
            ));
        }
        view.diagnostics(&outcome.warnings);
        console.line(&format!(
            "\n{}",
            if outcome.wrote_lock_file { COMMIT_IT } else { "The lock file needed no change." }
        ));
        Ok(Status::Success)
    }
}
