//! `terrane sdk`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use terrane_codegen::{Package, Request};
use terrane_run::model::{Constraints, Diagnostic, ProviderSource};

use super::{Outcome, Session};
use crate::Status;
use crate::options::Switch;

#[derive(Subcommand)]
pub(crate) enum SdkCommand {
    /// Write a Rust crate with the types of a provider
    Generate(Generate),
}

#[derive(Args)]
pub(crate) struct Generate {
    /// Such as google or hashicorp/google
    provider: ProviderSource,

    /// The crate's directory. Only generated files in it are replaced
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// Only the types like this, such as 'container_*'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    only: Vec<String>,

    /// The provider's version [default: one that is installed here, or else the newest]
    #[arg(long, value_name = "CONSTRAINT")]
    version: Option<Constraints>,

    /// Leave this out of Rust's names, as well as the provider's prefix
    #[arg(long, value_name = "PREFIX")]
    strip_prefix: Option<String>,

    /// Copy the provider's descriptions into the documentation, under the provider's licence
    #[arg(long, switch = false)]
    descriptions: bool,

    /// The name of a new package [default: that of its directory]
    #[arg(long)]
    name: Option<String>,

    /// Have a new package take terrane-sdk from this directory
    #[arg(long, value_name = "DIR")]
    sdk_path: Option<PathBuf>,
}

impl SdkCommand {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let Self::Generate(command) = self;
        let Session { runner, console, view, .. } = session;
        let here = &runner.context().directory;
        let directory = here.join(&command.out);
        let by_default = || directory.file_name().unwrap_or_default().to_string_lossy().into();
        let mut package = Package::new(command.name.unwrap_or_else(by_default));
        if let Some(path) = command.sdk_path {
            let refuse = |error| Diagnostic::error("Invalid -sdk-path option", format!("{}: {error}.", path.display()));
            package.sdk_path = Some(here.join(&path).canonicalize().map_err(refuse)?.to_string_lossy().into());
        }

        let (version, provider_schema) =
            runner.provider_schema(&command.provider, &command.version.unwrap_or_default()).await?;
        let origin = version.iter().fold(command.provider.short(), |name, version| format!("{name} v{version}"));
        let mut request = Request::new(command.provider, version);
        request.only = command.only;
        request.descriptions = command.descriptions;
        request.strip_prefix = command.strip_prefix.unwrap_or_default();
        let generated = terrane_codegen::generate(&*provider_schema, &request)?;
        view.diagnostics(&generated.write(&directory, &package)?);
        console.line(&format!(
            "Generated {} from {origin} (resource types: {}, data sources: {}).",
            command.out.display(),
            generated.resources,
            generated.lookups
        ));
        Ok(Status::Success)
    }
}
