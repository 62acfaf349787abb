"""The control plane: a certificate authority, xDS discovery and the sidecar injector.

`app/` builds and starts every part. `ca/` signs certificates. For discovery, `sources/` reads
resources into `config/` and `model/`, `translate/` decides what each proxy needs, and `xds/`
builds and pushes it. `inject/` has the webhooks, and `admin/` and `check/` serve the CLI.
"""
