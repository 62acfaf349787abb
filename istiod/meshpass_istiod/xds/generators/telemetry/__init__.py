"""Access logs, tracing and request metrics.

`listeners.py` adds the output of `access_logs.py` and `tracing.py` to finished listeners.
`traffic_records.py` adds the log from which the agent counts traffic, and `request_metrics.py` has
the loggers that count requests under other agents.
"""
