//! What providers have answered in the earlier walks of one plan, so that a later walk asks only what is new.

use std::collections::HashMap;

use parking_lot::Mutex;
use terrane_model::value::Value;
use terrane_model::{ImportBy, Object, ObjectAddr, PlanResponse, ProviderInstance, Reply};

use crate::handle::ObjectHandle;

/// One table for each call. A table's key is what may differ between two calls about one object.
#[derive(Default)]
pub(crate) struct Memo {
    pub(crate) upgrades: Table<(), Value>,
    pub(crate) validations: Table<Value, ()>,
    pub(crate) plans: Table<(Object, Value, bool), PlanResponse>,
    pub(crate) imports: Table<ImportBy, Object>,
    pub(crate) reads_of_imports: Table<ImportBy, Object>,
    pub(crate) reads: Table<(), Object>,
    pub(crate) data: Table<Value, Object>,
    pub(crate) opened: Table<Value, Object>,
}

impl Memo {
    /// Forgets what `provider` has answered, because it has got another configuration.
    pub(crate) fn forget(&self, provider: &ProviderInstance) {
        self.upgrades.forget(provider);
        self.validations.forget(provider);
        self.plans.forget(provider);
        self.imports.forget(provider);
        self.reads_of_imports.forget(provider);
        self.reads.forget(provider);
        self.data.forget(provider);
        self.opened.forget(provider);
    }
}

type Calls<K, T> = Vec<(ProviderInstance, K, Reply<T>)>;

pub(crate) struct Table<K, T>(Mutex<HashMap<ObjectAddr, Calls<K, T>>>);

impl<K, T> Default for Table<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K, T> Table<K, T> {
    pub(crate) fn has(&self, addr: &ObjectAddr) -> bool {
        self.0.lock().get(addr).is_some_and(|calls| !calls.is_empty())
    }

    pub(crate) fn remove(&self, addr: &ObjectAddr) {
        self.0.lock().remove(addr);
    }

    pub(crate) fn forget(&self, provider: &ProviderInstance) {
        for calls in self.0.lock().values_mut() {
            calls.retain(|(asked, ..)| asked != provider);
        }
    }
}

impl ObjectHandle<'_> {
    /// The reply that an earlier walk has had for `key`.
    pub(crate) fn recall<K: PartialEq, T: Clone>(&self, table: fn(&Memo) -> &Table<K, T>, key: &K) -> Option<Reply<T>> {
        let table = table(self.session.memo.as_ref()?).0.lock();
        let mut calls = table.get(&self.addr)?.iter();
        calls.find(|(provider, asked, _)| *provider == self.provider_instance && asked == key).map(|it| it.2.clone())
    }

    /// Keeps `reply` for later walks, if there may be any, and gives it back. A call that has failed is made again.
    pub(crate) fn remember<K, T: Clone>(&self, table: fn(&Memo) -> &Table<K, T>, key: K, reply: Reply<T>) -> Reply<T> {
        if let Some(memo) = self.session.memo.as_ref().filter(|_| !reply.diagnostics.has_errors()) {
            let call = (self.provider_instance.clone(), key, reply.clone());
            table(memo).0.lock().entry(self.addr.clone()).or_default().push(call);
        }
        reply
    }

    /// Awaits `call`, unless an earlier walk has made it.
    pub(crate) async fn once<K: PartialEq, T: Clone>(
        &self,
        table: fn(&Memo) -> &Table<K, T>,
        key: K,
        call: impl Future<Output = Reply<T>>,
    ) -> Reply<T> {
        match self.recall(table, &key) {
            Some(reply) => reply,
            None => self.remember(table, key, call.await),
        }
    }
}
