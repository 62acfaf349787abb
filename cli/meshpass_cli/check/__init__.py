"""`meshpass check`."""
