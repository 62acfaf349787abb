"""The admission webhooks: one adds the sidecar to pods, and one validates Istio's kinds.

`injector` and `validator` answer the API server, and `registration` keeps its webhook
configurations current. For each pod, `selection` says whether to inject, `plan` gathers the
settings, and `injection` makes the edits.
"""
