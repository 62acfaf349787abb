"""Finds what discovery and the injector would refuse or pass over, without running either."""
