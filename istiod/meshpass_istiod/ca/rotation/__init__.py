"""Replaces the mesh's root with no moment at which two proxies distrust each other."""
