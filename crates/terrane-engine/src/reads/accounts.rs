//! Which provider configurations share a window.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use terrane_model::ProviderSource;
use terrane_model::value::{Data, Value};

use super::window::Window;

/// The windows for reads, one for each account. Engines that are given clones of one share them, and so ask no more of
/// an account together than one of them would alone.
///
/// An account is known by its provider, the [credentials](Self::with_credentials), and the strings in the provider's
/// configuration. A window lasts for as long as a plan uses it.
#[derive(Clone, Default)]
pub struct ReadWindows {
    windows: Arc<Mutex<HashMap<[u8; 32], Weak<Window>>>>,
    credentials: String,
}

impl ReadWindows {
    /// The same windows, for a run whose providers find in their environment the credentials that `name` stands for.
    pub fn with_credentials(&self, name: String) -> Self {
        Self { windows: Arc::clone(&self.windows), credentials: name }
    }

    pub(super) fn window(&self, source: &ProviderSource, config: &Value) -> Arc<Window> {
        let mut account = Sha256::new_with_prefix(format!("{source}\0{}\0", self.credentials));
        add_strings(&mut account, "", config);
        let mut windows = self.windows.lock();
        windows.retain(|_, window| window.strong_count() > 0);
        let entry = windows.entry(account.finalize().into()).or_default();
        let window = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&window);
        window
    }
}

/// Keys, regions, roles and endpoints are strings. Maps are left out: they hold the tags in which the configurations of
/// one account differ.
fn add_strings(account: &mut Sha256, name: &str, value: &Value) {
    match value.data() {
        Data::String(text) => account.update(format!("{name}\0{}\0", &**text)),
        Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
            for item in items.iter() {
                add_strings(account, name, item);
            }
        }
        Data::Object(attributes) => {
            for (name, attribute) in attributes.iter() {
                add_strings(account, name, attribute);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use terrane_model::value::Type;

    use super::*;

    #[test]
    fn configurations_share_a_window_unless_they_may_lead_to_another_account() {
        let config = |role: &str, team: &str| {
            let tags = Value::map(Type::String, [("team", team.into())]);
            let assume_role = Value::tuple([Value::object([("role_arn", role.into())])]);
            Value::object([("assume_role", assume_role), ("default_tags", Value::object([("tags", tags)]))])
        };
        let all = ReadWindows::default();
        let window = |credentials: &str, provider, config| {
            all.with_credentials(credentials.into()).window(&ProviderSource::implied(provider), &config)
        };
        let first = window("key", "aws", config("reader", "red"));

        assert!(Arc::ptr_eq(&first, &window("key", "aws", config("reader", "blue"))));
        assert!(!Arc::ptr_eq(&first, &window("key", "aws", config("writer", "red"))));
        assert!(!Arc::ptr_eq(&first, &window("other key", "aws", config("reader", "red"))));
        assert!(!Arc::ptr_eq(&first, &window("key", "google", config("reader", "red"))));
    }
}
