"""The certificate authority.

`server/` signs CSRs with the keys in `keys/`, and notes each certificate in `ledger.py`.
`rotation/` replaces the root, `revocation/` shuts identities out, and `trust_bundle/` publishes the
roots.
"""
