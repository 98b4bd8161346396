"""Modules that change in steps, planned and applied by terrane and by OpenTofu."""
