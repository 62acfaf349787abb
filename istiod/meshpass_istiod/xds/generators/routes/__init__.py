"""RDS: Envoy's route configurations.

`http_routes.py` writes a VirtualService's rules as Envoy routes, with `matches.py` and
`policies.py`. `route_configurations.py` and `gateway.py` put them in virtual hosts.
"""
