//! Ephemeral resources: open from their first use until the end of the phase.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use terrane_model::value::{Marks, Value};
use terrane_model::{Diagnostics, Event, Lease, NodeId, ObjectAddr, Observer, Operation, Provider};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::object;
use crate::session::{Outcome, Session, Site};
use crate::subject::Subject;

/// The ephemeral resources that are open, in the order of their opening.
#[derive(Default)]
pub(crate) struct Leases(Mutex<Vec<Open>>);

struct Open {
    addr: ObjectAddr,
    node: Option<NodeId>,
    close: oneshot::Sender<()>,
    keeper: JoinHandle<Diagnostics>,
}

impl Leases {
    /// Closes the newest first, because it may have been opened with what an older one gave.
    pub(crate) async fn close_all(&self, session: &Session<'_>) {
        let all = std::mem::take(&mut *self.0.lock());
        for Open { addr, node, close, keeper } in all.into_iter().rev() {
            drop(close);
            let site = Site { node, instance: Some(&addr.instance), advisory: false };
            let _reported = session.relay(site, keeper.await.unwrap_or_default());
        }
    }
}

impl Subject<'_> {
    /// Opens an ephemeral resource whose configuration is known.
    pub(crate) async fn open(&self, config: &Value) -> Outcome<Value> {
        self.validate(config).await?;
        let open = async {
            let opened = self.accept(self.runtime.open(self.kind(), &config.unmarked_deep()).await)?;
            let (close, closing) = oneshot::channel();
            let keeper = Keeper {
                addr: self.addr.clone(),
                runtime: Arc::clone(&self.runtime),
                observer: Arc::clone(&self.session.engine.surroundings.observer),
            };
            let keeper = tokio::spawn(keeper.keep(opened.lease, closing));
            self.session.leases.0.lock().push(Open { addr: self.addr.clone(), node: self.node, close, keeper });
            self.complete(&opened.value)?;
            Ok(object::marked_like(self.schema(), &opened.value, config).with_marks(Marks::EPHEMERAL).into())
        };
        Ok(self.track(Operation::Open, None, open).await?.value)
    }
}

/// Renews one resource on time, and closes it when told to.
struct Keeper {
    addr: ObjectAddr,
    runtime: Arc<dyn Provider>,
    observer: Arc<dyn Observer>,
}

impl Keeper {
    async fn keep(self, mut lease: Lease, mut closing: oneshot::Receiver<()>) -> Diagnostics {
        let kind = &self.addr.instance.resource.kind;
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
            let reply = self.runtime.renew(kind, &lease).await;
            self.finished(Operation::Renew, began, &reply.diagnostics);
            diagnostics.extend(reply.diagnostics);
            lease = reply.value.unwrap_or(lease);
        }
        let began = self.started(Operation::Close);
        let closed = self.runtime.close(kind, &lease).await;
        self.finished(Operation::Close, began, &closed);
        diagnostics.extend(closed);
        diagnostics
    }

    fn started(&self, operation: Operation) -> Instant {
        self.observer.event(Event::Started { object: self.addr.clone(), operation, id: None });
        Instant::now()
    }

    fn finished(&self, operation: Operation, began: Instant, diagnostics: &Diagnostics) {
        let (object, failed) = (self.addr.clone(), diagnostics.has_errors());
        self.observer.event(Event::Finished { object, operation, id: None, elapsed: began.elapsed(), failed });
    }
}
