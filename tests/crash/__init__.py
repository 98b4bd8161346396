"""SIGKILL in the middle of an apply."""
