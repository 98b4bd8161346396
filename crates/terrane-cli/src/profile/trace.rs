//! Writes a recording in the Trace Event format, which Perfetto opens.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::recorder::{Kind, Recording, Span};

/// The tracks above those of the work.
const FIXED_TRACKS: [&str; 2] = ["Phases", "Critical path"];

pub(super) fn write(recording: &Recording, mut output: impl Write) -> io::Result<()> {
    let phases = || recording.of_kind(Kind::Phase).map(|(index, _)| index);
    let critical = phases().flat_map(|phase| recording.critical_path(phase));
    let (placed, lanes) = lay_out(recording);
    let work = placed.into_iter().map(|(index, lane)| (index, FIXED_TRACKS.len() + lane));
    let slices = phases().map(|index| (index, 0)).chain(critical.map(|index| (index, 1))).chain(work);
    let names = FIXED_TRACKS.map(String::from).into_iter().chain((1..=lanes).map(|lane| format!("Work {lane}")));

    write!(output, r#"{{"otherData":{},"traceEvents":["#, json!(recording.counters))?;
    write!(output, "\n{}", json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "terrane"}}))?;
    for (track, name) in names.enumerate() {
        let naming = json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": track + 2, "args": {"name": name}});
        write!(output, ",\n{naming}")?;
    }
    for (index, track) in slices {
        write!(output, ",\n{}", slice(&recording.spans[index], track))?;
    }
    for (provider, window) in &recording.windows {
        for (time, size) in &window.sizes {
            let name = format!("Window: {provider}");
            let counter =
                json!({"ph": "C", "name": name, "ts": time.as_micros() as u64, "pid": 1, "args": {"size": size}});
            write!(output, ",\n{counter}")?;
        }
    }
    writeln!(output, "]}}")?;
    output.flush()
}

/// Both ends are rounded alike, so that what lies within another span still does.
fn slice(span: &Span, track: usize) -> Json {
    let category = match span.kind {
        Kind::Phase => "phase",
        Kind::Step => "step",
        Kind::Object => "object",
        Kind::Work if span.provider.is_some() => "provider",
        Kind::Work => "engine",
    };
    let [start, end] = [span.start, span.end].map(|time| time.as_micros() as u64);
    let length = end.saturating_sub(start);
    json!({"ph": "X", "name": span.title(), "cat": category, "ts": start, "dur": length, "pid": 1, "tid": track + 2})
}

/// Gives each object and piece of work a lane, and the number of lanes. The slices of one track must nest, so a span
/// goes below its parent if that place is free, and otherwise in the first lane that is.
fn lay_out(recording: &Recording) -> (Vec<(usize, usize)>, usize) {
    let spans = &recording.spans;
    // The spans that are open in each lane, outermost first.
    let mut lanes: Vec<Vec<usize>> = Vec::new();
    let mut lane_of = vec![None; spans.len()];
    let innermost = |lane: &mut Vec<usize>, now: Duration| {
        while lane.pop_if(|open| spans[*open].end <= now).is_some() {}
        lane.last().copied()
    };
    for (index, span) in spans.iter().enumerate().filter(|(_, span)| matches!(span.kind, Kind::Object | Kind::Work)) {
        let below_parent = span.parent.filter(|&parent| span.end <= spans[parent].end).and_then(|parent| {
            lane_of[parent].filter(|&lane: &usize| innermost(&mut lanes[lane], span.start) == Some(parent))
        });
        let free = below_parent.or_else(|| lanes.iter_mut().position(|lane| innermost(lane, span.start).is_none()));
        let lane = free.unwrap_or_else(|| {
            lanes.push(Vec::new());
            lanes.len() - 1
        });
        lanes[lane].push(index);
        lane_of[index] = Some(lane);
    }
    let placed = lane_of.into_iter().enumerate().filter_map(|(index, lane)| Some((index, lane?)));
    (placed.collect(), lanes.len())
}
