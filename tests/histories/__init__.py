"""Random histories of a configuration, beside OpenTofu."""
