"""Access logs, tracing and request metrics.

`listeners.py` adds the output of `access_logs.py` and `tracing.py` to finished listeners.
`request_metrics.py` has the loggers that count requests.
"""
