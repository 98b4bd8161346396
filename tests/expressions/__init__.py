"""Expressions and functions, beside OpenTofu's."""
