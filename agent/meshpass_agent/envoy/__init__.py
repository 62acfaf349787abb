"""Envoy's bootstrap and its life as a process.

`bootstrap` and `command` say how it starts, `process` runs it, and `readiness` and `drain` use its
`admin` port.
"""
