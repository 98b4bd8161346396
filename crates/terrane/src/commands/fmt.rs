//! `terrane fmt`.

use std::io;
use std::path::{Path, PathBuf};

use clap::Args;
use terrane_run::model::{Diagnostic, Diagnostics, Source};
use terrane_run::{render, syntax};

use super::{Outcome, Session};
use crate::Status;
use crate::options::{Switch, read_file_or_input};

const EXTENSIONS: [&str; 5] = [".tf", ".tofu", ".tfvars", ".tftest.hcl", ".tofutest.hcl"];

#[derive(Args)]
pub(crate) struct Fmt {
    /// Files and directories; - formats standard input to standard output
    #[arg(default_value = ".")]
    targets: Vec<PathBuf>,

    /// Do not name the files whose format differs
    #[arg(long, switch = true)]
    list: bool,

    /// Do not change the files
    #[arg(long, switch = true)]
    write: bool,

    /// Show the differences
    #[arg(long, switch = false)]
    diff: bool,

    /// Change nothing, and exit with 3 if something would change
    #[arg(long, switch = false)]
    check: bool,

    /// Go into subdirectories too
    #[arg(long, switch = false)]
    recursive: bool,
}

impl Fmt {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let base = &session.runner.context().directory;
        let mut problems = Diagnostics::new();
        let mut files = Vec::new();
        for target in &self.targets {
            problems.absorb(self.find(base, target, &mut files));
        }
        let changed =
            files.iter().filter_map(|file| problems.absorb(self.format(session, file))).filter(|it| *it).count();
        problems.into_result()?;
        Ok(if self.check && changed > 0 { Status::Unformatted } else { Status::Success })
    }

    fn find(&self, base: &Path, target: &Path, files: &mut Vec<PathBuf>) -> Result<(), Diagnostic> {
        let unreadable =
            |error: io::Error| Diagnostic::error("Cannot format", format!("{}: {error}.", target.display()));
        if target == Path::new("-") || base.join(target).metadata().map_err(unreadable)?.is_file() {
            if target != Path::new("-") && !is_formattable(target) {
                let detail =
                    format!("{}: only files that end in {} can be formatted.", target.display(), EXTENSIONS.join(", "));
                return Err(Diagnostic::error("Cannot format", detail));
            }
            files.push(target.into());
            return Ok(());
        }
        let mut entries =
            base.join(target).read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(unreadable)?;
        entries.sort_by_key(std::fs::DirEntry::file_name);
        for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let path = target.strip_prefix(".").unwrap_or(target).join(entry.file_name());
            let is_directory = entry.file_type().map_err(unreadable)?.is_dir();
            if is_directory && self.recursive {
                self.find(base, &path, files)?;
            } else if !is_directory && is_formattable(&path) {
                files.push(path);
            }
        }
        Ok(())
    }

    /// Returns whether the file's format differs.
    fn format(&self, session: &Session, file: &Path) -> Result<bool, Diagnostics> {
        let context = session.runner.context();
        let console = &session.console;
        let piped = file == Path::new("-");
        let name = if piped { "<stdin>".into() } else { file.to_string_lossy() };
        let source = Source::new(name.clone(), read_file_or_input(context, file, "Cannot format")?);
        let formatted = syntax::format(&source)?;
        let list = self.list && !piped;
        let write = self.write && !piped && !self.check;
        let differs = formatted != source.text();
        if differs && list {
            console.line(&render::harmless(&name));
        }
        if differs && write {
            let failed = |error| Diagnostic::error("Cannot format", format!("{name} cannot be written: {error}."));
            std::fs::write(context.directory.join(file), &formatted).map_err(failed)?;
        }
        if differs && self.diff {
            let hunks = render::unified_diff(source.text(), &formatted);
            console.write(&format!("--- old/{name}\n+++ new/{name}\n{hunks}"));
        }
        if !list && !write && !self.diff && !self.check {
            console.write_exactly(&formatted);
        }
        Ok(differs)
    }
}

fn is_formattable(path: &Path) -> bool {
    EXTENSIONS.iter().any(|extension| path.as_os_str().as_encoded_bytes().ends_with(extension.as_bytes()))
}
