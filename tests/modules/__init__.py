"""Whole modules for AWS and Google, beside OpenTofu."""
