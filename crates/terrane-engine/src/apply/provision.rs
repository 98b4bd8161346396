//! Runs provisioners.

use terrane_model::value::Value;
use terrane_model::{Diagnostic, Event, Provisioner, ShellError, When};

use super::Applier;
use crate::handle::ObjectHandle;
use crate::session::Outcome;

impl Applier<'_> {
    /// Evaluates the provisioner at `index` in the object's block or, if that is gone, in its `removed` block.
    pub(super) async fn provisioner(
        &self,
        handle: &ObjectHandle<'_>,
        when: When,
        index: usize,
        object: &Value,
    ) -> Outcome<Option<Provisioner>> {
        let addr = handle.addr.instance.clone();
        let removal = || self.session.outline().removals.iter().rfind(|removal| removal.covers(&addr.block()));
        let Some(node) = handle.node.or_else(|| removal()?.provisioners) else { return Ok(None) };
        if self.unprovisioned.lock().contains(&(node, when)) {
            return Ok(None);
        }
        let object = object.clone();
        let found = self
            .session
            .with_evaluator(handle.site(), move |evaluator| evaluator.provisioner(node, &addr, when, index, &object))
            .await?;
        if found.is_none() && index == 0 {
            self.unprovisioned.lock().insert((node, when));
        }
        Ok(found)
    }

    /// Runs the object's `first` provisioner and the others. Each is evaluated only when its turn has come.
    pub(super) async fn provision(
        &self,
        handle: &ObjectHandle<'_>,
        when: When,
        object: &Value,
        first: Option<Provisioner>,
    ) -> Outcome<()> {
        let mut next = first;
        let mut index = 0;
        while let Some(provisioner) = next {
            self.run_provisioner(handle, &provisioner).await?;
            index += 1;
            next = self.provisioner(handle, when, index, object).await?;
        }
        Ok(())
    }

    async fn run_provisioner(&self, handle: &ObjectHandle<'_>, provisioner: &Provisioner) -> Outcome<()> {
        let options = &self.session.engine.options;
        let instance = &handle.addr.instance;
        let show = |line| options.observer.event(Event::ProvisionerOutput { instance: instance.clone(), line });
        let Provisioner { exec, continue_on_failure, quiet, secret, span } = provisioner;
        self.session.emit(Event::ProvisionerStarted { instance: instance.clone() });
        show(if *secret {
            "(output suppressed due to sensitive value in config)".into()
        } else if *quiet {
            "local-exec: Executing: Suppressed by quiet=true".into()
        } else {
            let arguments: Vec<_> = exec.arguments().iter().map(|argument| format!("{argument:?}")).collect();
            format!("Executing: [{}]", arguments.join(" "))
        });
        let output: &(dyn Fn(String) + Send + Sync) = if *secret { &drop } else { &show };
        let result = tokio::select! {
            result = options.shell.run(exec, output) => result,
            () = options.interrupt.stopped() => Err(ShellError::Interrupted),
        };
        self.session.emit(Event::ProvisionerFinished { instance: instance.clone(), failed: result.is_err() });
        let Err(error) = result else { return Ok(()) };
        // `on_failure = continue` excuses a command that failed, and not one that was cut short.
        if *continue_on_failure && !matches!(error, ShellError::Interrupted) {
            return Ok(());
        }
        let Diagnostic { summary, detail: why, .. } = Diagnostic::from_error("local-exec provisioner error", &error);
        let detail = if *secret {
            format!("Error running the command: {why}.")
        } else {
            format!("Error running command '{}': {why}.", exec.command)
        };
        Err(self.session.fail(handle.site(), Diagnostic::error(summary, detail).or_at(span.as_ref())))
    }
}
