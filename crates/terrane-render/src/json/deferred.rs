//! `deferred_changes`: what waits for a later round, in Terraform's form.

use serde::Serialize;
use serde_json::{Value as Json, json};
use terrane_model::{DeferralReason, Deferred, Labels, Mode, Plan, Wait, WaitingBlock};

use super::plan::ResourceChange;
use super::stream::Message;
use super::values;
use crate::phrases;

#[derive(Serialize)]
pub(super) struct DeferredChange {
    reason: DeferralReason,
    resource_change: Content,
    #[serde(skip_serializing_if = "Option::is_none")]
    terrane_waits_for: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content {
    Planned(Box<ResourceChange>),
    Unplanned(Json),
}

pub(super) fn changes(plan: &Plan, labels: Labels) -> Vec<DeferredChange> {
    let blocks = waiting_blocks(&plan.deferred).filter(|(_, block)| block.addr.resource.mode != Mode::Ephemeral);
    let unplanned = blocks.flat_map(|(wait, block)| {
        unplanned(plan, block, labels).into_iter().map(move |change| DeferredChange {
            reason: reason(wait, block),
            resource_change: Content::Unplanned(change),
            terrane_waits_for: Some(phrases::awaited(wait, labels)),
        })
    });
    let held =
        ResourceChange::sorted(plan.deferred.changes.iter(), plan, labels).into_iter().map(|change| DeferredChange {
            reason: DeferralReason::DeferredPrereq,
            resource_change: Content::Planned(Box::new(change)),
            terrane_waits_for: None,
        });
    unplanned.chain(held).collect()
}

/// The same for a stream, which has no values.
pub(super) fn messages(deferred: &Deferred, labels: Labels) -> Vec<Message> {
    let message = |address: String, reason: DeferralReason, awaited: &str| {
        let text = format!("{address}: Waiting for {awaited}");
        Message::new("deferred_change", text, json!({"change": {"address": address, "reason": reason}}))
    };
    let unplanned = waiting_blocks(deferred).flat_map(|(wait, block)| {
        let awaited = phrases::awaited(wait, labels);
        phrases::waiting(block, labels).into_iter().map(move |address| message(address, reason(wait, block), &awaited))
    });
    let held =
        deferred.changes.keys().map(|it| message(labels.object(it), DeferralReason::DeferredPrereq, "a later round"));
    unplanned.chain(held).collect()
}

fn waiting_blocks(deferred: &Deferred) -> impl Iterator<Item = (&Wait, &WaitingBlock)> {
    deferred.waits.iter().flat_map(|wait| wait.blocks.iter().map(move |block| (wait, block)))
}

fn reason(wait: &Wait, block: &WaitingBlock) -> DeferralReason {
    if block.is_indirect { DeferralReason::DeferredPrereq } else { wait.reason }
}

/// A change of which only the address is known, for the block or for each instance that waits. As in Terraform, one for
/// keys that are not known is a create.
fn unplanned(plan: &Plan, block: &WaitingBlock, labels: Labels) -> Vec<Json> {
    let resource = &block.addr.resource;
    let one = |address: String, module: String, index: Option<Json>| {
        let is_stored = address.parse().is_ok_and(|addr| plan.prior.objects.contains_key(&addr));
        let action = match resource.mode {
            Mode::Data => "read",
            _ if block.is_gone => "delete",
            _ if is_stored => "update",
            _ => "create",
        };
        let members = [
            ("address", Some(json!(address))),
            ("module_address", (!module.is_empty()).then(|| json!(module))),
            ("mode", Some(json!(resource.mode.as_str()))),
            ("type", Some(json!(resource.type_name))),
            ("name", Some(json!(resource.name))),
            ("index_unknown", (index.is_none() && block.has_keys).then_some(Json::Bool(true))),
            ("index", index),
            ("provider_name", Some(json!(block.provider.source))),
            ("spec_id", labels.id(resource).map(Json::from)),
            ("change", Some(json!({"actions": [action], "before": null, "after_unknown": !block.is_gone}))),
        ];
        members.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    };
    if block.instances.is_empty() {
        return vec![one(block.pattern(), block.module.clone(), None)];
    }
    block.instances.iter().map(|it| one(it.to_string(), it.module.to_string(), values::key(&it.key))).collect()
}
