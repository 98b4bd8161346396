//! What a round notes on an object for a later one, which may be in another run.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{BlockAddr, StoredObject};

const FIELD: &str = "terrane:reminders";
const FORMAT: u32 = 1;

/// They are in a field beside the instance's attributes in the state, which other tools drop.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reminders {
    /// The blocks that have fired its `replace_triggered_by` while it waited.
    pub triggered_by: BTreeSet<BlockAddr>,
    /// The place that it is in, such as a cluster, was about to be replaced.
    pub location_replaced: bool,
    /// The digest of a replacement that could not be created beside it.
    pub refused_successor: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Field {
    format: u32,
    #[serde(flatten)]
    reminders: Reminders,
}

impl StoredObject {
    /// What earlier rounds have noted on it.
    pub fn reminders(&self) -> Reminders {
        let text = self.unknown_fields.iter().find(|(name, _)| name == FIELD);
        let field = text.and_then(|(_, text)| serde_json::from_str::<Field>(text).ok());
        field.filter(|field| field.format == FORMAT).map(|field| field.reminders).unwrap_or_default()
    }

    /// Changes those. The field goes once there are none.
    pub fn edit_reminders(&mut self, edit: impl FnOnce(&mut Reminders)) {
        let before = self.reminders();
        let mut reminders = before.clone();
        edit(&mut reminders);
        if reminders != before {
            let field = (reminders != Reminders::default()).then_some(Field { format: FORMAT, reminders });
            let field = field.and_then(|field| Some((FIELD.to_owned(), serde_json::to_string(&field).ok()?)));
            let others = self.unknown_fields.iter().filter(|(name, _)| name != FIELD);
            self.unknown_fields = others.cloned().chain(field).collect();
        }
    }
}
