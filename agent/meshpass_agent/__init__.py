"""The sidecar agent: it gives a workload its certificates, and Envoy its configuration.

Start at `app/`, which builds every part. `identity/` gets and renews the certificate, and `sds/`,
`workload_api/` and `cert_files/` hand it out. `xds_proxy/` relays Envoy's configuration from
istiod. The contract in pyproject.toml lists the layers.
"""
