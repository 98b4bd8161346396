//! Laying a [`Diff`] out as text.

use std::borrow::Cow;

use terrane_model::value::{Str, quote};

use super::diff::{Container, Diff, Edit, Shape};
use super::style::{Paint, Style, name};

/// Attributes that tell a reader which object this is, and so show even if they do not change.
const IDENTIFYING: [&str; 3] = ["id", "name", "tags"];

/// Where and how a part of a diff is written. Each method's text starts in mid-line and has no final line break.
#[derive(Clone, Copy, Default)]
pub(super) struct Layout {
    pub(super) paint: Paint,
    pub(super) depth: usize,
    /// Leave out the column of `+`, `-` and `~`.
    pub(super) without_symbols: bool,
    pub(super) show_unchanged: bool,
    /// Leave out `-> null` after what is removed.
    pub(super) quiet_removal: bool,
}

impl Layout {
    pub(super) fn deeper(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }

    pub(super) fn quiet(self) -> Self {
        Self { quiet_removal: true, ..self }
    }

    pub(super) fn in_full(self) -> Self {
        Self { show_unchanged: true, ..self }
    }

    /// A line break, and the start of the next line.
    pub(super) fn line(self, edit: Edit) -> String {
        let symbol = match edit {
            _ if self.without_symbols => String::new(),
            Edit::Keep => "    ".to_owned(),
            Edit::Add => format!("  {} ", self.paint.with(Style::Green, '+')),
            Edit::Change => format!("  {} ", self.paint.with(Style::Yellow, '~')),
            Edit::Remove => format!("  {} ", self.paint.with(Style::Red, '-')),
        };
        format!("\n{}{symbol}", "    ".repeat(self.depth))
    }

    pub(super) fn arrow(self, before: &str, after: &str) -> String {
        format!("{before} {} {after}", self.paint.with(Style::Yellow, "->"))
    }

    pub(super) fn removal(self, diff: &Diff) -> String {
        if diff.edit == Edit::Remove && !self.quiet_removal {
            self.paint.with(Style::Grey, " -> null")
        } else {
            String::new()
        }
    }

    pub(super) fn replacement(self, diff: &Diff) -> String {
        if diff.forces_replacement { self.paint.with(Style::Red, " # forces replacement") } else { String::new() }
    }

    /// `text`, and the notes that follow a value of one line.
    pub(super) fn noted(self, text: &str, diff: &Diff) -> String {
        [text, &self.removal(diff), &self.replacement(diff)].concat()
    }

    pub(super) fn diff(self, diff: &Diff) -> String {
        match &diff.shape {
            Shape::Scalar(before, after) => self.scalar(diff, before.as_ref(), after.as_ref()),
            Shape::WriteOnly => self.noted("(write-only attribute)", diff),
            Shape::Hidden { is_block: false, .. } => self.noted("(sensitive value)", diff),
            Shape::Hidden { .. } => {
                let line = self.line(Edit::Keep);
                let note = [
                    "  # At least one attribute in this block is (or was) sensitive,",
                    "  # so its contents will not be displayed.",
                ];
                format!("{{{}{line}{}{line}}}", self.replacement(diff), note.join(&line))
            }
            Shape::Unknown(None) => self.noted("(known after apply)", diff),
            Shape::Unknown(Some(before)) => {
                self.noted(&format!("{} -> (known after apply)", self.quiet().diff(before)), diff)
            }
            Shape::Retyped(halves) => {
                self.noted(&self.arrow(&self.quiet().diff(&halves[0]), &self.diff(&halves[1])), diff)
            }
            Shape::Items { items, context } => {
                self.enclosed(diff, '[', self.deeper().quiet().items(items, *context), ']')
            }
            Shape::Members(container, members) => {
                let quiet_removal = match container {
                    Container::Map => diff.edit == Edit::Remove,
                    Container::Object | Container::NestedMap => true,
                    Container::NestedObject => false,
                };
                self.enclosed(diff, '{', Self { quiet_removal, ..self.deeper() }.members(*container, members), '}')
            }
            Shape::Body(attributes, blocks) => {
                let mut lines = self.deeper().members(Container::Object, attributes);
                lines += &self.deeper().blocks(blocks, !attributes.is_empty());
                if lines.is_empty() && !blocks.is_empty() {
                    return format!("{{{}{}}}", self.replacement(diff), self.line(Edit::Keep));
                }
                self.quiet().enclosed(diff, '{', lines, '}')
            }
        }
    }

    fn enclosed(self, diff: &Diff, open: char, lines: String, close: char) -> String {
        if lines.is_empty() {
            return self.noted(&format!("{open}{close}"), diff);
        }
        format!("{open}{}{lines}{}{close}{}", self.replacement(diff), self.line(Edit::Keep), self.removal(diff))
    }

    /// A child on a line of its own, after `label` and under any warning about it.
    fn child(self, label: &str, diff: &Diff) -> String {
        [&self.warning(diff), &self.line(diff.edit), label, &self.diff(diff)].concat()
    }

    fn warning(self, diff: &Diff) -> String {
        let Shape::Hidden { becomes: Some(sensitive), is_same, is_block } = diff.shape else { return String::new() };
        let comment = format!("\n{}  # ", "    ".repeat(self.depth));
        let what = if is_block { "block" } else { "attribute value" };
        let fate = if sensitive {
            format!("will be marked as sensitive and will not{comment}display in UI output")
        } else {
            format!("will no longer be marked as sensitive{}", comment.trim_end())
        };
        let unchanged = if is_same && !is_block { " The value is unchanged." } else { "" };
        let warning = self.paint.with(Style::Yellow, "Warning");
        format!("{comment}{warning}: this {what} {fate} after applying this change.{unchanged}")
    }

    fn hides(self, diff: &Diff) -> bool {
        diff.edit == Edit::Keep && !self.show_unchanged
    }

    fn hidden(self, count: usize, noun: &str) -> String {
        if count == 0 {
            return String::new();
        }
        let note = format!("# ({count} unchanged {noun}{} hidden)", if count == 1 { "" } else { "s" });
        self.line(Edit::Keep) + &self.paint.with(Style::Grey, note)
    }

    fn items(self, items: &[Diff], context: bool) -> String {
        let mut out = String::new();
        let mut hidden = 0;
        for (index, item) in items.iter().enumerate() {
            let nearby = &items[index.saturating_sub(1)..items.len().min(index + 2)];
            if self.hides(item) && (!context || nearby.iter().all(|near| near.edit == Edit::Keep)) {
                hidden += 1;
                continue;
            }
            if context {
                out += &self.hidden(std::mem::take(&mut hidden), "element");
            }
            out += &if item.edit == Edit::Keep { self.in_full() } else { self }.child("", item);
            out.push(',');
        }
        out + &self.hidden(hidden, "element")
    }

    fn members(self, container: Container, members: &[(Str, Diff)]) -> String {
        let is_map = matches!(container, Container::Map | Container::NestedMap);
        let labels: Vec<_> =
            members.iter().map(|(key, _)| if is_map { Cow::from(quote(key)) } else { name(key) }).collect();
        let widths = labels.iter().map(|label| label.chars().count());
        let width = if container == Container::NestedMap { 0 } else { widths.max().unwrap_or(0) };
        let mut out = String::new();
        let mut hidden = 0;
        for ((key, member), label) in members.iter().zip(labels) {
            let layout = if !is_map && IDENTIFYING.contains(&&**key) { self.in_full() } else { self };
            if layout.hides(member) {
                hidden += 1;
                continue;
            }
            let padding = " ".repeat(width.saturating_sub(label.chars().count()));
            out += &layout.child(&format!("{label}{padding} = "), member);
            if is_map && matches!(member.shape, Shape::Members(Container::Object | Container::NestedObject, _)) {
                out.push(',');
            }
        }
        out + &self.hidden(hidden, if is_map { "element" } else { "attribute" })
    }

    fn blocks(self, kinds: &[Vec<(String, Diff)>], spaced: bool) -> String {
        let mut out = String::new();
        for blocks in kinds {
            for (index, (header, block)) in blocks.iter().filter(|(_, block)| !self.hides(block)).enumerate() {
                out.extend((index == 0 && spaced).then_some('\n'));
                out += &self.child(&format!("{header} "), block);
            }
        }
        match kinds.iter().flatten().filter(|(_, block)| self.hides(block)).count() {
            0 => out,
            hidden => out + "\n" + &self.hidden(hidden, "block"),
        }
    }
}
