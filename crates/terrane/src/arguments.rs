//! Reads the command line, in which options have one dash, as in Terraform, or two.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::Status;
use crate::commands::Command;
use crate::console::Console;

const AFTER_HELP: &str = "\
The daily round is `terrane plan`, then `terrane apply`. Both install what is missing.
Options take one dash or two. `terrane COMMAND -help` lists those of a command.

Environment:
  TF_VAR_name          Sets a root variable
  TF_WORKSPACE         Selects a workspace
  TF_CLI_ARGS          Adds options to every command; TF_CLI_ARGS_plan to one
  TF_CLI_CONFIG_FILE   Names the CLI configuration, instead of ~/.tofurc
  TF_DATA_DIR          Moves the .terraform directory
  TF_LOG, TF_LOG_PATH  Log at a level (error to trace), to standard error or a file
  TERRANE_CACHE_DIR    Moves the cache of providers and schemas";

/// Plans and applies Terraform modules, driving their providers itself.
#[derive(Parser)]
#[command(name = "terrane", args_override_self = true, disable_version_flag = true, after_help = AFTER_HELP)]
pub(crate) struct Invocation {
    /// Work in this directory
    #[arg(long, value_name = "DIR")]
    pub(crate) chdir: Option<PathBuf>,

    /// Print no colour
    #[arg(long, global = true)]
    pub(crate) no_color: bool,

    #[command(subcommand)]
    pub(crate) command: Command,
}

/// Help that was asked for, or a mistake in the command line.
pub(crate) struct Usage(clap::Error);

impl Invocation {
    /// `variable` looks up `TF_CLI_ARGS` and its relatives.
    pub(crate) fn parse(arguments: Vec<OsString>, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Usage> {
        let arguments = with_extras(arguments, variable).map_err(Usage)?;
        let matches = Self::command().try_get_matches_from(respell(arguments)).map_err(Usage)?;
        Self::from_arg_matches(&matches).map_err(Usage)
    }
}

impl Usage {
    pub(crate) fn print(&self) -> Status {
        let text = [" --", "'--", "[--"].iter().fold(self.0.to_string(), |text, two| text.replace(two, &two[..2]));
        let (console, text) = (Console::new(true), text.trim_end());
        if self.0.kind() == ErrorKind::DisplayHelp {
            console.line(text);
            return Status::Success;
        }
        console.error(text);
        Status::Failure
    }
}

/// Puts `TF_CLI_ARGS` and `TF_CLI_ARGS_<command>` right after the command's name, so that what was typed wins.
fn with_extras(
    mut arguments: Vec<OsString>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Vec<OsString>, clap::Error> {
    let root = Invocation::command();
    let (mut command, mut suffix, mut after_name) = (&root, String::new(), None);
    for (index, argument) in arguments.iter().enumerate().skip(1) {
        let is_directory = matches!(arguments[index - 1].to_str(), Some("-chdir" | "--chdir"));
        match command.find_subcommand(argument) {
            Some(inner) if !is_directory => {
                suffix += &format!("_{}", inner.get_name().replace('-', "_"));
                (command, after_name) = (inner, Some(index + 1));
            }
            _ if after_name.is_some() => break,
            _ => {}
        }
    }
    let Some(place) = after_name else { return Ok(arguments) };
    for name in ["TF_CLI_ARGS".to_owned(), format!("TF_CLI_ARGS{suffix}")] {
        let unbalanced = || clap::Error::raw(ErrorKind::InvalidValue, format!("{name} has a quote that is not closed"));
        let extras = shlex::split(&variable(&name).unwrap_or_default()).ok_or_else(unbalanced)?;
        arguments.splice(place..place, extras.into_iter().map(OsString::from));
    }
    Ok(arguments)
}

/// Gives long options the two dashes that the parser wants.
fn respell(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut spelled: Vec<OsString> = Vec::new();
    let mut options_ended = false;
    for argument in arguments {
        let is_option = !options_ended
            && matches!(argument.as_encoded_bytes(), [b'-', letter, _, ..] if letter.is_ascii_alphabetic());
        options_ended |= argument == "--";
        spelled.push(match argument.to_str() {
            Some("-v" | "-version" | "--version") if spelled.len() == 1 => "version".into(),
            _ if is_option => ["-".into(), argument].into_iter().collect(),
            _ => argument,
        });
    }
    spelled
}
