//! What a user sees of a command, for snapshots.

use harness::process::Running;
use regex_lite::Regex;

use crate::support::sandbox::Sandbox;

/// What changes from one run to the next, and what stands for it.
const VARYING: [(&str, &str); 5] = [
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[UUID]"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?( ?(Z|[+-]\d\d:?\d\d))?", "[TIME]"),
    (r"after (\d+m)?\d+s", "after [DURATION]"),
    (r#""elapsed_seconds":\d+"#, r#""elapsed_seconds":[SECONDS]"#),
    (r#"(?<name>terrane[ :]|"terrane":")\d+\.\d+\.\d+"#, "${name}[VERSION]"),
];

impl Sandbox {
    /// Runs a command. Gives its line, its output, its errors and its exit status.
    pub(crate) fn screen(&self, line: &str) -> String {
        let ran = Running::of(&mut self.terrane(line)).finish();
        let mut screen = format!("$ terrane {line}\n{}", ran.out);
        if !ran.err.is_empty() {
            screen += &format!("----- stderr\n{}", ran.err);
        }
        screen + &format!("----- exit status {}", ran.code.unwrap())
    }
}

/// Compares `screen` with the file `snapshots/SUBJECT/NAME.snap`.
#[track_caller]
pub(crate) fn assert_screen(subject: &str, name: &str, screen: &str) {
    let mut screen = screen.to_owned();
    for (pattern, placeholder) in VARYING {
        screen = Regex::new(pattern).unwrap().replace_all(&screen, placeholder).into_owned();
    }
    insta::with_settings!({
        snapshot_path => format!("snapshots/{subject}"),
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, {
        insta::assert_snapshot!(name, screen);
    });
}
