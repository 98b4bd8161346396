//! Errors lose no object, and delete none.

use terrane_model::{Diagnostics, Plan};

use crate::world::{Fault, Sketch, Thing, World, summary, thing, titles};

async fn refusal(world: &World, things: &[Thing], plan: &Plan) -> Diagnostics {
    world.engine(Sketch::new(things)).apply(plan, &mut world.store.clone()).await.diagnostics
}

#[tokio::test(start_paused = true)]
async fn a_create_that_fails_half_way_is_stored_tainted_and_then_replaced() {
    let (world, things) = (World::default(), [thing("db"), thing("app").reading("db"), thing("other")]);
    world.cloud.fail("db", Fault::HalfDone);

    let applied = world.apply(&things).await;

    assert_eq!(titles(&applied.diagnostics), ["The cloud failed"]);
    assert_eq!(world.addresses(), ["thing.db", "thing.other"]);
    assert!(world.object("thing.db").tainted);
    assert_eq!(summary(&world.plan(&things).await), ["thing.app Create", "thing.db Replace(DeleteFirst)"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_update_or_delete_keeps_the_object_as_it_was() {
    let world = World::with(&[thing("a"), thing("b")]).await;
    let before = world.state();
    for name in ["a", "b"] {
        world.cloud.fail(name, Fault::Refused);
    }

    let applied = world.apply(&[Thing { size: 2, ..thing("a") }]).await;

    assert_eq!(titles(&applied.diagnostics), ["The cloud failed"; 2]);
    assert_eq!(world.state(), before);
}

#[tokio::test(start_paused = true)]
async fn a_failed_successor_leaves_the_old_object_in_place() {
    let server = |zone| [Thing { create_first: true, zone, ..thing("server") }];
    let world = World::with(&server(0)).await;
    let before = world.state();

    world.cloud.fail("server", Fault::Refused);
    world.apply(&server(1)).await;
    assert_eq!(world.state(), before);

    world.cloud.fail("server", Fault::HalfDone);
    world.apply(&server(1)).await;
    assert_eq!(world.addresses(), ["thing.server", "thing.server (deposed object 00000001)"]);

    world.cloud.heal();
    world.converge(&server(1)).await;
    assert_eq!(world.cloud.log(), ["Create server", "Delete server", "Delete server"]);
    assert_eq!((world.addresses(), world.cloud.names()), (vec!["thing.server".into()], vec!["server".into()]));
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_breaks_the_plan_is_an_error_and_is_stored() {
    let world = World::default();
    world.cloud.fail("a", Fault::Fickle);

    let applied = world.apply(&[thing("a")]).await;

    assert_eq!(titles(&applied.diagnostics), ["Provider produced inconsistent result after apply"]);
    assert!(applied.diagnostics[0].detail.contains("thing.a.size"));
    assert!(world.object("thing.a").tainted);
}

#[tokio::test(start_paused = true)]
async fn a_failed_provisioner_taints_its_object() {
    let world = World::default();
    let provisioned = |name, command| Thing { provisioner: Some(command), ..thing(name) };

    let applied = world.apply(&[provisioned("bad", "false"), provisioned("good", "true")]).await;

    assert_eq!(titles(&applied.diagnostics), ["local-exec provisioner error"]);
    assert_eq!((world.object("thing.bad").tainted, world.object("thing.good").tainted), (true, false));
}

#[tokio::test(start_paused = true)]
async fn a_block_that_does_not_evaluate_keeps_its_objects_and_those_of_its_dependents() {
    let many = Thing { count: Some(2), ..thing("many") };
    let user = Thing { count: Some(2), ..thing("user").reading("many") };
    let world = World::with(&[many.clone(), user.clone()]).await;

    for faulty in [Thing { unknown_count: true, ..many.clone() }, Thing { broken: true, ..many }] {
        let things = [faulty, Thing { count: Some(0), ..user.clone() }];
        let reply = world.plan(&things).await;

        assert_eq!(summary(&reply), [""; 0]);
        assert_eq!(titles(&refusal(&world, &things, &reply.value.unwrap()).await), ["Cannot apply incomplete plan"]);
        assert_eq!(world.addresses().len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_is_refused_once_the_state_has_changed() {
    let world = World::with(&[thing("a")]).await;
    let plan = world.plan(&[]).await.value.unwrap();
    world.converge(&[Thing { size: 1, ..thing("a") }]).await;
    assert_eq!(titles(&refusal(&world, &[], &plan).await), ["Saved plan is stale"]);

    let other = World::with(&[thing("a")]).await;
    assert_eq!(titles(&refusal(&other, &[], &plan).await), ["Saved plan does not match the given state"]);
    assert_eq!((world.cloud.names().len(), other.cloud.names().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn draining_lets_a_running_create_finish_and_starts_no_other() {
    let (world, things) = (World::default(), [thing("first"), thing("second").reading("first")]);
    world.cloud.delay(&[60_000]);
    let interrupt = async {
        world.cloud.changed.notified().await;
        world.interrupt.drain();
    };

    let (applied, ()) = tokio::join!(world.apply(&things), interrupt);

    assert_eq!(titles(&applied.diagnostics), ["Operation cancelled"]);
    assert_eq!(world.addresses(), ["thing.first"]);
    assert!(!world.object("thing.first").tainted);
}

#[tokio::test(start_paused = true)]
async fn stopping_cuts_a_create_short_and_keeps_its_answer() {
    let (world, things) = (World::default(), [thing("slow")]);
    world.cloud.fail("slow", Fault::Stuck);
    let interrupt = async {
        world.cloud.changed.notified().await;
        world.interrupt.stop();
    };

    let (applied, ()) = tokio::join!(world.apply(&things), interrupt);

    assert!(applied.diagnostics.has_errors());
    assert!(world.object("thing.slow").tainted);
}

#[tokio::test(start_paused = true)]
async fn an_error_hides_an_argument_that_only_the_schema_calls_sensitive() {
    let world = World::default();
    world.cloud.make_names_secret();
    world.cloud.fail("password", Fault::Refused);

    let applied = world.apply(&[thing("password")]).await;

    assert_eq!(applied.diagnostics[0].detail, "It is about (sensitive value).");
}
