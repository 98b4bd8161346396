//! Carries the versions of providers over from one run to the next.

use std::collections::BTreeMap;
use std::path::Path;

use terrane_run::Run;
use terrane_run::fetch::{LockFile, Requirements, platform};
use terrane_run::model::Diagnostics;

use super::Pins;

impl Pins {
    /// The version of each provider. A report of version 1 has those only in its lock file.
    pub(crate) fn provider_versions(&self) -> BTreeMap<String, String> {
        let is_version_1 = self.providers.is_empty() && self.platform.is_none();
        let text = match &self.lock_file {
            Some(text) if is_version_1 => text,
            _ => return self.providers.clone(),
        };
        let locked = LockFile::parse(text).unwrap_or_default().0;
        locked.into_iter().map(|(source, locked)| (source.to_string(), locked.version.to_string())).collect()
    }

    /// These pins for providers only, without the commit and the modules.
    pub(crate) fn of_providers(&self) -> Self {
        Self { revision: None, modules: None, ..self.clone() }
    }

    /// Notes the providers of `run`, whose root module is in `root`.
    pub(super) fn note_providers(&mut self, run: &Run, root: &Path) {
        self.lock_file = std::fs::read_to_string(root.join(LockFile::NAME)).ok();
        self.platform = Some(platform());
        self.providers = run.providers().iter().map(|(source, it)| (source.to_string(), it.to_string())).collect();
    }

    /// Adds the versions that were chosen before to the lock file in `root`, as far as they are still `required`.
    pub(super) fn lock_providers(&self, root: &Path, required: &Requirements) -> Result<(), Diagnostics> {
        let Some(text) = &self.lock_file else { return Ok(()) };
        let mut earlier = LockFile::parse(text)?;
        // A mirror gives the checksums of one platform alone.
        if self.platform.as_ref().is_some_and(|earlier| *earlier != platform()) {
            for locked in earlier.0.values_mut() {
                locked.hashes.clear();
            }
        }
        Ok(merged(LockFile::read(root)?, earlier, required).write(root)?)
    }
}

/// The module's `own` lock file, with the `earlier` versions of the providers that it lacks. Its own entries win, as
/// committing a lock file asks for its versions.
fn merged(mut own: LockFile, earlier: LockFile, required: &Requirements) -> LockFile {
    for (source, locked) in earlier.0 {
        // A lock file that Terraform has written speaks for the default registry too.
        let of_terraform = source.in_terraform_registry().and_then(|renamed| own.0.get(&renamed));
        let is_overruled = of_terraform.is_some_and(|own| own.version != locked.version);
        let constraints = required.get(&source).or_else(|| required.get(&source.in_default_registry()?));
        let is_allowed = constraints.is_none_or(|allowed| allowed.is_empty() || allowed.allow(&locked.version));
        if is_allowed && !is_overruled {
            own.0.entry(source).or_insert(locked);
        }
    }
    own
}

#[cfg(test)]
mod tests {
    use super::*;

    const NULL: &str = "registry.opentofu.org/hashicorp/null";
    const TERRAFORMS: &str = "registry.terraform.io/hashicorp/null";

    fn lock(entries: &[(&str, &str)]) -> LockFile {
        let blocks =
            entries.iter().map(|(source, version)| format!("provider {source:?} {{\nversion = {version:?}\n}}\n"));
        LockFile::parse(&blocks.collect::<Vec<_>>().concat()).unwrap()
    }

    fn requiring(constraint: &str) -> Requirements {
        [(NULL.parse().unwrap(), constraint.parse().unwrap())].into()
    }

    #[test]
    fn a_version_stays_until_its_constraints_exclude_it() {
        for source in [NULL, TERRAFORMS] {
            let earlier = lock(&[(source, "3.0.0")]);
            assert_eq!(merged(lock(&[]), earlier.clone(), &requiring(">= 2.0")), earlier);
            assert_eq!(merged(lock(&[]), earlier.clone(), &Requirements::new()), earlier);
            assert_eq!(merged(lock(&[]), earlier, &requiring(">= 4.0")), lock(&[]));
        }
    }

    #[test]
    fn the_modules_own_lock_file_wins_under_either_registrys_name() {
        for source in [NULL, TERRAFORMS] {
            let own = lock(&[(source, "4.0.0")]);
            assert_eq!(merged(own.clone(), lock(&[(NULL, "3.0.0")]), &requiring(">= 2.0")), own);
        }
    }
}
