//! The state that Gardener's own reconciler, "flow", leaves in `status.state`: the ids of what it has made.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::config::API_VERSION;
use super::module::Part;
use crate::infrastructure::Problem;

/// It may lack objects that exist: rules and the router's interface always, and others after a failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Flow {
    data: Option<BTreeMap<String, String>>,
}

impl Flow {
    /// Absent if `state` is not of this kind.
    pub(super) fn decode(state: Option<&Value>) -> Result<Option<Self>, Problem> {
        let Some(state) = state.filter(|state| state.get("apiVersion").is_some()) else { return Ok(None) };
        if state["apiVersion"] != API_VERSION {
            return Err(Problem::invalid("status.state.apiVersion", format!("must be {API_VERSION}")));
        }
        Self::deserialize(state)
            .map(Some)
            .map_err(|_| Problem::invalid("status.state.data", "must be a map of strings"))
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.data.as_ref()?.get(key).map(String::as_str).filter(|value| !matches!(*value, "" | "<deleted>"))
    }

    /// A router or a network that the shoot only uses is recorded like its own.
    pub(super) fn id(&self, part: Part) -> Option<&str> {
        self.get(match part {
            Part::Router => "Router",
            Part::Network => "Network",
            Part::Subnet => "Subnet",
            Part::Group => "SecurityGroup",
            Part::ShareNetwork => "ShareNetwork",
            Part::KeyPair => "KeyPair",
            Part::Interface | Part::Rule(_) => return None,
        })
    }

    pub(super) fn pool(&self) -> Option<&str> {
        self.get("FloatingNetworkName")
    }
}
