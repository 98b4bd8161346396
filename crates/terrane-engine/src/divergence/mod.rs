//! Compares the journal of an interrupted run with a state that another tool may have written since.
//!
//! Where both know the same object the state is left alone, as a refresh brings it up to date. What matters is an
//! object that only one of them knows, and what no refresh gives back: the result of a create, and a taint.

mod rescued;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use terrane_model::value::{Value, json};
use terrane_model::{
    Attributes, BlockAddr, Diagnostic, Identifier, InstanceAddr, Interrupted, Mode, ObjectAddr, Operation, Record,
    State, Stored, StoredObject,
};

pub use self::rescued::Unsaved;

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
    account: Account,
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
    /// The operations without an end that began on `state`, and those that began on the run's own.
    open: Vec<Interrupted>,
    open_in_run: Vec<Interrupted>,
    /// The store does not know all of them.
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
struct Account {
    /// The last write to each of its objects.
    writes: BTreeMap<ObjectAddr, Option<Arc<StoredObject>>>,
    created: bool,
    /// The records that the run started from or went through, as far as they are known.
    earlier: Vec<Arc<StoredObject>>,
    /// Its object may have been in the state once, so one that is missing there may have been deleted on purpose.
    may_have_left: bool,
    /// The run's state lacks it. Nothing tells whether the run deleted it or never knew it.
    is_only_absent: bool,
}

impl Account {
    fn of_each(records: &[Record]) -> BTreeMap<InstanceAddr, Self> {
        let mut accounts = BTreeMap::<_, Self>::new();
        for (addr, object) in writes_in(records).filter(|(addr, _)| addr.instance.resource.mode == Mode::Managed) {
            accounts.entry(addr.instance.clone()).or_default().writes.insert(addr.clone(), object.cloned());
        }
        for record in records {
            if let Record::Begin(Interrupted { operation: Operation::Create, object, .. }) = record
                && let Some(account) = accounts.get_mut(&object.instance)
            {
                account.created = true;
            }
        }
        accounts
    }

    fn went_through(&self, object: &StoredObject) -> bool {
        self.earlier.iter().any(|earlier| same_record(Some(earlier), Some(object)))
    }

    /// Whether the run has deleted `theirs`, and no other can have made it again.
    fn ends(&self, addr: &ObjectAddr, theirs: &StoredObject) -> bool {
        self.writes.get(addr).is_some_and(Option::is_none) && self.went_through(theirs) && is_only_a_record(theirs)
    }

    /// `ours`, with what a newer tool has since recorded in `theirs`. No run of terrane's changes those fields.
    fn over(
        &self,
        addr: &ObjectAddr,
        ours: &Arc<StoredObject>,
        theirs: Option<&Arc<StoredObject>>,
    ) -> Arc<StoredObject> {
        let is_same = |theirs: &&Arc<_>| self.went_through(theirs) || identity(addr, ours) == identity(addr, theirs);
        let Some(theirs) = theirs.filter(is_same) else { return Arc::clone(ours) };
        let mut merged = StoredObject::clone(ours);
        merged.skip_destroy = theirs.skip_destroy;
        merged.unknown_resource_fields = theirs.unknown_resource_fields.clone();
        // An identity is that of the object which was replaced.
        if !self.created {
            merged.unknown_fields = theirs.unknown_fields.clone();
        }
        Arc::new(merged)
    }

    /// The side to take unless the user chooses, and why. Absent if there is nothing to choose. `places` says where
    /// `state` has each of its objects, and `needed` what those that stay depend on.
    fn judge(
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
                let said = format!("the state has {}, which the file lacks", shown(theirs));
                (Some(Side::State), said + ": the run deleted or moved it, or a later one made it")
            }
            (None, Some(theirs)) if self.ends(addr, theirs) && !needed.contains(&addr.instance.block()) => {
                (Some(Side::Journal), applied(None))
            }
            // The other tool may have made one again that looks just the same.
            (None, Some(theirs)) => {
                let said = format!("the run deleted an object, and the state has {}", shown(theirs));
                (Some(Side::State), said + ", which a plan will look for")
            }
            (Some(ours), Some(theirs)) if same_record(Some(ours), Some(theirs)) => return None,
            (Some(ours), Some(theirs)) if self.went_through(theirs) => (Some(Side::Journal), applied(Some(ours))),
            (Some(ours), Some(theirs)) if identity(addr, ours) == identity(addr, theirs) => {
                // An id that comes from a name is the same for an object and its replacement.
                if !self.created && ours.tainted == theirs.tainted {
                    return None;
                }
                (None, format!("the journal and the state have different records of {}", shown(ours)))
            }
            (Some(ours), Some(theirs)) => {
                (None, format!("the journal has {}, and the state has {}", shown(ours), shown(theirs)))
            }
            // Stored twice, it would be deleted under the address that the configuration lacks.
            (Some(ours), None) if let Some(place) = places.get(&identity(addr, ours)) => {
                // Two objects can have one id, as two files with the same content do.
                if self.created && state.objects.get(*place).is_some_and(|theirs| plain(theirs) != plain(ours)) {
                    (None, format!("the run created {}, and {place} in the state has the same id", shown(ours)))
                } else {
                    (Some(Side::State), format!("the journal has {}, which the state has as {place}", shown(ours)))
                }
            }
            (Some(ours), None) if self.created && self.may_have_left => {
                (None, format!("the state lacks {}, which a later run may have deleted", shown(ours)))
            }
            (Some(ours), None) if self.created => {
                (Some(Side::Journal), format!("the run created {}, which the state lacks", shown(ours)))
            }
            (Some(ours), None) => {
                (Some(Side::State), format!("the run changed {}, which has since left the state", shown(ours)))
            }
        })
    }
}

type Places<'a> = HashMap<(String, String), &'a ObjectAddr>;

fn writes_in(records: &[Record]) -> impl Iterator<Item = (&ObjectAddr, Option<&Arc<StoredObject>>)> {
    let all = records.iter().flat_map(|record| match record {
        Record::Begin(_) => [].iter(),
        Record::End { writes, .. } => writes.iter(),
    });
    all.map(|(addr, object)| (addr, object.as_ref()))
}

/// The attributes of `object`, as far as they can be read without a schema.
pub fn plain(object: &StoredObject) -> Option<Value> {
    match &object.attributes {
        Attributes::Json(text) => json::decode_plain(text).ok(),
        Attributes::Flat(attributes) => Some(Value::object([("id", attributes.get("id")?.as_str().into())])),
    }
}

/// Equal for two records of one object, wherever they are. Without an id, only equal attributes show that. Ids need
/// not be unique, so this never suffices to drop a record unannounced.
pub fn identity(addr: &ObjectAddr, object: &StoredObject) -> (String, String) {
    let value = plain(object);
    let id = value.as_ref().and_then(|value| value.get("id")?.as_str());
    let id = match id {
        // Every `random_password` has the id "none".
        None | Some("" | "none") => value.as_ref().and_then(|value| json::encode_plain(value).ok()),
        Some(id) => Some(id.to_owned()),
    };
    let id = id.unwrap_or_else(|| serde_json::to_string(&object.attributes).unwrap_or_default());
    (addr.instance.resource.kind.to_string(), id)
}

/// Whether the two say the same of an object, or both that there is none. Tools differ in how they write JSON.
fn same_record(a: Option<&StoredObject>, b: Option<&StoredObject>) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
    a.tainted == b.tainted && (a.attributes == b.attributes || plain(a).is_some_and(|value| Some(value) == plain(b)))
}

/// Whether the object exists only in the state. No refresh then finds it gone, and no other run makes it again for that.
fn is_only_a_record(object: &StoredObject) -> bool {
    let source = &object.provider.addr.source;
    matches!(
        (&*source.namespace, &*source.name),
        ("builtin", "terraform") | ("hashicorp", "null" | "random" | "time" | "tls")
    )
}

fn shown(object: &StoredObject) -> String {
    let id = plain(object).and_then(|value| Identifier::of(&object.mark(value)));
    id.map_or("an object".into(), |id| format!("{}={}", id.key, id.value))
}

fn applied(object: Option<&StoredObject>) -> String {
    object.map_or("deleted an object".into(), |object| format!("applied, {}", shown(object)))
}

impl Divergence {
    /// Compares the journal of `stored` with its state.
    pub fn of(stored: &Stored, overtaken: bool) -> Self {
        let divergence = Self::compare(stored.state.clone(), overtaken, Account::of_each(&stored.journal));
        Self { open_in_run: stored.recover().interrupted, ..divergence }
    }

    fn compare(state: State, overtaken: bool, accounts: BTreeMap<InstanceAddr, Account>) -> Self {
        let places: Places<'_> = state.managed().map(|(addr, object)| (identity(addr, object), addr)).collect();
        // A later run may have made a database again, with the password that this one deleted.
        let staying =
            state.managed().filter(|(addr, it)| !accounts.get(&addr.instance).is_some_and(|a| a.ends(addr, it)));
        let needed: HashSet<_> = staying.flat_map(|(_, object)| object.dependencies.iter()).collect();
        let difference = |(instance, account): (InstanceAddr, Account)| {
            let addr = instance.current();
            let (choice, description) = if overtaken {
                account.judge(&addr, &state, &places, &needed)?
            } else {
                (Some(Side::Journal), applied(account.writes.get(&addr).and_then(Option::as_deref)))
            };
            Some(Difference { instance, description, choice, account })
        };
        let differences = accounts.into_iter().filter_map(difference).collect();
        let (open, open_in_run) = Default::default();
        Self { overtaken, differences, state, open, open_in_run, has_new_operations: false, rest: None }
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
            state.managed().map(|(addr, object)| (addr.instance.clone(), identity(addr, object))).collect();
        let is_whole = differences.iter().all(|it| it.choice == Some(Side::Journal) || it.account.is_only_absent);
        for Difference { instance, choice, account, .. } in differences {
            let detail = format!("The journal and the state have different objects for {instance}. Choose one.");
            let choice = choice.ok_or_else(|| Diagnostic::error("The state and its journal disagree", detail))?;
            for (addr, ours) in &account.writes {
                // A plan deletes what is deposed, and the other tool may have moved this object or handed it over.
                let has_left = |old: &StoredObject| !held.contains(&(instance.clone(), identity(addr, old)));
                let is_unsafe = overtaken && addr.deposed.is_some() && ours.as_deref().is_some_and(has_left);
                let mut loser = ours.clone();
                if choice == Side::Journal && !is_unsafe {
                    let theirs = state.objects.get(addr).filter(|_| overtaken);
                    loser = theirs.filter(|theirs| !account.went_through(theirs)).cloned();
                    let merged = ours.as_ref().map(|ours| account.over(addr, ours, theirs));
                    state.write(addr.clone(), merged);
                }
                rejected.write(addr.clone(), loser);
            }
        }
        let kept: HashMap<_, _> = state.managed().map(|(addr, object)| (identity(addr, object), object)).collect();
        rejected
            .objects
            .retain(|addr, object| kept.get(&identity(addr, object)).is_none_or(|it| plain(it) != plain(object)));
        // An output may be made from an object that was given up.
        if let Some((before, after)) = rest
            && is_whole
        {
            take_the_rest(&mut state, &before, after, overtaken);
        }
        // The run had freed these addresses, so an object that the state has there may be the old one.
        for mut begun in open_in_run {
            begun.replaces |= begun.has_arrived_in(&state);
            open.push(begun);
        }
        Ok(Merged { state, rejected: (!rejected.objects.is_empty()).then_some(rejected), open })
    }
}

/// Gives `state` what a run has made of all but its managed objects, unless another has changed that too.
fn take_the_rest(state: &mut State, before: &State, mut after: State, overtaken: bool) {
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
