"""`terrane function`, called with Crossplane's Python SDK."""
