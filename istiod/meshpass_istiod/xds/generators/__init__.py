"""Pure functions from the plans of `ir` to Envoy's protos. No other package builds these.

There is a folder for each subject: `listeners`, `routes`, `clusters` (with endpoints), `tls`,
`authz`, `telemetry`, `draining` and `proxyless` gRPC. `name_table.py` and `trust_bundle.py` are for
the agent. `sharing.py` makes equal plans share one serialised resource, and `fragments.py` has the
helpers that all of them use.
"""
