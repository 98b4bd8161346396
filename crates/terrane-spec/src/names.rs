//! The names under which a Spec's resources are stored.
//!
//! A state has only identifiers, so an id is spelled out as one: `_kusion_`, then the id with `--` for a colon and
//! `-2f` and the like for each other byte that a name cannot hold. No two ids share a name, and each name gives back
//! its id.

use terrane_model::{Mode, ResourceAddr};

const PREFIX: &str = "_kusion_";

/// The name for an id.
pub fn of_id(id: &str) -> String {
    id.bytes().fold(PREFIX.to_owned(), |name, byte| match byte {
        b':' => name + "--",
        _ if is_word(byte.into()) => format!("{name}{}", char::from(byte)),
        _ => format!("{name}-{byte:02x}"),
    })
}

/// The address that an id has if it follows Kusion's forms: `API_VERSION:Kind:[NAMESPACE:]NAME` or
/// `NAMESPACE:PROVIDER:TYPE:NAME`. A resource's `resourceType` may differ from that type.
pub fn likely_address(id: &str) -> Option<ResourceAddr> {
    let [first, second, third, ..] = id.split(':').collect::<Vec<_>>()[..] else { return None };
    // Such a text is a mistyped address with colons in a key.
    if first.contains(['[', '"']) {
        return None;
    }
    let is_type = third.starts_with(|c: char| c.is_ascii_alphabetic()) && third.chars().all(is_in_name);
    let is_terraform = is_type && !second.starts_with(char::is_uppercase);
    Some(ResourceAddr::new(Mode::Managed, if is_terraform { third } else { ResourceAddr::KUBERNETES_TYPE }, of_id(id)))
}

/// The id that `name` spells out, if it does.
pub fn id_of(name: &str) -> Option<String> {
    let (mut rest, mut id) = (name.strip_prefix(PREFIX)?, Vec::new());
    while let Some((plain, escaped)) = rest.split_once('-') {
        let (byte, length) =
            if escaped.starts_with('-') { (b':', 1) } else { (u8::from_str_radix(escaped.get(..2)?, 16).ok()?, 2) };
        id.extend(plain.bytes().chain([byte]));
        rest = &escaped[length..];
    }
    id.extend(rest.bytes());
    String::from_utf8(id).ok()
}

/// The message of a diagnostic about a Spec, with the Spec's own id in the place of each address or name that stands
/// for one. The engine has put those into its sentences. Only whole words count.
pub fn message_with_ids(message: &str) -> String {
    let (mut shown, mut rest) = (String::with_capacity(message.len()), message);
    while let Some(start) = rest.find(PREFIX) {
        let (before, from_name) = rest.split_at(start);
        let (name, after) = from_name.split_at(from_name.find(|c| !is_in_name(c)).unwrap_or(from_name.len()));
        match id_of(name) {
            Some(id) if !before.ends_with(is_in_name) => {
                let without_type = before.strip_suffix('.').map_or(before, |typed| typed.trim_end_matches(is_word));
                shown.extend([without_type, &id]);
            }
            _ => shown.extend([before, name]),
        }
        rest = after;
    }
    shown + rest
}

fn is_in_name(c: char) -> bool {
    is_word(c) || c == '-'
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
