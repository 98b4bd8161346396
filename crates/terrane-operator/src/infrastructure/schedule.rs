//! What the controller remembers of an object between passes. All of it may be lost: an object is then tried at once.

use std::time::{Duration, Instant};

use kube::ResourceExt;

use super::operation::{Request, request};
use super::{Cluster, Infrastructure};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

#[derive(Clone, Default)]
pub(super) struct Schedule {
    /// The generation of the Cluster at the last success.
    pub(super) cluster_generation: Option<i64>,
    failure: Option<LastFailure>,
}

#[derive(Clone)]
struct LastFailure {
    circumstances: Circumstances,
    pause: Duration,
    at: Instant,
}

/// What makes it worth trying again early. The status is not among it, as each try writes that.
#[derive(Clone, PartialEq)]
pub(super) struct Circumstances {
    generations: [Option<i64>; 2],
    request: Option<Request>,
    timestamp: Option<String>,
    is_deleting: bool,
}

impl Circumstances {
    pub(super) fn of(infra: &Infrastructure, cluster: Option<&Cluster>) -> Self {
        Self {
            generations: [infra.metadata.generation, cluster.and_then(|cluster| cluster.metadata.generation)],
            request: request(infra),
            timestamp: infra.annotations().get("gardener.cloud/timestamp").cloned(),
            is_deleting: infra.metadata.deletion_timestamp.is_some(),
        }
    }

    /// As they are once the annotation that asked for a reconcile has been removed.
    pub(super) fn acknowledged(&mut self) {
        self.request = None;
    }
}

impl Schedule {
    /// What is left of the pause after a failure.
    pub(super) fn remaining(&self, circumstances: &Circumstances, now: Instant) -> Option<Duration> {
        let failure = self.failure.as_ref().filter(|failure| failure.circumstances == *circumstances)?;
        failure.pause.checked_sub(now.duration_since(failure.at)).filter(|left| !left.is_zero())
    }

    /// Gives the pause, which doubles while nothing else changes.
    pub(super) fn failed(&mut self, circumstances: Circumstances, now: Instant) -> Duration {
        let earlier = self.failure.take().filter(|failure| failure.circumstances == circumstances);
        let pause = earlier.map_or(SHORTEST_PAUSE, |failure| (failure.pause * 2).min(LONGEST_PAUSE));
        self.failure = Some(LastFailure { circumstances, pause, at: now });
        pause
    }

    pub(super) fn succeeded(&mut self, cluster: &Cluster) {
        *self = Self { cluster_generation: cluster.metadata.generation, failure: None };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::infrastructure::operation::ANNOTATION;

    #[test]
    fn the_pause_doubles_up_to_a_limit_and_a_new_request_ends_it() {
        let (mut infra, now) = (Infrastructure::new("a", Default::default()), Instant::now());
        let (mut schedule, same) = (Schedule::default(), Circumstances::of(&infra, None));

        let pauses: Vec<_> = (0..10).map(|_| schedule.failed(same.clone(), now).as_secs()).collect();

        assert_eq!(pauses, [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
        assert_eq!(schedule.remaining(&same, now + Duration::from_secs(100)), Some(Duration::from_secs(200)));
        assert_eq!(schedule.remaining(&same, now + LONGEST_PAUSE), None);
        infra.annotations_mut().insert(ANNOTATION.into(), "reconcile".into());
        assert_eq!(schedule.remaining(&Circumstances::of(&infra, None), now), None);
    }
}
