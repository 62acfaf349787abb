"""Ends the open connections that a revocation or a new policy refuses."""
