//! Keeps credentials out of the Secret `variable-ID`, which tenants can read, unless Terraform's Job is using it.

use k8s_openapi::api::core::v1::Secret;

use super::pass::Pass;
use super::standing::Halt;
use crate::Error;
use crate::api::Engine;
use crate::credentials::Variables;
use crate::execution::{EnvValue, RunRequest};

impl Pass<'_> {
    /// The entries of the Secret during a run of `request`: the credentials are among them only for Terraform's Job.
    pub(super) async fn shared_variables(&mut self, request: &RunRequest, engine: Engine) -> Result<Variables, Error> {
        let (keys, mut shared): (Variables, Variables) =
            request.environment.clone().into_iter().partition(|(_, value)| !matches!(value, EnvValue::Text(_)));
        if self.may_need_inherited_keys() {
            self.ledger.inherited_keys.clone_from(&keys);
        }
        if engine == Engine::Terraform {
            self.ledger.has_withdrawn_keys = false;
            shared.extend(keys);
        }
        self.save().await?;
        Ok(shared)
    }

    /// Removes from the Secret the credentials that Terraform's Job, terraform-controller or an earlier release has
    /// left. No run may be going on.
    pub(super) async fn withdraw_keys(&mut self) -> Result<(), Error> {
        if !self.may_need_inherited_keys() {
            self.ledger.inherited_keys.clear();
        }
        if self.ledger.has_withdrawn_keys {
            return Ok(());
        }
        match self.await_predecessor(false).await {
            Ok(()) => {}
            // terraform-controller's Job is still active, and its Pod reads the credentials each time that it starts.
            Err(Halt::At(_)) => return Ok(()),
            Err(Halt::Failed(error)) => return Err(error),
        }
        // The Secret in the current location comes last, so that its keys win.
        for (namespace, id) in self.run_locations().into_iter().rev() {
            let secrets = self.objects::<Secret>(namespace);
            let [_, name] = Self::mirror_names(&id);
            let Some(mut secret) = secrets.get(&name).await?.filter(|found| self.is_mirror(found)) else { continue };
            let entries = secret.data.get_or_insert_default();
            let keys: Vec<_> = entries.extract_if(.., |name, value| !self.is_plain(name, &value.0)).collect();
            if keys.is_empty() {
                continue;
            }
            if self.may_need_inherited_keys() {
                let hidden = |bytes: &[u8]| EnvValue::Secret(String::from_utf8_lossy(bytes).into());
                self.ledger.inherited_keys.extend(keys.into_iter().map(|(name, value)| (name, hidden(&value.0))));
                self.save().await?;
            }
            secrets.replace(&secret).await?;
        }
        self.ledger.has_withdrawn_keys = true;
        Ok(())
    }

    /// Whether terraform-controller made the resources, and the ledger has no inputs yet with which to destroy them.
    fn may_need_inherited_keys(&self) -> bool {
        self.ledger.inherited && self.ledger.last_good.is_none()
    }

    /// Whether an entry of the Secret is known to be no credential.
    fn is_plain(&self, name: &str, value: &[u8]) -> bool {
        if let Some(inputs) = self.ledger.unconfirmed.as_ref().or(self.ledger.last_good.as_ref()) {
            return matches!(inputs.request.environment.get(name), Some(EnvValue::Text(text)) if text.as_bytes() == value);
        }
        let spec = &self.configuration.spec;
        let variable = name.strip_prefix("TF_VAR_").zip(spec.variable.as_ref());
        variable.is_some_and(|(variable, all)| all.contains_key(variable))
            || spec.job_env.as_ref().is_some_and(|all| all.contains_key(name))
    }
}
