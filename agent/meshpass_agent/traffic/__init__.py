"""Istio's request and TCP metrics, which the agent counts from Envoy's access log.

`reader` reads the records and `counter` counts them. `peers` learns from istiod who the other end
was, `labels` names both ends, and `series` keeps the numbers and writes the page.
"""
