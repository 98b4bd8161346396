//! Names and digests that fit where Kubernetes keeps them.

use sha2::{Digest, Sha256};

/// The longest name of a Job, and the longest value of a label.
const LONGEST: usize = 63;
/// The longest name of a Secret or a ConfigMap.
const LONGEST_OBJECT: usize = 253;
const MORE: &str = " [...]";

/// The SHA-256 of `parts`, in hexadecimal. No two sequences of parts have the same bytes.
pub(crate) fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.as_ref().len() as u64).to_be_bytes());
        digest.update(part);
    }
    hex::encode(digest.finalize())
}

/// `name` followed by `suffix`. If that is too long for a label, a digest stands for the end of `name`.
pub(crate) fn fitted(name: &str, suffix: &str) -> String {
    within(LONGEST, name, suffix)
}

/// `prefix` followed by `name`, as the name of a Secret or a ConfigMap.
pub(crate) fn prefixed(prefix: &str, name: &str) -> String {
    format!("{prefix}{}", within(LONGEST_OBJECT - prefix.len(), name, ""))
}

/// The `secret_suffix` of a state that is named after a Configuration. It is also the value of a label.
pub(crate) fn state_suffix(name: &str) -> String {
    // Terraform refuses a suffix that ends in a dash and digits, as a digest may.
    if name.len() <= LONGEST { name.into() } else { fitted(name, "-state") }
}

fn within(limit: usize, name: &str, suffix: &str) -> String {
    if name.len() + suffix.len() <= limit {
        return format!("{name}{suffix}");
    }
    let start = &name[..name.floor_char_boundary(limit.saturating_sub(suffix.len() + 9))];
    format!("{}-{}{suffix}", start.trim_end_matches(['.', '-']), &digest([name])[..8])
}

/// The start of `text`, in at most `limit` bytes, with a sign that there was more.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        text.to_owned()
    } else {
        format!("{}{MORE}", &text[..text.floor_char_boundary(limit.saturating_sub(MORE.len()))])
    }
}

/// Whether `text` looks like what [`shortened`] leaves of a longer one.
pub(crate) fn is_shortened(text: &str, limit: usize) -> bool {
    text.ends_with(MORE) && text.len() + char::MAX.len_utf8() > limit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_apart() {
        let [one, other] = ["a", "b"].map(|end| fitted(&format!("{}{end}", "n.".repeat(40)), "-destroy"));
        assert!(one.len() <= 63 && one.ends_with("-destroy") && !one.contains(".-"), "{one}");
        assert_ne!(one, other);
        assert_eq!(fitted("db", "-apply"), "db-apply");
    }

    #[test]
    fn a_name_that_fits_is_left_as_it_is() {
        let name = |length| "n".repeat(length);
        assert_eq!(state_suffix(&name(63)), name(63));
        assert_eq!(state_suffix(&name(64)).len(), 63);
        assert_eq!(prefixed("tf-", &name(250)), format!("tf-{}", name(250)));
        assert_eq!(prefixed("tf-", &name(251)).len(), 253);
    }

    #[test]
    fn a_text_is_cut_between_characters() {
        assert_eq!(shortened("ééééééé", 11), "éé [...]");
        assert!(is_shortened("éé [...]", 11) && !is_shortened("éé [...]", 100));
    }
}
