"""`meshpass status`."""
