# For a floating subnet, with a provider from 1.37 on.

data "openstack_networking_subnet_ids_v2" "fip_subnets" {
  name_regex = var.floating_subnet
  network_id = data.openstack_networking_network_v2.fip.id
}
