//! The texts of Go's errors for a timeout and a reset connection. Terragrunt and Terratest look for these in a
//! command's output, and run the command again if they find one.
//!
//! They end an error's text, on a line of their own. That is indented, so that it is not wrapped.

use std::error::Error;
use std::io;

/// What to add to the text of an error that is a timeout.
pub const TIMED_OUT: &str = ":\n  tcp: i/o timeout (Client.Timeout exceeded while awaiting headers)";
const RESET: &str = ":\n  tcp: read: connection reset by peer";

/// What to add to the text of `error`: nothing, unless it is a timeout or a reset connection.
pub fn retry_words(error: &(dyn Error + 'static)) -> &'static str {
    for cause in std::iter::successors(Some(error), |&error| error.source()) {
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        if kind == Some(io::ErrorKind::TimedOut) || cause.downcast_ref().is_some_and(reqwest::Error::is_timeout) {
            return TIMED_OUT;
        }
        if kind == Some(io::ErrorKind::ConnectionReset) {
            return RESET;
        }
    }
    ""
}
