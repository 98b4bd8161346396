//! The walk that finds mistakes without inputs or state.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use terrane_model::{Diagnostics, NodeId, NodeKind, Phase, PlanMode, ProviderAddr, ResourceNode};

use crate::scope::Purpose;
use crate::session::{Failed, Outcome, Session, Site, provider_of};
use crate::{Engine, moves};

/// Whether providers are asked about their own configurations.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ProviderConfigs {
    Check,
    /// Configuring checks them anyway, with real values, and one check can take seconds.
    LeaveToPlan,
}

pub(crate) async fn validate(engine: &Engine, provider_configs: ProviderConfigs) -> Diagnostics {
    let purpose = Purpose::new(Phase::Validate, PlanMode::Normal, SystemTime::now());
    let session = &match Session::start(engine, purpose, BTreeSet::new()).await {
        Ok(session) => session,
        Err(errors) => return errors,
    };
    let outline = session.outline();
    session.scope.record(moves::check(&outline.moves));
    let used: &HashSet<NodeId> = &outline.resources().map(|(_, resource)| resource.provider).collect();
    let visit = |index| async move {
        let node = NodeId(index);
        let _reported = match &outline[node].kind {
            NodeKind::Value => session.settle(node).await,
            NodeKind::Resource(resource) => Box::pin(block(session, node, resource)).await,
            NodeKind::Provider(addr) if used.contains(&node) => {
                Box::pin(provider(session, node, addr, provider_configs)).await
            }
            NodeKind::Provider(_) => Ok(()),
        };
        // Going on after a failure finds every mistake in one pass.
        true
    };
    session.run(session.walk_outline(visit)).await;
    session.scope.take_diagnostics()
}

async fn block(session: &Session<'_>, node: NodeId, resource: &ResourceNode) -> Outcome<()> {
    let _slot = session.slot().await?;
    let instances = session.expand(node).await;
    let schema = session.schema(node, resource)?;
    let provider = provider_of(session.outline(), resource).ok_or(Failed)?;
    let (mode, kind) = (resource.addr.resource.mode, &resource.addr.resource.kind);
    for instance in instances?.into_iter().filter(|_| !resource.lifecycle.observe_only) {
        let (addr, shared) = (instance.addr.clone(), Arc::clone(&schema));
        let desired = session.ask(node.into(), move |evaluator| evaluator.desired(node, &addr, &shared.block)).await?;
        let runtime = session.engine.surroundings.providers.unconfigured(provider).await;
        let runtime = runtime.map_err(|errors| session.fail(Site::default(), errors))?;
        let site = Site { instance: Some(&instance.addr), ..node.into() };
        session.redaction.note_config(&schema.block, &desired.config);
        session.relay(site, runtime.validate(mode, kind, &desired.config.unmarked_deep()).await)?;
    }
    Ok(())
}

async fn provider(session: &Session<'_>, node: NodeId, addr: &ProviderAddr, check: ProviderConfigs) -> Outcome<()> {
    // A configuration that nobody wrote may get all that it requires from the environment.
    if session.outline()[node].span.is_none() {
        return Ok(());
    }
    let schema = session.engine.providers.provider_schema(addr).ok_or(Failed)?.provider();
    for key in session.ask(node.into(), move |evaluator| evaluator.provider_keys(node)).await? {
        let shared = Arc::clone(&schema);
        let config = session.ask(node.into(), move |e| e.provider_config(node, &key, &shared.block)).await?;
        if check == ProviderConfigs::Check {
            session.redaction.note_config(&schema.block, &config);
            let found = session.engine.surroundings.providers.validate_config(addr, &config.unmarked_deep()).await;
            session.relay(node.into(), found.map(|diagnostic| diagnostic.about(addr)))?;
        }
    }
    Ok(())
}
