"""Where istiod keeps its state.

`state_directory.py` has the versioned files of a mesh with no cluster. `documents.py` has the small
documents that replicas share, as a file or as an API object.
"""
