//! Rust's names for a provider's.

use std::collections::HashSet;

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final fn \
                        for gen if impl in let loop macro match mod move mut override priv pub ref return static struct \
                        trait true try type typeof unsafe unsized use virtual where while yield";

/// Keywords that cannot be written raw.
const NEVER_RAW: &str = "crate self super Self";

fn words(name: &str) -> impl Iterator<Item = &str> {
    let found = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    found.chain((!name.contains(|c: char| c.is_ascii_alphanumeric())).then_some("unnamed"))
}

fn after_digit(name: String, guard: &str) -> String {
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("{guard}{name}") } else { name }
}

pub(crate) fn snake(name: &str) -> String {
    after_digit(Vec::from_iter(words(name)).join("_").to_ascii_lowercase(), "n")
}

pub(crate) fn camel(name: &str) -> String {
    after_digit(words(name).map(|word| word[..1].to_ascii_uppercase() + &word[1..].to_ascii_lowercase()).collect(), "N")
}

/// The names that are taken in one scope.
pub(crate) struct Namespace(HashSet<String>);

impl Namespace {
    /// `reserved` are separated by spaces.
    pub(crate) fn new(reserved: &str) -> Self {
        Self(reserved.split(' ').chain(NEVER_RAW.split(' ')).map(String::from).collect())
    }

    /// For the types and modules of a module. A module's name is also that of a file, and so is never raw.
    pub(crate) fn of_module(reserved: &str) -> Self {
        Self::new(&format!("{KEYWORDS} String Vec bin generated lib main sdk terrane_sdk {reserved}"))
    }

    /// `wanted`, or if that is taken `wanted_`, then `wanted2` and so on.
    pub(crate) fn take(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        for attempt in 1.. {
            if self.0.insert(name.clone()) {
                break;
            }
            name = if attempt == 1 { format!("{wanted}_") } else { format!("{wanted}{attempt}") };
        }
        name
    }

    /// A name for each of `originals`. Those that are plain already choose first.
    pub(crate) fn take_all(&mut self, originals: &[&str], spell: impl Fn(&str) -> String) -> Vec<String> {
        let mut order: Vec<_> = (0..originals.len()).collect();
        order.sort_by_key(|&index| snake(originals[index]) != originals[index]);
        let mut names = vec![String::new(); originals.len()];
        for index in order {
            names[index] = self.take(&spell(originals[index]));
        }
        names
    }
}

/// `name` as a function or a parameter has to be written.
pub(crate) fn raw(name: &str) -> String {
    if KEYWORDS.split(' ').any(|keyword| keyword == name) { format!("r#{name}") } else { name.into() }
}
