//! Reads the command line, in which options have one dash, as in Terraform, or two.

use std::ffi::OsString;

use clap::Parser;
use clap::error::ErrorKind;

use crate::console::Console;
use crate::{Status, help, stdio};

/// Help that was asked for, or a mistake in the command line.
pub struct Usage(clap::Error);

/// Reads the process's arguments, with those that `TF_CLI_ARGS` and its relatives add.
pub fn parse<P: Parser>() -> Result<P, Usage> {
    let command = P::command();
    let arguments = respell(with_extras(&command, std::env::args_os().collect()).map_err(Usage)?);
    match command.try_get_matches_from(&arguments) {
        Ok(matches) => P::from_arg_matches(&matches).map_err(Usage),
        // The pages are laid out only now, as that takes longer than all the rest of parsing.
        Err(error) if is_help(&error) => {
            Err(Usage(help::with_pages(P::command()).try_get_matches_from(arguments).err().unwrap_or(error)))
        }
        Err(error) => Err(Usage(error)),
    }
}

fn is_help(error: &clap::Error) -> bool {
    matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand)
}

impl Usage {
    /// Prints it, with options spelled as users type them.
    pub fn print(mut self) -> Status {
        // The advice to put `--` before an unknown option is never what was meant.
        self.0.remove(clap::error::ContextKind::Suggested);
        let text = help::with_one_dash(&self.0.to_string());
        let text = text.trim_end();
        let console = Console::new(true);
        if self.0.kind() == ErrorKind::DisplayHelp {
            console.line(text);
            return stdio::unless_failed(Status::Success);
        }
        console.error(text);
        Status::Failure
    }
}

/// Puts `TF_CLI_ARGS` and `TF_CLI_ARGS_<command>` right after the command's name, so that what was typed wins.
fn with_extras(root: &clap::Command, mut arguments: Vec<OsString>) -> Result<Vec<OsString>, clap::Error> {
    let mut command = root;
    let mut suffix = String::new();
    let mut after_name = None;
    for (index, argument) in arguments.iter().enumerate().skip(1) {
        let is_directory = matches!(arguments[index - 1].to_str(), Some("-chdir" | "--chdir"));
        match command.find_subcommand(argument) {
            Some(inner) if !is_directory => {
                suffix += &format!("_{}", inner.get_name().replace('-', "_"));
                command = inner;
                after_name = Some(index + 1);
            }
            _ if after_name.is_some() => break,
            _ => {}
        }
    }
    let Some(place) = after_name else { return Ok(arguments) };
    for name in ["TF_CLI_ARGS".to_owned(), format!("TF_CLI_ARGS{suffix}")] {
        let unbalanced = || clap::Error::raw(ErrorKind::InvalidValue, format!("{name} has a quote that is not closed"));
        let extras = shlex::split(&std::env::var(&name).unwrap_or_default()).ok_or_else(unbalanced)?;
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
