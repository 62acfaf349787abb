"""What istiod writes to a cluster for the Gateway API and Ingress: gateways and status."""
