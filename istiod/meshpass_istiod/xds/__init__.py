"""Envoy's discovery protocol: `generators/` builds the resources, and `server/` sends them."""
