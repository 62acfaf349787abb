"""The workload's key, certificate and roots, wherever they come from."""
