//! The controller of `Provider`: its status says whether its credentials can be read.

use std::sync::Arc;

use kube::ResourceExt;
use kube::runtime::controller::Action;

use crate::api::{Condition, Provider, ProviderStatus};
use crate::manager::{ObjectKey, Operator, Watched};
use crate::objects::Objects;
use crate::{Error, credentials};

pub(crate) async fn control(operator: Arc<Operator>) {
    let watched = Watched::<Provider>::new(&operator, |_| {}).unsharded();
    watched.control(|key| reconcile(Arc::clone(&operator), key), |_| {}).await;
}

async fn reconcile(operator: Arc<Operator>, key: ObjectKey) -> Result<Action, Error> {
    let reader = operator.reader(&key);
    let providers = Objects::<Provider>::new(&operator.client, &key.namespace);
    let Some(mut provider) = providers.get(&key.name).await? else { return Ok(Action::await_change()) };
    let problem = credentials::resolve(&reader, &provider, "").await?.err().map(|error| error.to_string());

    let earlier = provider.status.take().unwrap_or_default();
    let (state, reason) = if problem.is_none() { ("ready", "Ready") } else { ("ProviderNotReady", "ProviderNotReady") };
    let ready = Condition::new("Ready", Some(problem.is_none()), reason, problem.as_deref().unwrap_or_default());
    let conditions = vec![ready.dated(&earlier.conditions, provider.metadata.generation)];
    let status = ProviderStatus { state: Some(state.into()), message: problem, conditions };
    if status != earlier {
        if status.message != earlier.message
            && let Some(problem) = &status.message
        {
            tracing::warn!(provider = provider.name_any(), problem, "not ready");
            operator.events.warn(&provider, reason, problem).await;
        }
        providers.replace_status(&Provider { status: Some(status), ..provider }).await?;
    }
    Ok(Action::await_change())
}
