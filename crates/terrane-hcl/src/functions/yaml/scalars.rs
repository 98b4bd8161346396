//! The text of plain, quoted and block scalars.
//!
//! `least` is always the first column that is further in than the enclosing block mapping or sequence.

use super::cursor::{Cursor, END, Parsed, ends_word, is_blank, is_break};

pub(super) const TAB_AS_INDENTATION: &str = "a tab cannot indent a line; use spaces";

/// Adds to `text` what the breaks between two lines stand for: a single one is a space.
fn fold(text: &mut String, breaks: &str) {
    match breaks.strip_prefix('\n') {
        Some("") => text.push(' '),
        Some(others) => text.push_str(others),
        None => text.push_str(breaks),
    }
}

impl Cursor<'_> {
    pub(super) fn at_plain(&self, in_flow: bool) -> bool {
        match self.peek() {
            _ if self.at_document_marker() => false,
            '?' | ':' if in_flow => false,
            '-' | '?' | ':' => !ends_word(self.second()),
            first => !ends_word(first) && !",[]{}#&*!|>'\"%@`".contains(first),
        }
    }

    /// Passes a scalar without quotes and the white space after it, and says whether that had a line break.
    pub(super) fn plain(&mut self, least: usize, in_flow: bool) -> Parsed<(String, bool)> {
        let ends = |at: &Self| at.at_word(":") || (in_flow && ",?[]{}".contains(at.peek())) || ends_word(at.peek());
        let mut text = String::new();
        loop {
            while !ends(self) {
                text.push(self.take());
            }
            let blanks = self.take_while(is_blank);
            let breaks = self.take_empty_lines(least)?;
            let is_outdented = !in_flow && !breaks.is_empty() && self.column < least;
            if ends(self) || self.peek() == '#' || self.at_document_marker() || is_outdented {
                return Ok((text, !breaks.is_empty()));
            }
            if breaks.is_empty() {
                text.push_str(blanks);
            } else {
                fold(&mut text, &breaks);
            }
        }
    }

    /// Passes line breaks and the blanks after each, and gives the breaks. No tab may stand before column `least`.
    fn take_empty_lines(&mut self, least: usize) -> Parsed<String> {
        let mut breaks = String::new();
        while let Some(taken) = self.take_break() {
            breaks.push(taken);
            self.take_while(|c| c == ' ');
            if self.peek() == '\t' && self.column < least {
                return self.refuse(TAB_AS_INDENTATION);
            }
            self.take_while(is_blank);
        }
        Ok(breaks)
    }

    /// Passes a scalar in single or double quotes.
    pub(super) fn quoted(&mut self) -> Parsed<String> {
        let start = *self;
        let quote = self.take();
        let mut text = String::new();
        loop {
            if self.peek() == END || self.at_document_marker() {
                return start.refuse("this string has no closing quote");
            }
            if quote == '\'' && self.eat("''") {
                text.push('\'');
            } else if self.peek() == quote {
                self.take();
                return Ok(text);
            } else if quote == '"' && self.eat("\\") {
                if is_break(self.peek()) {
                    text.extend(self.take_empty_lines(0)?.chars().skip(1));
                } else {
                    text.push(self.escape()?);
                }
            } else if ends_word(self.peek()) {
                let blanks = self.take_while(is_blank);
                match self.take_empty_lines(0)?.as_str() {
                    "" => text.push_str(blanks),
                    breaks => fold(&mut text, breaks),
                }
            } else {
                text.push(self.take());
            }
        }
    }

    /// Passes what follows a backslash. As in YAML 1.1, a slash cannot be escaped.
    fn escape(&mut self) -> Parsed<char> {
        Ok(match self.take() {
            same @ (' ' | '\t' | '"' | '\'' | '\\') => same,
            '0' => '\0',
            'a' => '\x07',
            'b' => '\x08',
            't' => '\t',
            'n' => '\n',
            'v' => '\x0b',
            'f' => '\x0c',
            'r' => '\r',
            'e' => '\x1b',
            'N' => '\u{85}',
            '_' => '\u{a0}',
            'L' => '\u{2028}',
            'P' => '\u{2029}',
            'x' => self.code_point(2)?,
            'u' => self.code_point(4)?,
            'U' => self.code_point(8)?,
            _ => return self.refuse("this escape is unknown; for a backslash, write two or use single quotes"),
        })
    }

    pub(super) fn code_point(&mut self, digits: usize) -> Parsed<char> {
        let number = (0..digits).try_fold(0, |number, _| Some(number * 16 + self.take().to_digit(16)?));
        match number.and_then(char::from_u32) {
            Some(found) => Ok(found),
            None => self.refuse(format!("this escape needs {digits} hexadecimal digits that number a character")),
        }
    }

    /// Passes a scalar that begins with `|` or `>`.
    pub(super) fn block(&mut self, least: usize) -> Parsed<String> {
        let folds = self.take() == '>';
        let mut chomping = None;
        let mut indentation = None;
        loop {
            match self.peek() {
                sign @ ('+' | '-') if chomping.is_none() => chomping = Some(sign),
                digit @ '1'..='9' if indentation.is_none() => {
                    indentation = digit.to_digit(10).map(|more| least.saturating_sub(1) + more as usize);
                }
                _ => break,
            }
            self.take();
        }
        self.finish_line()?;

        let mut text = String::new();
        let mut breaks = String::new();
        let widest = self.take_indentation(indentation.unwrap_or(usize::MAX), &mut breaks)?;
        let indentation = indentation.unwrap_or(widest.max(least).max(1));
        let mut last_line_folds = false;
        while self.column == indentation && self.peek() != END {
            let line_folds = folds && !is_blank(self.peek());
            if last_line_folds && line_folds {
                fold(&mut text, &breaks);
            } else {
                text.push_str(&breaks);
            }
            last_line_folds = line_folds;
            text.push_str(self.take_line());
            breaks = self.take_break().into_iter().collect();
            self.take_indentation(indentation, &mut breaks)?;
        }
        match chomping {
            Some('+') => text.push_str(&breaks),
            None if !text.is_empty() => text.extend(breaks.chars().next()),
            _ => {}
        }
        Ok(text)
    }

    /// Passes empty lines and up to `most` spaces on each line, and gives the most spaces that one had.
    fn take_indentation(&mut self, most: usize, breaks: &mut String) -> Parsed<usize> {
        let mut widest = 0;
        loop {
            while self.column < most && self.eat(" ") {}
            widest = widest.max(self.column);
            if self.column < most && self.peek() == '\t' {
                return self.refuse(TAB_AS_INDENTATION);
            }
            match self.take_break() {
                Some(taken) => breaks.push(taken),
                None => return Ok(widest),
            }
        }
    }
}
