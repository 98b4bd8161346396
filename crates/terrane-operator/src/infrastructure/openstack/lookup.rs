//! Finds a shoot's objects that the state does not know, so that the engine imports them instead of making more.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use terrane_run::model::{Diagnostic, InstanceAddr, State};
use terrane_run::{Finding, Missing, Recovery};
use tokio::sync::OnceCell;

use super::client::{Cloud, Named, Service};
use super::credentials::Credentials;
use super::flow::Flow;
use super::module::{Layout, Part, Rule};
use crate::infrastructure::{ErrorCode, Problem};

/// How a run looks for a shoot's objects. It holds no credential, and can be sent to a Job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    pub(super) layout: Layout,
    /// Look for all that the state lacks, and not only for what the journal names.
    pub(super) thorough: bool,
    /// What is found is to be deleted, so it need not fit the layout.
    pub(super) deleting: bool,
    pub(super) flow: Flow,
}

impl Lookup {
    /// The hook for a run that has `environment`, with the credentials' variables. It logs in when first asked.
    pub fn recovery(&self, environment: BTreeMap<String, String>) -> Arc<dyn Recovery> {
        Arc::new(Hook { lookup: self.clone(), environment, cloud: OnceCell::new() })
    }
}

struct Hook {
    lookup: Lookup,
    environment: BTreeMap<String, String>,
    cloud: OnceCell<Cloud>,
}

impl Hook {
    async fn finding(&self, part: Part, missing: Missing<'_>) -> Result<Finding, Problem> {
        let layout = &self.lookup.layout;
        let credentials = Credentials::from_environment(&self.environment);
        let keystone = credentials.keystone(layout.keystone());
        let cloud =
            self.cloud.get_or_try_init(|| Cloud::log_in(keystone, &credentials, &layout.region, &self.environment));
        let search = Search { lookup: &self.lookup, cloud: cloud.await?, state: missing.state };
        let Some(id) = search.id(part).await? else { return Ok(Finding::Absent) };
        if part == Part::Group && missing.interrupted {
            // The provider creates a group and then deletes Neutron's default rules. If those are still there, the
            // create stopped halfway.
            let rules = search.rules(&id).await?;
            if !rules.is_empty() && rules.iter().all(StoredRule::is_default) {
                return Ok(Finding::Unfinished(id));
            }
        }
        Ok(Finding::Whole(id))
    }
}

#[async_trait]
impl Recovery for Hook {
    fn suspects(&self) -> Vec<InstanceAddr> {
        let Lookup { layout, thorough, deleting, .. } = &self.lookup;
        let may_exist = |part| layout.manages(part) || *deleting && part == Part::KeyPair;
        Part::all().filter(|(part, _)| *thorough && may_exist(*part)).map(|(_, address)| address.clone()).collect()
    }

    async fn find(&self, missing: Missing<'_>) -> Result<Finding, Diagnostic> {
        let Some(part) = Part::of(&missing.instance.resource) else { return Ok(Finding::Absent) };
        let failed =
            |problem: Problem| Diagnostic::error("Failed to look for an unrecorded object", problem.description);
        self.finding(part, missing).await.map_err(failed)
    }
}

/// A [`Lookup`] that is under way.
pub(super) struct Search<'a> {
    pub(super) lookup: &'a Lookup,
    pub(super) cloud: &'a Cloud,
    pub(super) state: &'a State,
}

#[derive(Deserialize)]
struct Subnet {
    id: String,
    cidr: String,
}

#[derive(Deserialize)]
struct Port {
    id: String,
    device_owner: String,
}

#[derive(Deserialize)]
struct ShareNetwork {
    id: String,
    neutron_subnet_id: Option<String>,
}

#[derive(Deserialize)]
struct StoredRule {
    id: String,
    direction: String,
    ethertype: String,
    description: Option<String>,
    protocol: Option<String>,
    port_range_min: Option<u16>,
    port_range_max: Option<u16>,
    remote_group_id: Option<String>,
    remote_address_group_id: Option<String>,
    remote_ip_prefix: Option<String>,
}

impl StoredRule {
    fn is_default(&self) -> bool {
        self.direction == "egress" && self.description.as_deref().is_none_or(str::is_empty)
    }

    /// A rule has no name. Neutron refuses a second one for the same traffic, so that is what identifies it.
    fn is(&self, rule: Rule, group: &str) -> bool {
        let wanted = match rule {
            Rule::Within => ("ingress", None, None, Some(group)),
            Rule::Egress => ("egress", None, None, None),
            Rule::NodePorts(protocol) => ("ingress", Some(protocol), Some((30000, 32767)), None),
        };
        let ports = self.port_range_min.zip(self.port_range_max);
        (self.direction.as_str(), self.protocol.as_deref(), ports, self.remote_group_id.as_deref()) == wanted
            && self.ethertype == "IPv4"
            && self.remote_address_group_id.is_none()
            && self.remote_ip_prefix.as_deref().is_none_or(|prefix| prefix == "0.0.0.0/0")
    }
}

impl Search<'_> {
    /// The id of `part`: from the state, from the layout if the shoot only uses it, or else from the cloud.
    pub(super) async fn id(&self, part: Part) -> Result<Option<String>, Problem> {
        let layout = &self.lookup.layout;
        let given = match part {
            Part::Router => layout.router_id.clone(),
            Part::Network => layout.network_id.clone(),
            _ => None,
        };
        match part.stored(self.state, "id").or(given) {
            Some(id) => Ok(Some(id)),
            None => only(Box::pin(self.candidates(part)).await?, part, &layout.name),
        }
    }

    async fn candidates(&self, part: Part) -> Result<Vec<String>, Problem> {
        let cloud = self.cloud;
        let name = self.lookup.layout.name.as_str();
        let parent = match part {
            Part::Router => return self.named(part, "routers").await,
            Part::Network => return self.named(part, "networks").await,
            Part::Group => return self.named(part, "security-groups").await,
            Part::KeyPair if cloud.has(Service::Compute) => {
                let found: Option<IgnoredAny> = cloud.get(Service::Compute, &["os-keypairs", name], "keypair").await?;
                return Ok(found.map(|_| name.to_owned()).into_iter().collect());
            }
            Part::KeyPair => None,
            Part::Subnet => self.id(Part::Network).await?,
            Part::Interface | Part::ShareNetwork => self.id(Part::Subnet).await?,
            Part::Rule(_) => self.id(Part::Group).await?,
        };
        let Some(parent) = parent else { return Ok(Vec::new()) };
        match part {
            Part::Subnet => self.subnets(&parent).await,
            Part::Interface => self.interfaces(&parent).await,
            Part::Rule(rule) => {
                Ok(self.rules(&parent).await?.into_iter().filter(|it| it.is(rule, &parent)).map(|it| it.id).collect())
            }
            _ => self.share_networks(&parent).await,
        }
    }

    /// What the flow state names, if that still exists, and otherwise the project's objects of the shoot's name.
    async fn by_id_or_name<T: serde::de::DeserializeOwned>(
        &self,
        part: Part,
        collection: &str,
        within: (&str, &str),
    ) -> Result<Vec<T>, Problem> {
        if let Some(id) = self.lookup.flow.id(part) {
            let found = self.cloud.neutron(collection, &[("id", id)]).await?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        self.cloud.neutron(collection, &[("name", &self.lookup.layout.name), within]).await
    }

    async fn named(&self, part: Part, collection: &str) -> Result<Vec<String>, Problem> {
        let name = &self.lookup.layout.name;
        let found: Vec<Named> = self.by_id_or_name(part, collection, ("project_id", &self.cloud.project)).await?;
        // Someone else's router or network must not become ours to delete because its id has left the config.
        match found.iter().find(|it| part != Part::Group && it.name.as_ref() != Some(name)) {
            Some(other) => Err(mismatch(format!("{} is not named {name}, so it is not the shoot's own", other.id))),
            None => Ok(found.into_iter().map(|it| it.id).collect()),
        }
    }

    async fn subnets(&self, network: &str) -> Result<Vec<String>, Problem> {
        let found: Vec<Subnet> = self.by_id_or_name(Part::Subnet, "subnets", ("network_id", network)).await?;
        match found.iter().find(|it| !self.lookup.deleting && it.cidr != self.lookup.layout.workers) {
            Some(other) => {
                Err(mismatch(format!("the subnet {} has {}, and networks.workers cannot change", other.id, other.cidr)))
            }
            None => Ok(found.into_iter().map(|it| it.id).collect()),
        }
    }

    async fn interfaces(&self, subnet: &str) -> Result<Vec<String>, Problem> {
        // A distributed router has a port for address translation in the subnet too.
        const OWNERS: [&str; 3] =
            ["router_interface", "router_interface_distributed", "ha_router_replicated_interface"];
        let Some(router) = self.id(Part::Router).await? else { return Ok(Vec::new()) };
        let filter = [("device_id", router.as_str()), ("fixed_ips", &format!("subnet_id={subnet}"))];
        let ports: Vec<Port> = self.cloud.neutron("ports", &filter).await?;
        let is_interface =
            |port: &Port| port.device_owner.strip_prefix("network:").is_some_and(|it| OWNERS.contains(&it));
        Ok(ports.into_iter().filter(is_interface).map(|port| port.id).collect())
    }

    async fn rules(&self, group: &str) -> Result<Vec<StoredRule>, Problem> {
        self.cloud.neutron("security-group-rules", &[("security_group_id", group)]).await
    }

    async fn share_networks(&self, subnet: &str) -> Result<Vec<String>, Problem> {
        if !self.cloud.has(Service::Share) {
            return Ok(Vec::new());
        }
        if let Some(id) = self.lookup.flow.id(Part::ShareNetwork)
            && let Some(Named { id, .. }) =
                self.cloud.get(Service::Share, &["share-networks", id], "share_network").await?
        {
            return Ok(vec![id]);
        }
        let path = ["share-networks", "detail"];
        let filter = [("name", self.lookup.layout.name.as_str())];
        let found: Vec<ShareNetwork> = self.cloud.list(Service::Share, &path, "share_networks", &filter).await?;
        Ok(found.into_iter().filter(|it| it.neutron_subnet_id.as_deref() == Some(subnet)).map(|it| it.id).collect())
    }
}

// A run's report carries only text, so `Problem::classified` knows the opening words of these two problems.

fn mismatch(why: String) -> Problem {
    Problem::new(ErrorCode::Configuration, format!("The recorded object does not match the configuration: {why}"))
}

fn only(mut ids: Vec<String>, part: Part, name: &str) -> Result<Option<String>, Problem> {
    if ids.len() > 1 {
        let description = format!(
            "Several objects have the same name: the {part:?} of {name} may be any of {}. Delete or rename all but one",
            ids.join(", ")
        );
        return Err(Problem::new(ErrorCode::Dependencies, description));
    }
    Ok(ids.pop())
}
