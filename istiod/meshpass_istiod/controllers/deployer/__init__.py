"""Gives each Gateway its own Deployment, Service and service account."""
