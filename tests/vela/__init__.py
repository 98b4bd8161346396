"""`terrane operator` on Configurations and Providers, against a real API server and real providers."""
