"""The status port: readiness, merged metrics, the application's probes and control routes.

`server` puts the routes together, and `routes` decides who may call each.
"""
