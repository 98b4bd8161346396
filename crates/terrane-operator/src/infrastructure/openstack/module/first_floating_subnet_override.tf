# For a floating subnet, with a provider before 1.37, which can be given only one.

resource "openstack_networking_router_v2" "router" {
  external_fixed_ip {
    subnet_id = var.floating_subnet_id
  }

  # A router keeps its address, even when another subnet has become the first that matches.
  lifecycle {
    ignore_changes = [external_fixed_ip]
  }
}
