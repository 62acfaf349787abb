"""What the agent and istiod's injector must agree on, written once.

`ports`, `paths`, `variables` and `annotations` hold the names and numbers, which are Istio's.
`proxy_config` merges the layers of a ProxyConfig. The agent loads these as it starts, so they
import nothing heavy.
"""
