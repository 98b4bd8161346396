//! The files that come and go beside a state while terrane writes it.
//!
//! `fileset` must give the same answer in a plan and its apply, and OpenTofu has no such files, so they are left out.
//! They are known by their names and not from this run's backend, as those of other workspaces come and go too.

use std::io::Read;
use std::path::Path;

use crate::{FileKind, Files};

/// What the store adds to the name of a state.
const ENDINGS: [&str; 5] = [".journal", ".next", ".journal.partial", ".next.partial", ".backup.partial"];

pub(super) fn is_transient(files: &dyn Files, path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    // An apply keeps its results in such a file while its backend is unavailable.
    if name.starts_with("errored-") && name.trim_end_matches(".partial").ends_with(".tfstate") {
        return true;
    }
    let Some(state) = ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)) else { return false };
    let beside = |name: &str| path.with_file_name(name);
    // A state may have any name, and is empty until it is first written.
    state.ends_with(".tfstate")
        || files.kind(&beside(&format!(".{}.lock.info", state.strip_prefix('.').unwrap_or(state)))).is_ok()
        || is_state(&beginning(files, &beside(state)))
        || beginning(files, &beside(&format!("{state}.journal"))).starts_with("terrane journal ")
}

fn is_state(beginning: &str) -> bool {
    ["\"terraform_version\":", "\"serial\":"].iter().all(|field| beginning.contains(field))
}

/// Empty if the file cannot be read.
fn beginning(files: &dyn Files, path: &Path) -> String {
    let mut bytes = Vec::new();
    if matches!(files.kind(path), Ok(FileKind::File)) {
        _ = files.open(path).and_then(|file| file.take(100).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
