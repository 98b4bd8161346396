//! Sums a recording up for people.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use super::cpu::Cpu;
use super::recorder::{Kind, Recording, Window};

/// How many rows a table may have.
const ROWS: usize = 12;

pub(super) fn report(recording: &Recording) -> Vec<String> {
    let total = recording.length;
    let Cpu { own, children } = recording.cpu;
    let mut lines = vec![
        String::new(),
        format!("Timings: {} in all. CPU: {} in terrane, {} in providers.", time(total), time(own), time(children)),
        String::new(),
    ];
    lines.extend(
        recording.of_kind(Kind::Phase).map(|(_, phase)| format!("{:>10}  {}", time(phase.length()), phase.what)),
    );
    lines.extend(work(recording));
    lines.extend(recording.windows.iter().flat_map(|(provider, it)| window(provider, it)));
    lines.extend(recording.of_kind(Kind::Phase).flat_map(|(phase, _)| critical_path(recording, phase)));
    lines
}

/// The kinds of work that took longest. Calls overlap, so their sum can be more than the run took.
fn work(recording: &Recording) -> Vec<String> {
    let mut by_title: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, span) in recording.of_kind(Kind::Work) {
        by_title.entry(span.title()).or_default().push(index);
    }
    let length = |index: &usize| recording.spans[*index].length();
    let mut kinds: Vec<_> =
        by_title.into_iter().map(|(title, all)| (all.iter().map(length).sum(), title, all)).collect();
    kinds.sort_by_key(|(sum, ..): &(Duration, _, _)| Reverse(*sum));

    let rows = kinds.into_iter().take(ROWS).filter_map(|(sum, title, all)| {
        let longest = all.iter().copied().max_by_key(length)?;
        let mut around = recording.around(longest).map(|index| &recording.spans[index]);
        let owner = around.find(|span| matches!(span.kind, Kind::Object | Kind::Step));
        let owner = owner.map(|span| format!(" ({})", span.what)).unwrap_or_default();
        Some(format!("{:>10}{:>8}{:>10}  {title}{owner}", time(sum), all.len(), time(length(&longest))))
    });
    let heading = format!("{:>10}{:>8}{:>10}  Work (and what the longest was for)", "Sum", "Count", "Longest");
    [String::new(), heading].into_iter().chain(rows).collect()
}

/// The size of a provider's window for reads over time, and what throttling has cost. Of many sizes it shows a sample,
/// with the first, the last, the largest and the smallest.
fn window(provider: &str, Window { sizes, losses }: &Window) -> Vec<String> {
    let by_size = |index: &usize| sizes[*index].1;
    let sample = (0..sizes.len()).step_by(sizes.len().div_ceil(ROWS - 3).max(1));
    let notable =
        [(0..sizes.len()).max_by_key(by_size), (0..sizes.len()).min_by_key(by_size), sizes.len().checked_sub(1)];
    let shown: BTreeSet<_> = sample.chain(notable.into_iter().flatten()).collect();
    let rows = shown.into_iter().map(|index| format!("{:>10}{:>8}", time(sizes[index].0), sizes[index].1));
    let heading = format!("{:>10}{:>8}  Reads at once: {provider}", "From", "Window");
    let lost = format!(
        "{:>10}{:>8}  Lost to throttling, summed over the reads that were late or repeated",
        time(losses.iter().sum()),
        losses.len()
    );
    [String::new(), heading].into_iter().chain(rows).chain([lost]).collect()
}

/// The longest steps of a phase's critical path, in order. A phase of less than a tenth of the run has none.
fn critical_path(recording: &Recording, phase: usize) -> Vec<String> {
    let spans = &recording.spans;
    let mut path = recording.critical_path(phase);
    if path.is_empty() || spans[phase].length() < recording.length / 10 {
        return Vec::new();
    }
    let all = path.len();
    path.sort_by_key(|&step| Reverse(spans[step].length()));
    path.truncate(ROWS);
    path.sort_unstable();

    // A step is queued while `-parallelism` or a window lets nothing of it run. Its parts come in the order of their starts.
    let mut busy: HashMap<usize, (Duration, Duration)> = path.iter().map(|&step| (step, Default::default())).collect();
    for part in spans {
        if let Some((sum, until)) = part.parent.and_then(|step| busy.get_mut(&step)) {
            *sum += part.end.saturating_sub(part.start.max(*until));
            *until = part.end.max(*until);
        }
    }
    let rows = path.iter().map(|step| {
        let span = &spans[*step];
        let (working, _) = busy[step];
        let queued = span.length().saturating_sub(working);
        format!("{:>10}{:>10}{:>10}  {}", time(span.start), time(span.length()), time(queued), span.what)
    });
    let part = if all > ROWS { format!(" (the longest {ROWS} of {all} steps)") } else { String::new() };
    let heading =
        format!("{:>10}{:>10}{:>10}  Critical path: {}{part}", "Ready at", "Took", "Queued", spans[phase].what);
    [String::new(), heading].into_iter().chain(rows).collect()
}

fn time(length: Duration) -> String {
    match length.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds => format!("{:.1} ms", seconds * 1000.0),
    }
}
