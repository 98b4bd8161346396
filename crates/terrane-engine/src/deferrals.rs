//! The errors of a walk that a later round may not have. They are put aside, and the planner decides what becomes of them.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use terrane_model::value::{Str, Value};
use terrane_model::{
    Code, Diagnostic, Diagnostics, InstanceAddr, NodeId, ProviderAddr, ProviderInstance, Reply, State,
};

use crate::reads;
use crate::session::{Outcome, Session, Site};

pub(crate) struct Deferrals {
    obstacles: Mutex<Vec<Obstacle>>,
    /// The providers whose errors may come of what is yet to be applied, each with its arguments that are not known.
    doubted: Mutex<HashMap<ProviderAddr, BTreeSet<Str>>>,
}

/// Why a node, or an object whose block is gone, could not be planned.
pub(crate) struct Obstacle {
    pub(crate) node: Option<NodeId>,
    pub(crate) instance: Option<InstanceAddr>,
    pub(crate) code: Code,
    /// What is reported if it may not wait. There is at least one.
    pub(crate) errors: Diagnostics,
}

impl Deferrals {
    /// For a plan from `state`. A run may have ended there with a cluster deleted, and its successor not yet made.
    pub(crate) fn new(state: &State) -> Self {
        let objects = state.objects.values().filter(|object| object.reminders().location_replaced);
        let doubted = objects.map(|object| (object.provider.addr.clone(), BTreeSet::new())).collect();
        Self { obstacles: Mutex::default(), doubted: Mutex::new(doubted) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.obstacles.lock().is_empty()
    }

    pub(crate) fn take(&self) -> Vec<Obstacle> {
        std::mem::take(&mut self.obstacles.lock())
    }

    /// Puts `diagnostics` aside if each of their errors may be gone in a later round. Gives back those to report now.
    pub(crate) fn take_from(&self, site: Site<'_>, diagnostics: Diagnostics) -> Diagnostics {
        let may_pass = |error: &Diagnostic| error.code.and_then(Code::deferral_reason).is_some();
        if site.node.is_none() && site.instance.is_none() {
            return diagnostics;
        }
        if diagnostics.iter().any(|it| it.is_error() && !may_pass(it)) {
            return diagnostics.into_iter().filter(|it| !may_pass(it)).collect();
        }
        let Some(code) = diagnostics.iter().find(|it| it.is_error()).and_then(|error| error.code) else {
            return diagnostics;
        };
        let errors = diagnostics.into_iter().filter(Diagnostic::is_error).collect();
        self.obstacles.lock().push(Obstacle { node: site.node, instance: site.instance.cloned(), code, errors });
        Diagnostics::new()
    }

    /// Is told of the configuration that `provider` is about to get.
    pub(crate) fn note_config(&self, provider: &ProviderInstance, config: &Value) {
        for (name, _) in config.entries().into_iter().flatten().filter(|(_, value)| !value.is_wholly_known()) {
            self.doubted.lock().entry(provider.addr.clone()).or_default().insert(name.clone());
        }
    }

    pub(crate) fn doubts(&self, provider: &ProviderAddr) -> bool {
        self.doubted.lock().contains_key(provider)
    }

    pub(crate) fn unknown_arguments(&self, provider: &ProviderAddr) -> BTreeSet<Str> {
        self.doubted.lock().get(provider).cloned().unwrap_or_default()
    }
}

impl Session<'_> {
    /// Like [`Self::accept`], for a reply of `provider`.
    ///
    /// Providers take an unknown argument for one that is not set, and then fail in words of their own. So each such error
    /// is put down to the unknown argument. They are not told that they may answer "deferred" instead, as some would then
    /// do so for objects that OpenTofu plans.
    pub(crate) fn accept_from<T>(
        &self,
        provider: &ProviderInstance,
        site: Site<'_>,
        mut reply: Reply<T>,
    ) -> Outcome<T> {
        if reply.diagnostics.has_errors()
            && !reads::has_crashed(&reply.diagnostics)
            && self.deferrals.as_ref().is_some_and(|deferrals| deferrals.doubts(&provider.addr))
        {
            let blame = |it: Diagnostic| if it.is_error() { it.with_code(Code::UnknownProviderConfig) } else { it };
            reply.diagnostics = reply.diagnostics.map(blame);
        }
        self.accept(site, reply)
    }
}
