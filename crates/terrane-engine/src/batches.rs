//! Evaluates the instances of a block several at a time. Handing one over to a blocking thread, and its result back,
//! costs more than most evaluations do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use terrane_model::{Diagnostics, Evaluator, InstanceAddr, InstanceConfig, NodeId, ResourceNode, Schema};
use tokio::sync::OnceCell;

use crate::session::Session;

const BATCH_SIZE: usize = 64;
/// A batch that has taken this long leaves its other members to be evaluated alone, and so on several cores.
const TIME_LIMIT: Duration = Duration::from_millis(5);

type ConfigResult = Result<InstanceConfig, Diagnostics>;

/// For each instance whose configuration has not been taken yet, its batch and its index there.
#[derive(Default)]
pub(crate) struct Batches(Mutex<HashMap<InstanceAddr, (Arc<Batch>, usize)>>);

struct Batch {
    members: Arc<[InstanceAddr]>,
    results: OnceCell<Mutex<Vec<Option<ConfigResult>>>>,
}

impl Batches {
    /// Groups `instances` into batches. A member may be evaluated long before it is planned or applied, so its
    /// configuration must not depend on the time.
    pub(crate) fn allow<'a>(&self, block: &ResourceNode, instances: impl Iterator<Item = &'a InstanceAddr>) {
        // An instance's preconditions must pass before its configuration is evaluated, which a batch would skip.
        if block.lifecycle.has_conditions {
            return;
        }
        let instances: Vec<_> = instances.collect();
        for members in instances.chunks(BATCH_SIZE).filter(|members| members.len() > 1) {
            let members: Arc<[_]> = members.iter().copied().cloned().collect();
            let batch = Arc::new(Batch { members, results: OnceCell::new() });
            let places = batch.members.iter().enumerate();
            self.0.lock().extend(places.map(|(place, addr)| (addr.clone(), (Arc::clone(&batch), place))));
        }
    }
}

impl Session<'_> {
    /// The configuration of `addr`, if it is in a batch that got as far as it. The first member to call this evaluates
    /// the batch.
    pub(crate) async fn batched(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        schema: &Arc<Schema>,
    ) -> Option<ConfigResult> {
        let (batch, place) = self.batches.0.lock().remove(addr)?;
        let evaluate = async || {
            let members = Arc::clone(&batch.members);
            let schema = Arc::clone(schema);
            let evaluate_members = move |evaluator: &dyn Evaluator| {
                let began = Instant::now();
                let in_time = members.iter().take_while(|_| began.elapsed() < TIME_LIMIT);
                Ok(in_time.map(|addr| Some(evaluator.instance_config(node, addr, &schema.block))).collect())
            };
            Mutex::new(self.with_evaluator(node.into(), evaluate_members).await.unwrap_or_default())
        };
        batch.results.get_or_init(evaluate).await.lock().get_mut(place)?.take()
    }
}
