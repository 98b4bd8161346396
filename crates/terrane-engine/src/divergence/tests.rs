//! Journals that another tool has overtaken, in the cases that a real kill seldom hits.

use terrane_model::{Attributes, DeposedKey, OperationId, ProviderAddr, ProviderSource};

use super::*;

fn at(name: &str) -> ObjectAddr {
    format!("thing.{name}").parse::<InstanceAddr>().expect("an address").current()
}

fn thing(id: &str, secret: &str) -> Arc<StoredObject> {
    let attributes = Attributes::Json(format!(r#"{{"id":{id:?},"secret":{secret:?}}}"#).into());
    Arc::new(StoredObject::new(ProviderAddr::default_for(ProviderSource::builtin()).into(), 0, attributes))
}

/// The records of an operation on `thing.x`. Without `writes` it has not ended.
fn records(operation: Operation, writes: &[(ObjectAddr, Option<Arc<StoredObject>>)]) -> Vec<Record> {
    let id = OperationId(operation as u64);
    let end = (!writes.is_empty()).then(|| Record::End { id: Some(id), writes: writes.to_vec() });
    [Record::Begin(Interrupted::new(id, at("x"), operation))].into_iter().chain(end).collect()
}

fn stored(name: &str, object: Arc<StoredObject>, journal: Vec<Record>) -> Stored {
    Stored { state: State { objects: [(at(name), object)].into(), ..State::default() }, journal }
}

#[test]
fn an_interrupted_replacement_is_not_taken_for_the_object_that_it_had_deleted() -> Result<(), Diagnostic> {
    let journal = [records(Operation::Delete, &[(at("x"), None)]), records(Operation::Create, &[])].concat();
    let stored = stored("x", thing("old", ""), journal);

    let Merged { state, open, .. } = Divergence::of(&stored, true).resolve()?;

    let next = Stored { state, journal: open.into_iter().map(Record::Begin).collect() }.recover();
    assert_eq!(next.interrupted_creates().collect::<Vec<_>>(), [&at("x")]);
    Ok(())
}

#[test]
fn one_id_is_a_conflict_where_a_refresh_would_not_mend_the_record() {
    let tainted = Arc::new(StoredObject { tainted: true, ..(*thing("name", "new")).clone() });
    for (operation, theirs, conflicts) in [
        (Operation::Create, thing("name", "old"), 1),
        (Operation::Update, tainted, 1),
        (Operation::Create, thing("name", "new"), 0),
        (Operation::Update, thing("name", "old"), 0),
    ] {
        let stored = stored("x", theirs, records(operation, &[(at("x"), Some(thing("name", "new")))]));

        let choices: Vec<_> = Divergence::of(&stored, true).differences.iter().map(|it| it.choice).collect();

        assert_eq!(choices, vec![None; conflicts], "{stored:?}");
    }
}

#[test]
fn a_created_object_is_taken_for_moved_only_if_more_than_its_id_agrees() {
    for (theirs, choice) in [(thing("same", "ours"), Some(Side::State)), (thing("same", "theirs"), None)] {
        let stored = stored("y", theirs, records(Operation::Create, &[(at("x"), Some(thing("same", "ours")))]));

        assert_eq!(Divergence::of(&stored, true).differences[0].choice, choice);
    }
}

#[test]
fn a_replaced_object_is_deposed_only_if_the_state_still_has_it_there() -> Result<(), Diagnostic> {
    let deposed = ObjectAddr { deposed: Some(DeposedKey(1)), ..at("x") };
    let writes = [(deposed.clone(), Some(thing("old", ""))), (at("x"), Some(thing("new", "")))];
    for (place, expected) in [("x", deposed), ("y", at("y"))] {
        let stored = stored(place, thing("old", ""), records(Operation::Create, &writes));
        let mut divergence = Divergence::of(&stored, true);
        divergence.differences[0].choice = Some(Side::Journal);

        let Merged { state, rejected, .. } = divergence.resolve()?;

        assert_eq!(state.objects, [(at("x"), thing("new", "")), (expected, thing("old", ""))].into());
        assert!(rejected.is_none());
    }
    Ok(())
}

#[test]
fn an_object_that_another_run_has_deposed_is_not_kept_twice() -> Result<(), Diagnostic> {
    let mut stored =
        stored("x", thing("new", ""), records(Operation::Update, &[(at("x"), Some(thing("old", "updated")))]));
    stored.state.objects.insert(ObjectAddr { deposed: Some(DeposedKey(1)), ..at("x") }, thing("old", ""));
    let mut divergence = Divergence::of(&stored, true);
    divergence.differences[0].choice = Some(Side::Journal);

    assert_eq!(divergence.resolve()?.state.objects, [(at("x"), thing("old", "updated"))].into());
    Ok(())
}
