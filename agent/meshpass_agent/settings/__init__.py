"""Everything that the agent is told at its start.

`configuration` gathers the `flags`, the `proxy_config` and each group of variables. `unsupported`
lists Istio's settings that are ignored or refused.
"""
