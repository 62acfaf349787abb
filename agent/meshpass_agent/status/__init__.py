"""The status port."""
