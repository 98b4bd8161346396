//! Ephemeral resources: open from their first use until the end of the phase.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use terrane_model::value::{Marks, Value};
use terrane_model::{Diagnostics, Event, Lease, NodeId, ObjectAddr, Observer, Operation, Provider, Reply};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::handle::ObjectHandle;
use crate::object;
use crate::session::{Outcome, Session, Site};

/// The ephemeral resources that are open, in the order of their opening.
#[derive(Default)]
pub(crate) struct Leases(Mutex<Vec<OpenResource>>);

struct OpenResource {
    addr: ObjectAddr,
    node: Option<NodeId>,
    close: oneshot::Sender<()>,
    renewer: JoinHandle<Diagnostics>,
}

impl Leases {
    /// Closes the `chosen` resources, the newest first: its configuration may hold a value of an older one, such as a
    /// token.
    pub(crate) async fn close(&self, session: &Session<'_>, chosen: impl Fn(&ObjectAddr) -> bool) {
        let all: Vec<_> = self.0.lock().extract_if(.., |open| chosen(&open.addr)).collect();
        for OpenResource { addr, node, close, renewer } in all.into_iter().rev() {
            // Dropping the sender tells the renewer to close the resource.
            drop(close);
            let site = Site { node, instance: Some(&addr.instance), ..Site::default() };
            let _reported = session.report_redacted(site, renewer.await.unwrap_or_default());
        }
    }
}

impl ObjectHandle<'_> {
    /// Opens an ephemeral resource whose configuration is known.
    pub(crate) async fn open(&self, config: &Value) -> Outcome<Value> {
        self.validate(config).await?;
        if let Some(reply) = self.recall(|memo| &memo.opened, config) {
            return self.accept(reply).map(|object| object.value);
        }
        if let Some(memo) = &self.session.memo {
            // An earlier walk may have opened it with another configuration.
            memo.opened.remove(&self.addr);
            self.session.leases.close(self.session, |addr| *addr == self.addr).await;
        }
        let open = async {
            let plain = config.unmarked_deep();
            let reply = self.beside_reads(|| self.provider.open_ephemeral_resource(&self.addr.instance, &plain)).await;
            let diagnostics = reply.diagnostics.clone();
            let opened = self.accept(reply)?;
            let has_lease = !opened.lease.private.is_empty() || opened.lease.renew_at.is_some();
            let (close, closing) = oneshot::channel();
            let renewer = Renewer {
                addr: self.addr.clone(),
                provider: Arc::clone(&self.provider),
                observer: Arc::clone(&self.session.engine.options.observer),
            };
            let renewer = tokio::spawn(renewer.run(opened.lease, closing));
            // Registered before the value is checked, so that a resource with an invalid value is closed too.
            self.session.leases.0.lock().push(OpenResource {
                addr: self.addr.clone(),
                node: self.node,
                close,
                renewer,
            });
            self.check_complete(&opened.value)?;
            let value = object::marked_like(self.schema(), &opened.value, config).with_marks(Marks::EPHEMERAL);
            // What has a lease ends when it is closed, so an earlier round's value is of no use.
            let value = match self.session.scope.varying().filter(|_| !has_lease) {
                Some(kept) => kept.ephemeral(self.session.engine, &self.addr.instance, config, value),
                None => value,
            };
            self.remember(
                |memo| &memo.opened,
                config.clone(),
                Reply { value: Some(value.clone().into()), diagnostics },
            );
            Ok(value.into())
        };
        Ok(self.track(Operation::Open, None, open).await?.value)
    }
}

/// A task that renews one ephemeral resource whenever its lease asks, and closes it at the end of the phase.
struct Renewer {
    addr: ObjectAddr,
    provider: Arc<dyn Provider>,
    observer: Arc<dyn Observer>,
}

impl Renewer {
    async fn run(self, mut lease: Lease, mut closing: oneshot::Receiver<()>) -> Diagnostics {
        let addr = &self.addr.instance;
        let mut diagnostics = Diagnostics::new();
        loop {
            let Some(due) = lease.renew_at.take() else {
                let _closed = closing.await;
                break;
            };
            let wait = due.duration_since(SystemTime::now()).unwrap_or_default();
            if tokio::time::timeout(wait, &mut closing).await.is_ok() {
                break;
            }
            let began = self.started(Operation::Renew);
            let reply = self.provider.renew_ephemeral_resource(addr, &lease).await;
            self.finished(Operation::Renew, began, &reply.diagnostics);
            diagnostics.extend(reply.diagnostics);
            lease = reply.value.unwrap_or(lease);
        }
        let began = self.started(Operation::Close);
        let closed = self.provider.close_ephemeral_resource(addr, &lease).await;
        self.finished(Operation::Close, began, &closed);
        diagnostics.extend(closed);
        diagnostics
    }

    fn started(&self, operation: Operation) -> Instant {
        self.observer.event(Event::Started { object: self.addr.clone(), operation, id: None });
        Instant::now()
    }

    fn finished(&self, operation: Operation, began: Instant, diagnostics: &Diagnostics) {
        let object = self.addr.clone();
        let failed = diagnostics.has_errors();
        self.observer.event(Event::Finished { object, operation, id: None, elapsed: began.elapsed(), failed });
    }
}
