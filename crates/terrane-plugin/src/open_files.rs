//! The process's limit on open files. Each provider takes four, and the usual soft limit is 256 or 1,024.

use std::sync::OnceLock;

use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use tokio::process::Command;

/// The hard limit may be a billion. Programs that libraries start inherit ours, and some close every possible file.
/// macOS refuses more than its `OPEN_MAX`.
const WANTED: rlim_t = if cfg!(target_os = "macos") { 10_240 } else { 65_536 };

/// The soft and the hard limit from before the soft one was raised.
static ORIGINAL: OnceLock<(rlim_t, rlim_t)> = OnceLock::new();

/// Raises the soft limit as far as is allowed and useful. It is for the owner of the process to call.
pub fn raise_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && soft < WANTED.min(hard)
        && setrlimit(Resource::RLIMIT_NOFILE, WANTED.min(hard), hard).is_ok()
    {
        ORIGINAL.get_or_init(|| (soft, hard));
    }
}

/// Gives a child the limit that the user set, as Go does. A program that uses `select` breaks above 1,024.
#[expect(unsafe_code, reason = "a child's limit can only be set between fork and exec")]
pub fn with_original_limit(command: &mut Command) -> &mut Command {
    let Some(&(soft, hard)) = ORIGINAL.get() else { return command };
    // SAFETY: the closure makes one system call, and does not allocate.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?)) }
}
