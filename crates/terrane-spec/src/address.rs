//! The addresses under which a Spec's resources are stored.

use terrane_hcl::syntax::is_identifier;
use terrane_model::{Mode, ResourceAddr};

/// Begins the names that spell out a whole id.
const SPELLED_OUT: &str = "id-";

/// The address of the resource with this id and type. It depends on nothing else, and no two ids share one.
///
/// The usual id, such as `hashicorp:random:random_id:tag`, gives `random_id.tag`. Any other is spelled out, with
/// `--` for a colon and `-2e` and the like for each byte that a name cannot hold.
pub(crate) fn of(id: &str, kind: &str) -> ResourceAddr {
    let provider = kind.split('_').next().unwrap_or(kind);
    let usual = id.strip_prefix(&format!("hashicorp:{provider}:{kind}:"));
    let name = match usual.filter(|name| is_identifier(name) && !name.starts_with(SPELLED_OUT)) {
        Some(name) => name.to_owned(),
        None => id.bytes().fold(SPELLED_OUT.to_owned(), |name, byte| match byte {
            b':' => name + "--",
            _ if byte.is_ascii_alphanumeric() || byte == b'_' => format!("{name}{}", char::from(byte)),
            _ => format!("{name}-{byte:02x}"),
        }),
    };
    ResourceAddr::new(Mode::Managed, kind, name)
}
