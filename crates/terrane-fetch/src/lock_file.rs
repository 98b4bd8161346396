//! `.terraform.lock.hcl`: the version and the checksums that were chosen for each provider.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use terrane_model::{Constraints, Diagnostic, Diagnostics, ProviderSource, Source, Version};

use crate::disk;
use crate::hcl1::{self, Item};

/// OpenTofu's own heading, so that the file does not change when a team takes turns with the two tools.
const HEADING: &str =
    "# This file is maintained automatically by \"tofu init\".\n# Manual edits may be lost in future updates.\n";

/// The content of a lock file. It prints as the file's text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LockFile(pub BTreeMap<ProviderSource, Locked>);

/// What was chosen for one provider.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Locked {
    /// The version.
    pub version: Version,
    /// What it was chosen from. This only informs.
    pub constraints: Constraints,
    /// A package must match one of these. `h1:` is of the unpacked files, and `zh:` of a zip archive.
    pub hashes: BTreeSet<String>,
}

impl LockFile {
    /// The file's name in a root module.
    pub const NAME: &str = ".terraform.lock.hcl";

    /// Reads the lock file of the root module in `root`. If there is none, nothing is locked.
    pub fn read(root: &Path) -> Result<Self, Diagnostics> {
        Self::of_blocks(hcl1::read(&root.join(Self::NAME), Self::NAME)?.unwrap_or_default())
    }

    /// Reads the text of a lock file.
    pub fn parse(text: &str) -> Result<Self, Diagnostics> {
        Self::of_blocks(hcl1::parse(&Source::new(Self::NAME, text))?)
    }

    fn of_blocks(blocks: Vec<Item>) -> Result<Self, Diagnostics> {
        let mut locks = BTreeMap::new();
        let mut problems = Diagnostics::new();
        for block in blocks {
            if let Some((source, locked)) = problems.absorb(read_block(&block))
                && locks.insert(source, locked).is_some()
            {
                let detail = format!("{} is locked twice. Keep one of the blocks.", block.labels.concat());
                problems.push(Diagnostic::error("Duplicate provider lock", detail).at(&block.span));
            }
        }
        problems.into_result().map(|_| Self(locks))
    }

    /// Makes it the lock file of the root module in `root`.
    pub fn write(&self, root: &Path) -> Result<(), Diagnostic> {
        // Modules often share one lock file through links.
        let path = root.join(Self::NAME);
        disk::write(&path.canonicalize().unwrap_or(path), self.to_string().as_bytes()).map_err(|error| {
            let detail = format!("{} cannot be written: {error}.", Self::NAME);
            Diagnostic::error("Failed to update dependency lock file", detail)
        })
    }
}

fn read_block(block: &Item) -> Result<(ProviderSource, Locked), Diagnostic> {
    let error =
        |summary, item: &Item, why: &dyn fmt::Display| Diagnostic::error(summary, format!("{why}.")).at(&item.span);
    let ("provider", [label]) = (block.name.as_str(), &block.labels[..]) else {
        return Err(error(
            "Unsupported block type",
            block,
            &"A lock file holds only provider blocks, each with one label",
        ));
    };
    let source = label.parse().map_err(|why| error("Invalid provider source address", block, &why))?;
    let mut version = None;
    let mut constraints = Constraints::default();
    let mut hashes = BTreeSet::new();
    for item in block.bodies()?.into_iter().flatten() {
        match item.name.as_str() {
            "version" => {
                version =
                    Some(item.text()?.parse().map_err(|why| error("Invalid provider version number", item, &why))?);
            }
            "constraints" => {
                let parsed = item.text()?.parse();
                constraints = parsed.map_err(|why| error("Invalid provider version constraints", item, &why))?;
            }
            "hashes" => {
                let texts = item.texts()?;
                let plain = |c: char| c.is_ascii_alphanumeric() || "+/=:-_".contains(c);
                if let Some(bad) = texts.iter().find(|hash| !hash.contains(':') || !hash.chars().all(plain)) {
                    return Err(error("Invalid provider hash string", item, &format!("{bad:?} is not SCHEME:DIGEST")));
                }
                hashes = texts.into_iter().map(String::from).collect();
            }
            other => return Err(error("Unsupported argument", item, &format!("A lock has no argument {other:?}"))),
        }
    }
    let version = version.ok_or_else(|| error("Missing required argument", block, &"A lock needs a version"))?;
    Ok((source, Locked { version, constraints, hashes }))
}

impl fmt::Display for LockFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HEADING)?;
        for (source, Locked { version, constraints, hashes }) in &self.0 {
            writeln!(f, "\nprovider \"{source}\" {{")?;
            if constraints.is_empty() {
                writeln!(f, "  version = \"{version}\"")?;
            } else {
                writeln!(f, "  version     = \"{version}\"\n  constraints = \"{constraints}\"")?;
            }
            if !hashes.is_empty() {
                writeln!(f, "  hashes = [")?;
                hashes.iter().try_for_each(|hash| writeln!(f, "    \"{hash}\","))?;
                writeln!(f, "  ]")?;
            }
            writeln!(f, "}}")?;
        }
        Ok(())
    }
}
