"""Turns Gateways and their VirtualServices into a gateway proxy's listeners and routes.

`servers.py` selects the proxy's servers, `host_ownership.py` removes the hosts that belong to
another namespace, `merged.py` joins the servers of each port, and `server_routes.py` applies the
VirtualServices. The Gateway API's listeners become servers in `listener_servers.py`, and
`listener_routes.py` applies their routes.
"""
