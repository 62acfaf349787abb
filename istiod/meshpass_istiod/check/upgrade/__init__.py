"""Finds valid settings, revocations and header rules whose meaning an upgrade changes."""
