"""The frozen plans that `translate` makes and `xds.generators` turns into Envoy's protos.

Plans are hashable values with no Envoy types in them, so equal plans share one serialised resource.
There is a file for each subject: `listeners`, `routes`, `clusters`, `authz` and `telemetry`.
`connection_conditions` compares policies, and `credential_names` spells the SDS names of Secrets.
"""
