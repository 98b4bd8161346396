"""The client and the server of `terrane function`."""
