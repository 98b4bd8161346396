//! From entries to what must be fetched, and from what was fetched to the result.

use std::collections::{BTreeMap, BTreeSet};

use crate::input::DEFAULT_SORT_PATH;
use crate::node::metadata;
use crate::{Entry, EntryType, Error, FieldPath, MatcherType, Node, PathError, Policy, Problem, Selector, order};

/// Objects to fetch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirement {
    /// Their group and version.
    pub api_version: String,
    /// Their kind.
    pub kind: String,
    /// Without one, labels are looked for in every namespace.
    pub namespace: Option<String>,
    /// Which of them.
    pub matching: Match,
}

/// Which objects of a kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Match {
    /// The one of this name.
    Name(String),
    /// Those that have all of these labels; every one, if there are none.
    Labels(BTreeMap<String, String>),
}

/// An entry that is valid, with the composite's values filled in.
#[derive(Clone, Debug)]
pub struct Query<'a> {
    index: usize,
    into: &'a str,
    requirement: Option<Requirement>,
    rule: Rule<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Rule<'a> {
    One(Policy),
    Many(&'a Selector),
}

/// Checks `entries` and reads the fields of `composite` that they name. There is one query for each, in order.
///
/// `resolution` says whether a Reference may find nothing.
pub fn queries<'a, 'n>(
    entries: &'a [Entry],
    resolution: Policy,
    composite: impl Node<'n>,
) -> Result<Vec<Query<'a>>, Error> {
    let mut names = BTreeSet::new();
    let query = |(index, entry): (usize, &'a Entry)| {
        let into = entry.into.as_str();
        let resolved = if into.is_empty() {
            Err(Problem::invalid("into", "it must not be empty"))
        } else if !names.insert(into) {
            Err(Problem::invalid("into", "an earlier entry has the same"))
        } else {
            resolve(entry, resolution, composite)
        };
        let (requirement, rule) = resolved.map_err(|problem| Error { entry: Some((index, into.into())), problem })?;
        Ok(Query { index, into, requirement, rule })
    };
    entries.iter().enumerate().map(query).collect()
}

fn resolve<'a, 'n>(
    entry: &'a Entry,
    resolution: Policy,
    composite: impl Node<'n>,
) -> Result<(Option<Requirement>, Rule<'a>), Problem> {
    let (matching, rule) = match (entry.r#type, &entry.r#ref, &entry.selector) {
        (EntryType::Reference, Some(reference), _) if reference.name.is_empty() => {
            return Err(Problem::invalid("ref.name", "it must not be empty"));
        }
        (EntryType::Reference, Some(reference), _) => {
            (Some(Match::Name(reference.name.clone())), Rule::One(resolution))
        }
        (EntryType::Reference, None, _) => {
            return Err(Problem::invalid("ref", "it is needed unless type is Selector"));
        }
        (EntryType::Selector, _, Some(selector)) => {
            let labels = labels(selector, composite)?;
            // Labels that were all dropped must not come to mean every object.
            let all_dropped = labels.is_empty() && !selector.match_labels.is_empty();
            ((!all_dropped).then_some(Match::Labels(labels)), Rule::Many(selector))
        }
        (EntryType::Selector, _, None) => return Err(Problem::invalid("selector", "type Selector needs it")),
    };
    let namespace = namespace(entry, composite)?;
    let api_version = entry.api_version.clone();
    let kind = entry.kind.clone();
    Ok((matching.map(|matching| Requirement { api_version, kind, namespace, matching }), rule))
}

fn namespace<'n>(entry: &Entry, composite: impl Node<'n>) -> Result<Option<String>, Problem> {
    const FIELD: &str = "namespaceFromCompositeFieldPath";
    let literal = entry.namespace.clone().filter(|namespace| !namespace.is_empty());
    let Some(path) = &entry.namespace_from_composite_field_path else { return Ok(literal) };
    if literal.is_some() {
        return Err(Problem::invalid(FIELD, "it cannot be combined with namespace"));
    }
    let cause = match FieldPath::parse(path).and_then(|path| path.string(composite)) {
        // An empty namespace would widen the search to every namespace.
        Ok("") => PathError::WrongType { found: "an empty string", needed: "a namespace" },
        Ok(namespace) => return Ok(Some(namespace.to_owned())),
        Err(cause) => cause,
    };
    Err(Problem::Composite { field: FIELD.to_owned(), path: path.clone(), cause })
}

fn labels<'n>(selector: &Selector, composite: impl Node<'n>) -> Result<BTreeMap<String, String>, Problem> {
    let mut labels = BTreeMap::new();
    for (index, matcher) in selector.match_labels.iter().enumerate() {
        let field = |name: &str| format!("selector.matchLabels[{index}].{name}");
        if matcher.key.is_empty() {
            return Err(Problem::invalid(field("key"), "it must not be empty"));
        }
        let value = match (matcher.r#type, &matcher.value, &matcher.value_from_field_path) {
            (MatcherType::Value, Some(value), _) => value.as_str(),
            (MatcherType::Value, None, _) => return Err(Problem::invalid(field("value"), "type Value needs it")),
            (MatcherType::FromCompositeFieldPath, _, None) => {
                let reason = "type FromCompositeFieldPath, the default, needs it";
                return Err(Problem::invalid(field("valueFromFieldPath"), reason));
            }
            (MatcherType::FromCompositeFieldPath, _, Some(path)) => {
                match FieldPath::parse(path).and_then(|path| path.string(composite)) {
                    Ok(value) => value,
                    Err(_) if matcher.from_field_path_policy == Policy::Optional => continue,
                    Err(cause) => {
                        let field = field("valueFromFieldPath");
                        return Err(Problem::Composite { field, path: path.clone(), cause });
                    }
                }
            }
        };
        labels.insert(matcher.key.clone(), value.to_owned());
    }
    Ok(labels)
}

impl<'a> Query<'a> {
    /// The entry's `into`.
    pub fn name(&self) -> &'a str {
        self.into
    }

    /// What to fetch. Nothing, if the entry is a Selector whose labels were all optional and dropped.
    pub fn requirement(&self) -> Option<&Requirement> {
        self.requirement.as_ref()
    }

    /// The entry's list, given the objects that meet its requirement, in any order. `None` means that the entry is left
    /// out of the result.
    ///
    /// Objects of another namespace are ignored, as Crossplane 1 delivers them too.
    pub fn select<'n, N: Node<'n>>(&self, found: impl IntoIterator<Item = N>) -> Result<Option<Vec<N>>, Error> {
        self.select_by(found, |object| object)
    }

    /// Like [`select`](Self::select), for items that hold an object, which `view` gives.
    pub fn select_by<'n, T: Copy, N: Node<'n>>(
        &self,
        found: impl IntoIterator<Item = T>,
        view: impl Fn(T) -> N,
    ) -> Result<Option<Vec<T>>, Error> {
        let wanted = self.requirement.as_ref().and_then(|requirement| requirement.namespace.as_deref());
        let belongs = |item: &T| wanted.is_none_or(|wanted| ["", wanted].contains(&metadata(view(*item), "namespace")));
        let found = found.into_iter().filter(belongs).collect();
        self.apply(found, view).map_err(|problem| Error { entry: Some((self.index, self.into.to_owned())), problem })
    }

    fn apply<'n, T: Copy, N: Node<'n>>(
        &self,
        objects: Vec<T>,
        view: impl Fn(T) -> N,
    ) -> Result<Option<Vec<T>>, Problem> {
        match (self.rule, objects.len()) {
            (Rule::One(Policy::Optional), 0) => Ok(None),
            (Rule::One(Policy::Required), 0) => Err(Problem::NotFound),
            (Rule::One(_), 1) => Ok(Some(objects)),
            (Rule::One(_), found) => Err(Problem::Ambiguous { found }),
            (Rule::Many(&Selector { min_match: Some(wanted), .. }), found) if (found as u64) < wanted => {
                Err(Problem::TooFew { wanted, found })
            }
            (Rule::Many(_), _) if self.requirement.is_none() => Ok(None),
            (Rule::Many(selector), _) => {
                let path = Some(selector.sort_by_field_path.as_str()).filter(|path| !path.is_empty());
                let mut objects = order::sorted(objects, view, path.unwrap_or(DEFAULT_SORT_PATH))?;
                objects.truncate(selector.max_match.and_then(|most| most.try_into().ok()).unwrap_or(usize::MAX));
                Ok(Some(objects))
            }
        }
    }
}
