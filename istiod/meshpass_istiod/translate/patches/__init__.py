"""Decides which EnvoyFilters apply to a proxy, and finds the patches that match nothing."""
