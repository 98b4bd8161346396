//! Writes to standard output and error from a thread of their own, in order.
//!
//! A reader that stalls, such as a pager, must not stall the run: its lock would lose its heartbeat, and results would
//! not reach the journal.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SendError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::stdio;

/// After a write, lines gather for this long, so that thousands of them wake the reader only now and then.
const GATHER: Duration = Duration::from_millis(10);

static QUEUE: Mutex<Option<Sender<(Stream, String)>>> = Mutex::new(None);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stream {
    Output,
    Error,
}

impl Stream {
    /// Writes at once if there is no [`Outlet`]. A failure is reported when the command has ended.
    pub(crate) fn send(self, text: String) {
        let queued = match &*queue() {
            Some(queue) => queue.send((self, text)),
            None => Err(SendError((self, text))),
        };
        queued.unwrap_or_else(|SendError((_, text))| self.write_now(&text));
    }

    fn write_now(self, text: &str) {
        match self {
            Self::Output => stdio::write_output(text.as_bytes()),
            Self::Error => stdio::write_error(text.as_bytes()),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.send(String::from_utf8_lossy(text).into());
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// While it lives, writes do not block. Dropping it waits until all have been made.
pub(crate) struct Outlet(Option<JoinHandle<()>>);

impl Outlet {
    pub(crate) fn open() -> io::Result<Self> {
        let (sender, texts) = mpsc::channel();
        let writer = thread::Builder::new().name("output".into()).spawn(move || drain(&texts))?;
        *queue() = Some(sender);
        Ok(Self(Some(writer)))
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        *queue() = None;
        if let Some(writer) = self.0.take() {
            writer.thread().unpark();
            let _nothing_more_can_be_said = writer.join();
        }
    }
}

fn queue() -> MutexGuard<'static, Option<Sender<(Stream, String)>>> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn drain(texts: &Receiver<(Stream, String)>) {
    while let Ok((mut stream, mut gathered)) = texts.recv() {
        for (next, text) in texts.try_iter() {
            if next != stream {
                stream.write_now(&std::mem::take(&mut gathered));
                stream = next;
            }
            gathered.push_str(&text);
        }
        stream.write_now(&gathered);
        thread::park_timeout(GATHER);
    }
}
