//! Says of each Provider whether its credentials can be read.

use std::sync::Arc;

use kube::ResourceExt;
use kube::runtime::controller::Action;

use crate::api::{Condition, Provider, ProviderStatus};
use crate::objects::Objects;
use crate::runtime::{Operator, Subject, Watched};
use crate::{Error, credentials};

pub(crate) async fn control(operator: Arc<Operator>) {
    let watched = Watched::<Provider>::new(&operator, |_| {}).unsharded();
    watched.control(|subject| reconcile(Arc::clone(&operator), subject), |_| {}).await;
}

async fn reconcile(operator: Arc<Operator>, subject: Subject) -> Result<Action, Error> {
    let reader = operator.reader(&subject);
    let providers = Objects::<Provider>::new(&operator.client, &subject.namespace);
    let Some(mut provider) = providers.get(&subject.name).await? else { return Ok(Action::await_change()) };
    let problem = credentials::resolve(&reader, &provider, "").await?.err();

    let earlier = provider.status.take().unwrap_or_default();
    let (state, reason) = if problem.is_none() { ("ready", "Ready") } else { ("ProviderNotReady", "ProviderNotReady") };
    let ready = Condition::new("Ready", Some(problem.is_none()), reason, problem.as_deref().unwrap_or_default());
    let conditions = vec![ready.dated(&earlier.conditions, provider.metadata.generation)];
    let status = ProviderStatus { state: Some(state.into()), message: problem, conditions };
    if status != earlier {
        if let Some(problem) = status.message.as_ref().filter(|_| status.message != earlier.message) {
            tracing::warn!(provider = provider.name_any(), problem, "not ready");
            operator.events.warn(&provider, reason, problem).await;
        }
        providers.replace_status(&Provider { status: Some(status), ..provider }).await?;
    }
    Ok(Action::await_change())
}
