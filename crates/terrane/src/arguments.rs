//! Reads the command line, in which options have one dash, as in Terraform, or two.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::Status;
use crate::commands::Command;
use crate::console::Console;

/// Plans and applies Terraform modules, driving their providers itself.
#[derive(Parser)]
#[command(name = "terrane", args_override_self = true, disable_version_flag = true)]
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
    pub(crate) fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Self, Usage> {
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
