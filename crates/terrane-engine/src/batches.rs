//! Evaluates the instances of a block several at a time. Handing one over to a blocking thread, and its answer back,
//! costs more than most evaluations do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use terrane_model::{Desired, Diagnostics, Evaluator, InstanceAddr, NodeId, ResourceNode, Schema};
use tokio::sync::OnceCell;

use crate::session::Session;

const MEMBERS: usize = 64;
/// A batch that has taken this long leaves its other members to be evaluated alone, and so on several cores.
const LONG_ENOUGH: Duration = Duration::from_millis(5);

type Answer = Result<Desired, Diagnostics>;

/// The batch of each instance that has yet to ask, and its place in it.
#[derive(Default)]
pub(crate) struct Batches(Mutex<HashMap<InstanceAddr, (Arc<Batch>, usize)>>);

struct Batch {
    members: Arc<[InstanceAddr]>,
    answers: OnceCell<Mutex<Vec<Option<Answer>>>>,
}

impl Batches {
    /// Lets `instances` be evaluated before their turn, so their configurations must not depend on the time.
    pub(crate) fn allow<'a>(&self, block: &ResourceNode, instances: impl Iterator<Item = &'a InstanceAddr>) {
        // Preconditions guard an evaluation, and their outcomes are recorded.
        let instances: Vec<_> = instances.filter(|_| !block.lifecycle.has_conditions).collect();
        for members in instances.chunks(MEMBERS).filter(|members| members.len() > 1) {
            let members: Arc<[_]> = members.iter().copied().cloned().collect();
            let batch = Arc::new(Batch { members, answers: OnceCell::new() });
            let places = batch.members.iter().enumerate();
            self.0.lock().extend(places.map(|(place, addr)| (addr.clone(), (Arc::clone(&batch), place))));
        }
    }
}

impl Session<'_> {
    /// What `addr` should be, if its batch has an answer. The first member that asks has the batch evaluated.
    pub(crate) async fn batched(&self, node: NodeId, addr: &InstanceAddr, schema: &Arc<Schema>) -> Option<Answer> {
        let (batch, place) = self.batches.0.lock().remove(addr)?;
        let evaluate = async || {
            let (members, schema) = (Arc::clone(&batch.members), Arc::clone(schema));
            let question = move |evaluator: &dyn Evaluator| {
                let began = Instant::now();
                let in_time = members.iter().take_while(|_| began.elapsed() < LONG_ENOUGH);
                Ok(in_time.map(|addr| Some(evaluator.desired(node, addr, &schema.block))).collect())
            };
            Mutex::new(self.ask(node.into(), question).await.unwrap_or_default())
        };
        batch.answers.get_or_init(evaluate).await.lock().get_mut(place)?.take()
    }
}
