"""Decides on a proxy's access logs and tracing.

`selection.py` merges the Telemetry resources and mesh settings that apply to a workload, and
`collectors.py` checks where its spans would go.
"""
