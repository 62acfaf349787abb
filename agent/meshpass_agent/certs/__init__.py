"""What `meshpass-agent certs` needs beyond the sidecar's parts.

It joins with a token, remembers where it joined, and answers `wait` and `doctor` without a port.
"""
