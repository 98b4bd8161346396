//! The live state, and the copy of it that an Infrastructure carries in `status.state`.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use terrane_run::model::{State, StoreError, Stored};
use terrane_run::store::{Codec, ConfigMapState, LockRequest, Purpose};

use super::Terraformer;
use crate::Error;

/// Longer than it takes for the lock of a killed run to be free again.
const LOCK_TIMEOUT: Duration = Duration::from_mins(1);

/// The text of `terraform.tfstate`, which is empty before the first run.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct StateText(pub(super) String);

impl StateText {
    pub(super) fn of(map: &ConfigMap) -> Self {
        Self(map.data.as_ref().and_then(|data| data.get(ConfigMapState::KEY)).cloned().unwrap_or_default())
    }

    /// Reads the value of `status.state`. One of another shape is an error, and is never taken for empty.
    pub fn from_status(copy: Option<&Value>) -> Result<Self, Error> {
        let Some(copy) = copy.filter(|copy| **copy != json!({})) else { return Ok(Self::default()) };
        let text = match (copy["data"].as_str(), copy["encoding"].as_str()) {
            (Some(data), Some("none")) => Ok(data.into()),
            (Some(data), Some("base64")) => {
                let text = BASE64_STANDARD.decode(data).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                text.ok_or("its data is not a text in base64")
            }
            (Some(_), _) => Err("its encoding is neither base64 nor none"),
            (None, _) => Err("it is not a copy of a Terraform state"),
        };
        text.map(Self).map_err(Error::other("read status.state"))
    }

    /// The value for `status.state`.
    pub fn to_status(&self) -> Value {
        json!({"data": BASE64_STANDARD.encode(&self.0), "encoding": "base64"})
    }

    /// Whether there is no state.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The state with full addresses for its providers, if it has any of the forms from before Terraform 0.13.
    pub(super) fn with_sources(&self, sources: &BTreeMap<String, String>) -> Option<Self> {
        let mut state: Value = serde_json::from_str(&self.0).ok()?;
        let mut is_old = false;
        let resources = state.get_mut("resources")?.as_array_mut()?;
        for provider in resources.iter_mut().filter_map(|resource| resource.get_mut("provider")) {
            let written = provider.as_str()?;
            let unowned =
                written.strip_prefix("provider[\"registry.terraform.io/-/").and_then(|it| it.split_once("\"]"));
            let bare = written.strip_prefix("provider.").map(|it| it.split_at(it.find('.').unwrap_or(it.len())));
            if let Some((name, alias)) = unowned.or(bare) {
                let source = sources.get(name).cloned().unwrap_or_else(|| format!("hashicorp/{name}"));
                *provider = format!("provider[\"registry.terraform.io/{source}\"]{alias}").into();
                is_old = true;
            }
        }
        is_old.then(|| Self(format!("{state:#}\n")))
    }
}

impl Terraformer {
    pub(super) fn store(&self) -> ConfigMapState {
        ConfigMapState::new(self.client.clone(), &self.namespace, &self.state_name())
    }

    /// The live state, with the results that only its journal has so far. It takes no lock.
    pub async fn state(&self) -> Result<StateText, Error> {
        self.with_journal(async { self.store().backend(&Codec::default()).read().await }).await
    }

    /// Like [`Self::state`], once no run can add to it: neither one of this Terraformer's, nor one in another process.
    pub async fn final_state(&self) -> Result<StateText, Error> {
        self.end_earlier_runs(None).await?;
        self.store_results().await?;
        self.with_journal(async {
            let request = LockRequest::new(Purpose::Apply, LOCK_TIMEOUT);
            let mut store = self.store().backend(&Codec::default()).lock(&request).await?;
            let stored = store.load().await;
            store.unlock().await.and(stored)
        })
        .await
    }

    /// What `text` holds.
    pub fn decode(&self, text: &StateText) -> Result<State, Error> {
        let current = text.with_sources(&self.sources);
        Codec::default()
            .decode_state(current.as_ref().unwrap_or(text).0.as_bytes())
            .map_err(Error::other("read the state"))
    }

    /// The state's text with its journal replayed. If the journal adds nothing, the stored bytes are kept.
    async fn with_journal(&self, load: impl Future<Output = Result<Stored, StoreError>>) -> Result<StateText, Error> {
        let text =
            self.objects::<ConfigMap>().get(&self.state_name()).await?.as_ref().map(StateText::of).unwrap_or_default();
        // A run stores the state, with its providers' full addresses, before it journals anything.
        if text.is_empty() || text.with_sources(&self.sources).is_some() {
            return Ok(text);
        }
        let mut state = load.await.map_err(Error::other("read the state"))?.recover().state;
        let checkpoint = Codec::default().decode_state(text.0.as_bytes()).map_err(Error::other("read the state"))?;
        if state.same_content(&checkpoint) {
            return Ok(text);
        }
        state.serial += 1;
        let bytes = Codec::default().encode_state(&state).map_err(Error::other("copy the state"))?;
        String::from_utf8(bytes).map(StateText).map_err(Error::other("copy the state"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_read_in_either_encoding_and_no_other() {
        let read = |copy| StateText::from_status(Some(&copy)).map(|text| text.0).map_err(|error| error.explain());

        assert_eq!(read(StateText("{}".into()).to_status()).unwrap(), "{}");
        assert_eq!(read(json!({"data": "{}", "encoding": "none"})).unwrap(), "{}");
        assert!(read(json!({"data": "{}", "encoding": "gzip"})).unwrap_err().contains("encoding"));
        assert!(read(json!({"data": "{}", "encoding": "base64"})).unwrap_err().contains("base64"));
        assert!(read(json!({"data": {"Router": "id"}})).unwrap_err().contains("status.state"));
        assert!(StateText::from_status(None).unwrap().is_empty());
    }

    #[test]
    fn old_providers_get_their_full_addresses() {
        let sources = BTreeMap::from([("cloud".into(), "vendor/cloud".into())]);
        let upgraded = |provider: &str| {
            let text = StateText(json!({"resources": [{"provider": provider}]}).to_string()).with_sources(&sources)?;
            Some(serde_json::from_str::<Value>(&text.0).unwrap()["resources"][0]["provider"].clone())
        };
        let full = r#"provider["registry.terraform.io/vendor/cloud"]"#;

        assert_eq!(upgraded(r#"provider["registry.terraform.io/-/cloud"]"#).unwrap(), full);
        assert_eq!(upgraded("provider.null.b").unwrap(), r#"provider["registry.terraform.io/hashicorp/null"].b"#);
        assert_eq!(upgraded(full), None);
    }
}
