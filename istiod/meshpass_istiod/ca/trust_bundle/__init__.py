"""Publishes the mesh's root certificates and CRLs, by which agents first verify istiod.

`publishing.py` writes the file and the ConfigMaps. `config_maps.py` keeps a copy in each namespace.
"""
