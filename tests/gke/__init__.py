"""The real google provider, against a stand-in for GKE."""
