"""Random histories of a configuration, and their comparison with OpenTofu."""
