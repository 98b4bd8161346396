//! Compares the journal of an interrupted run with a state that another tool may have written since.
//!
//! Where both have the same object the state is left alone, as a refresh brings it up to date. What matters is an
//! object that only one of them has, and what no refresh can read back: the attributes that only a create returns, and
//! a taint.
//!
//! Below, `ours` is what the interrupted run recorded, and `theirs` is what the state has now.

mod rescued;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use terrane_model::value::json;
use terrane_model::{
    BlockAddr, Diagnostic, Identifier, InstanceAddr, Interrupted, Mode, ObjectAddr, Operation, Record, State, Stored,
    StoredObject,
};

pub use self::rescued::Unsaved;

/// Which of two differing records of an instance is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// What the interrupted run did.
    Journal,
    /// What is stored.
    State,
}

/// An instance about which the journal and the state disagree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// Its address.
    pub instance: InstanceAddr,
    /// What each side has, in words. It holds no sensitive value.
    pub description: String,
    /// The side that is kept. It is absent, until the user chooses, where each side has an object and one must be given
    /// up.
    pub choice: Option<Side>,
    history: InstanceHistory,
}

/// What the journal of an interrupted run would change in the state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Divergence {
    /// Whether another tool has written the state since. If not, the journal simply follows it.
    pub overtaken: bool,
    /// In the order of their addresses.
    pub differences: Vec<Difference>,
    state: State,
    /// The unfinished operations that began on `state`.
    open: Vec<Interrupted>,
    /// The unfinished operations that began on the interrupted run's own state.
    open_in_run: Vec<Interrupted>,
    /// Some of those operations are missing from the store's journal.
    has_new_operations: bool,
    /// The run's state before and after, for its outputs and whatever else no record holds.
    rest: Option<(State, State)>,
}

/// What comes of a [`Divergence`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Merged {
    /// It has the stored serial.
    pub state: State,
    /// The objects that were given up, if any.
    pub rejected: Option<State>,
    /// The operations that still have no end.
    pub open: Vec<Interrupted>,
}

/// What a run did to one instance.
#[derive(Clone, Debug, Default)]
struct InstanceHistory {
    /// The last write to each of its objects.
    writes: BTreeMap<ObjectAddr, Option<Arc<StoredObject>>>,
    created: bool,
    /// The records that the run started from or went through, as far as they are known.
    earlier: Vec<Arc<StoredObject>>,
    /// The object may have reached the state once, so if it is missing there, a later run may have deleted it on
    /// purpose.
    may_have_left: bool,
    /// The run's state merely lacks the instance. Nothing tells whether the run deleted it or never knew it.
    is_only_absent: bool,
}

impl InstanceHistory {
    /// What `records` did to each managed instance.
    fn of_each(records: &[Record]) -> BTreeMap<InstanceAddr, Self> {
        let mut histories = BTreeMap::<_, Self>::new();
        for (addr, object) in writes_in(records).filter(|(addr, _)| addr.instance.resource.mode == Mode::Managed) {
            histories.entry(addr.instance.clone()).or_default().writes.insert(addr.clone(), object.cloned());
        }
        for record in records {
            if let Record::Begin(Interrupted { operation: Operation::Create, object, .. }) = record
                && let Some(history) = histories.get_mut(&object.instance)
            {
                history.created = true;
            }
        }
        histories
    }

    /// Whether the run itself had `object` at some point, so that it is not another tool's work.
    fn went_through(&self, object: &StoredObject) -> bool {
        self.earlier.iter().any(|earlier| same_record(Some(earlier), Some(object)))
    }

    /// Whether the run has deleted `theirs`, and no other run can have created it again.
    fn has_deleted(&self, addr: &ObjectAddr, theirs: &StoredObject) -> bool {
        self.writes.get(addr).is_some_and(Option::is_none) && self.went_through(theirs) && exists_only_in_state(theirs)
    }

    /// `ours`, with what another tool has since recorded in `theirs`, and this run knew nothing of.
    fn with_newer_fields(
        &self,
        addr: &ObjectAddr,
        ours: &Arc<StoredObject>,
        theirs: Option<&Arc<StoredObject>>,
    ) -> Arc<StoredObject> {
        let is_same =
            |theirs: &&Arc<_>| self.went_through(theirs) || object_key(addr, ours) == object_key(addr, theirs);
        let Some(theirs) = theirs.filter(is_same) else { return Arc::clone(ours) };
        let mut merged = StoredObject::clone(ours);
        // Whichever side says that the object must never be deleted is believed.
        merged.skip_destroy |= theirs.skip_destroy;
        merged.unknown_resource_fields = theirs.unknown_resource_fields.clone();
        // After a create, these belong to the object that was replaced.
        if !self.created {
            merged.identity = merged.identity.or_else(|| theirs.identity.clone());
            merged.unknown_fields = theirs.unknown_fields.clone();
        }
        Arc::new(merged)
    }

    /// The side that is kept unless the user chooses, with a description for the user. Absent if the two agree.
    /// `places` says where `state` has each of its objects, and `needed` which blocks its remaining objects depend on.
    fn default_choice(
        &self,
        addr: &ObjectAddr,
        state: &State,
        places: &Places<'_>,
        needed: &HashSet<&BlockAddr>,
    ) -> Option<(Option<Side>, String)> {
        let ours = self.writes.get(addr).and_then(Option::as_deref);
        Some(match (ours, state.objects.get(addr)) {
            (None, None) => return None,
            (None, Some(theirs)) if self.is_only_absent => {
                let said = format!("the state has {}, which the file lacks", describe(theirs));
                (Some(Side::State), said + ": the run deleted or moved it, or a later one made it")
            }
            (None, Some(theirs)) if self.has_deleted(addr, theirs) && !needed.contains(&addr.instance.block()) => {
                (Some(Side::Journal), applied(None))
            }
            // The other tool may have made one again that looks just the same.
            (None, Some(theirs)) => {
                let said = format!("the run deleted an object, and the state has {}", describe(theirs));
                (Some(Side::State), said + ", which a plan will look for")
            }
            (Some(ours), Some(theirs)) if same_record(Some(ours), Some(theirs)) => return None,
            (Some(ours), Some(theirs)) if self.went_through(theirs) => (Some(Side::Journal), applied(Some(ours))),
            (Some(ours), Some(theirs)) if object_key(addr, ours) == object_key(addr, theirs) => {
                // An id that comes from a name is the same for an object and its replacement.
                if !self.created && ours.tainted == theirs.tainted {
                    return None;
                }
                (None, format!("the journal and the state have different records of {}", describe(ours)))
            }
            (Some(ours), Some(theirs)) => {
                (None, format!("the journal has {}, and the state has {}", describe(ours), describe(theirs)))
            }
            // Another tool has moved the object. If it were stored at both addresses, the next plan would delete it
            // under the one that is not declared.
            (Some(ours), None) if let Some(place) = places.get(&object_key(addr, ours)) => {
                // Two objects can have one id, as two files with the same content do.
                if self.created
                    && state
                        .objects
                        .get(*place)
                        .is_some_and(|theirs| theirs.untyped_attributes() != ours.untyped_attributes())
                {
                    (None, format!("the run created {}, and {place} in the state has the same id", describe(ours)))
                } else {
                    (Some(Side::State), format!("the journal has {}, which the state has as {place}", describe(ours)))
                }
            }
            (Some(ours), None) if self.created && self.may_have_left => {
                (None, format!("the state lacks {}, which a later run may have deleted", describe(ours)))
            }
            (Some(ours), None) if self.created => {
                (Some(Side::Journal), format!("the run created {}, which the state lacks", describe(ours)))
            }
            (Some(ours), None) => {
                (Some(Side::State), format!("the run changed {}, which has since left the state", describe(ours)))
            }
        })
    }
}

/// The address of each stored object, by its [`object_key`].
type Places<'a> = HashMap<(String, String), &'a ObjectAddr>;

fn writes_in(records: &[Record]) -> impl Iterator<Item = (&ObjectAddr, Option<&Arc<StoredObject>>)> {
    let all = records.iter().flat_map(|record| match record {
        Record::Begin(_) => [].iter(),
        Record::End { writes, .. } => writes.iter(),
    });
    all.map(|(addr, object)| (addr, object.as_ref()))
}

/// The resource type and the id, which are equal for two records of one object at any addresses. An object without an
/// id is known by all its attributes. Ids need not be unique, so an equal key is never enough to drop a record without
/// telling the user.
pub fn object_key(addr: &ObjectAddr, object: &StoredObject) -> (String, String) {
    let value = object.untyped_attributes();
    let id = value.as_ref().and_then(|value| value.get("id")?.as_str());
    let id = match id {
        // Every `random_password` has the id "none".
        None | Some("" | "none") => value.as_ref().and_then(|value| json::encode_plain(value).ok()),
        Some(id) => Some(id.to_owned()),
    };
    let id = id.unwrap_or_else(|| serde_json::to_string(&object.attributes).unwrap_or_default());
    (addr.instance.resource.type_name.to_string(), id)
}

/// Whether two records have the same attributes and taint, or are both absent. Attributes are compared as values, as
/// tools differ in how they write JSON.
fn same_record(a: Option<&StoredObject>, b: Option<&StoredObject>) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
    a.tainted == b.tainted
        && (a.attributes == b.attributes
            || a.untyped_attributes().is_some_and(|value| Some(value) == b.untyped_attributes()))
}

/// Whether the object exists only in the state, as a `random_password` does. No refresh finds such an object gone, so
/// no other run creates it again for that reason.
fn exists_only_in_state(object: &StoredObject) -> bool {
    let source = &object.provider.addr.source;
    matches!(
        (&*source.namespace, &*source.name),
        ("builtin", "terraform") | ("hashicorp", "null" | "random" | "time" | "tls")
    )
}

fn describe(object: &StoredObject) -> String {
    Identifier::of_stored(object).map_or("an object".into(), |id| format!("{}={}", id.key, id.value))
}

fn applied(object: Option<&StoredObject>) -> String {
    object.map_or("deleted an object".into(), |object| format!("applied, {}", describe(object)))
}

impl Divergence {
    /// Compares the journal of `stored` with its state.
    pub fn of(stored: &Stored, overtaken: bool) -> Self {
        let divergence = Self::compare(stored.state.clone(), overtaken, InstanceHistory::of_each(&stored.journal));
        Self { open_in_run: stored.recover().interrupted, ..divergence }
    }

    fn compare(state: State, overtaken: bool, histories: BTreeMap<InstanceAddr, InstanceHistory>) -> Self {
        let places: Places<'_> = state.managed().map(|(addr, object)| (object_key(addr, object), addr)).collect();
        // A deletion is not taken over if a remaining object depends on it: a later run may have created a database
        // with the very password that this run deleted.
        let staying = state
            .managed()
            .filter(|(addr, it)| !histories.get(&addr.instance).is_some_and(|a| a.has_deleted(addr, it)));
        let needed: HashSet<_> = staying.flat_map(|(_, object)| object.dependencies.iter()).collect();
        let difference = |(instance, history): (InstanceAddr, InstanceHistory)| {
            let addr = instance.current();
            let (choice, description) = if overtaken {
                history.default_choice(&addr, &state, &places, &needed)?
            } else {
                (Some(Side::Journal), applied(history.writes.get(&addr).and_then(Option::as_deref)))
            };
            Some(Difference { instance, description, choice, history })
        };
        let differences = histories.into_iter().filter_map(difference).collect();
        Self {
            overtaken,
            differences,
            state,
            open: Vec::new(),
            open_in_run: Vec::new(),
            has_new_operations: false,
            rest: None,
        }
    }

    /// The creates whose outcome neither side knows. Plans go on naming them.
    pub fn interrupted_creates(&self) -> impl Iterator<Item = &InstanceAddr> {
        let creates = self.open.iter().chain(&self.open_in_run).filter(|begun| begun.operation == Operation::Create);
        creates.map(|begun| &begun.object.instance)
    }

    /// The differences for which no side has been chosen.
    pub fn conflicts(&self) -> impl Iterator<Item = &Difference> {
        self.differences.iter().filter(|difference| difference.choice.is_none())
    }

    /// Takes the side that was chosen for each difference. Fails if there is a conflict.
    pub fn resolve(self) -> Result<Merged, Diagnostic> {
        let Self { overtaken, differences, mut state, mut open, open_in_run, rest, .. } = self;
        let mut rejected = State { lineage: state.lineage.clone(), serial: state.serial, ..State::default() };
        let held: HashSet<_> =
            state.managed().map(|(addr, object)| (addr.instance.clone(), object_key(addr, object))).collect();
        let is_whole = differences.iter().all(|it| it.choice == Some(Side::Journal) || it.history.is_only_absent);
        for Difference { instance, choice, history, .. } in differences {
            let detail = format!("The journal and the state have different objects for {instance}. Choose one.");
            let choice = choice.ok_or_else(|| Diagnostic::error("The state and its journal disagree", detail))?;
            for (addr, ours) in &history.writes {
                // The next plan deletes any deposed object. So none is added that the state no longer has at this
                // instance: the other tool may have moved it, or handed it to another state.
                let has_left = |old: &StoredObject| !held.contains(&(instance.clone(), object_key(addr, old)));
                let is_unsafe = overtaken && addr.deposed.is_some() && ours.as_deref().is_some_and(has_left);
                let mut given_up = ours.clone();
                if choice == Side::Journal && !is_unsafe {
                    let theirs = if overtaken { state.objects.get(addr) } else { None };
                    given_up = theirs.filter(|theirs| !history.went_through(theirs)).cloned();
                    let merged = ours.as_ref().map(|ours| history.with_newer_fields(addr, ours, theirs));
                    // Another run may have deposed this very object, and the next plan would then delete it.
                    if let Some(twin) =
                        merged.as_ref().filter(|_| overtaken).and_then(|it| deposed_twin(&state, addr, it))
                    {
                        rejected.write(twin.clone(), state.objects.remove(&twin));
                    }
                    state.write(addr.clone(), merged);
                }
                rejected.write(addr.clone(), given_up);
            }
        }
        // An object that is in the merged state after all, at any address, has not been given up.
        let kept: HashMap<_, _> = state.managed().map(|(addr, object)| (object_key(addr, object), object)).collect();
        rejected.objects.retain(|addr, object| {
            kept.get(&object_key(addr, object)).is_none_or(|it| it.untyped_attributes() != object.untyped_attributes())
        });
        // The run's outputs are taken only if all its objects were, as an output may hold the id of one that was given
        // up.
        if let Some((before, after)) = rest
            && is_whole
        {
            merge_outputs_and_data(&mut state, &before, after, overtaken);
        }
        // The run had deleted the objects at these addresses, so one that the state has there may be the old one, and
        // not the result of the interrupted create.
        for mut begun in open_in_run {
            begun.replaces |= begun.has_arrived_in(&state);
            open.push(begun);
        }
        Ok(Merged { state, rejected: (!rejected.objects.is_empty()).then_some(rejected), open })
    }
}

/// Where else among the deposed objects of its instance `state` has the `object` that is to be at `addr`.
fn deposed_twin(state: &State, addr: &ObjectAddr, object: &StoredObject) -> Option<ObjectAddr> {
    let of_instance = state.objects.range(addr.instance.current()..).take_while(|(it, _)| it.instance == addr.instance);
    let mut others = of_instance.filter(|(other, _)| other.deposed.is_some() && *other != addr);
    others.find(|(other, theirs)| object_key(other, theirs) == object_key(addr, object)).map(|(other, _)| other.clone())
}

/// Gives `state` the run's outputs and whatever else is not a managed object, except where another tool has changed the
/// same.
fn merge_outputs_and_data(state: &mut State, before: &State, mut after: State, overtaken: bool) {
    if !overtaken {
        after.objects.retain(|addr, _| addr.instance.resource.mode != Mode::Managed);
        after.objects.extend(state.managed().map(|(addr, object)| (addr.clone(), Arc::clone(object))));
        *state = State { serial: state.serial, ..after };
        return;
    }
    let names: HashSet<_> = before.outputs.keys().chain(after.outputs.keys()).collect();
    for name in names {
        if state.outputs.get(name) == before.outputs.get(name) {
            state.write_output(name, after.outputs.get(name).cloned());
        }
    }
    if state.sidecar.is_none() {
        state.sidecar = after.sidecar;
    }
}
