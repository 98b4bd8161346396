"""`terrane operator --controllers infrastructure`, against real Keystone, Neutron and API servers."""
