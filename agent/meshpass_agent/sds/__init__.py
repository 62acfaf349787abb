"""The secret discovery service, which hands Envoy its certificates."""
