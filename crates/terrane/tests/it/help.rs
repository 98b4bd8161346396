//! The help of every command, as users read it.

use crate::screen::assert_screen;
use crate::support::sandbox::Sandbox;

/// The names that a help text lists under `Commands:`.
fn listed_commands(help: &str) -> impl Iterator<Item = &str> {
    let section = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    // A line that is indented further continues a description.
    let entries = section.filter(|line| !line.starts_with("   "));
    entries.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help")
}

#[test]
fn every_command_has_its_help() {
    let sandbox = Sandbox::new();
    let mut waiting = vec![Vec::<String>::new()];
    let mut seen = Vec::new();
    while let Some(command) = waiting.pop() {
        let screen = sandbox.screen(format!("{} -help", command.join(" ")).trim_start());
        let name = if command.is_empty() { "terrane".to_owned() } else { command.join("-") };

        assert_screen("help", &name, &screen);

        waiting.extend(listed_commands(&screen).map(|below| [&command[..], &[below.to_owned()]].concat()));
        seen.push(format!("{name}.snap"));
    }

    let snapshots = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/snapshots/help")).unwrap();
    let names = snapshots.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let stale: Vec<_> = names.filter(|name| name.ends_with(".snap") && !seen.contains(name)).collect();
    assert!(stale.is_empty(), "no help lists the commands of {stale:?}");
}
