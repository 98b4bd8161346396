//! A provider's text in documentation, where it must stay text.

const WIDTH: usize = 92;

/// The characters that change the direction of text, which Rust refuses in comments.
fn is_directional(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A name in code style.
pub(crate) fn code(name: &str) -> String {
    format!("`{}`", name.escape_debug().to_string().replace('`', "'"))
}

/// The lines of a doc comment that say `own`, and then in a paragraph of its own, `description`.
pub(crate) fn doc(own: &str, description: &str) -> String {
    let mut lines = wrapped(own);
    if !description.trim().is_empty() {
        lines.push(String::new());
        lines.extend(wrapped(&inert(description)));
    }
    lines.iter().map(|line| format!("/// {line}").trim_end().to_owned() + "\n").collect()
}

/// `text` as one paragraph without links, tags or code blocks, which rustdoc would check or run.
fn inert(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || is_directional(c), " ");
    let pieces: Vec<_> = text.trim().split('`').collect();
    let mut safe = String::new();
    let has_pairs = pieces.len() % 2 == 1;
    for (index, piece) in pieces.into_iter().enumerate().filter(|(_, piece)| !piece.trim().is_empty()) {
        if has_pairs && index % 2 == 1 {
            safe += &format!("`{}`", piece.trim());
            continue;
        }
        for c in piece.chars() {
            let begins_markup = safe.is_empty() && c.is_ascii_punctuation();
            safe.extend((begins_markup || "\\[]<>*".contains(c)).then_some('\\').into_iter().chain([c]));
        }
    }
    safe
}

/// A line begins only with a letter, so that none is taken for a list, a heading or a quotation.
fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH || !word.starts_with(char::is_alphabetic) => {
                line.extend([" ", word]);
            }
            _ => lines.push(word.into()),
        }
    }
    lines
}
