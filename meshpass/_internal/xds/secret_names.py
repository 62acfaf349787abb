"""The names under which SDS serves a workload's identity."""

IDENTITY = "default"
ROOTS = "ROOTCA"
