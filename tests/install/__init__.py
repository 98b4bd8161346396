"""The ways to install terrane."""
