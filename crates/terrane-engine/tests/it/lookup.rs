//! With a recovery that can look objects up, an interrupted create leaves neither a duplicate nor a stray.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use terrane_engine::{Finding, Missing, Recovery};
use terrane_model::{Diagnostic, InstanceAddr, PlanOptions};

use crate::world::{Cloud, Fault, Thing, World, destroy, summary, thing, titles};

type Verdict = fn(String) -> Result<Finding, Diagnostic>;

struct ByName {
    cloud: Arc<Cloud>,
    verdict: Verdict,
    suspects: Vec<InstanceAddr>,
}

#[async_trait]
impl Recovery for ByName {
    fn suspects(&self) -> Vec<InstanceAddr> {
        self.suspects.clone()
    }

    async fn find(&self, missing: Missing<'_>) -> Result<Finding, Diagnostic> {
        assert_eq!(missing.interrupted, self.suspects.is_empty());
        let name = missing.instance.resource.name.to_string();
        if !self.cloud.names().contains(&name) {
            return Ok(Finding::Absent);
        }
        (self.verdict)(self.cloud.find(&name).get("id").unwrap().as_str().unwrap().into())
    }
}

const WHOLE: Verdict = |id| Ok(Finding::Whole(id));

fn chain() -> [Thing; 3] {
    [thing("network"), thing("cluster").reading("network"), thing("app").reading("cluster")]
}

/// The cluster exists, and the run died before it had learnt the id.
async fn crashed(verdict: Verdict) -> World {
    let mut world = World::default();
    world.cloud.fail("cluster", Fault::Stuck);
    assert!(tokio::time::timeout(Duration::from_secs(5), world.apply(&chain())).await.is_err());
    world.cloud.heal();
    world.recovery = Some(Arc::new(ByName { cloud: world.cloud.clone(), verdict, suspects: Vec::new() }));
    world
}

#[tokio::test(start_paused = true)]
async fn what_is_found_is_imported_and_not_made_again() {
    let world = crashed(WHOLE).await;
    assert_eq!(titles(&world.plan(&chain()).await.diagnostics), [""; 0]);

    let applied = world.apply(&chain()).await;

    assert_eq!(applied.tally.import, 1);
    assert_eq!(world.cloud.log(), ["Create app"]);
    assert!(world.store.stored().journal.is_empty());
    assert_eq!(summary(&world.plan(&chain()).await), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_destroy_takes_what_is_found_before_what_that_needs() {
    let world = crashed(WHOLE).await;

    world.apply_with(&chain(), &destroy()).await;

    assert_eq!(world.cloud.log(), ["Delete cluster", "Delete network"]);
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_object_is_replaced() {
    let world = crashed(|id| Ok(Finding::Unfinished(id))).await;

    world.converge(&chain()).await;

    assert_eq!(world.cloud.log(), ["Delete cluster", "Create cluster", "Create app"]);
}

#[tokio::test(start_paused = true)]
async fn an_absent_object_is_created_without_a_warning() {
    let world = crashed(WHOLE).await;
    world.cloud.lose("cluster");

    let reply = world.plan(&chain()).await;

    assert_eq!(summary(&reply), ["thing.app Create", "thing.cluster Create"]);
    assert_eq!(titles(&reply.diagnostics), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_recovery_that_cannot_tell_leaves_the_warning_and_one_that_fails_stops_the_plan() {
    let unsure = crashed(|_| Ok(Finding::Unknown)).await.plan(&chain()).await;
    assert_eq!(titles(&unsure.diagnostics), ["A create was interrupted"]);

    let failed = crashed(|_| Err(Diagnostic::error("The cloud is down", ""))).await.plan(&chain()).await;
    assert!(failed.value.is_none());
    assert_eq!(failed.diagnostics[0].about.as_ref().unwrap().to_string(), "thing.cluster");
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_leaves_the_object_out_stores_nothing_of_it() {
    let world = crashed(WHOLE).await;
    let targets = vec!["thing.network".parse().unwrap()];

    world.apply_with(&chain(), &PlanOptions { targets, ..PlanOptions::default() }).await;

    assert_eq!(world.addresses(), ["thing.network"]);
    world.converge(&chain()).await;
    assert_eq!(world.cloud.names(), ["app", "cluster", "network"]);
}

#[tokio::test(start_paused = true)]
async fn suspects_are_looked_for_without_a_journal() {
    let cloud = World::with(&chain()[..2]).await.cloud;
    let suspects = ["thing.network", "thing.cluster", "thing.app"].map(|addr| addr.parse().unwrap()).into();
    let recovery = Arc::new(ByName { cloud: cloud.clone(), verdict: WHOLE, suspects });
    let world = World { cloud, recovery: Some(recovery), ..World::default() };

    world.converge(&chain()).await;

    assert_eq!(world.cloud.log(), ["Create app"]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_moves_is_not_found_a_second_time() {
    let mut world = World::with(&[thing("network")]).await;
    let suspects = ["thing.network", "thing.network[0]"].map(|addr| addr.parse().unwrap()).into();
    world.recovery = Some(Arc::new(ByName { cloud: world.cloud.clone(), verdict: WHOLE, suspects }));

    world.converge(&[Thing { count: Some(1), ..thing("network") }]).await;

    // A thing is named after its address, so the move renames it.
    assert_eq!(world.cloud.log(), ["Update network[0]"]);
    assert_eq!(world.addresses(), ["thing.network[0]"]);
}
