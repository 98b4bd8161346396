//! Shows downloads: a line at the start and the end of each, and on a terminal a bar in between.
//!
//! All of it goes to standard error, since any command may download, and its output may be for a program.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use terrane_run::fetch::{Progress, Watcher};
use terrane_run::render::harmless;

use super::terminal::live_area;
use crate::console::Console;
use crate::outlet::Stream;

pub(crate) struct Downloads {
    console: Console,
    area: MultiProgress,
    bars: Mutex<HashMap<String, ProgressBar>>,
}

impl Downloads {
    pub(crate) fn new(console: Console) -> Self {
        Self { console, area: live_area(Stream::Error), bars: Mutex::default() }
    }

    fn line(&self, text: &str) {
        self.area.suspend(|| self.console.error(&harmless(text)));
    }

    fn bar(&self, name: &str, total: Option<u64>) -> ProgressBar {
        let template = match total {
            Some(_) => "{wide_msg} {bar:24} {bytes:>10} of {total_bytes:<10} {eta:>3}",
            None => "{wide_msg} {spinner} {bytes:>10}",
        };
        let bar = self.area.add(ProgressBar::new(total.unwrap_or(0))).with_message(harmless(name).into_owned());
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.enable_steady_tick(Duration::from_millis(120));
        bar
    }

    fn end(&self, name: &str) {
        if let Some(bar) = self.bars.lock().remove(name) {
            bar.finish_and_clear();
        }
    }
}

impl Watcher for Downloads {
    fn report(&self, name: &str, progress: Progress<'_>) {
        match progress {
            // A bar comes only with the first bytes: it would draw over a question from git.
            Progress::Started => self.line(&format!("- Downloading {name}...")),
            Progress::Received { bytes, total } if !self.area.is_hidden() => {
                self.bars.lock().entry(name.into()).or_insert_with(|| self.bar(name, total)).set_position(bytes);
            }
            Progress::Finished { note } => {
                self.end(name);
                self.line(&format!("- Downloaded {name} ({note})"));
            }
            Progress::Failed => self.end(name),
            _ => {}
        }
    }

    fn is_interactive(&self) -> bool {
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }
}
