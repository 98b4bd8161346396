//! The walk that shows a program what the state holds, for a console.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use terrane_model::{Diagnostics, Evaluator, NodeId, NodeKind, Phase, PlanMode, ResourceNode, State};

use crate::Engine;
use crate::references::{stored_value, unknown};
use crate::scope::Purpose;
use crate::session::{Outcome, Session};

/// What fails to evaluate stays unknown, and is not reported: a console is for finding out why.
pub(crate) async fn inspect(engine: &Engine, state: &State) -> Result<Arc<dyn Evaluator>, Diagnostics> {
    let purpose = Purpose::new(Phase::Apply, PlanMode::RefreshOnly, SystemTime::now());
    let session = &Session::start(engine, purpose, BTreeSet::new()).await?;
    let visit = |index| async move {
        let node = NodeId(index);
        match &session.outline()[node].kind {
            NodeKind::Value => session.settle(node).await.is_ok(),
            NodeKind::Provider(_) => true,
            NodeKind::Resource(resource) => publish(session, state, node, resource).await.is_ok(),
        }
    };
    session.walk_outline(visit).await;
    Ok(Arc::clone(&session.evaluator))
}

async fn publish(session: &Session<'_>, state: &State, node: NodeId, resource: &ResourceNode) -> Outcome<()> {
    let schema = session.schema(node, resource)?;
    let instances = session.expand(node).await?.into_iter();
    let value = |addr: &_| stored_value(state, addr, &schema).unwrap_or_else(|| unknown(&schema));
    session.scope.publish(node, instances.map(|it| (it.addr.clone(), value(&it.addr))));
    Ok(())
}
