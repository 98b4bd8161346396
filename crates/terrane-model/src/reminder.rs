//! What a round notes on a waiting object for a later one, which may be in another run.

use crate::StoredObject;

/// A field beside an instance's attributes in the state. Its value is the version of its meaning. Other tools drop it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reminder {
    /// Its `replace_triggered_by` has fired.
    Replace,
    /// The place that it is in, such as a cluster, was about to be replaced.
    LocationReplaced,
}

impl Reminder {
    fn field(self) -> (String, String) {
        let name = match self {
            Self::Replace => "terrane:replace",
            Self::LocationReplaced => "terrane:location_replaced",
        };
        (name.to_owned(), "1".to_owned())
    }
}

impl StoredObject {
    /// Whether an earlier round has left `reminder` on it.
    pub fn has_reminder(&self, reminder: Reminder) -> bool {
        self.unknown_fields.iter().any(|field| *field == reminder.field())
    }

    /// Leaves `reminder` on it.
    pub fn add_reminder(&mut self, reminder: Reminder) {
        self.remove_reminder(reminder);
        self.unknown_fields = self.unknown_fields.iter().cloned().chain([reminder.field()]).collect();
    }

    /// Takes `reminder` off it.
    pub fn remove_reminder(&mut self, reminder: Reminder) {
        if self.has_reminder(reminder) {
            self.unknown_fields = self.unknown_fields.iter().filter(|it| **it != reminder.field()).cloned().collect();
        }
    }
}
