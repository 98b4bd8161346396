//! Brings a stored object up to date, and records its drift.

use terrane_model::{
    Action, Change, ImportBy, InstanceAddr, Object, ObjectAddr, ProviderInstance, StoredObject, UnknownFields,
};

use super::Planner;
use super::ahead::EarlyRead;
use crate::handle::ObjectHandle;
use crate::reads::Turn;
use crate::session::{Failed, Outcome, work_on};

/// A remote object that exists: its current value, and its entry for the prior state.
pub(super) struct Existing {
    pub(super) object: Object,
    pub(super) stored: StoredObject,
}

impl Planner<'_> {
    /// Upgrades and refreshes a stored object. Absent if the state has none, or if the remote object is gone. The caller
    /// must not hold a slot.
    pub(super) async fn refresh(
        &self,
        addr: &ObjectAddr,
        provider: &ProviderInstance,
    ) -> Outcome<Option<Box<Existing>>> {
        let session = self.session;
        let Some(stored) = self.stored.objects.get(addr) else { return Ok(None) };
        let slot = session.slot().await?;
        let handle = &Box::new(Box::pin(ObjectHandle::new(session, addr.clone(), provider.clone())).await?);
        let load = || handle.load(stored, self.stored_type_name(&addr.instance));
        let record = |before, now| {
            self.keep_read(handle, &now);
            let mut existing = self.record_refresh(handle, stored, before, now)?;
            if let Some(existing) = &mut existing {
                existing.stored.edit_reminders(|it| it.location_replaced = false);
            }
            Ok(existing)
        };
        let earlier = session.engine.rounds.lock().read(addr, provider).map(Box::new);
        if let Some(now) = earlier {
            return work_on(addr, || async { record(load().await?, *now) }).await;
        }
        if !self.must_read(addr) {
            return work_on(addr, || self.take_without_read(handle, stored)).await;
        }
        if let Some(reply) = handle.recall(|memo| &memo.reads, &()).map(Box::new) {
            let recall = || async {
                let before = load().await?;
                record(before.clone(), handle.accept_read(&before, *reply)?)
            };
            return work_on(addr, recall).await;
        }
        drop(slot);

        let reader = &session.reader(provider).await;
        if let Some(early) = self.ahead.take(addr, provider).await {
            let take = || async {
                let EarlyRead { before, answer } = *early;
                handle.note_loaded(stored, self.stored_type_name(&addr.instance), &before.value);
                let answer = async { answer.await.map_err(|_| Failed) };
                record(before.clone(), handle.refresh(reader, &before, answer).await?)
            };
            return work_on(addr, take).await;
        }
        let place = reader.enter(session, &addr.instance.resource, Turn::Due).await?;
        let read = || async {
            let before = load().await?;
            let answer = async { Ok(place.read(handle.ask_to_read(&before)).await) };
            record(before.clone(), handle.refresh(reader, &before, answer).await?)
        };
        work_on(addr, read).await
    }

    /// Whether the plan has the provider read the stored object at `addr`, if it includes that.
    pub(super) fn must_read(&self, addr: &ObjectAddr) -> bool {
        // Even with `-refresh=false`, an object cannot be taken from the state if an interrupted run was changing it, or
        // if its cluster may have been replaced.
        let was_interrupted = || self.interrupted_instances.contains(self.origin(&addr.instance));
        let may_be_gone = || self.stored.objects[addr].reminders().location_replaced;
        self.found_id(addr).is_none() && (self.reading.includes(addr) || was_interrupted() || may_be_gone())
    }

    /// Keeps what a read has found for a later round, unless its provider may have looked in the wrong place.
    pub(super) fn keep_read(&self, handle: &ObjectHandle<'_>, now: &Object) {
        let provider = &handle.provider_instance;
        if self.options.allow_deferral
            && self.session.deferrals.as_ref().is_some_and(|deferrals| !deferrals.doubts(&provider.addr))
        {
            self.draft.lock().reads.insert(handle.addr.clone(), (provider.clone(), now.clone()));
        }
    }

    async fn take_without_read(
        &self,
        handle: &ObjectHandle<'_>,
        stored: &StoredObject,
    ) -> Outcome<Option<Box<Existing>>> {
        // The recovery's placeholder has no attributes to refresh from.
        if let Some(id) = self.found_id(&handle.addr) {
            let object = handle.import(&ImportBy::Id(id.to_owned())).await?;
            return Ok(Some(Box::new(Existing { stored: handle.reencode(stored, &object)?, object })));
        }
        self.draft.lock().unread.push(handle.addr.clone());
        let before = handle.load(stored, self.stored_type_name(&handle.addr.instance)).await?;
        self.record_refresh(handle, stored, before.clone(), before)
    }

    /// Records how the object that was stored as `before` has become `now`.
    fn record_refresh(
        &self,
        handle: &ObjectHandle<'_>,
        stored: &StoredObject,
        before: Object,
        now: Object,
    ) -> Outcome<Option<Box<Existing>>> {
        let addr = &handle.addr;
        let origin = self.origins.get(&addr.instance);
        let action = if now.value.is_null() {
            Action::Delete
        } else if now.value != before.value && handle.has_drifted(&before.value, &now.value) {
            Action::Update
        } else {
            Action::NoOp
        };
        if addr.deposed.is_none() && (action != Action::NoOp || origin.is_some()) {
            let change = Change::new(action, handle.provider_instance.clone(), before.value, now.value.clone());
            self.draft.lock().drift.insert(addr.clone(), Change { moved_from: origin.cloned(), ..change });
        }
        if action == Action::Delete {
            self.set_prior(addr, None);
            return Ok(None);
        }
        let mut stored = handle.reencode(stored, &now)?;
        if self.stored_type_name(&addr.instance) != handle.type_name() {
            // These follow the old type's schemas, so they cannot move along.
            stored.identity = handle.encode_identity(now.identity.as_ref());
            stored.unknown_fields = UnknownFields::default();
        }
        Ok(Some(Box::new(Existing { stored, object: now })))
    }

    /// The address that an instance had before it moved.
    fn origin<'k>(&'k self, addr: &'k InstanceAddr) -> &'k InstanceAddr {
        self.origins.get(addr).unwrap_or(addr)
    }

    /// The resource type that an instance had before it moved.
    pub(super) fn stored_type_name<'k>(&'k self, addr: &'k InstanceAddr) -> &'k str {
        &self.origin(addr).resource.type_name
    }
}
