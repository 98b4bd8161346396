//! The provider calls that read: refreshes, imports and data sources.

use std::sync::Arc;

use terrane_model::value::{PathError, Value};
use terrane_model::{Diagnostic, Evaluator, Identifier, ImportBy, Instance, Object, Operation, Reply};
use tokio::sync::SemaphorePermit;

use super::{Answer, Reader, Turn};
use crate::handle::{ObjectHandle, unmarked};
use crate::object;
use crate::session::Outcome;

impl ObjectHandle<'_> {
    /// Has the provider read the object, and neither checks nor reports the reply.
    pub(crate) async fn ask_to_read(&self, prior: &Object) -> Reply<Object> {
        self.provider.read_resource(&self.addr.instance, &unmarked(prior), self.provider_meta()).await
    }

    /// Awaits the `answer` to a read of `prior`, which `reader` may repeat. A null value means that the object is gone.
    pub(crate) async fn refresh(
        &self,
        reader: &Arc<Reader>,
        prior: &Object,
        answer: impl Future<Output = Outcome<Answer>>,
    ) -> Outcome<Object> {
        let read = async {
            let resource = &self.addr.instance.resource;
            let reply = reader.confirm(self.session, resource, answer.await?, || self.ask_to_read(prior)).await;
            self.accept_read(prior, self.remember(|memo| &memo.reads, (), reply))
        };
        self.track(Operation::Refresh, Identifier::of(&prior.value), read).await
    }

    /// Checks the reply to a read of `prior`, and gives the object with its marks.
    pub(crate) fn accept_read(&self, prior: &Object, reply: Reply<Object>) -> Outcome<Object> {
        let found = self.accept(reply)?;
        self.check_complete(&found.value)?;
        let value = object::normalize(self.schema(), &found.value);
        let value = object::marked_like(self.schema(), &value, &prior.value);
        Ok(Object { value, private: found.private, identity: found.identity.or_else(|| prior.identity.clone()) })
    }

    /// Imports the object that `by` names, and refreshes it: providers import little more than its name.
    pub(crate) async fn import(&self, by: &ImportBy) -> Outcome<Object> {
        let (key, name) = match by {
            ImportBy::Id(id) => ("id", format!("{id:?}")),
            ImportBy::Identity(_) => ("identity", by.to_string()),
        };
        let mut found = match self.recall(|memo| &memo.imports, by) {
            Some(reply) => self.accept(reply)?,
            None => {
                let find = async {
                    let reply =
                        self.beside_reads(|| self.provider.import_resource_state(&self.addr.instance, by)).await;
                    self.accept(self.remember(|memo| &memo.imports, by.clone(), reply))
                };
                self.track(Operation::Import, Some(Identifier { key, value: by.to_string() }), find).await?
            }
        };
        if !found.value.is_null() {
            found.value = self.schema().mark_sensitive(&found.value);
            found = self.refresh_imported(by, &found).await?;
        }
        if found.value.is_null() {
            let detail = format!(
                "The provider found no object with the {key} {name} to import as {}. Check the {key}, and the region or \
                 endpoint of the provider.",
                self.addr
            );
            return self.accept(Reply::failed(Diagnostic::error("Cannot import non-existent remote object", detail)));
        }
        Ok(found)
    }

    async fn refresh_imported(&self, by: &ImportBy, imported: &Object) -> Outcome<Object> {
        if let Some(reply) = self.recall(|memo| &memo.reads_of_imports, by) {
            return self.accept_read(imported, reply);
        }
        let read = async {
            let reply = self.beside_reads(|| self.ask_to_read(imported)).await;
            self.accept_read(imported, self.remember(|memo| &memo.reads_of_imports, by.clone(), reply))
        };
        self.track(Operation::Refresh, Identifier::of(&imported.value), read).await
    }

    /// Imports the object of an `observe_only` instance, once for a plan and its apply. Unknown until its id is known.
    pub(crate) async fn observe(&self, instance: &Instance) -> Outcome<Value> {
        let observed = &self.session.observed;
        if let Some(value) = observed.lock().get(&instance.addr) {
            return Ok(value.clone());
        }
        let Some(by) = &instance.import else { return Ok(Value::unknown(self.schema().ty().clone())) };
        let value = self.import(by).await?.value;
        observed.lock().insert(instance.addr.clone(), value.clone());
        Ok(value)
    }

    /// Reads a data source whose configuration is known, during an apply.
    pub(crate) async fn read_data(&self, config: &Value) -> Outcome<Value> {
        let read = async {
            self.validate(config).await?;
            self.track(Operation::Read, None, async { self.accept_data(config, self.ask_for_data(config).await) }).await
        };
        self.conclude_data(read.await).await
    }

    /// The same for a plan, which gives up its `slot` for a place in the provider's window.
    pub(crate) async fn read_data_in_window(&self, config: &Value, slot: SemaphorePermit<'_>) -> Outcome<Value> {
        let read = async {
            self.validate(config).await?;
            drop(slot);
            if let Some(reply) = self.recall(|memo| &memo.data, config) {
                return self.accept_data(config, reply);
            }
            let resource = &self.addr.instance.resource;
            let reader = self.session.reader(&self.provider_instance).await;
            let place = reader.enter(self.session, resource, Turn::Due).await?;
            let read = async {
                let answer = place.read(self.ask_for_data(config)).await;
                let reply = reader.confirm(self.session, resource, answer, || self.ask_for_data(config)).await;
                self.accept_data(config, self.remember(|memo| &memo.data, config.clone(), reply))
            };
            self.track(Operation::Read, None, read).await
        };
        self.conclude_data(read.await).await
    }

    async fn ask_for_data(&self, config: &Value) -> Reply<Object> {
        let Reply { value, diagnostics } =
            self.provider.read_data_source(&self.addr.instance, &config.unmarked_deep(), self.provider_meta()).await;
        Reply { value: value.map(Object::from), diagnostics }
    }

    fn accept_data(&self, config: &Value, reply: Reply<Object>) -> Outcome<Object> {
        let value = self.accept(reply)?.value;
        self.check_complete(&value)?;
        let finding = value.is_null().then(|| PathError::new("it is null"));
        self.report_provider_bugs("Provider produced null object", finding)?;
        Ok(object::marked_like(self.schema(), &value, config).into())
    }

    /// A data source in a `check` block that could not be read fails that check.
    async fn conclude_data(&self, read: Outcome<Object>) -> Outcome<Value> {
        if self.advisory
            && read.is_err()
            && let Some(node) = self.node
        {
            let addr = self.addr.instance.clone();
            let fail_check = move |evaluator: &dyn Evaluator| {
                evaluator.read_failed(node, &addr);
                Ok(())
            };
            self.session.with_evaluator(self.site(), fail_check).await?;
        }
        read.map(|object| object.value)
    }
}
