"""Checks how istiod is installed: its Deployment, its issuer's volume and its injector."""
