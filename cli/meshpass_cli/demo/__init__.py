"""A small mesh of real processes on loopback, and what can be seen in it."""
