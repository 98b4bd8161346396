//! Phrases that read the same in text for people and in messages for programs.

use std::time::Duration;

use terrane_model::{Labels, Plan, PlanMode, Tally, Wait, WaitingBlock, listing};

/// The last line of an apply that succeeded.
pub fn completed(tally: Tally, mode: PlanMode) -> String {
    if mode == PlanMode::Destroy {
        return format!("Destroy complete! Resources: {} destroyed.", tally.destroy);
    }
    format!("Apply complete! {}", done(tally))
}

/// The last line of a round that has left something. Its number is not known to the apply of a saved plan.
pub fn round_completed(number: Option<usize>, tally: Tally) -> String {
    format!("Round{} complete. {}", number.map(|it| format!(" {it}")).unwrap_or_default(), done(tally))
}

fn done(tally: Tally) -> String {
    let objects = counts(tally, ["imported", "added", "changed", "destroyed", "forgotten"]);
    format!("Resources: {objects}.{}", actions(tally, "invoked"))
}

/// What follows "Waiting for". The blocks that it needs are named unless the words do so already.
pub fn awaited(wait: &Wait, labels: Labels) -> String {
    let names: Vec<_> = wait.needs.iter().map(|it| labels.id(&it.resource).unwrap_or_else(|| it.to_string())).collect();
    if names.iter().all(|name| wait.awaited.contains(name)) {
        return wait.awaited.clone();
    }
    format!("{}, after the changes of {}", wait.awaited, listing(names.iter(), 5))
}

/// The block, or those of its instances that wait.
pub fn waiting(block: &WaitingBlock, labels: Labels) -> Vec<String> {
    if block.instances.is_empty() {
        return vec![labels.id(&block.addr.resource).unwrap_or_else(|| block.pattern())];
    }
    block.instances.iter().map(|instance| labels.instance(instance)).collect()
}

/// What follows `Plan:`.
pub(crate) fn planned(tally: Tally) -> String {
    let objects = counts(tally, ["to import", "to add", "to change", "to destroy", "to forget"]);
    format!("{objects}.{}", actions(tally, "to invoke"))
}

/// What a plan says of the objects that `-minimal-refresh` has left out, if there are any.
pub(crate) fn unread(plan: &Plan) -> Option<String> {
    let objects = match plan.unread {
        0 => return None,
        1 => "1 object was".to_owned(),
        count => format!("{count} objects were"),
    };
    Some(format!("{objects} not read, because of -minimal-refresh. The plan misses any change made there by others."))
}

fn actions(tally: Tally, words: &str) -> String {
    if tally.invoke == 0 { String::new() } else { format!(" Actions: {} {words}.", tally.invoke) }
}

/// Imports and forgotten objects are mentioned only if there are any.
fn counts(tally: Tally, words: [&str; 5]) -> String {
    let unless_zero = |count| Some(count).filter(|count| *count > 0);
    let counts = [
        unless_zero(tally.import),
        Some(tally.add),
        Some(tally.change),
        Some(tally.destroy),
        unless_zero(tally.forget),
    ];
    let parts = counts.into_iter().zip(words).filter_map(|(count, word)| Some(format!("{} {word}", count?)));
    parts.collect::<Vec<_>>().join(", ")
}

/// Whole seconds as Go prints them: `5s`, `1m0s`, `1h2m3s`.
pub fn clock(elapsed: Duration) -> String {
    match (elapsed.as_secs() / 3600, elapsed.as_secs() / 60 % 60, elapsed.as_secs() % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes}m{seconds}s"),
    }
}
