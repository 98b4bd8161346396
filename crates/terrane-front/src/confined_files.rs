//! The files of a run that shares its process with other tenants.

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use terrane_hcl::{DiskFiles, FileKind, Files, MAX_TEXT};
use terrane_model::read_at_most;

/// The part of the disk that is below one directory, wherever links lead.
pub struct ConfinedFiles {
    disk: DiskFiles,
    root: PathBuf,
}

impl ConfinedFiles {
    /// What `disk` has below `root`, whose own path has no links in it.
    pub fn new(disk: DiskFiles, root: PathBuf) -> Self {
        Self { disk, root }
    }

    /// The root, and the way from there to what `path` leads to.
    ///
    /// Links are resolved here, because a module may use absolute paths and links, which [`Dir`] refuses even if they
    /// stay inside. It is `Dir` that holds the limit, should a provider change a link before the file is opened.
    fn locate(&self, path: &Path) -> io::Result<(Dir, PathBuf)> {
        let outside = || io::Error::new(io::ErrorKind::PermissionDenied, "it is outside the module's source");
        let whole = self.disk.base().join(path);
        let resolved = whole.canonicalize().map_err(|error| {
            // A path that does not exist is judged by as much of it as does, so that no answer tells what is outside.
            let reached = whole.ancestors().find_map(|part| part.canonicalize().ok());
            if reached.is_some_and(|reached| reached.starts_with(&self.root)) { error } else { outside() }
        })?;
        let inside = resolved.strip_prefix(&self.root).map_err(|_| outside())?;
        Ok((Dir::open_ambient_dir(&self.root, ambient_authority())?, Path::new(".").join(inside)))
    }
}

impl Files for ConfinedFiles {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let (root, path) = self.locate(path)?;
        read_at_most(root.open(path)?, MAX_TEXT)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        let (root, path) = self.locate(path)?;
        let file = root.open(path)?;
        if file.metadata()?.is_file() {
            return Ok(Box::new(file));
        }
        // A device or a pipe may have no end.
        Ok(Box::new(Cursor::new(read_at_most(file, MAX_TEXT)?)))
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        let (root, path) = self.locate(path)?;
        Ok(match root.metadata(path)? {
            found if found.is_file() => FileKind::File,
            found if found.is_dir() => FileKind::Directory,
            _ => FileKind::Other,
        })
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let (root, directory) = self.locate(directory)?;
        let names = root.read_dir(directory)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(names)
    }

    fn base(&self) -> &Path {
        self.disk.base()
    }

    fn home(&self) -> Option<&Path> {
        self.disk.home()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    /// A root with the module `app`, beside the file `secret`.
    fn confined() -> (tempfile::TempDir, PathBuf, ConfinedFiles) {
        let top = tempfile::tempdir().unwrap();
        let root = top.path().canonicalize().unwrap().join("source");
        fs::create_dir_all(root.join("app")).unwrap();
        fs::write(root.join("shared"), "inside").unwrap();
        fs::write(top.path().join("secret"), "outside").unwrap();
        (top, root.clone(), ConfinedFiles::new(DiskFiles::new(root.join("app")), root))
    }

    #[test]
    fn every_way_that_stays_inside_is_open() {
        let (_top, root, files) = confined();
        symlink(root.join("shared"), root.join("app/link")).unwrap();

        for path in ["../shared".into(), "link".into(), root.join("shared")] {
            assert_eq!(files.read(&path).unwrap(), b"inside", "{path:?}");
        }
        assert_eq!(files.list("..".as_ref()).unwrap(), ["app", "shared"]);
        assert_eq!(files.kind("absent".as_ref()).unwrap_err().kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn what_is_outside_is_refused_whether_or_not_it_exists() {
        let (_top, root, files) = confined();
        symlink("../../secret", root.join("app/link")).unwrap();

        for path in ["../../secret", "../../absent", "link", "../.."] {
            assert_eq!(files.kind(path.as_ref()).unwrap_err().kind(), io::ErrorKind::PermissionDenied, "{path}");
        }
    }

    #[test]
    fn a_link_that_is_made_after_the_check_leads_nowhere() {
        let (_top, root, files) = confined();
        let (directory, checked) = files.locate("../shared".as_ref()).unwrap();

        fs::remove_file(root.join("shared")).unwrap();
        symlink("../secret", root.join("shared")).unwrap();

        assert_eq!(directory.open(checked).unwrap_err().kind(), io::ErrorKind::PermissionDenied);
    }
}
