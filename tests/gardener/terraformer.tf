# Gives a state with the addresses, providers and outputs of one that Terraformer has made: no block has a count.

terraform {
  required_providers {
    openstack = { source = "registry.terraform.io/terraform-provider-openstack/openstack" }
    null      = { source = "registry.terraform.io/hashicorp/null" }
  }
}

variable "name" {}
variable "key" {}

data "openstack_networking_network_v2" "fip" { name = "public" }

resource "openstack_networking_router_v2" "router" {
  external_network_id = data.openstack_networking_network_v2.fip.id
  name                = var.name
}

resource "openstack_networking_network_v2" "cluster" {
  admin_state_up = true
  name           = var.name
}

resource "openstack_networking_subnet_v2" "cluster" {
  cidr            = "10.250.0.0/19"
  dns_nameservers = ["192.0.2.53"]
  name            = var.name
  network_id      = openstack_networking_network_v2.cluster.id
}

resource "openstack_networking_router_interface_v2" "router_nodes" {
  router_id = openstack_networking_router_v2.router.id
  subnet_id = openstack_networking_subnet_v2.cluster.id
}

resource "openstack_networking_secgroup_v2" "cluster" {
  delete_default_rules = true
  description          = "Cluster Nodes"
  name                 = var.name
}

# The rules have no descriptions, as in the states of older releases.

resource "openstack_networking_secgroup_rule_v2" "cluster_self" {
  direction         = "ingress"
  ethertype         = "IPv4"
  remote_group_id   = openstack_networking_secgroup_v2.cluster.id
  security_group_id = openstack_networking_secgroup_v2.cluster.id
}

resource "openstack_networking_secgroup_rule_v2" "cluster_egress" {
  direction         = "egress"
  ethertype         = "IPv4"
  security_group_id = openstack_networking_secgroup_v2.cluster.id
}

resource "openstack_networking_secgroup_rule_v2" "cluster_tcp_all" {
  direction         = "ingress"
  ethertype         = "IPv4"
  port_range_max    = 32767
  port_range_min    = 30000
  protocol          = "tcp"
  remote_ip_prefix  = "0.0.0.0/0"
  security_group_id = openstack_networking_secgroup_v2.cluster.id
}

resource "openstack_networking_secgroup_rule_v2" "cluster_udp_all" {
  direction         = "ingress"
  ethertype         = "IPv4"
  port_range_max    = 32767
  port_range_min    = 30000
  protocol          = "udp"
  remote_ip_prefix  = "0.0.0.0/0"
  security_group_id = openstack_networking_secgroup_v2.cluster.id
}

resource "openstack_compute_keypair_v2" "ssh_key" {
  name       = var.name
  public_key = var.key
}

resource "null_resource" "outputs" {
  triggers = { recompute = "outputs" }
}

output "router_ip" { value = openstack_networking_router_v2.router.external_fixed_ip[0].ip_address }
