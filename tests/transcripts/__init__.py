"""Sessions at a shell."""
