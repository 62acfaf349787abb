"""Decides what each proxy is sent, from the mesh's rules and services.

Start at `snapshot.py`: `Snapshot.view_for` assembles one proxy's resources, a `view.View`, and
`shared_views.py` caches the parts that proxies share. `rules.py` indexes the configuration,
`node.py` reads a proxy's metadata, and `sidecar_scope.py` finds the services that it can reach. The
subpackages make the plans of `ir` for one subject each, and pass them to `xds.generators`. Nothing
here does I/O or builds a proto, and warnings are returned as diagnostics.
"""
