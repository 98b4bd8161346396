//! `spec.dependsOn`. It is worked out from the live objects each time, so nothing of it outlasts them.

use std::collections::HashSet;

use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;

use super::cycles::cycle;
use super::pass::Pass;
use super::standing::{Halt, State, invalid};
use crate::api::{Configuration, given};
use crate::manager::ObjectKey;

/// Whether the Configuration's status says that its current spec has been applied.
pub(super) fn is_available(configuration: &Configuration) -> bool {
    configuration.status.as_ref().is_some_and(|status| {
        let is_current =
            status.observed_generation.is_none_or(|it| it == 0 || Some(it) == configuration.metadata.generation);
        is_current && status.apply.as_ref().is_some_and(|apply| apply.state.as_deref() == Some("Available"))
    })
}

fn dependencies(configuration: &Configuration) -> Vec<ObjectKey> {
    let own = configuration.namespace().unwrap_or_default();
    let references = configuration.spec.depends_on.iter().flatten();
    references.map(|it| ObjectKey::new::<Configuration>(given(&it.namespace).unwrap_or(&own), &it.name)).collect()
}

impl Pass<'_> {
    /// Halts until every Configuration in `spec.dependsOn` is Available.
    pub(super) fn await_dependencies(&self) -> Result<(), Halt> {
        let direct = dependencies(&self.configuration);
        for other in &direct {
            self.may_refer("spec.dependsOn", &other.namespace)?;
        }
        let next = |other: &ObjectKey| self.look_up(other).map_or_else(Vec::new, |found| dependencies(&found));
        if let Some(cycle) = cycle(self.key, &direct, next) {
            return Err(invalid(format!("spec.dependsOn leads back to this Configuration, in a cycle: {cycle}")));
        }
        let lacks = |other: &ObjectKey| match self.look_up(other) {
            None => Some("does not exist"),
            Some(found) if found.metadata.deletion_timestamp.is_some() => Some("is being deleted"),
            Some(found) if !is_available(&found) => Some("is not Available"),
            Some(_) => None,
        };
        let unmet: Vec<_> = direct.into_iter().filter_map(|other| Some((lacks(&other)?, other))).collect();
        let Some((lack, first)) = unmet.first() else { return Ok(()) };
        let waiting = State::WaitingForDependency.because(format!("{first} {lack}"));
        let others = unmet.into_iter().map(|(_, other)| other).collect();
        Err(self.wait_for(others, waiting, State::ConfigurationSpecNotValid))
    }

    /// Halts a destroy while another Configuration depends on this one. Those in a cycle with this one do not count, or
    /// none of them could ever be deleted.
    pub(super) fn await_dependants(&self) -> Result<(), Halt> {
        let needed = self.all_dependencies();
        let dependant = self.controller.all.find(|other| {
            let key = ObjectKey::of(other);
            let may_refer = self.operator.settings.may_refer("", &key.namespace, &self.key.namespace).is_ok();
            may_refer && dependencies(other).contains(self.key) && !needed.contains(&key)
        });
        let Some(dependant) = dependant.map(|it| ObjectKey::of(&*it)) else { return Ok(()) };
        // If the dependant went just before the lookup followed it, no watch will report that, so look again at once.
        let wake = self.look_up(&dependant).is_none().then(super::ledger::Moment::now);
        let message = format!("Waiting for {dependant} to be deleted, as it depends on this one");
        Err(State::Destroying.because(message).until(wake).into())
    }

    /// The Configurations that this one depends on, at any distance.
    fn all_dependencies(&self) -> HashSet<ObjectKey> {
        let mut reached = HashSet::new();
        let mut next = dependencies(&self.configuration);
        while let Some(other) = next.pop() {
            if reached.insert(other.clone()) && other != *self.key {
                next.extend(self.look_up(&other).iter().flat_map(|found| dependencies(found)));
            }
        }
        reached
    }

    /// The cached copy of another Configuration. A change of it starts another pass over this one.
    pub(super) fn look_up(&self, other: &ObjectKey) -> Option<std::sync::Arc<Configuration>> {
        self.reader.follow::<Configuration>(&other.namespace, &other.name);
        self.controller.all.get(&ObjectRef::new(&other.name).within(&other.namespace))
    }
}
