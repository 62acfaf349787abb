"""VirtualService: its model (`spec.py`), and the matches and actions of its routes."""
