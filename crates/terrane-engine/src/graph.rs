//! A directed graph of things that wait for one another, and the scheduler that walks it.

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tracing::Instrument;

/// Vertices are numbered from zero. An edge leads from a vertex to one that it waits for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    waits: Vec<Vec<usize>>,
}

impl Graph {
    pub(crate) fn len(&self) -> usize {
        self.waits.len()
    }

    /// Adds a vertex that waits for `waits`, and gives its number.
    pub(crate) fn add(&mut self, waits: impl IntoIterator<Item = usize>) -> usize {
        self.waits.push(waits.into_iter().collect());
        self.len() - 1
    }

    pub(crate) fn wait(&mut self, vertex: usize, for_vertex: usize) {
        self.waits[vertex].push(for_vertex);
    }

    pub(crate) fn waits(&self, vertex: usize) -> &[usize] {
        &self.waits[vertex]
    }

    /// Which vertices are among `starts`, or are waited for by them at any distance.
    pub(crate) fn reach(&self, starts: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut reached = vec![false; self.len()];
        let mut pending: Vec<_> = starts.into_iter().collect();
        while let Some(vertex) = pending.pop() {
            if !std::mem::replace(&mut reached[vertex], true) {
                pending.extend(self.waits(vertex));
            }
        }
        reached
    }

    pub(crate) fn reversed(&self) -> Graph {
        let mut reversed = Graph { waits: vec![Vec::new(); self.len()] };
        for (vertex, waits) in self.waits.iter().enumerate() {
            for &other in waits.iter() {
                reversed.wait(other, vertex);
            }
        }
        reversed
    }

    /// The vertices in depth-first post-order: without cycles, each comes after all that it waits for.
    pub(crate) fn post_order(&self) -> Vec<usize> {
        let mut seen = vec![false; self.len()];
        (0..self.len()).flat_map(|start| self.descend(start, &mut seen)).collect()
    }

    /// The vertices not yet `seen` that `start` reaches, in post-order. It does not recurse, because a chain of
    /// dependencies can be deeper than the thread's stack.
    fn descend(&self, start: usize, seen: &mut [bool]) -> Vec<usize> {
        let mut finished = Vec::new();
        let mut stack = Vec::new();
        if !std::mem::replace(&mut seen[start], true) {
            stack.push((start, self.waits(start).iter()));
        }
        while let Some((vertex, rest)) = stack.last_mut() {
            match rest.find(|&&next| !std::mem::replace(&mut seen[next], true)) {
                Some(&next) => stack.push((next, self.waits(next).iter())),
                None => {
                    finished.push(*vertex);
                    stack.pop();
                }
            }
        }
        finished
    }

    /// The groups of vertices that wait for each other (Kosaraju's algorithm).
    pub(crate) fn cycles(&self) -> Vec<Vec<usize>> {
        let reversed = self.reversed();
        let mut seen = vec![false; self.len()];
        let components = self.post_order().into_iter().rev().map(|start| reversed.descend(start, &mut seen));
        components.filter(|group| group.len() > 1 || group.iter().any(|v| self.waits(*v).contains(v))).collect()
    }

    /// Visits each vertex once all that it waits for have succeeded, as many at once as are ready.
    /// Returns which succeeded. No visit is ever dropped half way. `name` is asked only for a profile.
    pub(crate) async fn walk<F: Future<Output = bool>>(
        &self,
        name: impl Fn(usize) -> String,
        visit: impl Fn(usize) -> F,
    ) -> Vec<bool> {
        tracing::trace!(target: "profile", edges = self.waits.iter().map(Vec::len).sum::<usize>());
        let dependents = self.reversed();
        let mut unmet: Vec<usize> = self.waits.iter().map(Vec::len).collect();
        // Each ready vertex comes with the last one that it waited for, from which a profile finds the critical path.
        let mut ready: Vec<_> = (0..self.len()).filter(|&vertex| unmet[vertex] == 0).map(|it| (it, None)).collect();
        let mut succeeded = vec![false; self.len()];
        let mut running = FuturesUnordered::new();
        loop {
            running.extend(ready.drain(..).map(|(vertex, after): (_, Option<usize>)| {
                let span = tracing::trace_span!(target: "profile", "step", what = name(vertex), vertex, after);
                visit(vertex).instrument(span).map(move |success| (vertex, success))
            }));
            let Some((vertex, success)) = running.next().await else { return succeeded };
            succeeded[vertex] = success;
            if !success {
                continue;
            }
            for &dependent in dependents.waits(vertex) {
                unmet[dependent] -= 1;
                if unmet[dependent] == 0 {
                    ready.push((dependent, Some(vertex)));
                }
            }
        }
    }
}
