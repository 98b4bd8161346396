//! Text for people, laid out as OpenTofu lays it out.
//!
//! Nothing here shows a marked value unless it is [asked to](Sensitive), and no control character from a name, value,
//! file or provider gets through.

mod actions;
mod consolidation;
mod deferred;
mod diagnostic;
mod diff;
mod graph;
mod layout;
mod lines;
mod plan;
mod sensitive;
mod state;
mod strings;
mod style;
mod value;

pub use self::consolidation::{Consolidated, compact_warnings, consolidate};
pub use self::deferred::left;
pub use self::diagnostic::diagnostic;
pub use self::graph::Graph;
pub use self::lines::unified_diff;
pub use self::plan::{plan, rule};
pub use self::sensitive::Sensitive;
pub use self::state::state;
pub use self::style::{harmless, is_harmful, wrap};
pub use self::value::{outputs, value};
