//! How much of the machine a provider's process uses.

use std::time::Duration;
use std::{fs, thread};

/// The unit of the times in `/proc`, which Linux keeps the same for programs whatever its own clock does.
const TICK: Duration = Duration::from_millis(10);

/// The CPU time of the process `id` and of the programs that it has run, divided by the cores that may be used. Absent
/// on a system without `/proc`.
pub(crate) fn time_per_core(id: u32) -> Option<Duration> {
    let status = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    Some(TICK * ticks(&status)? / u32::try_from(thread::available_parallelism().ok()?.get()).ok()?)
}

/// Adds up the fields 14 to 17 of proc_pid_stat(5). The second is the program's name, which may hold anything.
fn ticks(status: &str) -> Option<u32> {
    let fields = status.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    fields.map(|field| field.parse::<u32>().ok()).try_fold(0_u32, |sum, ticks| sum.checked_add(ticks?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_times_of_a_process_and_its_children_are_added() {
        assert_eq!(ticks("7 (a b) c) S 1 7 7 0 -1 4194560 5 6 7 8 1000 200 30 4 20 0 9"), Some(1234));
        assert_eq!(time_per_core(std::process::id()).is_some(), cfg!(target_os = "linux"));
    }
}
