//! What Gardener's other controllers learn of a shoot's network: `status.providerStatus` and `status.egressCIDRs`.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};
use terrane_run::model::State;

use super::config::API_VERSION;
use super::module::output;
use crate::infrastructure::Problem;

/// The two fields, from the outputs of a state that has been applied.
pub(super) fn published(state: &State, floating_pool: &str) -> Result<[(&'static str, Value); 2], Problem> {
    let required =
        |name| output(state, name).ok_or_else(|| Problem::classified(format!("The state has no output {name}")));
    let addresses = required("router_ips").or_else(|missing| output(state, "router_ip").ok_or(missing))?;
    let addresses: Vec<_> = addresses.split(',').filter(|address| !address.is_empty()).collect();
    let mut status = json!({
        "apiVersion": API_VERSION,
        "kind": "InfrastructureStatus",
        "networks": {
            "id": required("network_id")?,
            "name": required("network_name")?,
            "floatingPool": {"id": required("floating_network_id")?, "name": floating_pool},
            "router": {"id": required("router_id")?, "ip": addresses.first().unwrap_or(&""), "externalFixedIP": addresses},
            "subnets": [{"purpose": "nodes", "id": required("subnet_id")?}],
        },
        "securityGroups": [{"purpose": "nodes", "id": required("security_group_id")?, "name": required("security_group_name")?}],
        "node": {"keyName": output(state, "key_name").unwrap_or_default()},
    });
    if let Some(id) = output(state, "share_network_id") {
        status["networks"]["shareNetwork"] = json!({"id": id, "name": required("share_network_name")?});
    }
    let egress = addresses.iter().filter_map(|address| address.parse::<IpAddr>().ok());
    Ok([("providerStatus", status), ("egressCIDRs", egress.map(|address| IpNet::from(address).to_string()).collect())])
}

#[cfg(test)]
mod tests {
    use terrane_run::model::Output;

    use super::*;

    fn state(addresses: (&str, &str)) -> State {
        let plain =
            "network_id network_name floating_network_id router_id subnet_id security_group_id security_group_name";
        let outputs = plain.split(' ').map(|name| (name, name)).chain([addresses]);
        let output = |text: &str| Output { value: text.to_owned().into(), sensitive: false, deprecated: None };
        State { outputs: outputs.map(|(name, text)| (name.into(), output(text))).collect(), ..State::default() }
    }

    #[test]
    fn every_address_is_published_with_its_familys_length() {
        let [(_, status), (_, egress)] = published(&state(("router_ips", "2001:db8::7,192.0.2.7")), "pool").unwrap();

        assert_eq!(egress, json!(["2001:db8::7/128", "192.0.2.7/32"]));
        assert_eq!(status["networks"]["router"]["ip"], "2001:db8::7");
        assert_eq!(status["networks"].get("shareNetwork"), None);
    }

    #[test]
    fn an_old_state_has_one_address_and_a_router_without_a_gateway_none() {
        assert_eq!(published(&state(("router_ip", "192.0.2.7")), "pool").unwrap()[1].1, json!(["192.0.2.7/32"]));
        assert_eq!(published(&state(("router_ips", "")), "pool").unwrap()[1].1, json!([]));
    }
}
