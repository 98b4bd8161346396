//! CPU time, as the system counts it.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// Of this process, and of the children that it has waited for.
#[derive(Clone, Copy, Default)]
pub(super) struct Cpu {
    pub(super) own: Duration,
    pub(super) children: Duration,
}

impl Cpu {
    /// It includes the time of a script that became this program by `exec`.
    pub(super) fn so_far() -> Self {
        let of = |who| {
            let micros = getrusage(who).map_or(0, |it| (it.user_time() + it.system_time()).num_microseconds());
            Duration::from_micros(micros.unsigned_abs())
        };
        Self { own: of(UsageWho::RUSAGE_SELF), children: of(UsageWho::RUSAGE_CHILDREN) }
    }

    pub(super) fn since(self, earlier: Self) -> Self {
        Self { own: self.own.saturating_sub(earlier.own), children: self.children.saturating_sub(earlier.children) }
    }
}
