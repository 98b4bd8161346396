//! Reads stored objects before the walk comes to their blocks.
//!
//! A refresh takes only the stored object and its provider, and a plan changes nothing. So a read need not wait for the
//! managed resources that its block needs. It does wait for what may open a tunnel or log in, and for the walk to have
//! configured its provider. Nothing is reported here: the walk takes each answer when it would have asked for it.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::{self, FuturesUnordered};
use parking_lot::Mutex;
use terrane_model::{EvalContext, InstanceKey, Mode, NodeId, Object, ObjectAddr, ProviderInstance, ResourceNode};
use tokio::sync::{SetOnce, oneshot};

use super::Planner;
use crate::handle::ObjectHandle;
use crate::reads::{self, Answer, Place, Turn};
use crate::session::{Outcome, work_on};

/// What the walk and the reads ahead of it know of each other.
pub(super) struct Ahead {
    /// For each node, set once the walk has visited it with success.
    visited: Vec<SetOnce<()>>,
    /// After a failure it is not known which blocks the walk will reach.
    has_failed: AtomicBool,
    /// The objects that are to be read ahead, until the walk comes to them, each with its read once that has begun.
    reads: Mutex<HashMap<ObjectAddr, Option<Begun>>>,
}

struct Begun {
    provider: ProviderInstance,
    /// Closed if the upgrade had anything to report. The walk then does it again.
    upgraded: oneshot::Receiver<Box<EarlyRead>>,
}

/// A read that has been sent to the provider.
pub(super) struct EarlyRead {
    /// The stored object, in the current schema.
    pub(super) before: Object,
    pub(super) answer: oneshot::Receiver<Answer>,
}

impl Ahead {
    pub(super) fn new(nodes: usize) -> Self {
        let visited = std::iter::repeat_with(SetOnce::new).take(nodes).collect();
        Self { visited, has_failed: AtomicBool::new(false), reads: Mutex::default() }
    }

    pub(super) fn note_visit(&self, node: NodeId, succeeded: bool) {
        if succeeded {
            let _first = self.visited[node.0].set(());
        } else {
            self.has_failed.store(true, Ordering::Relaxed);
        }
    }

    /// The read of `addr` by `provider`, if it has begun. None will begin afterwards.
    pub(super) async fn take(&self, addr: &ObjectAddr, provider: &ProviderInstance) -> Option<Box<EarlyRead>> {
        let begun = self.reads.lock().remove(addr)??;
        if begun.provider == *provider { begun.upgraded.await.ok() } else { None }
    }

    fn is_wanted(&self, addr: &ObjectAddr) -> bool {
        !self.has_failed.load(Ordering::Relaxed) && self.reads.lock().contains_key(addr)
    }
}

impl Planner<'_> {
    /// Awaits `walk`, and reads ahead of it. The reads that it has had no use for are then dropped, unless a later round
    /// may have one.
    pub(super) async fn read_ahead_of<T>(&self, walk: impl Future<Output = T>) -> T {
        let read_ahead = async {
            let named = self.named_in_depends_on();
            let blocks = self.objects_to_read_ahead().into_iter();
            let mut blocks: FuturesUnordered<_> =
                blocks.map(|(node, provider, objects)| self.read_block(node, provider, objects, &named)).collect();
            while blocks.next().await.is_some() {}
            std::future::pending().await
        };
        let walk = async {
            let result = walk.await;
            if self.options.allow_deferral
                && self.session.deferrals.as_ref().is_some_and(|it| !it.is_empty())
                && !self.session.scope.has_errors()
            {
                let left = std::mem::take(&mut *self.ahead.reads.lock());
                join_all(left.into_iter().filter_map(|(addr, begun)| Some(self.keep_early_read(addr, begun?)))).await;
            }
            result
        };
        tokio::select! {
            biased;
            never = read_ahead => never,
            result = walk => result,
        }
    }

    /// Awaits the read of an object whose block waits. An answer that would have to be confirmed or reported is dropped.
    async fn keep_early_read(&self, addr: ObjectAddr, Begun { provider, upgraded }: Begun) -> Option<()> {
        let EarlyRead { before, answer } = *upgraded.await.ok()?;
        let reply = answer.await.ok()?.reply;
        if reply.diagnostics.is_empty() && !reply.value.as_ref()?.value.is_null() {
            let handle = ObjectHandle::new(self.session, addr, provider).await.ok()?;
            self.keep_read(&handle, &handle.accept_read(&before, reply).ok()?);
        }
        Some(())
    }

    /// The objects that the walk will read unless something fails, by block and provider instance. The objects of
    /// blocks that it does not visit are all read at once afterwards, and so are not among them.
    fn objects_to_read_ahead(&self) -> Vec<(NodeId, ProviderInstance, Vec<&ObjectAddr>)> {
        let engine = self.session.engine;
        let outline = self.session.outline();
        let mut groups = Vec::new();
        if engine.options.parallelism == Some(NonZeroUsize::MIN) {
            return groups;
        }
        let was_read = |addr| {
            self.session.memo.as_ref().is_some_and(|memo| memo.reads.has(addr)) || engine.rounds.lock().has_read(addr)
        };
        for node in engine.structure.graph.post_order().into_iter().map(NodeId) {
            let Some(block) = outline[node].resource().filter(|it| it.addr.resource.mode == Mode::Managed) else {
                continue;
            };
            let Some(provider) = outline.provider(block.provider) else { continue };
            // A block that needs no more than its provider does is reached as soon as that can be configured.
            let is_first = engine.structure.dependencies(node) == engine.structure.dependencies(block.provider);
            if is_first || !self.selection.evaluates(node) || self.session.scope.schema(node).is_none() {
                continue;
            }
            let mut by_key: HashMap<InstanceKey, Vec<_>> = HashMap::new();
            for &addr in self.stored_by_block.get(&block.addr).into_iter().flatten() {
                if self.selection.includes_object(addr) && self.must_read(addr) && !was_read(addr) {
                    // Only the block's expansion can tell the key. It is nearly always the stored one.
                    let stored = &self.stored.objects[addr].provider;
                    let key = if stored.addr == *provider { stored.key.clone() } else { InstanceKey::None };
                    by_key.entry(key).or_default().push(addr);
                    self.ahead.reads.lock().insert(addr.clone(), None);
                }
            }
            let instance = |key| ProviderInstance { addr: provider.clone(), key };
            groups.extend(by_key.into_iter().map(|(key, objects)| (node, instance(key), objects)));
        }
        groups
    }

    /// The blocks that some `depends_on` names, by themselves or as a part of a module.
    fn named_in_depends_on(&self) -> HashSet<NodeId> {
        let outline = self.session.outline();
        let lists = outline.resources().flat_map(|(_, block)| [&block.depends_on, &block.module_depends_on]);
        let mut named: HashSet<NodeId> = lists.flatten().chain(&outline.awaited_by_outputs).copied().collect();
        let modules: Vec<_> = named.iter().copied().filter(|node| outline[*node].resource().is_none()).collect();
        let structure = &self.session.engine.structure;
        named.extend(modules.into_iter().flat_map(|module| structure.needed_blocks(module)).map(|(node, _)| *node));
        named
    }

    /// The blocks that `node` needs and that may prepare the way for its reads: ephemeral resources, and data sources
    /// that are `named` in a `depends_on` or belong to another provider, as `external` does.
    fn preparing(&self, node: NodeId, named: &HashSet<NodeId>) -> Vec<NodeId> {
        let outline = self.session.outline();
        let source = |node: NodeId| {
            let provider =
                outline[node].resource().and_then(|ResourceNode { provider, .. }| outline.provider(*provider));
            provider.map(|addr| &addr.source)
        };
        let needed = self.session.engine.structure.needed_blocks(node);
        let preparing = needed.filter(|(other, addr)| match addr.resource.mode {
            Mode::Ephemeral => true,
            Mode::Data => named.contains(other) || source(*other) != source(node),
            Mode::Managed | Mode::Action => false,
        });
        preparing.map(|(other, _)| *other).collect()
    }

    async fn read_block(
        &self,
        node: NodeId,
        provider: ProviderInstance,
        objects: Vec<&ObjectAddr>,
        named: &HashSet<NodeId>,
    ) {
        let reader = self.session.reader(&provider).await;
        for other in self.preparing(node, named) {
            self.ahead.visited[other.0].wait().await;
        }
        let (reader, provider) = (&reader, &provider);
        let is_wanted = |addr: &ObjectAddr| self.ahead.is_wanted(addr) && !reader.is_calm();
        // The turn is given up when the last object has its place, and not when it has been read.
        let turn = reader.turn_ahead().await;
        let places = stream::unfold((objects.into_iter(), turn), |(mut objects, turn)| async move {
            let addr = objects.find(|addr| is_wanted(addr))?;
            let place = reader.enter(self.session, &addr.instance.resource, Turn::Ahead).await.ok()?;
            Some(((addr, place), (objects, turn)))
        });
        let read = |(addr, place)| async move {
            if is_wanted(addr) {
                let _left_to_the_walk = work_on(addr, || self.read_early(addr, provider, place)).await;
            }
        };
        places.for_each_concurrent(None, read).await;
    }

    async fn read_early(&self, addr: &ObjectAddr, provider: &ProviderInstance, place: Place<'_>) -> Outcome<()> {
        let (tell_upgraded, upgraded) = oneshot::channel();
        self.ahead.reads.lock().insert(addr.clone(), Some(Begun { provider: provider.clone(), upgraded }));
        let mut handle = ObjectHandle::new(self.session, addr.clone(), provider.clone()).await?;
        let has_withheld = AtomicBool::new(false);
        handle.withheld = Some(&has_withheld);
        let before = handle.load(&self.stored.objects[addr], self.stored_type_name(&addr.instance)).await?;
        if has_withheld.load(Ordering::Relaxed) {
            return Ok(());
        }
        let (tell_answer, answer) = oneshot::channel();
        let _unwanted = tell_upgraded.send(Box::new(EarlyRead { before: before.clone(), answer }));
        let answer = place.read(handle.ask_to_read(&before)).await;
        if reads::has_crashed(&answer.reply.diagnostics) {
            let _reported = self.session.report_redacted(handle.site(), answer.reply.diagnostics.clone());
        }
        let _unwanted = tell_answer.send(answer);
        Ok(())
    }
}
