//! Finding files by pattern: `*`, `?`, `[a-z]` and `{a,b}` within a name, and `**` for any number of directories.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use regex::Regex;

use super::transient::is_transient;
use crate::files::clean;
use crate::limits::MAX_ELEMENTS;
use crate::{FileKind, Files};

const MAX_ALTERNATIVES: usize = 1024;
const MALFORMED: &str = "syntax error in pattern";

enum Segment {
    Name(String),
    Matching(Regex),
    AnyDirectories,
}

/// The regular files that match `pattern` under `root`, as paths from there. Unreadable directories hold nothing.
/// Absent if there are too many paths to search.
pub(super) fn find(files: &dyn Files, root: &Path, pattern: &str) -> Result<Option<BTreeSet<String>>, &'static str> {
    let mut found = BTreeSet::new();
    let mut visited = 0;
    for pattern in alternatives(pattern)? {
        let mut segments = clean(&format!("./{pattern}")).split('/').map(segment).collect::<Result<Vec<_>, _>>()?;
        segments.dedup_by(|a, b| matches!((a, b), (Segment::AnyDirectories, Segment::AnyDirectories)));
        if let Some(Segment::AnyDirectories) = segments.last() {
            segments.push(segment("*")?);
        }
        let mut pending = vec![(String::new(), &segments[..])];
        while let Some((path, segments)) = pending.pop() {
            // Symbolic links are followed, and can form loops.
            visited += 1;
            if visited > MAX_ELEMENTS {
                return Ok(None);
            }
            let child = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") };
            let names = || files.list(&root.join(&path)).unwrap_or_default().into_iter();
            match segments {
                [] => {
                    let full = root.join(&path);
                    if matches!(files.kind(&full), Ok(FileKind::File)) && !is_transient(files, &full) {
                        found.insert(path);
                    }
                }
                [Segment::Name(name), rest @ ..] => pending.push((child(name), rest)),
                [Segment::Matching(regex), rest @ ..] => {
                    pending.extend(names().filter(|name| regex.is_match(name)).map(|name| (child(&name), rest)));
                }
                [Segment::AnyDirectories, rest @ ..] => {
                    pending.extend(names().map(|name| (child(&name), segments)));
                    pending.push((path, rest));
                }
            }
        }
    }
    let root = clean(&files.base().join(root).to_string_lossy());
    Ok(Some(found.into_iter().map(|path| shortest(&root, path)).collect()))
}

/// `path` without the steps that leave the absolute directory `root` only to come back.
fn shortest(root: &str, path: String) -> String {
    let rest = path.trim_start_matches("../");
    let left = (path.len() - rest.len()) / "../".len();
    let above: Vec<_> = root.split('/').filter(|name| !name.is_empty()).collect();
    let above = &above[above.len().saturating_sub(left)..];
    let returned = above.iter().zip(rest.split('/')).take_while(|(left, entered)| *left == entered).count();
    "../".repeat(above.len() - returned) + &rest.split('/').skip(returned).collect::<Vec<_>>().join("/")
}

/// The patterns without braces that `pattern` stands for.
fn alternatives(pattern: &str) -> Result<Vec<String>, &'static str> {
    let mut done = Vec::new();
    let mut pending = vec![pattern.to_owned()];
    while let Some(pattern) = pending.pop() {
        if done.len() + pending.len() > MAX_ALTERNATIVES {
            return Err("it has too many alternatives");
        }
        match first_braces(&pattern)?.as_slice() {
            stops @ [open, .., close] => pending.extend(
                stops
                    .windows(2)
                    .map(|stop| [&pattern[..*open], &pattern[stop[0] + 1..stop[1]], &pattern[close + 1..]].concat()),
            ),
            _ => done.push(pattern),
        }
    }
    Ok(done)
}

/// The offsets of the first pair of braces and of the commas directly within it.
fn first_braces(pattern: &str) -> Result<Vec<usize>, &'static str> {
    let mut stops = Vec::new();
    let mut depth = 0;
    let mut bytes = pattern.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match (byte, depth) {
            (b'\\', _) => _ = bytes.next(),
            (b'{', 0) | (b',', 1) => {
                stops.push(offset);
                depth = 1;
            }
            (b'}', 1) => return Ok([stops, vec![offset]].concat()),
            (b'{', _) => depth += 1,
            (b'}', 2..) => depth -= 1,
            _ => {}
        }
    }
    if depth == 0 { Ok(stops) } else { Err(MALFORMED) }
}

fn segment(text: &str) -> Result<Segment, &'static str> {
    if text == "**" {
        return Ok(Segment::AnyDirectories);
    }
    if !text.contains(['*', '?', '[', '\\']) {
        return Ok(Segment::Name(text.to_owned()));
    }
    let mut regex = "(?s)^".to_owned();
    let mut chars = text.chars().peekable();
    let mut in_class = false;
    while let Some(c) = chars.next() {
        match (c, in_class) {
            ('*', false) => regex.push_str(".*"),
            ('?', false) => regex.push('.'),
            ('[', false) | (']', true) => {
                in_class = !in_class;
                regex.push(c);
                regex.extend(chars.next_if(|&next| in_class && matches!(next, '!' | '^')).map(|_| '^'));
            }
            ('-', true) => regex.push(c),
            _ => {
                let literal = if c == '\\' { chars.next().ok_or(MALFORMED)? } else { c };
                _ = write!(regex, "\\x{{{:x}}}", u32::from(literal));
            }
        }
    }
    Regex::new(&(regex + "$")).map(Segment::Matching).map_err(|_| MALFORMED)
}
