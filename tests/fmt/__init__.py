"""`terrane fmt`, beside OpenTofu's."""
