"""The settings of the whole mesh, Istio's MeshConfig.

`settings.py` parses them. The other modules are the models of their larger fields.
"""
