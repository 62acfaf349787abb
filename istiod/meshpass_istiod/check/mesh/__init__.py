"""Builds the mesh that discovery would build (`model.py`), from the settings, resources and
services in an inventory.
"""
