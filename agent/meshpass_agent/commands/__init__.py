"""The commands that call a running sidecar over HTTP: `wait` and `request`.

Lifecycle hooks run them, so they import as little as they can.
"""
