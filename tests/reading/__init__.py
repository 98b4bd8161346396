"""Which objects are read, when, and how many at once: the real aws provider on a stand-in for its parameter store."""
