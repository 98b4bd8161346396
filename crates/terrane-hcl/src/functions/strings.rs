//! Functions on strings. Lengths and offsets count what a reader sees as characters: grapheme clusters.

use terrane_model::value::{Type, Value};
use unicode_segmentation::UnicodeSegmentation;

use super::function::{Call, Function, Group, Outcome, bad_argument, failed, list, number, string};
use crate::limits::{check_element_count, check_text_length};

pub(super) fn functions() -> Group {
    let unary = |body| Function::new([string("str")], Type::String, body);
    let binary = |second, returns, body| Function::new([string("str"), string(second)], returns, body);
    vec![
        ("chomp", unary(|call| Ok(call.str(0).trim_end_matches(['\r', '\n']).into()))),
        ("lower", unary(|call| Ok(call.str(0).chars().map(lower).collect::<String>().into()))),
        ("upper", unary(|call| Ok(call.str(0).chars().map(upper).collect::<String>().into()))),
        ("title", unary(title)),
        (
            "strrev",
            unary(|call| Ok(characters(call.str(0)).collect::<Vec<_>>().into_iter().rev().collect::<String>().into())),
        ),
        ("trimspace", unary(|call| Ok(call.str(0).trim().into()))),
        (
            "trim",
            binary("cutset", Type::String, |call| Ok(call.str(0).trim_matches(|c| call.str(1).contains(c)).into())),
        ),
        (
            "trimprefix",
            binary("prefix", Type::String, |call| {
                Ok(call.str(0).strip_prefix(call.str(1)).unwrap_or(call.str(0)).into())
            }),
        ),
        (
            "trimsuffix",
            binary("suffix", Type::String, |call| {
                Ok(call.str(0).strip_suffix(call.str(1)).unwrap_or(call.str(0)).into())
            }),
        ),
        ("startswith", Function::new([string("str").unknown(), string("prefix")], Type::Bool, starts_with)),
        ("endswith", binary("suffix", Type::Bool, |call| Ok(call.str(0).ends_with(call.str(1)).into()))),
        ("strcontains", binary("substr", Type::Bool, |call| Ok(call.str(0).contains(call.str(1)).into())).nullable()),
        ("indent", Function::new([number("spaces"), string("str")], Type::String, indent)),
        ("join", Function::new([string("separator")], Type::String, join).rest(list("lists", Type::String))),
        ("split", Function::new([string("separator"), string("str")], Type::list(Type::String), split)),
        ("substr", Function::new([string("str"), number("offset"), number("length")], Type::String, substr)),
    ]
}

/// The grapheme clusters of Unicode 15.0, which OpenTofu uses. Later versions also join Indic consonants.
fn characters(text: &str) -> impl Iterator<Item = &str> {
    let is_consonant =
        |c: char| ('\u{900}'..'\u{d80}').contains(&c) && matches!(u32::from(c) & 0x7f, 0x15..=0x39 | 0x58..=0x5f);
    text.graphemes(true).flat_map(move |mut cluster| {
        std::iter::from_fn(move || {
            let first = cluster.chars().next()?.len_utf8();
            let end = cluster[first..].find(is_consonant).map_or(cluster.len(), |offset| first + offset);
            let (character, rest) = cluster.split_at(end);
            cluster = rest;
            Some(character)
        })
    })
}

pub(super) fn length(text: &str) -> usize {
    if text.is_ascii() && !text.contains('\r') { text.len() } else { characters(text).count() }
}

/// The first `count` characters of `text`, or all of it.
pub(super) fn take(text: &str, count: usize) -> &str {
    &text[..characters(text).take(count).map(str::len).sum()]
}

// Cases map one code point to one, with no regard for context: `ß` stays, and a final `Σ` is `σ`.
fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

fn upper(c: char) -> char {
    let shifted = |by| char::from_u32(u32::from(c) + by).unwrap_or(c);
    match (c, c.to_uppercase()) {
        ('ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ', _) => shifted(8),
        ('ᾳ' | 'ῃ' | 'ῳ', _) => shifted(9),
        (_, mut mapped) if mapped.len() == 1 => mapped.next().unwrap_or(c),
        _ => c,
    }
}

fn title(call: &Call<'_>) -> Outcome {
    let capital = |c| match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but does not start words with them.
        '\u{10d0}'..='\u{10ff}' => c,
        _ => upper(c),
    };
    let separates = |c: char| if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() };
    let previous = [' '].into_iter().chain(call.str(0).chars());
    let titled =
        call.str(0).chars().zip(previous).map(|(c, previous)| if separates(previous) { capital(c) } else { c });
    Ok(titled.collect::<String>().into())
}

fn starts_with(call: &Call<'_>) -> Outcome {
    let prefix = call.str(1);
    match call.args[0].refinements().map(|unknown| unknown.prefix()) {
        Some(known) if known.len() < prefix.len() => call.unknown(),
        known => Ok(known.unwrap_or(call.str(0)).starts_with(prefix).into()),
    }
}

/// `text` with `new` in place of each `old`.
pub(super) fn replace_all(text: &str, old: &str, new: &str) -> Outcome {
    check_text_length(text.matches(old).count().saturating_mul(new.len().saturating_sub(old.len())))?;
    Ok(text.replace(old, new).into())
}

fn indent(call: &Call<'_>) -> Outcome {
    let spaces = usize::try_from(call.integer(0)?).map_err(|_| bad_argument(0, "it must not be negative"))?;
    check_text_length(spaces)?;
    replace_all(call.str(1), "\n", &("\n".to_owned() + &" ".repeat(spaces)))
}

fn join(call: &Call<'_>) -> Outcome {
    if call.args.len() == 1 {
        return Err(failed("at least one list is required"));
    }
    if !call.args.iter().all(Value::is_wholly_known) {
        return call.unknown();
    }
    let mut parts = Vec::new();
    for list in 1..call.args.len() {
        for (index, item) in call.elements(list).iter().enumerate() {
            parts.push(item.as_str().ok_or_else(|| bad_argument(list, format!("element {index} is null")))?);
        }
    }
    check_text_length(parts.iter().map(|part| part.len() + call.str(0).len()).sum())?;
    Ok(parts.join(call.str(0)).into())
}

fn split(call: &Call<'_>) -> Outcome {
    let separator = call.str(0);
    let text = call.str(1);
    // An empty separator splits between code points, but not at the ends.
    let parts = text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty());
    check_element_count(parts.clone().count())?;
    Ok(Value::list(Type::String, parts.map(Value::string)))
}

fn substr(call: &Call<'_>) -> Outcome {
    let text = call.str(0);
    let offset = call.integer(1)?;
    let count = call.integer(2)?;
    let start = usize::try_from(offset).unwrap_or_else(|_| length(text).saturating_sub(offset.unsigned_abs() as usize));
    let rest = &text[take(text, start).len()..];
    // OpenTofu reads a length of zero as "to the end" when the offset is negative.
    Ok(if count < 0 || (count == 0 && offset < 0) { rest } else { take(rest, count as usize) }.into())
}
