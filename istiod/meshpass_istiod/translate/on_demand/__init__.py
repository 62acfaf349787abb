"""Finds the resources for one name, at a cost that does not grow with the mesh."""
