//! Puts a generated crate on the disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use terrane_model::value::json;
use terrane_model::{Diagnostic, Diagnostics};

use crate::{Generated, MARK};

/// What goes into the `Cargo.toml` of a new crate. One that exists is the user's, and is left alone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Package {
    /// The package's name.
    pub name: String,
    /// Where `terrane-sdk` is, unless it comes from the registry.
    pub sdk_path: Option<String>,
}

impl Package {
    /// A package that takes the SDK from the registry.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), sdk_path: None }
    }

    fn manifest(&self) -> Result<String, Diagnostic> {
        let Self { name, sdk_path } = self;
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        if !is_plain || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            let detail = format!("A package cannot be named {name:?}. Give -name with letters, digits and dashes.");
            return Err(Diagnostic::error("Invalid package name", detail));
        }
        // A quoted JSON string is a valid TOML string too.
        let path = sdk_path.as_ref().map(|path| format!(", path = {}", json::quote(path))).unwrap_or_default();
        Ok(format!(
            "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n\n[lib]\ndoctest = false\ntest = false\n\n\
             [dependencies]\nterrane-sdk = {{ version = \"{}\"{path} }}\n",
            env!("CARGO_PKG_VERSION"),
        ))
    }
}

impl Generated {
    /// Makes `directory` this crate, and formats it with `rustfmt`. Gives warnings.
    ///
    /// Files that were generated earlier and are no longer wanted go. If a file that was not generated is in the way,
    /// nothing is written.
    pub fn write(&self, directory: &Path, package: &Package) -> Result<Diagnostics, Diagnostic> {
        let failed = |error: io::Error| {
            Diagnostic::error("Failed to write the crate", format!("{}: {error}.", directory.display()))
        };
        let sources = directory.join("src");
        let manifest_path = directory.join("Cargo.toml");
        let manifest = (!manifest_path.exists()).then(|| package.manifest()).transpose()?;
        let earlier = generated_files(&sources).map_err(failed)?;
        let wanted = self.files.keys().map(|name| sources.join(name));
        if let Some(path) = wanted.filter(|path| path.symlink_metadata().is_ok()).find(|path| !earlier.contains(path)) {
            let detail = format!("{} was not generated, and would be lost. Choose another directory.", path.display());
            return Err(Diagnostic::error("The directory holds other code", detail));
        }
        self.replace(&sources, &earlier).map_err(failed)?;
        let warning = match (&manifest, &package.sdk_path) {
            (Some(_), None) => Some(Diagnostic::warning(
                "The SDK has no source",
                "terrane-sdk is in no registry. Add `path` or `git` to its line in Cargo.toml.",
            )),
            (None, Some(path)) if !fs::read_to_string(&manifest_path).map_err(failed)?.contains(path) => {
                Some(Diagnostic::warning("-sdk-path was not used", "Cargo.toml exists, and is kept as it is."))
            }
            _ => None,
        };
        manifest.map_or(Ok(()), |text| fs::write(manifest_path, text)).map_err(failed)?;
        Ok(warning.into_iter().chain(format(&sources.join("lib.rs")).err()).collect())
    }

    fn replace(&self, sources: &Path, earlier: &BTreeSet<PathBuf>) -> io::Result<()> {
        for path in earlier {
            fs::remove_file(path)?;
            // Removing fails at the first directory that still holds something.
            let _kept = path.ancestors().skip(1).take_while(|it| *it != sources).try_for_each(fs::remove_dir);
        }
        for (name, text) in &self.files {
            let path = sources.join(name);
            fs::create_dir_all(path.parent().unwrap_or(sources))?;
            fs::write(path, text)?;
        }
        Ok(())
    }
}

fn generated_files(directory: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    for entry in directory.exists().then(|| fs::read_dir(directory)).transpose()?.into_iter().flatten() {
        let entry = entry?;
        let path = entry.path();
        let kind = entry.file_type()?;
        if kind.is_dir() {
            found.extend(generated_files(&path)?);
        } else if kind.is_file()
            && path.extension() == Some("rs".as_ref())
            && fs::read(&path)?.starts_with(MARK.as_bytes())
        {
            found.insert(path);
        }
    }
    Ok(found)
}

/// The crate's own `rustfmt.toml`, or its workspace's, decides the style.
fn format(root: &Path) -> Result<(), Diagnostic> {
    let why = match Command::new("rustfmt").arg("--edition=2024").arg(root).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("it failed").into(),
        Err(error) => error.to_string(),
    };
    Err(Diagnostic::warning("The crate is not formatted", format!("rustfmt: {why}. Run `cargo fmt` in the crate.")))
}
