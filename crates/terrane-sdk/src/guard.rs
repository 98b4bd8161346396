//! Keeps a panic in the user's code from unwinding into the engine.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static HOLDS_SECRET: Cell<bool> = const { Cell::new(false) };
}

/// Gives the result of `work`, or the message of its panic.
pub(crate) fn catch<T>(holds_secret: bool, work: impl FnOnce() -> T) -> Result<T, String> {
    let before = HOLDS_SECRET.replace(holds_secret);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    HOLDS_SECRET.set(before);
    result.map_err(|payload| match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(payload) => payload.downcast_ref::<&str>().unwrap_or(&"no message").to_string(),
    })
}

/// Keeps the process's panic hook from printing what may quote a secret.
#[cfg(feature = "run")]
pub(crate) fn silence_panics_over_secrets() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !HOLDS_SECRET.get() {
            usual(panic);
        }
    }));
}
