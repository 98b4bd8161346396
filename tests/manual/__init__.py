"""The examples and the links of the manual."""
