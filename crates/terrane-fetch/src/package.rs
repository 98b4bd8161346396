//! One build of one provider: checking it, and putting it in place.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::checksum::{self, Checksums};

#[derive(Clone, Debug)]
pub(crate) enum Package {
    Directory(PathBuf),
    Archive(PathBuf),
}

impl Package {
    pub(crate) fn path(&self) -> &Path {
        let (Self::Directory(path) | Self::Archive(path)) = self;
        path
    }

    /// Makes `target` hold the package, and gives its `h1:` hash. If it matches none of the hashes in `locked`
    /// that could apply to it, nothing is given and nothing has changed.
    pub(crate) fn install(
        &self,
        target: &Path,
        locked: &BTreeSet<String>,
        checksums: &Checksums,
    ) -> io::Result<Option<String>> {
        let parent = target.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(parent)?;
        let staging = tempfile::tempdir_in(parent)?;
        let staged = staging.path().join("package");
        let vouched_for = match self {
            Self::Directory(directory) => {
                if target.canonicalize().is_ok_and(|found| found == directory.as_path()) && !target.is_symlink() {
                    return Err(io::Error::other("the mirror is the directory that providers are installed into"));
                }
                std::os::unix::fs::symlink(directory, &staged)?;
                // The hash of an archive says nothing about a directory, so OpenTofu trusts the mirror here.
                locked.iter().all(|hash| hash.starts_with("zh:"))
            }
            Self::Archive(path) => {
                let archive = File::open(path)?;
                let vouched_for = locked.is_empty() || locked.contains(&checksum::of_archive(&archive)?);
                zip::ZipArchive::new(io::BufReader::new(archive))?.extract(&staged)?;
                vouched_for
            }
        };
        let hash = checksums.of_package(&staged)?;
        if !vouched_for && !locked.contains(&hash) {
            return Ok(None);
        }
        // A link replaces a link at once. Anything else has to make way first, and goes with the staging directory.
        if fs::rename(&staged, target).is_err() {
            fs::rename(target, staging.path().join("old"))?;
            fs::rename(&staged, target)?;
        }
        Ok(Some(hash))
    }
}

/// The program in an unpacked package of the provider `name`.
pub(crate) fn executable(directory: &Path, name: &str) -> io::Result<PathBuf> {
    let prefix = format!("terraform-provider-{name}");
    let is_program = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.strip_prefix(&prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.'])) && !path.is_dir()
    };
    let paths = directory.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let missing = || io::Error::other(format!("the package has no file whose name begins with {prefix}"));
    paths.into_iter().filter(is_program).min().ok_or_else(missing)
}
