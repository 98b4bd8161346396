//! The reference of commands, and the man page.

use clap::CommandFactory;
use terrane_cli::help::{self, HelpPage, Section};

use super::{GENERATED, assert_current, cell};
use crate::arguments::Invocation;

fn pages() -> Vec<HelpPage> {
    help::pages(Invocation::command())
}

#[test]
fn every_command_and_option_is_described() {
    for page in pages() {
        assert_ne!(page.summary, "", "{}", page.command);
        for (term, description) in page.sections.iter().flat_map(|section| &section.entries) {
            assert!(description.starts_with(char::is_alphabetic), "{} {term}", page.command);
        }
    }
}

#[test]
fn the_reference_of_commands_is_current() {
    let mut text = format!(
        "# Commands\n\n{GENERATED}\n\nThis is what `terrane COMMAND -help` prints. An option's value may follow `=` or a \
         space. The switches that OpenTofu has also take `=true` and `=false`.\n"
    );
    for page in pages() {
        text += &format!("\n## `{}`\n\n{}.\n\n```text\n{}\n```\n", page.command, page.summary, page.usage.join("\n"));
        for Section { heading, entries } in &page.sections {
            text += &format!("\n| {heading} | |\n|---|---|\n");
            text.extend(entries.iter().map(|(term, meaning)| format!("| `{term}` | {} |\n", cell(meaning))));
        }
        text.extend(page.afterword.map(|afterword| format!("\n```text\n{afterword}\n```\n")));
    }
    assert_current("commands.md", &text);
}

/// `text` as lines of roff, of which none is a request.
fn roff(text: &str) -> String {
    text.lines().map(|line| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-"))).collect()
}

#[test]
fn the_man_page_is_current() {
    let mut text = format!(".TH TERRANE 1 \"\" \"terrane {}\"\n", env!("CARGO_PKG_VERSION"));
    text += ".SH NAME\nterrane \\- an infrastructure engine\n.SH DESCRIPTION\n";
    for page in pages() {
        text += &format!(".SS\n{}{}", roff(&page.command), roff(&page.summary));
        text += &format!(".PP\n.nf\n{}.fi\n", roff(&page.usage.join("\n")));
        for Section { heading, entries } in &page.sections {
            text += &format!(".PP\n.I\n{}", roff(heading));
            text.extend(entries.iter().map(|(term, meaning)| format!(".TP\n.B\n{}{}", roff(term), roff(meaning))));
        }
        text.extend(page.afterword.map(|afterword| format!(".PP\n.nf\n{}.fi\n", roff(&afterword))));
    }
    assert_current("terrane.1", &text);
}
