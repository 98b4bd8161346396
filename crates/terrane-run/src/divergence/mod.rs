//! Compares the journal of an interrupted run with a state that another tool may have written since.
//!
//! Where both know the same object the state is left alone, as a refresh brings it up to date. What matters is an
//! object that only one of them knows, and what no refresh gives back: the result of a create, and a taint.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use terrane_model::value::{Value, json};
use terrane_model::{
    Attributes, Diagnostic, Identifier, InstanceAddr, Interrupted, Mode, ObjectAddr, Operation, Record, State, Stored,
    StoredObject,
};

/// One of the two accounts of an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// What the interrupted run did.
    Journal,
    /// What is stored.
    State,
}

/// An instance of which the journal and the state give different accounts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// Its address.
    pub instance: InstanceAddr,
    /// What each side has, in words. It holds no sensitive value.
    pub description: String,
    /// The account that is stored. At first it is absent where there are two objects, and one must be given up.
    pub choice: Option<Side>,
    writes: Writes,
}

/// What the journal of an interrupted run would change in the state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Divergence {
    /// Whether another tool has written the state since. If not, the journal simply follows it.
    pub overtaken: bool,
    /// In the order of their addresses.
    pub differences: Vec<Difference>,
    /// The creates whose outcome neither side knows. Plans go on naming them.
    pub interrupted: Vec<InstanceAddr>,
}

type Writes = BTreeMap<ObjectAddr, Option<Arc<StoredObject>>>;

pub(crate) fn plain(object: &StoredObject) -> Option<Value> {
    match &object.attributes {
        Attributes::Json(text) => json::decode_plain(text).ok(),
        Attributes::Flat(attributes) => Some(Value::object([("id", attributes.get("id")?.as_str().into())])),
    }
}

/// Equal for two records of one object, wherever they are. Without an id, only equal attributes show that. Ids need
/// not be unique, so this never suffices to drop a record unannounced.
pub(crate) fn identity(addr: &ObjectAddr, object: &StoredObject) -> (String, String) {
    let id = plain(object).and_then(|value| Some(value.get("id")?.as_str()?.to_owned()));
    // Every `random_password` has the id "none".
    let id = id.filter(|id| !matches!(id.as_str(), "" | "none"));
    let whole = || serde_json::to_string(&object.attributes).unwrap_or_default();
    (addr.instance.resource.kind.to_string(), id.unwrap_or_else(whole))
}

fn shown(object: &StoredObject) -> String {
    let id = plain(object).and_then(|value| Identifier::of(&object.mark(value)));
    id.map_or("an object".into(), |id| format!("{}={}", id.key, id.value))
}

impl Divergence {
    pub(crate) fn of(stored: &Stored, overtaken: bool) -> Self {
        let (mut instances, mut created) = (BTreeMap::<_, Writes>::new(), HashSet::new());
        for record in &stored.journal {
            match record {
                Record::Begin(begun) => {
                    created.extend((begun.operation == Operation::Create).then_some(&begun.object.instance));
                }
                Record::End { writes, .. } => {
                    for (addr, object) in writes.iter().filter(|(addr, _)| addr.instance.resource.mode == Mode::Managed)
                    {
                        instances.entry(&addr.instance).or_default().insert(addr.clone(), object.clone());
                    }
                }
            }
        }
        let state = &stored.state;
        let places: HashMap<_, _> = state.managed().map(|(addr, object)| (identity(addr, object), addr)).collect();
        let compare = |(instance, writes): (&InstanceAddr, Writes)| {
            let addr = instance.current();
            let ours = writes.get(&addr).and_then(Option::as_deref);
            let (choice, description) = match (ours, state.objects.get(&addr)) {
                _ if !overtaken => (
                    Some(Side::Journal),
                    ours.map_or("deleted an object".into(), |ours| format!("applied, {}", shown(ours))),
                ),
                (None, None) => return None,
                (None, Some(theirs)) => {
                    let said = format!("the run deleted an object, and the state has {}", shown(theirs));
                    (Some(Side::State), said + ", which a plan will look for")
                }
                (Some(ours), Some(theirs)) if identity(&addr, ours) == identity(&addr, theirs) => {
                    // An id that comes from a name is the same for an object and its replacement.
                    let may_be_another = created.contains(instance) && plain(ours) != plain(theirs);
                    if !may_be_another && ours.tainted == theirs.tainted {
                        return None;
                    }
                    (None, format!("the journal and the state have different records of {}", shown(ours)))
                }
                (Some(ours), Some(theirs)) => {
                    (None, format!("the journal has {}, and the state has {}", shown(ours), shown(theirs)))
                }
                // Stored twice, it would be deleted under the address that the configuration lacks.
                (Some(ours), None) if let Some(place) = places.get(&identity(&addr, ours)) => {
                    (Some(Side::State), format!("the journal has {}, which the state has as {place}", shown(ours)))
                }
                (Some(ours), None) if created.contains(instance) => {
                    (Some(Side::Journal), format!("the run created {}, which the state lacks", shown(ours)))
                }
                (Some(ours), None) => {
                    (Some(Side::State), format!("the run changed {}, which has since left the state", shown(ours)))
                }
            };
            Some(Difference { instance: instance.clone(), description, choice, writes })
        };
        let differences = instances.into_iter().filter_map(compare).collect();
        let interrupted = stored.recover().interrupted_creates().map(|addr| addr.instance.clone()).collect();
        Self { overtaken, differences, interrupted }
    }

    /// Gives the new state, the objects that were given up, and the operations that are still open.
    pub(crate) fn resolve(self, stored: &Stored) -> Result<(State, Option<State>, Vec<Interrupted>), Diagnostic> {
        let mut state = stored.state.clone();
        let mut rejected = State { lineage: state.lineage.clone(), serial: state.serial, ..State::default() };
        let held: HashSet<_> =
            stored.state.managed().map(|(addr, object)| (&addr.instance, identity(addr, object))).collect();
        for Difference { instance, choice, writes, .. } in self.differences {
            let detail = format!("The journal and the state have different objects for {instance}. Choose one.");
            let choice = choice.ok_or_else(|| Diagnostic::error("The state and its journal disagree", detail))?;
            for (addr, ours) in writes {
                // A plan deletes what is deposed, and the other tool may have moved this object or handed it over.
                let has_left = |old: &StoredObject| !held.contains(&(&instance, identity(&addr, old)));
                let loser = match choice {
                    Side::State => ours,
                    Side::Journal
                        if self.overtaken && addr.deposed.is_some() && ours.as_deref().is_some_and(has_left) =>
                    {
                        ours
                    }
                    Side::Journal => {
                        let theirs = state.objects.get(&addr).filter(|_| self.overtaken).cloned();
                        state.write(addr.clone(), ours);
                        theirs
                    }
                };
                rejected.write(addr, loser);
            }
        }
        let kept: HashMap<_, _> = state.managed().map(|(addr, object)| (identity(addr, object), object)).collect();
        rejected
            .objects
            .retain(|addr, object| kept.get(&identity(addr, object)).is_none_or(|it| plain(it) != plain(object)));
        // The run had freed these addresses, so an object that the state has there may be the old one.
        let mut interrupted = stored.recover().interrupted;
        interrupted.iter_mut().for_each(|begun| begun.replaces |= begun.has_arrived_in(&state));
        Ok((state, (!rejected.objects.is_empty()).then_some(rejected), interrupted))
    }
}
