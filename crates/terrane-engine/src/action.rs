//! The provider calls about one instance of an `action` block.

use std::sync::Arc;

use terrane_model::value::Value;
use terrane_model::{
    ActionProgress, Diagnostic, EvalContext, Event, InstanceAddr, NodeId, Provider, ProviderInstance, Reply, Schema,
    Trigger,
};

use crate::session::{Failed, Outcome, Session, Site};

/// One action instance, with its configured provider and its configuration as this phase evaluates it.
pub(crate) struct ActionHandle<'s> {
    session: &'s Session<'s>,
    node: NodeId,
    addr: &'s InstanceAddr,
    provider_instance: ProviderInstance,
    provider: Arc<dyn Provider>,
    schema: Arc<Schema>,
    config: Value,
}

impl<'s> ActionHandle<'s> {
    /// Evaluates the configuration, and configures the provider if this is its first use.
    pub(crate) async fn new(
        session: &'s Session<'s>,
        node: NodeId,
        addr: &'s InstanceAddr,
        provider: &ProviderInstance,
    ) -> Outcome<Self> {
        let schema = session.scope.schema(node).ok_or(Failed)?;
        let config = session.action_config(node, addr, &schema).await?;
        let provider_instance = provider.clone();
        let provider = session.configured_provider(provider, &addr.current()).await?;
        Ok(Self { session, node, addr, provider_instance, provider, schema, config })
    }

    fn site(&self) -> Site<'_> {
        Site { instance: Some(self.addr), ..self.node.into() }
    }

    /// Has the provider check the action, and gives the configuration as a plan keeps it.
    pub(crate) async fn plan(&self) -> Outcome<Value> {
        let plain = self.config.unmarked_deep();
        self.session.report_redacted(self.site(), self.provider.validate_resource_config(self.addr, &plain).await)?;
        let planned = Reply { value: Some(()), diagnostics: self.provider.plan_action(self.addr, &plain).await };
        self.session.accept_from(&self.provider_instance, self.site(), planned)?;
        Ok(self.schema.block.mark_sensitive(&self.schema.block.without_write_only(&self.config)))
    }

    /// Fails unless the configuration is wholly known.
    pub(crate) fn require_known(&self) -> Outcome<()> {
        if self.config.is_wholly_known() {
            return Ok(());
        }
        let detail =
            format!("The configuration of {} needs an object that does not exist. Apply that first.", self.addr);
        Err(self.session.fail(self.site(), Diagnostic::error("Partially applied configuration", detail)))
    }

    /// Fails if the configuration contradicts the `planned` one, which the user has approved.
    pub(crate) fn require_as_planned(&self, planned: &Value) -> Outcome<()> {
        let block = &self.schema.block;
        let now = block.without_write_only(&self.config).unmarked_deep();
        if crate::object::incompatibilities(block, &planned.unmarked_deep(), &now).is_empty() {
            return Ok(());
        }
        let detail = format!("The configuration of {} is not the one that the plan showed. Plan again.", self.addr);
        Err(self.session.fail(self.site(), Diagnostic::error("The configuration has changed since the plan", detail)))
    }

    /// Runs the action, and reports its progress. Gives whether its end was seen, and whether it succeeded.
    pub(crate) async fn invoke(&self, trigger: Option<&Trigger>) -> (bool, Outcome<()>) {
        let session = self.session;
        let report = |progress| {
            session.emit(Event::Action { action: self.addr.clone(), trigger: trigger.cloned(), progress });
        };
        let pass_on = |message: String| report(ActionProgress::Message(session.redaction.hide(&message)));
        report(ActionProgress::Started);
        let reply: Reply<()> = self.provider.invoke_action(self.addr, &self.config.unmarked_deep(), &pass_on).await;
        let has_ended = reply.value.is_some();
        let outcome = session.accept(self.site(), reply);
        report(if outcome.is_ok() { ActionProgress::Complete } else { ActionProgress::Failed });
        (has_ended, outcome)
    }
}

impl Session<'_> {
    async fn action_config(&self, node: NodeId, addr: &InstanceAddr, schema: &Arc<Schema>) -> Outcome<Value> {
        let site = Site { instance: Some(addr), ..node.into() };
        let addr = addr.clone();
        let shared = Arc::clone(schema);
        let evaluated =
            self.with_evaluator(site, move |evaluator| evaluator.instance_config(node, &addr, &shared.block)).await?;
        self.redaction.note_config(&schema.block, &evaluated.config);
        Ok(evaluated.config)
    }
}
