//! Seeded histories: a random program is applied and edited, and the apply of the edit is played once for each of its
//! steps, with a random mishap at that step. A second writer may come during or after it, and what the first could not
//! save is then merged. A later run must then find everything, and converge. Some counts are not known until other
//! things have been made, so that an apply takes several rounds.
//!
//! `TERRANE_HISTORIES` says how many to run at least, and `TERRANE_SEED` where to begin. A seed fixes the programs,
//! the delays and the mishaps. Evaluations run on a thread, so those of one instant may end in another order.

mod audit;
mod fate;
mod history;
mod minimal_refresh;
mod others;
mod rounds;
mod scenario;
mod store;

use std::collections::BTreeMap;

use self::history::Sabotage;

/// What a campaign went through.
#[derive(Debug, Default)]
struct Census {
    scenarios: u64,
    histories: u64,
    /// How often each mishap struck, and each outcome of note came about.
    events: BTreeMap<String, u64>,
}

impl Census {
    fn count(&mut self, event: impl ToString) {
        *self.events.entry(event.to_string()).or_default() += 1;
    }
}

fn campaign(first_seed: u64, histories: u64, sabotage: Option<Sabotage>) -> Result<Census, String> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).max_blocking_threads(1).build().unwrap();
    let mut census = Census::default();
    while census.histories < histories {
        let seed = first_seed + census.scenarios;
        let explored = runtime.block_on(history::explore(seed, sabotage, &mut census));
        explored.map_err(|violation| format!("TERRANE_SEED={seed}: {violation}"))?;
        census.scenarios += 1;
    }
    Ok(census)
}

#[test]
#[allow(clippy::print_stdout)]
fn no_history_forgets_or_misorders_anything() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let census = campaign(setting("TERRANE_SEED", 0), setting("TERRANE_HISTORIES", 250), None);
    let census = census.unwrap_or_else(|violation| panic!("{violation}"));
    println!("{census:#?}");
    let of_rounds = ["a later round", "a change waited to keep the order", "a mishap in a later round"];
    let of_writers = ["Suspend", "a second writer: OpenTofu", "merged errored.tfstate", "chose a side in a conflict"];
    for event in of_rounds.into_iter().chain(of_writers) {
        assert!(census.events.contains_key(event), "no history had this: {event}");
    }
}

#[track_caller]
fn assert_caught(sabotage: Sabotage, complaint: &str) {
    let violation = campaign(0, 5000, Some(sabotage)).unwrap_err();
    assert!(violation.contains(complaint), "{violation}");
}

#[test]
fn a_store_that_does_not_sync_results_is_caught() {
    assert_caught(Sabotage::UnsyncedResults, "was reported as done, and is forgotten");
}

#[test]
fn a_store_that_does_not_sync_beginnings_is_caught() {
    assert_caught(Sabotage::UnsyncedBeginnings, "is neither in the state nor named");
}

#[test]
fn puts_that_do_not_wait_are_caught() {
    assert_caught(Sabotage::IgnoredDependsOn, "did not wait for");
}

#[test]
fn deletes_that_do_not_wait_are_caught() {
    assert_caught(Sabotage::ErasedDependencies, "was still in use");
}

#[test]
fn deleting_an_object_of_a_waiting_block_is_caught() {
    assert_caught(Sabotage::GuessedCount, "was deleted while its block waited");
}

#[test]
fn a_delete_that_does_not_wait_for_a_later_round_is_caught() {
    assert_caught(Sabotage::ReleasedDeletes, "did not wait for a later round");
}

#[test]
fn a_rescued_state_that_replaces_the_stored_one_is_caught() {
    assert_caught(Sabotage::PushedOver, "of the second writer is erased");
}

#[test]
fn a_rescued_state_that_is_left_out_is_caught() {
    assert_caught(Sabotage::DroppedRescue, "of the first run is lost");
}

#[test]
fn a_suspended_holder_that_goes_on_writing_is_caught() {
    assert_caught(Sabotage::NoFence, "wrote after it had lost its lock");
}
