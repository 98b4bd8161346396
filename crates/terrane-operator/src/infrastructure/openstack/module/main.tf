# The node network of one shoot. Its addresses and values are those that Terraformer's states hold.

provider "openstack" {
  application_credential_id     = var.APPLICATION_CREDENTIAL_ID
  application_credential_name   = var.APPLICATION_CREDENTIAL_NAME
  application_credential_secret = var.APPLICATION_CREDENTIAL_SECRET
  auth_url                      = var.auth_url
  cacert_file                   = var.CA_CERT == "" ? var.profile_ca_cert : var.CA_CERT
  domain_name                   = var.DOMAIN_NAME
  insecure                      = var.insecure ? true : null
  max_retries                   = 10
  password                      = var.PASSWORD
  region                        = var.region
  tenant_name                   = var.TENANT_NAME
  user_name                     = var.USER_NAME
}

locals {
  router_id  = one(concat(openstack_networking_router_v2.router[*].id, data.openstack_networking_router_v2.router[*].id))
  network_id = one(concat(openstack_networking_network_v2.cluster[*].id, data.openstack_networking_network_v2.cluster[*].id))
  group_id   = openstack_networking_secgroup_v2.cluster.id
  node_ports = { first = 30000, last = 32767 }
}

data "openstack_networking_network_v2" "fip" {
  name = var.floating_pool
}

data "openstack_networking_router_v2" "router" {
  count     = var.router_id == null ? 0 : 1
  router_id = var.router_id
}

data "openstack_networking_network_v2" "cluster" {
  count      = var.network_id == null ? 0 : 1
  network_id = var.network_id
}

resource "openstack_networking_router_v2" "router" {
  count               = var.router_id == null ? 1 : 0
  name                = var.name
  region              = var.region
  external_network_id = data.openstack_networking_network_v2.fip.id

  # Neutron's default policy refuses this argument from a project's member, whatever its value.
  enable_snat = var.use_snat ? true : null
}

resource "openstack_networking_network_v2" "cluster" {
  count          = var.network_id == null ? 1 : 0
  name           = var.name
  admin_state_up = true
}

resource "openstack_networking_subnet_v2" "cluster" {
  name            = var.name
  network_id      = local.network_id
  ip_version      = 4
  cidr            = var.workers
  dns_nameservers = var.dns_servers
}

resource "openstack_networking_router_interface_v2" "router_nodes" {
  router_id = local.router_id
  subnet_id = openstack_networking_subnet_v2.cluster.id
}

resource "openstack_networking_secgroup_v2" "cluster" {
  name                 = var.name
  description          = "Cluster Nodes"
  delete_default_rules = true

  # An import cannot read this, and setting it would replace the group.
  lifecycle {
    ignore_changes = [delete_default_rules]
  }
}

# Another description would replace a rule, and stop its traffic meanwhile. An adopted rule keeps the one that it has.

resource "openstack_networking_secgroup_rule_v2" "cluster_self" {
  security_group_id = local.group_id
  ethertype         = "IPv4"
  direction         = "ingress"
  remote_group_id   = local.group_id
  description       = "IPv4: allow all incoming traffic within the same security group"

  lifecycle {
    ignore_changes = [description]
  }
}

resource "openstack_networking_secgroup_rule_v2" "cluster_egress" {
  security_group_id = local.group_id
  ethertype         = "IPv4"
  direction         = "egress"
  description       = "IPv4: allow all outgoing traffic"

  lifecycle {
    ignore_changes = [description]
  }
}

resource "openstack_networking_secgroup_rule_v2" "cluster_tcp_all" {
  security_group_id = local.group_id
  ethertype         = "IPv4"
  direction         = "ingress"
  remote_ip_prefix  = "0.0.0.0/0"
  protocol          = "tcp"
  port_range_min    = local.node_ports.first
  port_range_max    = local.node_ports.last
  description       = "IPv4: allow all incoming tcp traffic with port range 30000-32767"

  lifecycle {
    ignore_changes = [description]
  }
}

resource "openstack_networking_secgroup_rule_v2" "cluster_udp_all" {
  security_group_id = local.group_id
  ethertype         = "IPv4"
  direction         = "ingress"
  remote_ip_prefix  = "0.0.0.0/0"
  protocol          = "udp"
  port_range_min    = local.node_ports.first
  port_range_max    = local.node_ports.last
  description       = "IPv4: allow all incoming udp traffic with port range 30000-32767"

  lifecycle {
    ignore_changes = [description]
  }
}

resource "openstack_sharedfilesystem_sharenetwork_v2" "cluster" {
  count             = var.share_network ? 1 : 0
  name              = var.name
  description       = "created by gardener-extension-provider-openstack"
  neutron_net_id    = local.network_id
  neutron_subnet_id = openstack_networking_subnet_v2.cluster.id
}

# Without a key, Nova would make one, and its private half would be in the state.
resource "openstack_compute_keypair_v2" "ssh_key" {
  count      = var.ssh_public_key == null ? 0 : 1
  name       = var.name
  public_key = var.ssh_public_key
}

# It does nothing. Terraformer's states have it, so it is declared.
resource "null_resource" "outputs" {
  triggers = { recompute = "outputs" }
}

output "chosen_floating_subnet" { value = var.chosen_floating_subnet }
output "floating_network_id" { value = data.openstack_networking_network_v2.fip.id }
output "key_name" { value = one(openstack_compute_keypair_v2.ssh_key[*].name) }
output "network_id" { value = local.network_id }
output "router_id" { value = local.router_id }
output "security_group_id" { value = local.group_id }
output "security_group_name" { value = openstack_networking_secgroup_v2.cluster.name }
output "share_network_id" { value = one(openstack_sharedfilesystem_sharenetwork_v2.cluster[*].id) }
output "share_network_name" { value = one(openstack_sharedfilesystem_sharenetwork_v2.cluster[*].name) }
output "subnet_id" { value = openstack_networking_subnet_v2.cluster.id }

output "network_name" {
  value = one(concat(openstack_networking_network_v2.cluster[*].name, data.openstack_networking_network_v2.cluster[*].name))
}

output "router_ips" {
  value = join(",", flatten([
    openstack_networking_router_v2.router[*].external_fixed_ip[*].ip_address,
    data.openstack_networking_router_v2.router[*].external_fixed_ip[*].ip_address,
  ]))
}
