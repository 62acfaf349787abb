"""Istio's configuration: a model for each kind, and the rules that make a resource valid.

`kinds.py` is the table of kinds, and each kind has a module or a folder of its name. `mesh/` has
the mesh's settings. `validation.py` turns an object into a resource (`resources.py`), or into a
diagnostic (`diagnostics.py`). Models are built from `fields.py` and filled by `conversion.py`.
"""
