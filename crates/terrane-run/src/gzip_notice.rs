//! Warns of changes that come only from how a text was compressed.
//!
//! `base64gzip` gives other bytes here than in OpenTofu, and its result is often a server's `user_data`, which cannot
//! change in place.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use terrane_model::value::{Data, Path, Value};
use terrane_model::{Action, Diagnostic, Plan};

/// How gzip's first bytes read in base64.
const MAGIC: &str = "H4sI";
/// No cloud takes user data anywhere near this size.
const MAX_UNPACKED: u64 = 64 << 20;

pub(crate) fn warnings(plan: &Plan) -> Vec<Diagnostic> {
    let changed =
        plan.changes.iter().filter(|(_, change)| matches!(change.action, Action::Update | Action::Replace(_)));
    let each = changed.filter_map(|(addr, change)| {
        let path = recompressed(&change.before, &change.after)?;
        let detail = format!(
            "The old and the new value of {addr}{path} unpack to the same text: base64gzip compresses differently in \
             different tools and releases. To keep the object as it is, name the argument in ignore_changes."
        );
        Some(Diagnostic::warning("Only the compression differs", detail))
    });
    each.collect()
}

fn recompressed(before: &Value, after: &Value) -> Option<Path> {
    match (before.data(), after.data()) {
        (Data::String(old), Data::String(new)) => (old != new && unpack(old)? == unpack(new)?).then(Path::default),
        (_, Data::Set(_)) => None,
        _ => after.children().find_map(|(step, new)| {
            let mut path = recompressed(before.child(&step)?, new)?;
            // The keys of a sensitive map are sensitive too.
            path.0.insert(0, step);
            Some(if (before.marks() | after.marks()).is_empty() { path } else { Path::default() })
        }),
    }
}

fn unpack(text: &str) -> Option<Vec<u8>> {
    let packed = BASE64_STANDARD.decode(Some(text).filter(|text| text.starts_with(MAGIC))?).ok()?;
    let mut unpacked = Vec::new();
    let length = GzDecoder::new(&packed[..]).take(MAX_UNPACKED).read_to_end(&mut unpacked).ok()?;
    (u64::try_from(length).ok()? < MAX_UNPACKED).then_some(unpacked)
}
