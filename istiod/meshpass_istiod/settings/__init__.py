"""istiod's command-line flags (`flags.py`) and general variables (`environment.py`).

A part with variables of its own declares them beside its code.
"""
