//! The command line as a whole.

use clap::Parser;
use terrane_cli::options::GeneralOptions;

use crate::commands::Command;

const AFTER_HELP: &str = "\
The daily round is `terrane plan`, then `terrane apply`. Both install what is missing.
Options take one dash or two. `terrane COMMAND -help` lists those of a command.

Environment:
  TF_VAR_name            Sets a root variable
  TF_WORKSPACE           Selects a workspace
  TF_CLI_ARGS            Adds options to every command; TF_CLI_ARGS_plan to one
  TF_CLI_CONFIG_FILE     Names the CLI configuration, instead of ~/.tofurc
  TF_DATA_DIR            Moves the .terraform directory
  TF_LOG, TF_LOG_PATH    Log at a level (error to trace), to standard error or a file
  TF_LOG_CORE            Sets the level for terrane alone; TF_LOG_PROVIDER for providers
  TF_REATTACH_PROVIDERS  Names providers that are running already
  TERRANE_CACHE_DIR      Moves the cache of providers and schemas
  TERRANE_CACHE_KEY      Signs the schemas that are kept in the plugin cache";

/// Plans and applies Terraform modules and Kusion Specs, driving their providers itself.
#[derive(Parser)]
#[command(name = "terrane", args_override_self = true, disable_version_flag = true, after_help = AFTER_HELP)]
pub(crate) struct Invocation {
    #[command(flatten)]
    pub(crate) general: GeneralOptions,

    #[command(subcommand)]
    pub(crate) command: Command,
}
