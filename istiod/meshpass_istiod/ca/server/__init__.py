"""The gRPC service that signs CSRs.

`csr_signing.py` authenticates a caller and signs. `csr_validation.py` checks the request,
`signing_scheduler.py` queues it fairly, and `audit.py` logs the outcome.
"""
