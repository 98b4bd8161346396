//! Anchors and tags, and the directives that give tags their prefixes.

use std::collections::HashMap;

use super::cursor::{Cursor, Parsed, ends_word, is_blank, is_in_name};

/// What the handle `!!` stands for.
pub(super) const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

/// What may stand before a value.
#[derive(Default)]
pub(super) struct Properties<'a> {
    pub(super) anchor: Option<&'a str>,
    pub(super) tag: Option<String>,
}

/// The `%YAML` and `%TAG` lines before a document.
#[derive(Default)]
pub(super) struct Directives {
    has_version: bool,
    prefixes: HashMap<String, String>,
}

impl<'a> Properties<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.anchor.is_none() && self.tag.is_none()
    }

    /// Passes an anchor or a tag, if one that is still missing is next.
    pub(super) fn read(&mut self, at: &mut Cursor<'a>, directives: &Directives) -> Parsed<bool> {
        match at.peek() {
            '&' if self.anchor.is_none() => self.anchor = Some(at.anchor_name()?),
            '!' if self.tag.is_none() => self.tag = Some(directives.tag(at)?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Directives {
    pub(super) fn is_empty(&self) -> bool {
        !self.has_version && self.prefixes.is_empty()
    }

    /// Passes a line that begins with `%`.
    pub(super) fn read(&mut self, at: &mut Cursor<'_>) -> Parsed<()> {
        let name = at.take_while(|c| !is_blank(c));
        at.take_while(is_blank);
        match name {
            "%YAML" if !self.has_version => {
                self.has_version = true;
                let version = at.take_while(|c| c.is_ascii_digit() || c == '.');
                if !matches!(version.split_once('.'), Some(("1" | "01", "1" | "01"))) {
                    return at.refuse("only YAML 1.1 can be asked for; remove the %YAML line");
                }
            }
            "%TAG" => {
                let handle = at.tag_handle();
                let is_separated = !at.take_while(is_blank).is_empty();
                let prefix = at.uri()?;
                if handle.is_empty() || !is_separated || prefix.is_empty() || !ends_word(at.peek()) {
                    return at.refuse("%TAG takes a handle and a prefix");
                }
                if self.prefixes.insert(handle, prefix).is_some() {
                    return at.refuse("this handle has a %TAG line already");
                }
            }
            _ => return at.refuse("this directive is unknown or repeated"),
        }
        at.finish_line()
    }

    /// Passes a tag, and gives it in full.
    fn tag(&self, at: &mut Cursor<'_>) -> Parsed<String> {
        let is_verbatim = at.eat("!<");
        let handle = if is_verbatim { String::new() } else { at.tag_handle() };
        let suffix = at.uri()?;
        if suffix.is_empty() || (is_verbatim && !at.eat(">")) || !ends_word(at.peek()) {
            return at.refuse("this is not a valid tag; if it is text, quote it");
        }
        let prefix = match (self.prefixes.get(&handle), handle.as_str()) {
            (Some(prefix), _) => prefix,
            (None, "!!") => STANDARD_TAGS,
            (None, "" | "!") => &handle,
            (None, _) => return at.refuse("this tag's handle has no %TAG line"),
        };
        Ok(format!("{prefix}{suffix}"))
    }
}

impl<'a> Cursor<'a> {
    /// Passes `&name` or `*name`.
    pub(super) fn anchor_name(&mut self) -> Parsed<&'a str> {
        self.take();
        let name = self.take_while(is_in_name);
        if name.is_empty() || !(ends_word(self.peek()) || "?:,]}%@`".contains(self.peek())) {
            return self.refuse("an anchor's name has only letters, digits, `_` and `-`; if this is text, quote it");
        }
        Ok(name)
    }

    /// Passes `!`, `!!` or `!name!`. The result is empty if none of them is next.
    fn tag_handle(&mut self) -> String {
        if !self.eat("!") {
            return String::new();
        }
        let mut ahead = *self;
        let name = ahead.take_while(is_in_name);
        if !ahead.eat("!") {
            return "!".to_owned();
        }
        *self = ahead;
        format!("!{name}!")
    }

    fn uri(&mut self) -> Parsed<String> {
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.take_while(|c| is_in_name(c) || ";/?:@&=+$,.!~*'()[]".contains(c)).bytes());
            if !self.eat("%") {
                return String::from_utf8(bytes).or_else(|_| self.refuse("the escapes in this tag are not UTF-8"));
            }
            bytes.push(self.code_point(2)? as u8);
        }
    }
}
