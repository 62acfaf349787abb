"""Telemetry: its model (`spec.py`), and the syntax of its access log filters (`cel.py`)."""
