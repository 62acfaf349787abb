"""The agent's part in discovery on demand.

`client` asks discovery for it on each of Envoy's streams. `stored_copy` keeps the rest of the scope
on disk, `waiting` notices a name that discovery is late for, and `answering` then runs an
`offline_session` over the `stored_source`. `loaded` and `idle` say what Envoy preloads and drops.
"""
