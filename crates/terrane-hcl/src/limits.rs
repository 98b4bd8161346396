//! The limits that keep a few lines of a module from using up the stack, the memory or the day.

use terrane_model::Diagnostic;
use terrane_model::value::{Data, Limit, MAX_DEPTH, MAX_SHARED_SIZE, MAX_SIZE, Type, Value};

/// The most bytes in a string that is computed, and in a file that is read whole.
pub const MAX_TEXT: usize = 64 << 20;

/// The most elements in a list that a function makes from much smaller arguments.
pub(crate) const MAX_ELEMENTS: usize = 4_000_000;

/// The most turns that the loops of one argument or block may take together.
pub(crate) const MAX_TURNS: usize = 20_000_000;

/// How many turns the rendering of a template counts as.
pub(crate) const TEMPLATE_TURNS: usize = 200;

/// How many nodes all the aliases of a YAML document may stand for.
pub(crate) const MAX_ALIASED_NODES: usize = 1_000_000;

/// Each step doubles the time, and this one takes about a minute.
pub(crate) const MAX_BCRYPT_COST: u32 = 20;

/// A limit that was passed. OpenTofu would go on, so `try` and `can` do not catch it: the plan would differ unnoticed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Excess {
    Depth,
    Memory,
    /// Past [`MAX_SIZE`], where shared parts are written out.
    Size,
    SharedSize,
    Number,
    Text,
    File,
    Elements,
    Turns,
    BcryptCost,
    Aliases,
    Template,
    Files,
}

impl From<Limit> for Excess {
    fn from(limit: Limit) -> Self {
        match limit {
            Limit::Depth => Self::Depth,
            Limit::Size => Self::Size,
            Limit::Number => Self::Number,
        }
    }
}

impl From<Excess> for Diagnostic {
    fn from(excess: Excess) -> Self {
        let (summary, detail) = match excess {
            Excess::Depth => ("Nesting too deep", format!("A value or its type nests at most {MAX_DEPTH} levels deep.")),
            Excess::Memory => ("Value too large", format!("The values here take more than {} GiB.", MAX_SIZE >> 30)),
            Excess::Size => (
                "Value too large",
                format!(
                    "What is repeated in the values here would have to be written out each time, and they would come to more than {} GiB.",
                    MAX_SIZE >> 30
                ),
            ),
            Excess::SharedSize => (
                "Value too large",
                format!(
                    "This value comes to more than {} GiB, counting what is repeated each time.",
                    MAX_SHARED_SIZE >> 30
                ),
            ),
            Excess::Number => (
                "Value too large",
                "A number here is too large or too close to zero: its exponent is at most about ±19728.".into(),
            ),
            Excess::Text => ("Value too large", format!("This string would be longer than {} MiB.", MAX_TEXT >> 20)),
            Excess::File => (
                "Value too large",
                format!(
                    "This file is larger than {} MiB. Give the resource its path, and a checksum such as filesha256's.",
                    MAX_TEXT >> 20
                ),
            ),
            Excess::Elements => ("Value too large", format!("The result would hold more than {MAX_ELEMENTS} values.")),
            Excess::Turns => (
                "Too much repetition",
                format!(
                    "The loops and templates here take more than {MAX_TURNS} turns. To match two collections, index one by key instead of nesting loops."
                ),
            ),
            Excess::BcryptCost => ("Too much repetition", format!("The cost of bcrypt is at most {MAX_BCRYPT_COST}.")),
            Excess::Aliases => ("Value too large", format!("The aliases expand to more than {MAX_ALIASED_NODES} values.")),
            Excess::Template => (
                "Template too large",
                "A template is too long or nests too far, or templates include one another too deeply, perhaps without end.".into(),
            ),
            Excess::Files => ("Too much repetition", format!("There are more than {MAX_ELEMENTS} paths to search.")),
        };
        Diagnostic::error(summary, detail)
    }
}

/// Passes if a string of `length` bytes may be made.
pub(crate) fn check_text_length(length: usize) -> Result<(), Excess> {
    if length <= MAX_TEXT { Ok(()) } else { Err(Excess::Text) }
}

/// Passes if a list of `count` elements may be made.
pub(crate) fn check_element_count(count: usize) -> Result<(), Excess> {
    if count <= MAX_ELEMENTS { Ok(()) } else { Err(Excess::Elements) }
}

/// Passes if `values` may be written out, with a copy of each shared part.
pub(crate) fn check_written_out<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<(), Excess> {
    let size = values.into_iter().map(Value::size).fold(0, usize::saturating_add);
    if size <= MAX_SIZE { Ok(()) } else { Err(Excess::Size) }
}

/// Passes if a list may hold `count` values that exist already.
pub(crate) fn check_gathered_count(count: usize) -> Result<(), Excess> {
    if count < MAX_SIZE / Value::bool(true).size() { Ok(()) } else { Err(Excess::Memory) }
}

/// Fails if `value` is sure to be too long as JSON, YAML or HCL. What passes may be a few times too long, but no more.
pub(crate) fn check_encodable(value: &Value) -> Result<(), Excess> {
    fn least_length(value: &Value) -> usize {
        let elements = value.elements().unwrap_or_default().iter().map(least_length);
        let entries = value.entries().into_iter().flatten().map(|(key, item)| key.len() + least_length(item));
        let own = if value.depth() == 0 { value.size() - Value::bool(true).size() } else { 0 };
        1 + own + elements.chain(entries).sum::<usize>()
    }
    if value.size() <= MAX_TEXT { Ok(()) } else { check_text_length(least_length(value)) }
}

/// Checks a type that a value has without being as large itself, as a null, an unknown or an empty list can.
pub(crate) fn check_type(ty: &Type) -> Result<(), Excess> {
    let extent = ty.extent(MAX_ELEMENTS).ok_or(Excess::Elements)?;
    if extent.depth <= MAX_DEPTH { Ok(()) } else { Err(Excess::Depth) }
}

/// Checks what a function or a conversion gave. The members of a tuple or object were checked when they were made.
pub(crate) fn check_result(value: &Value) -> Result<(), Excess> {
    match value.data() {
        Data::String(text) => check_text_length(text.len()),
        _ if value.size() > MAX_SHARED_SIZE => Err(Excess::SharedSize),
        Data::Tuple(_) | Data::Object(_) => Ok(()),
        _ => check_type(&value.ty()),
    }
}
