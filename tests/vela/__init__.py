"""The scenarios of `configuration.py`, and what they run on."""
