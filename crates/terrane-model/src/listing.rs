//! Lists of things in messages.

/// The first `most` of `items`, joined by commas, and how many more there are: `a, b and 3 more`.
pub fn listing(items: impl ExactSizeIterator<Item = impl ToString>, most: usize) -> String {
    let rest = items.len().saturating_sub(most);
    let listed = items.take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if rest == 0 { listed } else { format!("{listed} and {rest} more") }
}
