//! Keeps a panic in the user's code from unwinding into the engine.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static HOLDS_SECRET: Cell<bool> = const { Cell::new(false) };
}

/// A panic in the user's code.
#[derive(Debug, PartialEq)]
pub(crate) struct Panic {
    pub(crate) message: String,
}

/// Gives the result of `work`, or its panic.
pub(crate) fn catch<T>(holds_secret: bool, work: impl FnOnce() -> T) -> Result<T, Panic> {
    let before = HOLDS_SECRET.replace(holds_secret);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    HOLDS_SECRET.set(before);
    result.map_err(|payload| match payload.downcast::<String>() {
        Ok(message) => Panic { message: *message },
        Err(payload) => Panic { message: payload.downcast_ref::<&str>().unwrap_or(&"no message").to_string() },
    })
}

/// Keeps the process's panic hook from printing what may quote a secret.
#[cfg(feature = "engine-core")]
pub(crate) fn silence_panics_over_secrets() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !HOLDS_SECRET.get() {
            usual(panic);
        }
    }));
}

#[cfg(all(test, feature = "engine-core"))]
mod tests {
    use super::*;

    thread_local! {
        static PRINTED: Cell<usize> = const { Cell::new(0) };
    }

    #[test]
    fn only_a_panic_over_a_secret_is_kept_from_the_hook() {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PRINTED.set(PRINTED.get() + 1);
            usual(panic);
        }));
        silence_panics_over_secrets();

        let printed = [true, false].map(|is_secret| (catch::<()>(is_secret, || panic!("no")), PRINTED.get()));

        assert_eq!(printed, [(Err(Panic { message: "no".into() }), 0), (Err(Panic { message: "no".into() }), 1)]);
    }
}
