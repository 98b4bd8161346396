//! Comparing two sequences of strings, such as the lines of two texts.

use std::fmt::Write;
use std::ops::Range;

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{DiffOp, DiffTag};

/// How many unchanged lines a unified diff shows on each side of a change.
const CONTEXT: usize = 3;

/// Which element of each side two sequences have at one position.
pub(super) type Position = (Option<usize>, Option<usize>);

/// Lines up two sequences. Where one run replaces another, elements that `is_edit_of` accepts stay side by side.
pub(super) fn align(before: &[&str], after: &[&str], is_edit_of: impl Fn(usize, usize) -> bool) -> Vec<Position> {
    let mut positions = Vec::new();
    for operation in operations(before, after) {
        let (tag, old, new) = operation.as_tag_tuple();
        let mut new = new.peekable();
        positions.extend(old.map(|old| (Some(old), new.next_if(|&new| tag == DiffTag::Equal || is_edit_of(old, new)))));
        positions.extend(new.map(|new| (None, Some(new))));
    }
    positions
}

/// The hunks that `diff -u` prints for two texts, without the two lines that name them.
pub fn unified_diff(before: &str, after: &str) -> String {
    let [before, after] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut out = String::new();
    for hunk in similar::group_diff_ops(operations(&before, &after), CONTEXT) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
        let old = hunk_range(first.old_range().start..last.old_range().end);
        let new = hunk_range(first.new_range().start..last.new_range().end);
        let _infallible = writeln!(out, "@@ -{old} +{new} @@");
        for (tag, old, new) in hunk.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                push_lines(&mut out, ' ', &before[old]);
            } else {
                push_lines(&mut out, '-', &before[old]);
                push_lines(&mut out, '+', &after[new]);
            }
        }
    }
    out
}

/// Lines count from 1. An empty range names the line before it, and a length of 1 is left out.
fn hunk_range(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        length => format!("{},{length}", lines.start + 1),
    }
}

fn push_lines(out: &mut String, sign: char, lines: &[&str]) {
    for line in lines {
        out.push(sign);
        out.push_str(line);
        if !line.ends_with('\n') {
            out.push_str("\n\\ No newline at end of file\n");
        }
    }
}

/// Myers's algorithm, for one type of element. The library's shorter ways to call it compile all six of its algorithms.
fn operations(before: &[&str], after: &[&str]) -> Vec<DiffOp> {
    let mut found = Compact::new(Replace::new(Capture::new()), before, after);
    let Ok(()) = myers::diff(&mut found, before, 0..before.len(), after, 0..after.len());
    found.into_inner().into_inner().into_ops()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unified_diff_is_that_of_gnu_diff() {
        let far_apart = "@@ -1,4 +1,4 @@\n-a\n+A\n 1\n 2\n 3\n@@ -6,4 +6,3 @@\n 5\n 6\n 7\n-b\n";
        for (before, after, expected) in [
            ("a\n", "a\n", ""),
            ("", "", ""),
            ("", "a\nb\n", "@@ -0,0 +1,2 @@\n+a\n+b\n"),
            ("a\n", "", "@@ -1 +0,0 @@\n-a\n"),
            ("a\r\nb", "a\r\nb\n", "@@ -1,2 +1,2 @@\n a\r\n-b\n\\ No newline at end of file\n+b\n"),
            ("a\n1\n2\n3\n4\n5\n6\n7\nb\n", "A\n1\n2\n3\n4\n5\n6\n7\n", far_apart),
        ] {
            assert_eq!(unified_diff(before, after), expected);
        }
    }
}
