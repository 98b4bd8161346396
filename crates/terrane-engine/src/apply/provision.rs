//! Runs provisioners.

use terrane_model::value::Value;
use terrane_model::{Diagnostic, Event, Provisioner, When};

use super::Applier;
use crate::session::Outcome;
use crate::subject::Subject;

impl Applier<'_> {
    /// The one at `index` in the object's block or, if that is gone, in its `removed` block.
    pub(super) async fn provisioner(
        &self,
        subject: &Subject<'_>,
        when: When,
        index: usize,
        object: &Value,
    ) -> Outcome<Option<Provisioner>> {
        let addr = subject.addr.instance.clone();
        let removal = || self.session.outline().removals.iter().rfind(|removal| removal.covers(&addr.block()));
        let Some(node) = subject.node.or_else(|| removal()?.provisioners) else { return Ok(None) };
        if self.unprovisioned.lock().contains(&(node, when)) {
            return Ok(None);
        }
        let object = object.clone();
        let found = self
            .session
            .ask(subject.site(), move |evaluator| evaluator.provisioner(node, &addr, when, index, &object))
            .await?;
        if found.is_none() && index == 0 {
            self.unprovisioned.lock().insert((node, when));
        }
        Ok(found)
    }

    /// Runs the object's `first` provisioner and the others. Each is evaluated only when its turn has come.
    pub(super) async fn provision(
        &self,
        subject: &Subject<'_>,
        when: When,
        object: &Value,
        first: Option<Provisioner>,
    ) -> Outcome<()> {
        let mut next = first;
        let mut index = 0;
        while let Some(provisioner) = next {
            self.run_provisioner(subject, &provisioner).await?;
            index += 1;
            next = self.provisioner(subject, when, index, object).await?;
        }
        Ok(())
    }

    async fn run_provisioner(&self, subject: &Subject<'_>, provisioner: &Provisioner) -> Outcome<()> {
        let (surroundings, instance) = (&self.session.engine.surroundings, &subject.addr.instance);
        let show = |line| surroundings.observer.event(Event::ProvisionerOutput { instance: instance.clone(), line });
        let Provisioner { exec, continue_on_failure, quiet, secret, span } = provisioner;
        self.session.emit(Event::ProvisionerStarted { instance: instance.clone() });
        show(match (secret, quiet) {
            (true, _) => "(output suppressed due to sensitive value in config)".into(),
            (_, true) => "local-exec: Executing: Suppressed by quiet=true".into(),
            _ => format!(
                "Executing: [{}]",
                exec.arguments().iter().map(|a| format!("{a:?}")).collect::<Vec<_>>().join(" ")
            ),
        });
        let output: &(dyn Fn(String) + Send + Sync) = if *secret { &drop } else { &show };
        let (result, stopped) = tokio::select! {
            result = surroundings.shell.run(exec, output) => (result, false),
            () = surroundings.interrupt.stopped() => (Err("it was interrupted".into()), true),
        };
        self.session.emit(Event::ProvisionerFinished { instance: instance.clone(), failed: result.is_err() });
        if let Some(why) = result.err().filter(|_| stopped || !continue_on_failure) {
            let detail = match secret {
                true => format!("Error running the command: {why}."),
                false => format!("Error running command '{}': {why}.", exec.command),
            };
            let error = Diagnostic::error("local-exec provisioner error", detail).or_at(span.as_ref());
            return Err(self.session.fail(subject.site(), error));
        }
        Ok(())
    }
}
