# For a floating subnet, with a provider from 1.37 on. It tries each subnet until one has an address left.

resource "openstack_networking_router_v2" "router" {
  external_subnet_ids = data.openstack_networking_subnet_ids_v2.fip_subnets.ids
}
